package dev.sluice.benchmarks.loading;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import java.io.IOException;
import java.util.List;

/** DJL with Sluice and without. Only the probes name DJL's classes, which a bundle lacks. */
public final class DjlSuite {
  private static final String SMALL_HEAP = "-Xmx64m";

  /** Resident from the start, so that its growth is not taken for native memory. */
  private static final List<String> SERVING_HEAP =
      List.of("-Xms512m", "-Xmx512m", "-XX:+AlwaysPreTouch");

  private static final long MOST_GROWTH_BYTES = 16 * MIB;

  private DjlSuite() {}

  public static void report(Harness harness, Report report) throws IOException {
    if (DjlSuite.class.getResource("/native/lib/pytorch.properties") == null) {
      report.paragraph("Left out: `bin/bench` brings PyTorch only on Linux x86-64.");
      return;
    }
    Table loads = new Table("file", "way", "heap", "time", "speed", "peak resident", "ratio");
    for (long bytes :
        harness.sizes(harness.pick(new String[] {"256M"}, new String[] {"1G", "3G"}))) {
      try (Model model = Model.generate(Folders.WORK, bytes)) {
        addLoads(harness, model, loads);
      }
    }
    report.print(
        "A cached safetensors file into arrays of DJL's PyTorch engine, in fresh memory, each way in a JVM of its own. The ratio is to `NDList.decode`. Mapping reads nothing: its pages arrive on first use.",
        loads);
    reportServing(harness, report);
  }

  private static void addLoads(Harness harness, Model model, Table table) throws IOException {
    int rounds = model.bytes() > 2 * GIB ? 1 : harness.rounds(1, 3);
    double decode = Double.NaN;
    for (DjlLoads.Way way : DjlLoads.Way.values()) {
      PageCache.CACHED.prepare(model.file()); // Here, or it would count in the probe's peak.
      String heap = way == DjlLoads.Way.DECODE ? Peer.DJL_HEAP : SMALL_HEAP;
      Figures figures =
          harness.probe(DjlLoads.class, List.of(heap), way, model.file(), model.bytes(), rounds);
      List<String> labels =
          List.of(Units.mebibytes((double) model.bytes()), way.label, "`" + heap + "`");
      if (figures.names().contains(DjlLoads.REFUSED)) {
        table.add(labels, "fails");
        continue;
      }
      decode = way == DjlLoads.Way.DECODE ? figures.nanos() : decode;
      double ratio = decode / figures.nanos();
      table.add(
          labels,
          Units.time(figures.nanos()),
          way == DjlLoads.Way.MAP ? "" : Units.speed(model.bytes(), figures.nanos()),
          Units.mebibytes(figures.max(DjlLoads.PEAK)),
          way == DjlLoads.Way.LOAD ? Target.atLeast(5).judge(ratio) : Units.number(ratio));
    }
  }

  private static void reportServing(Harness harness, Report report) {
    int requests = harness.pick(300, 10_000);
    Table table =
        new Table(
            "input", "requests", "a second", "ratio", "resident when warm", "at most", "growth");
    double plain = Double.NaN;
    for (DjlServing.Way way : DjlServing.Way.values()) {
      Figures figures = harness.probe(DjlServing.class, SERVING_HEAP, way, requests);
      double served = figures.max(DjlServing.SERVED);
      double rate = served / figures.nanos() * 1e9;
      plain = way == DjlServing.Way.PLAIN ? rate : plain;
      double warm = figures.max(DjlServing.WARM);
      double most = figures.max(DjlServing.RESIDENT);
      boolean isJudged = way == DjlServing.Way.POOLED;
      table.add(
          way.label,
          Units.count(served),
          Units.number(rate),
          isJudged ? Target.above(1).judge(rate / plain) : Units.number(rate / plain),
          Units.mebibytes(warm),
          Units.mebibytes(most),
          isJudged
              ? Target.atMost((double) MOST_GROWTH_BYTES).judge(most - warm, Units::mebibytes)
              : Units.mebibytes(most - warm));
    }
    report.print(
        "A `Predictor` takes a `float[]` of 14 to 18 MiB, another number of rows each time, through a mean and a linear layer, with `%s`. It is warm after %d requests. The loops on DJL alone stop early, after %d and %d seconds. The buffer that is reused by hand is safe only while no array outlives its request."
            .formatted(
                String.join(" ", SERVING_HEAP),
                DjlServing.WARM_UP,
                DjlServing.Way.PLAIN.seconds,
                DjlServing.Way.REUSED.seconds),
        table);
  }
}
