package dev.sluice.cuda;

import static dev.sluice.cuda.Framework.ok;
import static dev.sluice.cuda.Simulator.count;
import static dev.sluice.cuda.Simulator.exchangeMode;
import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static jcuda.driver.CUresult.CUDA_ERROR_ECC_UNCORRECTABLE;
import static jcuda.driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL;
import static jcuda.driver.JCudaDriver.cuCtxPopCurrent;
import static jcuda.driver.JCudaDriver.cuCtxPushCurrent;
import static jcuda.driver.JCudaDriver.cuGraphDestroy;
import static jcuda.driver.JCudaDriver.cuStreamBeginCapture;
import static jcuda.driver.JCudaDriver.cuStreamEndCapture;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.AdoptedDevice;
import dev.sluice.Buffer;
import dev.sluice.Capture;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Launch;
import dev.sluice.Lease;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;
import dev.sluice.Staging;
import dev.sluice.WorkQueue;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import jcuda.driver.CUcontext;
import jcuda.driver.CUgraph;
import jcuda.driver.CUstream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Sluice under and beside a framework that captures graphs, judged by what the driver sees. */
@ExtendWith({Simulator.class, Discipline.class})
class CaptureTest {
  private static final int BYTES = 4096;
  private static final Duration FIVE_HOUSEKEEPING_TICKS = Duration.ofMillis(1250);

  private final Device ram = Pool.HOST.device(0);

  @BeforeEach
  void dropRegistrations() {
    ram.trim();
  }

  @ParameterizedTest
  @ValueSource(strings = {"range", "chunks", "native"})
  void aThousandReplaysAreRightAndTheDriverAllocatesNothing(String allocator) {
    try (Framework framework = new Framework(0, allocator);
        WorkQueue queue = framework.device.createQueue();
        Buffer input = framework.device.allocate(BYTES);
        Buffer output = framework.device.allocate(BYTES);
        Buffer bystander = framework.device.allocate(BYTES);
        Lease _ = input.lease();
        Lease _ = output.lease();
        Capture capture = queue.beginCapture(2 * BYTES);
        Graph graph =
            Graph.capture(framework, queue, () -> step(framework, queue, input, output))) {
      capture.end();
      assertThat(capture.peakBytes()).as("three temporaries in two places").isEqualTo(2 * BYTES);

      input.writeArray(0, new byte[BYTES]); // The first write sets up the staging ring.
      List<Long> allocations = driverAllocations();
      for (int round = 0; round < 1000; round++) {
        byte[] bytes = randomBytes(round, BYTES);
        input.writeArray(0, bytes);
        replay(capture, graph);
        // Neither this copy nor the next round's write may overtake the replay.
        output.copyToAsync(bystander);
        input.fill((byte) 0);
        assertThat(read(bystander)).isEqualTo(bytes);
      }
      assertThat(driverAllocations()).isEqualTo(allocations);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"range", "chunks", "native"})
  void theGraphsMemoryOutlivesItsBuffersAndGoesToNobodyElse(String allocator) {
    byte[] bytes = randomBytes(1, BYTES);
    try (Framework framework = new Framework(0, allocator);
        WorkQueue queue = framework.device.createQueue();
        Buffer output = framework.device.allocate(BYTES)) {
      Buffer weights = framework.device.allocate(BYTES);
      weights.writeArray(0, bytes);
      try (Capture capture = queue.beginCapture(2 * BYTES);
          Graph graph =
              Graph.capture(framework, queue, () -> step(framework, queue, weights, output))) {
        capture.end();
        weights.close();
        framework.device.compact();
        List<Buffer> later = Stream.generate(() -> queue.allocate(BYTES)).limit(16).toList();
        later.forEach(buffer -> buffer.fill((byte) 0));
        replay(capture, graph);
        assertThat(read(output)).isEqualTo(bytes);
        later.forEach(buffer -> assertThat(read(buffer)).containsOnly(0));
        later.forEach(Buffer::close);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"range", "chunks", "native"})
  void aLongCaptureSurvivesBusyThreadsAndTheMemoryGoesBackAfterwards(String allocator) {
    List<Long> held = held();
    byte[] bytes = randomBytes(2, BYTES);
    try (Framework framework =
            Framework.withSetting("sluice.idle.time", "100ms", () -> new Framework(0, allocator));
        Framework peer = new Framework(1, allocator)) {
      Device device = framework.device;
      try (WorkQueue queue = device.createQueue();
          Buffer input = device.allocate(BYTES);
          Buffer output = device.allocate(BYTES)) {
        input.writeArray(0, bytes);
        device.allocate(32 * MIB).close(); // for housekeeping to find
        Runnable slowStep =
            () -> {
              step(framework, queue, input, output);
              disturb(device, peer.device);
            };
        try (Capture capture = queue.beginCapture(2 * BYTES);
            Graph graph = Graph.capture(framework, queue, slowStep)) {
          capture.end();
          replay(capture, graph);
          assertThat(read(output)).isEqualTo(bytes);
        }
      }
      assertThat(count("registeredBytes")).as("registered during the capture").isZero();
      Stream.of(device, peer.device).forEach(CaptureTest::trimEveryKind);
      ram.trim();
      assertThat(held()).zipSatisfy(held, (now, then) -> assertThat(now).isLessThanOrEqualTo(then));
      assertThat(device.stats().reservedBytes()).isZero();
    }
  }

  @ParameterizedTest
  @CsvSource({"cuMemCreate, 3", "cuMemMap, 3", "cuMemSetAccess, 1"})
  void aCommitThatFailsHalfwayDoesNotSpoilACapture(String function, int n) {
    try (Framework framework = new Framework(0, "range");
        WorkQueue queue = framework.device.createQueue();
        Buffer cache = framework.device.reserve(GIB)) {
      long uncounted = count("deviceBytes") - framework.device.stats().reservedBytes();
      Runnable failAndRetryAPart =
          () -> {
            Simulator.fail(function, n, CUDA_ERROR_ECC_UNCORRECTABLE);
            assertThatThrownBy(() -> cache.commit(0, 8 * MIB)).hasMessageStartingWith(function);
            cache.commit(2 * MIB, 4 * MIB);
          };
      try (Capture _ = queue.beginCapture(BYTES)) {
        Graph.capture(framework, queue, failAndRetryAPart).close();
      }
      assertThat(count("deviceBytes") - framework.device.stats().reservedBytes())
          .isEqualTo(uncounted);
      try (Buffer retried = cache.slice(2 * MIB, 4 * MIB)) {
        retried.fill((byte) 7);
        assertThat(read(retried)[(int) retried.size() - 1]).isEqualTo((byte) 7);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"range", "chunks", "native"})
  void allocatingAndCopyingDoNotSpoilACaptureThatSluiceWasNotToldOf(String allocator) {
    List<Buffer> made = new ArrayList<>();
    try (Framework capturer = new Framework(0, allocator);
        Framework user = new Framework(1, allocator);
        WorkQueue queue = capturer.device.createQueue();
        Buffer host = ram.allocate(MIB)) {
      host.writeArray(0, randomBytes(3, (int) MIB));
      Runnable work =
          () -> {
            made.add(host.copyToNew(user.device));
            made.add(made.getLast().copyToNew(capturer.device));
            assertThat(read(made.getLast())).isEqualTo(read(host));
          };
      Graph.capture(capturer, queue, () -> inThreads(List.of(work))).close();
      Graph.capture(capturer, queue, work).close();
      made.forEach(Buffer::close);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2})
  void theCallersCaptureModeIsLeftAsItWasEvenByAFailure(int mode) {
    try (Framework framework = new Framework(0, "chunks")) {
      exchangeMode(mode);
      framework.device.allocateZeroed(MIB).close();
      Simulator.fail("cuStreamCreate", 1, CUDA_ERROR_ECC_UNCORRECTABLE);
      assertThatThrownBy(framework.device::createQueue).isInstanceOf(DeviceException.class);
      assertThat(exchangeMode(CU_STREAM_CAPTURE_MODE_GLOBAL)).isEqualTo(mode);
    }
  }

  /** Passes the input through three temporaries, of which two are open at a time. */
  private static void step(Framework framework, WorkQueue queue, Buffer input, Buffer output) {
    Buffer from = input.retain();
    for (int layer = 0; layer < 4; layer++) {
      Buffer to = layer < 3 ? queue.allocate(BYTES) : output.retain();
      framework.launchCopy(queue, from, to);
      from.close();
      from = to;
    }
    from.close();
  }

  private static void replay(Capture capture, Graph graph) {
    try (Launch _ = capture.replay()) {
      graph.launch();
    }
  }

  private void disturb(Device device, Device peer) {
    Stream<Runnable> chores =
        Stream.of(
            () -> roundTrip(device, Staging.AUTO),
            () -> roundTrip(device, Staging.FORCE),
            () -> roundTrip(device.memory(MemoryKind.PINNED), Staging.AUTO),
            () -> roundTrip(device.memory(MemoryKind.SHARED), Staging.AUTO),
            () -> copyBetween(peer, device),
            () -> copyBetween(device, peer),
            () -> fragmentAndCompact(device),
            () -> growAndShrink(device),
            () -> device.createQueue().close(),
            () -> Stream.of(device, peer).forEach(CaptureTest::trimEveryKind),
            ram::trim);
    inThreads(
        Stream.<Runnable>concat(
                chores.map(chore -> () -> repeat(chore)), Stream.of(() -> dropABuffer(device)))
            .toList());
  }

  private static void repeat(Runnable chore) {
    for (int round = 0; round < 10; round++) {
      chore.run();
      LockSupport.parkNanos(FIVE_HOUSEKEEPING_TICKS.toNanos() / 10);
    }
  }

  private static void inThreads(List<Runnable> tasks) {
    try (ExecutorService threads = Executors.newVirtualThreadPerTaskExecutor()) {
      tasks.stream()
          .map(task -> CompletableFuture.runAsync(task, threads))
          .toList()
          .forEach(CompletableFuture::join);
    }
  }

  private void roundTrip(Device device, Staging staging) {
    byte[] bytes = randomBytes(4, (int) (256 * KIB));
    try (Buffer out = ram.allocate(bytes.length);
        Buffer there = device.allocate(bytes.length);
        Buffer back = ram.allocate(bytes.length)) {
      out.writeArray(0, bytes);
      out.copyToAsync(there, staging);
      there.copyTo(back, staging);
      assertThat(read(back)).isEqualTo(bytes);
    }
  }

  private static void copyBetween(Device from, Device to) {
    try (Buffer source = from.allocateZeroed(BYTES);
        Buffer target = source.copyToNew(to)) {
      assertThat(read(target)).containsOnly(0);
    }
  }

  private static void fragmentAndCompact(Device device) {
    Buffer hole = device.allocate(4 * MIB);
    try (Buffer kept = device.allocateZeroed(MIB)) {
      hole.close();
      device.compact();
      assertThat(read(kept)).isEqualTo(new byte[(int) MIB]);
    }
  }

  private static void growAndShrink(Device device) {
    try (Buffer cache = device.reserve(64 * MIB)) {
      cache.commit(0, 4 * MIB);
      cache.decommit(0, 2 * MIB);
    }
  }

  private static void dropABuffer(Device device) {
    assertThat(device.allocate(8 * MIB).size()).isPositive();
    while (device.stats().leaks() == 0) {
      System.gc();
      LockSupport.parkNanos(50_000_000);
    }
  }

  private static void trimEveryKind(Device device) {
    Stream.of(MemoryKind.values()).map(device::memory).forEach(Device::trim);
  }

  private static List<Long> held() {
    return counts("deviceBytes", "pinnedBytes", "managedBytes", "registeredBytes");
  }

  private static List<Long> driverAllocations() {
    return counts(
        "cuMemAlloc",
        "cuMemAllocFromPoolAsync",
        "cuMemAllocManaged",
        "cuMemAddressReserve",
        "cuMemCreate",
        "cuMemHostAlloc",
        "cuMemHostRegister");
  }

  private static List<Long> counts(String... names) {
    return Stream.of(names).map(Simulator::count).toList();
  }

  private static byte[] randomBytes(long seed, int size) {
    byte[] bytes = new byte[size];
    new Random(seed).nextBytes(bytes);
    return bytes;
  }

  private static byte[] read(Buffer buffer) {
    byte[] bytes = new byte[(int) buffer.size()];
    buffer.readArray(0, bytes);
    return bytes;
  }

  @Test
  void aCaptureInAnAdoptedPrimaryContextSurvivesATrimOfTheListedDevice() {
    Device listed = Pool.CUDA.device(0);
    CUcontext primary = listed.handle(CUcontext.class);
    listed.allocate(8 << 20).close();
    CUgraph graph = new CUgraph();
    ok(cuCtxPushCurrent(primary));
    try (AdoptedDevice twin = Pool.CUDA.adopt(primary);
        WorkQueue queue = twin.createQueue();
        Capture _ = queue.beginCapture(4096)) {
      CUstream stream = queue.handle(CUstream.class);
      ok(cuStreamBeginCapture(stream, 0));
      listed.trim();
      ok(cuStreamEndCapture(stream, graph));
      ok(cuGraphDestroy(graph));
    } finally {
      ok(cuCtxPopCurrent(new CUcontext()));
    }
  }
}
