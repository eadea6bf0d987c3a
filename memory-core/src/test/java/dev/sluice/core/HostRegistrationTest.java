package dev.sluice.core;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Capture;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Route;
import dev.sluice.Scope;
import dev.sluice.Staging;
import dev.sluice.Transfer;
import dev.sluice.WorkQueue;
import dev.sluice.core.util.Failures;
import dev.sluice.core.util.Uninterruptibles;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.HostRegistrar;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Host pages that are locked for DMA, and what other libraries see of that. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class HostRegistrationTest {
  private static final Device HOST = Pool.HOST.device(0);

  /** Refuses what CUDA refuses: overlapping registrations, and a copy across the edge of one. */
  private static final class StrictRegistrar implements HostRegistrar {
    private final NavigableMap<Long, Long> ranges = new TreeMap<>();
    int calls;
    RuntimeException failure;
    boolean keeps;
    volatile CountDownLatch gate;
    volatile boolean isAtGate;

    @Override
    public Runnable register(MemorySegment pages) {
      if (gate != null) {
        isAtGate = true;
        Uninterruptibles.await(gate);
      }
      return lock(pages);
    }

    private synchronized Runnable lock(MemorySegment pages) {
      Failures.rethrow(failure);
      assertThat((pages.address() | pages.byteSize()) % 4096).isZero();
      assertThat(touched(pages)).isNull();
      calls++;
      ranges.put(pages.address(), pages.address() + pages.byteSize());
      return () -> remove(pages.address());
    }

    synchronized void remove(long address) {
      if (keeps) {
        throw new DeviceException("UNREGISTER_REFUSED");
      }
      ranges.remove(address);
    }

    private Map.Entry<Long, Long> touched(MemorySegment memory) {
      Map.Entry<Long, Long> last = ranges.lowerEntry(memory.address() + memory.byteSize());
      return last != null && last.getValue() > memory.address() ? last : null;
    }

    synchronized void checkCopy(MemorySegment memory) {
      Map.Entry<Long, Long> range = touched(memory);
      if (range != null) {
        assertThat(memory.address())
            .isBetween(range.getKey(), range.getValue() - memory.byteSize());
      }
    }

    synchronized long bytes() {
      return ranges.entrySet().stream().mapToLong(it -> it.getValue() - it.getKey()).sum();
    }
  }

  private final StrictRegistrar registrar = new StrictRegistrar();

  private final LateDriver driver = new LateDriver(DeviceInfo.HostAccess.PAGEABLE);

  @BeforeEach
  void noPageHasBeenUsed() {
    HOST.trim();
  }

  @AfterEach
  void nothingStaysRegistered() {
    HOST.trim();
    assertThat(registrar.bytes()).isZero();
  }

  private Device registeringGpu() {
    driver.registrar = registrar;
    driver.onAttach = registrar::checkCopy;
    return driver.open();
  }

  @Test
  void pagesAreRegisteredOnceAndDroppedBeforeTheyGoBack() {
    byte[] bytes = Contents.random(1, MIB + 1);
    try (Buffer _ = HOST.allocate(100_001);
        Buffer target = registeringGpu().allocate(bytes.length)) {
      try (Buffer source = Contents.holding(HOST, bytes)) {
        source.copyTo(target);
        target.copyTo(source);
        Transfer transfer = source.copyToAsync(target);
        transfer.await();
        assertThat(transfer.route().via()).contains("on registered");
        assertThat(registrar.calls).isEqualTo(1);
      }
      HOST.trim();
      assertThat(registrar.bytes()).isZero();
      Contents.assertHolds(target, bytes);
    }
  }

  @Test
  void aFirstUseIsStagedUnlessThatIsForbidden() {
    try (Buffer first = HOST.allocate(MIB);
        Buffer other = HOST.allocate(MIB);
        Buffer target = registeringGpu().allocate(MIB)) {
      assertThat(first.routeTo(target))
          .isEqualTo(first.routeTo(target))
          .isEqualTo(upload(first, target));
      assertThat(registrar.calls).isZero();
      assertThat(upload(first, target).via()).contains("on registered");
      other.copyTo(target, Staging.FORBID);
      assertThat(registrar.calls).isEqualTo(2);
    }
  }

  @Test
  void aSlowRegistrationHoldsUpOnlyCopiesOfItsOwnPages() throws Exception {
    try (Buffer warm = HOST.allocate(MIB, 4096);
        Buffer cold = HOST.allocate(MIB, 4096);
        Buffer target = registeringGpu().allocate(MIB);
        Buffer second = target.device().allocate(MIB);
        Buffer third = target.device().allocate(MIB)) {
      warm.copyTo(target, Staging.FORBID);
      CountDownLatch gate = new CountDownLatch(1);
      registrar.gate = gate;
      FutureTask<Boolean> slow = Await.stalled(() -> cold.copyTo(second, Staging.FORBID));
      Await.until(() -> registrar.isAtGate);
      FutureTask<Boolean> behind = Await.stalled(() -> cold.copyTo(third, Staging.FORBID));
      warm.copyTo(target);
      assertThat(List.of(slow, behind)).noneMatch(FutureTask::isDone);
      gate.countDown();
      slow.get();
      behind.get();
      assertThat(registrar.calls).isEqualTo(2);
    }
  }

  @Test
  void randomSlicesNeverCrossARegistrationOrPassTheCap() {
    System.setProperty("sluice.register.cap", "1M");
    SplittableRandom random = new SplittableRandom(2);
    byte[] bytes = Contents.random(2, 4 * MIB);
    try (Buffer host = HOST.allocate(bytes.length);
        Buffer device = registeringGpu().allocate(bytes.length)) {
      host.writeArray(0, bytes);
      for (int step = 0; step < 300; step++) {
        long length = random.nextLong(1L << random.nextInt(12, 22));
        long offset = step % 5 == 0 ? 0 : random.nextLong(bytes.length - length);
        try (Buffer from = host.slice(offset, length);
            Buffer to = device.slice(offset, length)) {
          from.copyToAsync(to);
        }
        assertThat(registrar.bytes()).isLessThanOrEqualTo(MIB);
      }
      host.copyTo(device);
      Contents.assertHolds(device, bytes);
      host.fill((byte) 0);
    } finally {
      System.clearProperty("sluice.register.cap");
    }
    assertThat(registrar.calls).isGreaterThan(5);
  }

  @Test
  void atTheCapTheLeastRecentlyUsedPagesGiveWay() {
    System.setProperty("sluice.register.cap", "2M");
    try (Buffer host = HOST.allocate(3 * MIB, 4096);
        Buffer target = registeringGpu().allocate(MIB)) {
      List<Integer> calls = new ArrayList<>();
      for (long part : new long[] {0, 1, 2, 0, 1, 0, 2, 0, 1, 1}) {
        try (Buffer source = host.slice(part * MIB, MIB)) {
          source.copyTo(target);
        }
        calls.add(registrar.calls);
      }
      assertThat(calls).containsExactly(0, 0, 0, 1, 2, 2, 3, 3, 3, 4);
      assertThat(registrar.bytes()).isEqualTo(2 * MIB);
    } finally {
      System.clearProperty("sluice.register.cap");
    }
  }

  @Test
  void aLeaseDuringACaptureFindsNothingToUnregister() {
    Device gpu = registeringGpu();
    try (WorkQueue queue = gpu.createQueue();
        Buffer host = HOST.allocate(2 * MIB);
        Buffer half = host.slice(0, MIB);
        Buffer target = half.copyToNew(gpu)) {
      half.copyTo(target);
      assertThat(registrar.bytes()).isPositive();
      try (Capture _ = queue.beginCapture(MIB)) {
        half.copyTo(target);
        assertThat(registrar.bytes()).isZero();
      }
      assertThat(upload(half, target).via()).contains("on registered");
    }
  }

  @Test
  void aRefusedRegistrationConcernsOneCopy() {
    Device gpu = registeringGpu();
    byte[] bytes = Contents.random(3, MIB);
    try (Buffer source = Contents.holding(HOST, bytes);
        Buffer target = gpu.allocate(MIB)) {
      source.copyTo(target);
      target.fill((byte) 0);
      registrar.failure = new DeviceException("REGISTER_REFUSED");
      assertThat(upload(source, target).via()).contains("staging", "REGISTER_REFUSED");
      Contents.assertHolds(target, bytes);

      registrar.failure = new OutOfPoolMemoryException("NO_ROOM_TO_PIN");
      source.copyTo(target, Staging.FORBID);
      assertThat(upload(source, target).via()).contains("pageable");

      registrar.failure = null;
      assertThat(source.routeTo(target).via()).contains("on registered");
      assertThat(upload(source, target).via()).contains("on registered");
    }
  }

  @Test
  void aCopyTooSmallToRegisterIsNotCalledRegistered() {
    try (Buffer source = HOST.allocate(4096);
        Buffer target = registeringGpu().allocate(4096)) {
      assertThat(source.routeTo(target).via()).contains("pageable");
    }
  }

  /** A GPU would copy the old pages of a registration that its driver has failed to drop. */
  @Test
  void pagesThatTheDriverKeepsAreStagedUntilItLetsGo() {
    try (Buffer target = registeringGpu().allocate(MIB)) {
      try (Buffer source = HOST.reserve(MIB)) {
        source.commit(0, MIB);
        source.copyTo(target, Staging.FORBID);
        registrar.keeps = true;
        source.decommit(0, MIB);
        source.commit(0, MIB);
        source.copyTo(target);
        assertThat(upload(source, target).via()).contains("staging", "keeps an earlier");
        registrar.keeps = false;
        assertThat(upload(source, target).via()).contains("on registered");
        assertThat(registrar.calls).isEqualTo(2);
      }
    }
  }

  @Test
  void wrappedMemoryIsNeverRegistered() {
    try (Buffer wrapped = Buffer.wrap(Arena.ofAuto().allocate(MIB), () -> {});
        Buffer target = registeringGpu().allocate(MIB)) {
      assertThat(wrapped.routeTo(target).via()).contains("pageable");
      wrapped.copyTo(target, Staging.FORBID);
      assertThat(registrar.calls).isZero();
    }
  }

  @Test
  void aLeaseWaitsForTheCopyThatHoldsAnEdgeInIt() throws Exception {
    try (Buffer host = HOST.allocate(2 * MIB);
        Buffer half = host.slice(0, MIB);
        Buffer target = registeringGpu().allocate(MIB)) {
      FutureTask<Lease> lease;
      try (var _ = driver.pause()) {
        half.copyToAsync(target, Staging.FORBID);
        Await.until(() -> registrar.bytes() > 0);
        lease = Await.stalled(host::leaseForReading);
        assertThat(lease).isNotDone();
      }
      try (Lease taken = lease.get()) {
        registrar.checkCopy(taken.segment());
      }
    }
  }

  @Test
  void neighboursThatAreLeasedAndCopiedInTurnSettleOnOneRegistration() {
    try (Buffer target = registeringGpu().allocate(MIB + 1)) {
      int[] calls = new int[8];
      for (int round = 0; round < calls.length; round++) {
        try (Buffer input = HOST.allocate(MIB + 1);
            Buffer output = HOST.allocate(MIB + 1)) {
          input.lease().close();
          assertThat(upload(input, target).via())
              .contains(round == 0 ? "staging" : "on registered");
          target.copyTo(output);
          output.lease().close();
        }
        calls[round] = registrar.calls;
      }
      assertThat(calls[7]).isEqualTo(calls[2]);
    }
  }

  @ParameterizedTest
  @CsvSource({"1", "2", "3"})
  void noEdgeEverLiesInLeasedMemory(long seed) {
    SplittableRandom random = new SplittableRandom(seed);
    List<Buffer> buffers = new ArrayList<>();
    List<Lease> leases = new ArrayList<>();
    try (Scope scope = Scope.open("test")) {
      Buffer device = scope.allocate(registeringGpu(), MIB);
      for (int step = 0; step < 1500; step++) {
        if (buffers.size() < 8) {
          boolean grows = HOST.canReserve() && random.nextInt(8) == 0;
          long size = random.nextLong(1, MIB);
          buffers.add(scope.take(grows ? HOST.reserve(size) : HOST.allocate(size)));
          if (grows) {
            buffers.getLast().commit(0, size);
          }
        }
        Buffer buffer = buffers.get(random.nextInt(buffers.size()));
        long length = random.nextBoolean() ? buffer.size() : random.nextLong(buffer.size() + 1);
        try (Buffer part = buffer.slice(random.nextLong(buffer.size() - length + 1), length);
            Buffer target = device.slice(0, length)) {
          switch (random.nextInt(8)) {
            case 0 -> buffers.remove(random.nextInt(buffers.size())).close();
            case 1, 2 -> leases.add(part.lease());
            case 3 -> HOST.trim();
            case 4 -> part.copyToAsync(target);
            default -> part.copyTo(target);
          }
        }
        if (leases.size() > 3) {
          leases.remove(random.nextInt(leases.size())).close();
        }
        leases.forEach(lease -> registrar.checkCopy(lease.segment()));
      }
      leases.forEach(Lease::close);
    }
    assertThat(registrar.calls).isGreaterThan(50);
  }

  private static Route upload(Buffer source, Buffer target) {
    Transfer transfer = source.copyToAsync(target);
    transfer.await();
    return transfer.route();
  }
}
