package dev.sluice.benchmarks.driver;

import static dev.sluice.internal.Sizes.GIB;

import dev.sluice.Pool;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.loading.Models;
import dev.sluice.benchmarks.machine.Machine;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.util.List;

/** Allocation, copies and a model load on CUDA, each beside the bare driver in the same JVM. */
public final class DriverSuite {
  static final String SLUICE = "Sluice";
  static final String BARE = "bare";

  private static final Target TARGET = Target.atLeast(0.95);

  /** JCuda cannot allocate 2 GiB of pinned memory. */
  private static final long LARGEST_COPY = GIB;

  private DriverSuite() {}

  public static void report(Harness harness, Report report) throws IOException {
    if (harness.pools(Pool.CUDA).isEmpty()) {
      report.paragraph("This suite needs CUDA.");
      return;
    }
    String device = Machine.label(Pool.CUDA.device(0));
    int rounds = harness.rounds(1, 3);
    int warmUp = harness.pick(64, 20_000);
    int kernelMillis = harness.pick(20, 200);
    report.paragraph(
        "On %s, beside `cuMemAllocAsync` from the driver's default pool. Cold is an allocation from an empty pool, until any stream may use it. Warm is a free and an allocation of the same size. Trim is a free, until the driver has the memory back. The larger size is 7/8 of the free memory. The kernel runs for %d ms on another stream, so a call that takes about that long has waited for it. A ratio is the bare time over Sluice's."
            .formatted(device, kernelMillis));
    for (String allocator : List.of("range", "chunks", "native")) {
      report.print(
          "With `sluice.cuda.allocator=" + allocator + "`:",
          allocations(
              harness.probe(
                  Allocations.class, List.of(), allocator, rounds, warmUp, kernelMillis)));
    }
    report.paragraph(
        "Copies between the host and %s, beside `cuMemcpyAsync` and its wait. A first copy is of resident pages that no copy has used. Sluice registers pageable memory at its second use, which is shown alone; the bare side never does. Both ways is an upload and a download of that size at once."
            .formatted(device));
    for (long bytes : harness.sizes(harness.pick("16M", "256M"))) {
      for (String memory : List.of("pinned", "pageable")) {
        long largest = Math.clamp(bytes, 1, LARGEST_COPY);
        report.print(
            "With " + memory + " host memory:",
            copies(harness.probe(Copies.class, List.of(), memory, rounds, warmUp, largest)));
      }
    }
    for (String size : harness.values("model", List.of(harness.pick("256M", "2G")))) {
      Models.reportCachedOnCuda(harness, report, Sizes.parse(size), TARGET);
    }
  }

  private static Table allocations(Figures figures) {
    Table table = new Table("size", "call", SLUICE, BARE, "ratio");
    rows(figures).forEach(row -> table.add(List.of(row.split("\t", -1)), compare(figures, row)));
    return table;
  }

  private static Table copies(Figures figures) {
    Table table =
        new Table("size", "copy", "first", BARE, "ratio", "second", "warm", BARE, "ratio");
    for (String first : rows(figures)) {
      if (first.endsWith(Copies.FIRST)) {
        String row = first.substring(0, first.lastIndexOf('\t'));
        table.add(
            List.of(row.split("\t", -1)),
            compare(figures, first),
            Units.time(figures.median(key(SLUICE, row, Copies.SECOND))),
            compare(figures, key(row, Copies.WARM)));
      }
    }
    return table;
  }

  private static List<String> rows(Figures figures) {
    String prefix = key(SLUICE, "");
    return figures.names().stream()
        .filter(name -> name.startsWith(prefix))
        .map(name -> name.substring(prefix.length()))
        .toList();
  }

  private static List<String> compare(Figures figures, String row) {
    double sluice = figures.median(key(SLUICE, row));
    double bare = figures.median(key(BARE, row));
    return List.of(Units.time(sluice), Units.time(bare), TARGET.judge(bare / sluice));
  }

  static String key(String... parts) {
    return String.join("\t", parts);
  }

  static double nanos(Runnable task) {
    long start = System.nanoTime();
    task.run();
    return (double) (System.nanoTime() - start);
  }
}
