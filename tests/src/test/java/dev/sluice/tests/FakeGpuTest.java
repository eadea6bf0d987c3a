package dev.sluice.tests;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Diagnosis;
import dev.sluice.Fence;
import dev.sluice.Launch;
import dev.sluice.Lease;
import dev.sluice.MemoryKind;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Region;
import dev.sluice.Route;
import dev.sluice.Scope;
import dev.sluice.Subscription;
import dev.sluice.Transfer;
import dev.sluice.WorkQueue;
import dev.sluice.testkit.FakeGpu;
import dev.sluice.testkit.FakeGpu.Option;
import dev.sluice.testsupport.ChildJvm;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class FakeGpuTest {
  private static final long MIB = 1 << 20;
  private static final long SIZE = 4096;
  private static final FakeGpu.Kernel COPY = (in, out) -> out.get(0).copyFrom(in.get(0));

  private final FakeGpu gpu = FakeGpu.open(64 * MIB);
  private final Device device = gpu.device();
  private final Scope scope = Scope.open("test");
  private final WorkQueue queue = device.createQueue();

  @AfterEach
  void closeAll() {
    queue.close();
    scope.close();
    gpu.close();
  }

  private Buffer stamped(Device where, long stamp) {
    return Stamps.write(scope.allocate(where, SIZE), stamp);
  }

  private Buffer onHost(long stamp) {
    return stamped(Pool.HOST.device(0), stamp);
  }

  @Test
  void isPrivateAndClosedToTheCpu() {
    assertThat(device.totalBytes()).isEqualTo(64 * MIB);
    assertThat(device.type()).isEqualTo(Device.Type.CPU);
    assertThat(device.isCpuAddressable()).isFalse();
    assertThat(device.pool().devices()).doesNotContain(device);
    closeAll();
    assertThatIllegalStateException().isThrownBy(() -> device.allocate(1));
  }

  @Test
  void aLargeOneTakesOnlyWhatIsWritten() {
    try (FakeGpu large = FakeGpu.open(1L << 40, Option.CHUNKS);
        Buffer all = large.device().allocate(1L << 39);
        Buffer end = all.slice(all.size() - SIZE, SIZE)) {
      Stamps.assertHolds(Stamps.write(end, 1), 1);
      assertThat(large.device().canReserve()).isFalse();
    }
  }

  @Test
  void onlyPeersCopyDirectly() {
    try (FakeGpu first = FakeGpu.open(MIB, Option.PEER_ACCESS);
        FakeGpu second = FakeGpu.open(MIB, Option.PEER_ACCESS)) {
      assertThat(first.device().routeTo(second.device()).via()).contains("peer");
      assertThat(first.device().routeTo(device).kind()).isEqualTo(Route.Kind.STAGED);
    }
  }

  @RepeatedTest(20)
  void aDownloadThatNobodyAwaitsHasNotArrived() {
    Buffer source = stamped(device, 1);
    Stamps.assertHolds(source, 1);
    Buffer target = scope.take(Pool.HOST.device(0).allocateZeroed(SIZE));
    try (Lease lease = target.lease()) {
      MemorySegment seen = lease.segment();
      long calls = gpu.calls();
      Transfer transfer = source.copyToAsync(target);
      // An attach, a copy, a fence and its await: by now a prompt device would be done.
      while (gpu.calls() < calls + 4) {
        Thread.yield();
      }
      IntStream.range(0, 5).forEach(_ -> Thread.yield());
      assertThat(seen.get(JAVA_BYTE, 4)).isZero();
      transfer.await();
      assertThat(seen.get(JAVA_BYTE, 4)).isNotZero();
    }
  }

  @Test
  void readingWhatAnUndeclaredKernelWritesFails() {
    Buffer target = stamped(device, 2);
    try (Lease from = stamped(device, 1).lease();
        Lease to = target.lease()) {
      gpu.enqueue(queue, List.of(from), List.of(to), COPY);
      assertThatThrownBy(() -> Stamps.assertHolds(target, 1))
          .hasMessageContaining("a wait is missing");
      assertThatThrownBy(queue.fence()::await).hasMessageContaining("a wait is missing");
    }
    assertThatThrownBy(this::closeAll)
        .hasMessageContainingAll(
            "a wait is missing", "FakeGpuTest.readingWhatAnUndeclaredKernelWritesFails");
  }

  @ParameterizedTest
  @CsvSource({
    "0, false",
    "1, true",
    "100, true",
    "199, true",
    "200, false",
    "201, true",
    "500, true",
    "599, true",
    "600, false"
  })
  void aStridedCopyMeetsAKernelOnlyInItsRows(long offset, boolean meets) {
    Buffer matrix = stamped(device, 1);
    Buffer rows = stamped(device, 2);
    try (Buffer part = matrix.slice(offset, 100);
        Lease written = part.lease()) {
      gpu.enqueue(queue, List.of(), List.of(written), (_, _) -> {});
      // The rows start at 100, 300 and 500.
      List<Region> regions = List.of(new Region(100, 0, 100, 3, 200, 100));
      Throwable failure = catchThrowable(() -> matrix.copyRegionsTo(rows, regions));
      assertThat(failure != null).as("the copy threw %s", failure).isEqualTo(meets);
      if (meets) {
        assertThatThrownBy(queue.fence()::await).hasMessageContaining("a wait is missing");
      } else {
        queue.fence().await();
      }
    }
    if (meets) {
      assertThatThrownBy(this::closeAll).hasMessageContaining("a wait is missing");
    }
  }

  @Test
  void pinnedMemoryThatTheMachineLacksIsAnOrdinaryRefusal() {
    try (FakeGpu huge = FakeGpu.open(1L << 50)) {
      assertThatThrownBy(() -> huge.device().memory(MemoryKind.PINNED).allocate(1L << 49))
          .isInstanceOf(OutOfPoolMemoryException.class);
    }
  }

  @RepeatedTest(20)
  void aLaunchThatLeavesOutABufferFails() {
    Buffer forgotten = stamped(device, 0);
    Buffer output = stamped(device, 0);
    List<Buffer> onHost = List.of(onHost(1), onHost(2));
    try (Lease held = forgotten.lease()) {
      onHost.get(0).copyToAsync(forgotten);
      output.copyToAsync(onHost.get(1)); // The launch blocks until this is queued.
      try (Launch launch = queue.launch(List.of(), List.of(output))) {
        gpu.enqueue(queue, List.of(held), List.of(launch.lease(output)), COPY);
      }
    }
    // Either the two were seen together, or the kernel ran before the upload was even queued.
    Throwable reading = catchThrowable(() -> Stamps.assertHolds(output, 1));
    if (reading instanceof DeviceException) {
      assertThatThrownBy(this::closeAll).hasMessageContaining("a wait is missing");
    } else {
      Stamps.assertHolds(output, 0);
    }
  }

  @Test
  void aPauseHoldsItsOwnWorkBackAndNoOtherFakes() {
    Buffer source = stamped(device, 1);
    Buffer target = stamped(device, 2);
    Transfer transfer;
    try (Subscription _ = gpu.pause();
        FakeGpu other = FakeGpu.open(8 * MIB);
        Buffer elsewhere = other.device().allocate(SIZE)) {
      gpu.pause().close();
      transfer = source.copyToAsync(target);
      gpu.failNextCopy();
      Stamps.assertHolds(Stamps.write(elsewhere, 3), 3);
      assertThat(transfer.await(Duration.ofMillis(20))).isFalse();
      assertThat(gpu.withdrawFailures()).isTrue();
    }
    transfer.await();
    Stamps.assertHolds(target, 1);
  }

  @Test
  void failsTheNthCallAndNoOther() {
    gpu.failCall(2);
    long calls = gpu.calls();
    device.freeBytes();
    assertThatThrownBy(device::freeBytes)
        .isInstanceOf(DeviceException.class)
        .hasMessageContainingAll("freeBytes", device.id());
    device.freeBytes();
    assertThat(gpu.calls()).isEqualTo(calls + 3);
    assertThat(gpu.withdrawFailures()).isFalse();
  }

  @Test
  void failsTheNextCopyAndWhatReadsItsResult() {
    Buffer source = stamped(device, 1);
    Buffer middle = stamped(device, 2);
    Buffer target = stamped(device, 3);
    gpu.failNextCopy();
    Transfer first = source.copyToAsync(middle);
    assertThatThrownBy(middle.copyToAsync(target)::await).hasMessageContaining("a copy failed");
    assertThatThrownBy(first::await).isInstanceOf(DeviceException.class);
    source.copyTo(target);
    Stamps.assertHolds(target, 1);
  }

  @Test
  void refusesTheNthAllocation() {
    Buffer buffer = scope.allocate(device, SIZE);
    gpu.failAllocation(1);
    assertThatThrownBy(() -> Stamps.write(buffer, 1)).isInstanceOf(OutOfPoolMemoryException.class);
    Stamps.assertHolds(Stamps.write(buffer, 1), 1);
  }

  @Test
  void anotherProcessTakesMemoryAndGivesItBack() {
    Subscription other = gpu.occupy(60 * MIB);
    assertThat(device.freeBytes()).isEqualTo(4 * MIB);
    OutOfPoolMemoryException refusal =
        catchThrowableOfType(OutOfPoolMemoryException.class, () -> scope.allocate(device, 8 * MIB));
    assertThat(refusal.diagnosis().orElseThrow().cause()).isEqualTo(Diagnosis.Cause.OTHER_PROCESS);
    other.close();
    other.close();
    assertThat(device.freeBytes()).isEqualTo(64 * MIB);
    scope.allocate(device, 64 * MIB);
  }

  @Test
  void aLostDeviceFailsItsWorkAndStillCloses() {
    Buffer source = stamped(device, 1);
    Buffer target = stamped(device, 2);
    Transfer transfer;
    try (Subscription _ = gpu.pause()) {
      transfer = source.copyToAsync(target);
      gpu.lose();
    }
    assertThatThrownBy(transfer::await).hasMessageContaining("the device is lost");
    assertThatThrownBy(() -> scope.allocate(device, 8 * MIB))
        .hasMessageContaining("the device is lost");
  }

  @Test
  void whatAKernelThrowsFailsTheNextFenceAlone() {
    RuntimeException mistake = new ArithmeticException();
    gpu.enqueue(
        queue,
        List.of(),
        List.of(),
        (_, _) -> {
          throw mistake;
        });
    Fence fence = queue.fence();
    assertThatThrownBy(fence::await).isInstanceOf(DeviceException.class).hasCause(mistake);
    queue.fence().await();
  }

  @Test
  void aKernelOnMemoryThatIsNotCommittedFails() {
    try (Lease all = scope.take(device.reserve(1L << 40)).lease()) {
      gpu.enqueue(queue, List.of(all), List.of(), (_, _) -> {});
      assertThatThrownBy(queue.fence()::await).hasMessageContaining("not committed");
    }
    assertThatThrownBy(this::closeAll).hasMessageContaining("not committed");
  }

  @Test
  void closingReportsWhatWasLeft() {
    scope.allocate(device, 2 * MIB);
    assertThatThrownBy(gpu::close)
        .isInstanceOf(AssertionError.class)
        .hasMessageContainingAll("open buffers", "2097152 bytes", "address ranges=1", "queues=1");
  }

  @Test
  void refusesBadArguments() {
    try (FakeGpu other = FakeGpu.open(8 * MIB);
        Buffer theirs = other.device().allocate(1);
        Lease foreign = theirs.lease();
        Lease host = onHost(1).lease()) {
      List<Runnable> calls =
          List.of(
              () -> FakeGpu.open(0),
              () -> FakeGpu.open(Long.MAX_VALUE),
              () -> gpu.occupy(-1),
              () -> gpu.occupy(65 * MIB),
              () -> gpu.failCall(0),
              () -> gpu.failAllocation(-1),
              () -> other.enqueue(queue, List.of(), List.of(), COPY),
              () -> gpu.enqueue(queue, List.of(foreign), List.of(), COPY),
              () -> gpu.enqueue(queue, List.of(), List.of(host), COPY));
      calls.forEach(call -> assertThatIllegalArgumentException().isThrownBy(call::run));
    }
  }

  @Test
  void needsNoJunitNoDriverAndNoLinux(@TempDir Path folder) throws Exception {
    ChildJvm jvm =
        new ChildJvm(folder)
            .withoutJars("(junit|jcuda|jocl|lwjgl|opentest4j).*")
            .option("-Dsluice.portable=true");
    assertThat(jvm.run(Plain.class)).containsExactly("7");
  }

  static final class Plain {
    public static void main(String[] arguments) {
      try (FakeGpu gpu = FakeGpu.open(1 << 30);
          Buffer buffer = gpu.device().allocate(4)) {
        buffer.fill((byte) 7);
        byte[] last = new byte[1];
        buffer.readArray(3, last);
        System.out.println(last[0]);
      }
    }
  }
}
