package dev.sluice.benchmarks.loading;

import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.Buffer;
import dev.sluice.Pool;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.examples.MatVec;
import dev.sluice.internal.Sizes;
import dev.sluice.weights.DType;
import dev.sluice.weights.LeasedWeights;
import dev.sluice.weights.LoadOptions;
import dev.sluice.weights.Safetensors;
import dev.sluice.weights.Tensor;
import dev.sluice.weights.Weights;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.ForkJoinPool;
import java.util.stream.IntStream;

/**
 * The example's matrix products over leased weights, and over a plain mapping of the same file.
 * Each has its own JVMs: in one, both would run code compiled for two kinds of segment.
 */
public final class Products implements Probe {
  private static final int WIDTH = 1024;
  private static final long MATRIX_BYTES = 4 * MIB;
  private static final int ROWS = (int) (MATRIX_BYTES / Float.BYTES / WIDTH);
  private static final Duration WARM_UP = Duration.ofSeconds(2);
  private static final Duration MEASUREMENT = Duration.ofSeconds(1);
  private static final String LEASED = "leased";
  private static final String PLAIN = "plain";

  /** Takes {@code leased} or {@code plain}, a file, and how many matrices it holds. */
  @Override
  public void measure(List<String> arguments, Figures results) throws IOException {
    Path file = Path.of(arguments.get(1));
    int count = Integer.parseInt(arguments.get(2));
    if (arguments.getFirst().equals(LEASED)) {
      try (Weights weights = Weights.load(file, LoadOptions.mapped());
          LeasedWeights leased = weights.lease()) {
        time(weights.tensors().stream().map(it -> leased.segment(it.name())).toList(), results);
      }
      return;
    }
    try (FileChannel channel = FileChannel.open(file);
        Arena arena = Arena.ofShared()) {
      MemorySegment all = channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size(), arena);
      MemorySegment data = all.asSlice(all.byteSize() - count * MATRIX_BYTES);
      time(
          IntStream.range(0, count)
              .mapToObj(i -> data.asSlice(i * MATRIX_BYTES, MATRIX_BYTES))
              .toList(),
          results);
    }
  }

  private static void time(List<MemorySegment> matrices, Figures results) {
    float[] x = noise(WIDTH);
    float[] matrix = noise(ROWS * WIDTH);
    double lastRow =
        IntStream.range(0, WIDTH).mapToDouble(i -> matrix[(ROWS - 1) * WIDTH + i] * x[i]).sum();
    try (ForkJoinPool pool = new ForkJoinPool()) {
      long measuredFrom = System.nanoTime() + WARM_UP.toNanos();
      long start;
      do {
        start = System.nanoTime();
        for (MemorySegment weights : matrices) {
          if (!(Math.abs(MatVec.multiply(pool, weights, x)[ROWS - 1] - lastRow) < 0.01)) {
            throw new IllegalStateException("a product is wrong");
          }
        }
        if (start - measuredFrom >= 0) {
          results.add(Figures.NANOS, (double) (System.nanoTime() - start));
        }
      } while (start - measuredFrom < MEASUREMENT.toNanos());
    }
  }

  private static float[] noise(int count) {
    SplittableRandom random = new SplittableRandom(count);
    float[] values = new float[count];
    for (int i = 0; i < count; i++) {
      values[i] = random.nextFloat(-1, 1);
    }
    return values;
  }

  public static void report(Harness harness, Report report) {
    Table table = new Table("weights", "leased", "`FileChannel.map`", "ratio");
    for (long bytes : harness.sizes("4M", "512M")) {
      int count = Math.toIntExact(Math.ceilDiv(Math.max(bytes, 1), MATRIX_BYTES));
      long total = count * MATRIX_BYTES;
      Figures medians = compare(harness, count);
      table.add(
          Sizes.format(total),
          Units.speed(total, medians.median(LEASED)),
          Units.speed(total, medians.median(PLAIN)),
          Target.atLeast(0.95).judge(medians.median(PLAIN) / medians.median(LEASED)));
    }
    report.print(
        "Vector API products of %s F32 matrices and a vector, from a ForkJoin pool, over `Weights.lease` and over a plain mapping of the same cached file. The smallest model stays in the processor's caches, where the cost of a segment's checks would show most."
            .formatted(Sizes.format(MATRIX_BYTES)),
        table);
  }

  /** Returns the median time of a pass in each JVM. The two ways take turns to go first. */
  private static Figures compare(Harness harness, int count) {
    List<String> flags = List.of("--add-modules=jdk.incubator.vector");
    List<String> ways = new ArrayList<>(List.of(LEASED, PLAIN));
    Figures medians = new Figures();
    Path file = Folders.WORK.resolve("products-" + ProcessHandle.current().pid() + ".safetensors");
    try {
      write(file, count);
      for (int round = 0; round < harness.rounds(2, 6); round++) {
        for (String way : ways) {
          double nanos = harness.probe(Products.class, flags, way, file, count).nanos();
          if (!Double.isNaN(nanos)) {
            medians.add(way, nanos);
          }
        }
        Collections.reverse(ways);
      }
      Files.delete(file);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return medians;
  }

  private static void write(Path file, int count) throws IOException {
    file.toFile().deleteOnExit();
    try (Buffer matrix = Pool.HOST.allocate(MATRIX_BYTES)) {
      matrix.writeArray(0, noise(ROWS * WIDTH));
      List<Tensor> tensors =
          IntStream.range(0, count)
              .mapToObj(i -> Tensor.of("%09d".formatted(i), DType.F32, matrix, ROWS, WIDTH))
              .toList();
      Safetensors.save(file, tensors, Map.of());
    }
  }
}
