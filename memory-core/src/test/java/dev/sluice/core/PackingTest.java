package dev.sluice.core;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.PoolStats;
import dev.sluice.Scope;
import dev.sluice.WorkQueue;
import dev.sluice.testkit.FakeGpu;
import dev.sluice.traces.Trace;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Peak reserved over peak live bytes. Placement is deterministic, so these are exact. */
class PackingTest {
  private static final List<String> TRACES =
      List.of(
          "bert-serve",
          "gpt2-train",
          "llama-decode",
          "resnet-train",
          "detect-serve",
          "speech-serve");

  private static Trace trace(String name) throws IOException {
    return Trace.read(Path.of(System.getProperty("project.root"), "traces", name + ".csv.gz"));
  }

  private static PoolStats replay(Trace trace, Device device, double scale) {
    long[] sizes = trace.sizes();
    Buffer[] buffers = new Buffer[sizes.length];
    for (int operation : trace.operations()) {
      if (operation >= 0) {
        buffers[operation] = device.allocate((long) Math.ceil(sizes[operation] * scale));
      } else {
        buffers[~operation].close();
      }
    }
    return device.stats();
  }

  private static double ratio(PoolStats stats) {
    return (double) stats.peakReservedBytes() / stats.peakLiveBytes();
  }

  @ParameterizedTest(name = "sizes times {0}")
  @ValueSource(doubles = {0.7, 1, 1.7})
  void oneRangeStaysWithinATwentieth(double scale) throws IOException {
    for (String name : TRACES) {
      assertThat(ratio(replay(trace(name), new PaperDriver(true).open(), scale)))
          .as(name)
          .isBetween(1.0, 1.05);
    }
  }

  @Test
  void chunksStayWithinAnEighthWithFewDriverCalls() throws IOException {
    double product = 1;
    for (String name : TRACES) {
      Trace trace = trace(name);
      PoolStats stats = replay(trace, new PaperDriver(false).open(), 1);
      assertThat(stats.peakLiveBytes()).isEqualTo(trace.peakLiveBytes());
      assertThat(ratio(stats)).as(name).isBetween(1.0, 1.125);
      assertThat(stats.driverAllocations()).as(name).isBetween(1L, 100L);
      product *= ratio(stats);
    }
    assertThat(Math.pow(product, 1.0 / TRACES.size())).isLessThanOrEqualTo(1.15);
  }

  /** An image service: a pyramid of activations, on inputs whose sizes vary a hundredfold. */
  @ParameterizedTest
  @ValueSource(longs = {1, 2, 3, 4, 5})
  void inputsOfWidelyVaryingSizesPackTightlyToo(long seed) {
    for (boolean oneRange : List.of(true, false)) {
      SplittableRandom random = new SplittableRandom(seed);
      Device device = new PaperDriver(oneRange).open();
      try (Buffer _ = device.allocate(100 * MIB)) {
        for (int request = 0; request < 12; request++) {
          long pixels = random.nextLong(100, 1000) * random.nextLong(100, 1000);
          Deque<Buffer> live = new ArrayDeque<>();
          for (int layer = 0; layer < 24; layer++) {
            live.add(device.allocate((pixels * (layer % 3 == 2 ? 256 : 64)) >> (layer / 6)));
            if (live.size() > 3) {
              live.remove().close();
            }
          }
          live.forEach(Buffer::close);
        }
      }
      assertThat(ratio(device.stats())).isBetween(1.0, oneRange ? 1.05 : 1.15);
      assertThat(oneRange ? 0 : device.stats().driverAllocations()).isLessThanOrEqualTo(100);
    }
  }

  @Test
  void aLargeBufferPaysForNoSpareRoom() {
    Device device = new PaperDriver(false).open();
    Stream.generate(() -> device.allocate(259 * MIB / 2)).limit(8).toList().forEach(Buffer::close);
    assertThat(device.stats().peakReservedBytes()).isEqualTo(8 * 130 * MIB);
  }

  @Test
  void smallLeasedBlocksDoNotPinAHugeChunk() {
    Device device = new PaperDriver(false).open();
    device.setLimit(200 * MIB);
    device.allocate(120 * MIB).close();
    try (Scope scope = Scope.open("test")) {
      List<Lease> leases =
          Stream.generate(() -> scope.allocate(device, MIB).lease()).limit(18).toList();
      device.allocate(120 * MIB).close();
      assertThat(device.stats().peakReservedBytes()).isEqualTo(140 * MIB);
      leases.forEach(Lease::close);
    }
  }

  @ParameterizedTest(name = "{0}")
  @CsvSource({"moves, 102", "leased, 160", "cheap, 160", "queue, 160"})
  void aHalfEmptyChunkIsTightenedBeforeThePoolGrows(String kind, long mebibytes) {
    byte[] bytes = Contents.random(1, 2 * MIB);
    try (FakeGpu gpu = FakeGpu.open(1024 * MIB, FakeGpu.Option.CHUNKS)) {
      Device device = gpu.device();
      device.allocate(60 * MIB).close();
      try (Buffer small = Contents.holding(device, bytes);
          Lease _ = kind.equals("leased") ? small.lease() : null;
          WorkQueue _ = kind.equals("queue") ? device.createQueue() : null;
          Buffer _ =
              kind.equals("cheap")
                  ? device.tryAllocate(100 * MIB).orElseThrow()
                  : device.allocate(100 * MIB)) {
        assertThat(device.stats().peakReservedBytes()).isEqualTo(mebibytes * MIB);
        Contents.assertHolds(small, bytes);
      }
    }
  }

  @Test
  void aCopyThatFailsWhileTighteningFailsNoAllocation() {
    byte[] bytes = Contents.random(1, 2 * MIB);
    try (FakeGpu gpu = FakeGpu.open(1024 * MIB, FakeGpu.Option.CHUNKS)) {
      Device device = gpu.device();
      device.allocate(60 * MIB).close();
      try (Buffer small = Contents.holding(device, bytes)) {
        gpu.failNextCopy();
        try (Buffer _ = device.allocate(100 * MIB)) {
          assertThat(gpu.withdrawFailures()).as("the failure is still to come").isFalse();
          assertThat(device.stats().reservedBytes()).isEqualTo(160 * MIB);
          Contents.assertHolds(small, bytes);
        }
      }
    }
  }

  @ParameterizedTest(name = "one range: {0}, {1} then {2} KiB")
  @CsvSource({"true,16,4096", "true,4096,16", "false,16,4096", "false,4096,16"})
  void memoryPassesBetweenSmallAndLargeBuffers(boolean oneRange, long firstKib, long secondKib) {
    Device device = new PaperDriver(oneRange).open();
    try (Buffer _ = device.allocate(100);
        Buffer _ = device.allocate(100_000)) {
      for (long size : new long[] {firstKib * KIB, secondKib * KIB}) {
        Stream.generate(() -> device.allocate(size))
            .limit(256 * MIB / size)
            .toList()
            .forEach(Buffer::close);
      }
    }
    assertThat(ratio(device.stats())).isLessThanOrEqualTo(oneRange ? 1.11 : 1.25);
  }
}
