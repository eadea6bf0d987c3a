package dev.sluice.benchmarks.driver;

import static dev.sluice.benchmarks.driver.DriverSuite.BARE;
import static dev.sluice.benchmarks.driver.DriverSuite.SLUICE;
import static dev.sluice.benchmarks.driver.DriverSuite.key;
import static dev.sluice.benchmarks.driver.DriverSuite.nanos;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.benchmarks.allocators.BareCuda;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.internal.Sizes;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.LongStream;

/** Copies between the host and a GPU, taking turns with {@code cuMemcpyAsync}. */
final class Copies implements Probe {
  static final String FIRST = "first";
  static final String SECOND = "second";
  static final String WARM = "warm";

  private static final long SMALLEST = 4 * KIB;

  /** A warm sample is the mean of as many copies as move this much, within bounds. */
  private static final long SAMPLE_BYTES = 16 * MIB;

  private static final int MOST_COPIES = 100;

  private record Way(String name, Consumer<Link> copy, boolean uploads, boolean downloads) {}

  private static final List<Way> WAYS =
      List.of(
          new Way("upload", Link::upload, true, false),
          new Way("download", Link::download, false, true),
          new Way("both ways", Link::both, true, true));

  /** Takes pinned or pageable, the rounds, the warm-up's length, and the largest size. */
  @Override
  public void measure(List<String> arguments, Figures results) {
    boolean isPinned = arguments.get(0).equals("pinned");
    int rounds = Integer.parseInt(arguments.get(1));
    int warmUp = Integer.parseInt(arguments.get(2));
    long largest = Long.parseLong(arguments.get(3));
    Device device = Pool.CUDA.device(0);
    new BareCuda(device).makeCurrent();
    for (String side : List.of(SLUICE, BARE)) {
      for (long bytes : List.of(SMALLEST, 16 * SMALLEST)) {
        try (Link link = open(side, device, bytes, isPinned)) {
          WAYS.forEach(way -> repeat(way, link, warmUp / 4));
        }
      }
    }
    LongStream smaller = LongStream.iterate(SMALLEST, it -> it < largest, it -> it * 16);
    for (long bytes : LongStream.concat(smaller, LongStream.of(largest)).toArray()) {
      for (Way way : WAYS) {
        for (int round = 0; round < rounds; round++) {
          for (String side : round % 2 == 0 ? List.of(SLUICE, BARE) : List.of(BARE, SLUICE)) {
            try (Link link = open(side, device, bytes, isPinned)) {
              time(side, way, link, bytes, results);
            }
          }
        }
      }
    }
  }

  private static Link open(String side, Device device, long bytes, boolean isPinned) {
    return side.equals(SLUICE)
        ? new Link.Pooled(device, bytes, isPinned)
        : new Link.Bare(bytes, isPinned);
  }

  private static void time(String side, Way way, Link link, long bytes, Figures results) {
    String size = Sizes.format(bytes);
    results.add(key(side, size, way.name(), FIRST), nanos(() -> repeat(way, link, 1)));
    if ((way.downloads() && link.lastByte(false) != 1)
        || (way.uploads() && link.lastByte(true) != 1)) {
      throw new IllegalStateException(
          "the last byte did not arrive: " + key(side, size, way.name()));
    }
    results.add(key(side, size, way.name(), SECOND), nanos(() -> repeat(way, link, 1)));
    int copies = Math.clamp(SAMPLE_BYTES / bytes, 2, MOST_COPIES);
    results.add(key(side, size, way.name(), WARM), nanos(() -> repeat(way, link, copies)) / copies);
  }

  private static void repeat(Way way, Link link, int copies) {
    for (int i = 0; i < copies; i++) {
      way.copy().accept(link);
    }
  }
}
