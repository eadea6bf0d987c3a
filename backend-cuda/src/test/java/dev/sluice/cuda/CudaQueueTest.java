package dev.sluice.cuda;

import static dev.sluice.cuda.Framework.ok;
import static dev.sluice.cuda.Simulator.count;
import static dev.sluice.cuda.Simulator.growth;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static jcuda.driver.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS;
import static jcuda.driver.CUstream_flags.CU_STREAM_NON_BLOCKING;
import static jcuda.driver.JCudaDriver.CU_STREAM_PER_THREAD;
import static jcuda.driver.JCudaDriver.cuEventCreate;
import static jcuda.driver.JCudaDriver.cuEventDestroy;
import static jcuda.driver.JCudaDriver.cuEventRecord;
import static jcuda.driver.JCudaDriver.cuStreamCreate;
import static jcuda.driver.JCudaDriver.cuStreamDestroy;
import static jcuda.driver.JCudaDriver.cuStreamWaitEvent;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Fence;
import dev.sluice.Lease;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;
import dev.sluice.Region;
import dev.sluice.Scope;
import dev.sluice.Transfer;
import dev.sluice.WorkQueue;
import dev.sluice.traces.Trace;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.function.Function;
import java.util.stream.Stream;
import jcuda.driver.CUcontext;
import jcuda.driver.CUevent;
import jcuda.driver.CUstream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Queues under a framework's kernels, judged by what the driver sees. */
@ExtendWith({Simulator.class, Discipline.class})
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class CudaQueueTest {
  @ParameterizedTest
  @ValueSource(strings = {"range", "chunks"})
  void aSteadyTrainingStepNeverWaitsOrCallsTheDriverForMemory(String allocator) throws Exception {
    Trace trace = Trace.read(Simulator.ROOT.resolve("traces/gpt2-train.csv.gz"));
    try (Framework framework = new Framework(0, allocator);
        WorkQueue queue = framework.device.createQueue()) {
      // With the GPU a whole step behind, any wait for it would hang.
      assertThat(Simulator.stalled(Simulator.Engine.ON_DEVICE, () -> step(framework, queue, trace)))
          .isPositive();
      queue.fence().await();
      List<Long> before = deviceWideCalls();
      assertThat(Simulator.stalled(Simulator.Engine.ON_DEVICE, () -> step(framework, queue, trace)))
          .isZero();
      assertThat(deviceWideCalls()).isEqualTo(before);
    }
  }

  @Test
  void aStepOnTheDriversPoolNeverWaitsForTheDevice() {
    try (Framework framework = new Framework(0, "native");
        WorkQueue queue = framework.device.createQueue()) {
      long synchronisations = count("cuCtxSynchronize");
      long pending =
          Simulator.stalled(
              Simulator.Engine.ON_DEVICE,
              () -> {
                for (int i = 0; i < 50; i++) {
                  try (Buffer from = queue.allocate(KIB);
                      Buffer to = queue.allocate(KIB)) {
                    framework.launchCopy(queue, from, to);
                  }
                }
                return framework.device.stats().pendingBytes();
              });
      assertThat(pending).isEqualTo(100 * KIB);
      assertThat(count("cuCtxSynchronize")).isEqualTo(synchronisations);
    }
  }

  /**
   * Replays a trace at a 16th of its size, and returns the calls made by allocating and closing.
   */
  private static long step(Framework framework, WorkQueue queue, Trace trace) {
    long[] sizes = trace.sizes();
    Buffer[] live = new Buffer[sizes.length];
    long calls = 0;
    for (int operation : trace.operations()) {
      if (operation < 0) {
        calls += growth("ownCalls", live[~operation]::close);
        continue;
      }
      long bytes = Math.max(2, sizes[operation] / 16);
      calls += growth("ownCalls", () -> live[operation] = queue.allocate(bytes));
      try (Buffer first = live[operation].slice(0, 1);
          Buffer last = live[operation].slice(bytes - 1, 1)) {
        framework.launchCopy(queue, first, last);
      }
    }
    return calls;
  }

  /** Counts the calls that wait, or may wait, for more than one point of one stream. */
  private static List<Long> deviceWideCalls() {
    return Stream.of(
            "cuCtxSynchronize",
            "cuStreamSynchronize",
            "cuMemFree",
            "cuMemFreeHost",
            "cuMemUnmap",
            "cuMemSetAccess",
            "cuMemHostUnregister")
        .map(Simulator::count)
        .toList();
  }

  @ParameterizedTest
  @EnumSource
  void aStalledStreamHoldsUpNoOther(Simulator.Engine stalled) {
    try (Framework framework = new Framework(0, "range");
        WorkQueue queue = framework.device.createQueue();
        Buffer sent = Pool.HOST.allocate(MIB);
        Buffer received = Pool.HOST.allocate(MIB);
        Buffer uploaded = framework.device.allocate(MIB);
        Buffer input = framework.device.allocate(MIB);
        Buffer output = framework.device.allocate(MIB)) {
      Function<Simulator.Engine, Fence> start =
          engine ->
              switch (engine) {
                case UPLOADS -> sent.copyToAsync(uploaded);
                case DOWNLOADS -> input.copyToAsync(received);
                case ON_DEVICE -> {
                  framework.launchCopy(queue, input, output);
                  yield queue.fence();
                }
              };
      Simulator.stalled(
              stalled,
              () -> {
                Fence held = start.apply(stalled);
                Simulator.awaitStalledWaiter();
                Stream.of(Simulator.Engine.values())
                    .filter(engine -> engine != stalled)
                    .forEach(engine -> start.apply(engine).await());
                assertThat(held.isDone()).isFalse();
                return held;
              })
          .await();
    }
  }

  @Test
  void downloadsThatWaitForKernelsHoldUpNoOtherRead() {
    try (Framework framework = new Framework(0, "range");
        Scope scope = Scope.open("test");
        Buffer input = framework.device.allocateZeroed(KIB)) {
      List<WorkQueue> queues = Stream.generate(framework.device::createQueue).limit(12).toList();
      Simulator.stalled(
              Simulator.Engine.ON_DEVICE,
              () -> {
                List<Transfer> waiting = new ArrayList<>();
                for (WorkQueue queue : queues) {
                  Buffer output = scope.allocate(framework.device, KIB);
                  framework.launchCopy(queue, input, output);
                  waiting.add(output.copyToAsync(scope.allocate(Pool.HOST.device(0), KIB)));
                  assertThat(waiting.getLast().withHandle(CUevent.class, _ -> {})).isTrue();
                }
                input.readArray(0, new byte[1]);
                input.copyTo(scope.allocate(Pool.HOST.device(0), KIB));
                input.copyToAsync(scope.allocate(Pool.HOST.device(0), KIB)).await();
                assertThat(waiting).noneMatch(Transfer::isDone);
                return waiting;
              })
          .forEach(Transfer::await);
      queues.forEach(WorkQueue::close);
    }
  }

  @Test
  void eventsPassBetweenAFrameworkAndSluiceWithNoWaitOnTheHost() {
    int[] seen = {0};
    try (Framework framework = new Framework(0, "range");
        WorkQueue theirs = framework.device.createQueue();
        Scope scope = Scope.open("test")) {
      List<Buffer> stages =
          Stream.generate(() -> scope.allocateZeroed(framework.device, 4)).limit(4).toList();
      stages.getFirst().writeArray(0, new int[] {7});
      List<Lease> leases = stages.stream().map(Buffer::lease).toList();
      CUstream stream = theirs.handle(CUstream.class);
      CUevent event = new CUevent();
      Simulator.stalled(
              Simulator.Engine.ON_DEVICE,
              () -> {
                framework.copy(theirs, leases.get(0), leases.get(1));
                framework.run(() -> ok(cuEventCreate(event, 0)));
                framework.run(() -> ok(cuEventRecord(event, stream)));
                Fence adopted = framework.device.adoptFence(event);
                framework.run(() -> ok(cuEventDestroy(event)));
                Transfer copy = stages.get(1).copyAfter(List.of(adopted), stages.get(2));
                assertThatIllegalArgumentException()
                    .isThrownBy(() -> copy.withHandle(CUstream.class, _ -> {}))
                    .withMessageContaining("CUevent");
                copy.withHandle(
                    CUevent.class,
                    ours -> framework.run(() -> ok(cuStreamWaitEvent(stream, ours, 0))));
                framework.copy(theirs, leases.get(2), leases.get(3));
                return theirs.fence();
              })
          .await();
      leases.forEach(Lease::close);
      stages.getLast().readArray(0, seen);
    }
    assertThat(seen).containsExactly(7);
  }

  @Test
  void pendingTransfersShareAFewThreads() {
    int transfers = 500;
    try (Framework framework = new Framework(0, "range");
        Buffer pinned = framework.device.memory(MemoryKind.PINNED).allocate(KIB);
        Buffer gpu = framework.device.allocate(transfers * KIB)) {
      int threads = Thread.getAllStackTraces().size();
      Simulator.stalled(
              Simulator.Engine.UPLOADS,
              () -> {
                List<Transfer> pending = new ArrayList<>();
                for (int i = 0; i < transfers; i++) {
                  try (Buffer part = gpu.slice(i * KIB, KIB)) {
                    pending.add(pinned.copyToAsync(part));
                  }
                }
                Simulator.awaitStalledWaiter();
                assertThat(pending).noneMatch(Transfer::isDone);
                assertThat(Thread.getAllStackTraces().size() - threads).isLessThan(16);
                return pending;
              })
          .forEach(Transfer::await);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"range", "chunks", "native"})
  void aLostDeviceFailsWhatDependsOnItAndNothingElse(String allocator) {
    try (Framework framework = new Framework(0, allocator);
        WorkQueue queue = framework.device.createQueue();
        Buffer input = framework.device.allocate(MIB);
        Buffer output = framework.device.allocate(MIB);
        Buffer host = Pool.HOST.allocate(MIB);
        Buffer later = Pool.HOST.allocate(MIB)) {
      List<Fence> dependents =
          Simulator.stalled(
              Simulator.Engine.ON_DEVICE,
              () -> {
                framework.launchCopy(queue, input, output);
                List<Fence> all =
                    List.of(queue.fence(), output.copyToAsync(host), host.copyToAsync(later));
                Simulator.awaitStalledWaiter();
                framework.lose(CUDA_ERROR_ILLEGAL_ADDRESS);
                return all;
              });
      for (Fence dependent : dependents) {
        assertThatThrownBy(dependent::await)
            .isInstanceOf(DeviceException.class)
            .hasMessageContaining("CUDA_ERROR_ILLEGAL_ADDRESS");
      }
      assertThatThrownBy(() -> input.fill((byte) 1))
          .hasMessageContaining("CUDA_ERROR_ILLEGAL_ADDRESS");
      assertThat(framework.device.stats().liveBytes()).isEqualTo(2 * MIB);

      byte[] seen = {0};
      try (Buffer elsewhere = Pool.CUDA.device(1).allocate(MIB)) {
        elsewhere.fill((byte) 3);
        elsewhere.copyTo(host);
        host.readArray(0, seen);
      }
      assertThat(seen).containsExactly(3);
    }
  }

  @Test
  void anAdoptedStreamCarriesLaunchesAndOutlivesItsQueue() {
    CUstream stream = new CUstream();
    int[] seen = {0};
    try (Framework framework = new Framework(0, "range");
        Buffer from = framework.device.allocate(4);
        Buffer to = framework.device.allocate(4)) {
      framework.run(() -> ok(cuStreamCreate(stream, CU_STREAM_NON_BLOCKING)));
      for (CUstream adopted : List.of(stream, new CUstream())) {
        int value = seen[0] + 1;
        from.writeArray(0, new int[] {value});
        try (WorkQueue queue = framework.device.adoptQueue(adopted)) {
          assertThat(queue.handle(CUstream.class)).isEqualTo(adopted);
          framework.launchCopy(queue, from, to);
          to.readArray(0, seen);
        }
        assertThat(seen).containsExactly(value);
      }
      assertThatIllegalArgumentException()
          .isThrownBy(() -> Pool.CUDA.device(0).adoptQueue(stream))
          .withMessageContaining("another context");
      framework.run(() -> ok(cuStreamDestroy(stream)));
    }
  }

  @Test
  void refusesToAdoptTheWrongThing() {
    Device device = Pool.CUDA.device(0);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> device.adoptQueue(new CUevent()))
        .withMessageContaining("CUstream");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> device.adoptQueue(CU_STREAM_PER_THREAD))
        .withMessageContaining("each thread");
    for (Object wrong : List.of(new CUevent(), new CUstream())) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> device.adoptFence(wrong))
          .withMessageContaining("CUevent");
    }
    assertThat(device.hasQueues()).isTrue();
    assertThat(Pool.HOST.device(0).hasQueues()).isFalse();
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Pool.CUDA.adopt(new CUstream()))
        .withMessageContaining("one jcuda.driver.CUcontext");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Pool.CUDA.adopt(new CUcontext()))
        .withMessageContaining("null");
  }

  @ParameterizedTest
  @CsvSource({
    "1024, 1, 0", // one rectangle
    "1001, 1, 0", // a pitch that the driver declines
    "2147483648, 0, 0", // past its longest
    "100, 0, 1" // no gaps
  })
  void copiesRowsAsARectangleWhereTheDriverCan(long stride, long rectangles, long runs) {
    byte[] rows = new byte[200];
    new Random(stride).nextBytes(rows);
    long targetStride = stride == 100 ? 100 : 512;
    try (Framework framework = new Framework(0, "chunks");
        Buffer from = framework.device.allocate(stride + 103);
        Buffer to = framework.device.allocate(KIB)) {
      from.writeArray(3, Arrays.copyOf(rows, 100));
      from.writeArray(3 + stride, Arrays.copyOfRange(rows, 100, 200));
      long batchesBefore = count("cuMemcpyBatchAsync");
      long rectanglesBefore = count("cuMemcpy2DAsync");
      List<Region> regions = List.of(new Region(3, 5, 100, 2, stride, targetStride));
      assertThat(growth("cuMemcpyAsync", () -> from.copyRegionsTo(to, regions))).isEqualTo(runs);
      assertThat(count("cuMemcpyBatchAsync") - batchesBefore)
          .isEqualTo(stride == 1024 ? 0 : 1 - runs);
      assertThat(count("cuMemcpy2DAsync") - rectanglesBefore).isEqualTo(rectangles);
      byte[] second = new byte[100];
      to.readArray(5 + targetStride, second);
      assertThat(second).isEqualTo(Arrays.copyOfRange(rows, 100, 200));
    }
  }
}
