package dev.sluice.core;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.PoolStats;
import dev.sluice.traces.Trace;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Peak reserved over peak live bytes. Placement is deterministic, so these are exact. */
class PackingTest {
  private static final List<String> TRACES =
      List.of("bert-serve", "gpt2-train", "llama-decode", "resnet-train");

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
  @ValueSource(doubles = {0.5, 1, 1.7})
  void oneRangeStaysWithinATenth(double scale) throws IOException {
    for (String name : TRACES) {
      assertThat(ratio(replay(trace(name), new PaperDriver(true).open(), scale)))
          .as(name)
          .isBetween(1.0, 1.10);
    }
  }

  @Test
  void chunksStayWithinAQuarterWithFewDriverCalls() throws IOException {
    double product = 1;
    for (String name : TRACES) {
      Trace trace = trace(name);
      PoolStats stats = replay(trace, new PaperDriver(false).open(), 1);
      assertThat(stats.peakLiveBytes()).isEqualTo(trace.peakLiveBytes());
      assertThat(ratio(stats)).as(name).isBetween(1.0, 1.25);
      assertThat(stats.driverAllocations()).as(name).isBetween(1L, 100L);
      product *= ratio(stats);
    }
    assertThat(Math.pow(product, 1.0 / TRACES.size())).isLessThanOrEqualTo(1.15);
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
