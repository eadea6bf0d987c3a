package dev.sluice.benchmarks.engines;

import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.DoubleFunction;

/** Judges an {@link OverloadProbe}. Unlike in the other suites, a missed target is a failure. */
public final class Overload {
  /** For the JVM with its heap, the engines' code, and what they take from {@code malloc}. */
  private static final String MARGIN = "512M";

  /** Slabs of small blocks come and go. */
  private static final long MAX_LIVE_DRIFT = 2 * MIB;

  private static final long MAX_RESIDENT_DRIFT = 32 * MIB;

  private final Harness harness;
  private final Table table = new Table("what", "result");

  private Overload(Harness harness) {
    this.harness = harness;
  }

  public static void report(Harness harness, Report report) throws IOException {
    String given = harness.values("minutes", List.of(harness.pick("0.5", "1"))).getFirst();
    if (!given.matches("[0-9]*\\.?[0-9]+") || Double.parseDouble(given) == 0) {
      throw new IllegalArgumentException("minutes must be a number above 0, not '" + given + "'");
    }
    long limit = Sizes.parse(harness.values("limit", List.of("512M")).getFirst());
    long margin = Sizes.parse(harness.values("margin", List.of(MARGIN)).getFirst());
    Optional<String> agent = Jvms.agentFlag(report);
    if (agent.isEmpty()) {
      return;
    }
    List<Workload> workloads =
        ModelFiles.prepare(
            List.of(Workload.MINILM, Workload.MOBILENET, Workload.ENCODER, Workload.ELEMENTWISE),
            report);
    List<String> flags = new ArrayList<>(Jvms.FLAGS);
    flags.addAll(List.of(agent.get(), "-Dsluice.host.limit=" + limit));
    List<Object> arguments = new ArrayList<>(List.of(given));
    arguments.addAll(workloads);
    Figures figures = harness.probe(OverloadProbe.class, flags, arguments.toArray());

    Overload verdict = new Overload(harness);
    boolean finished = !figures.names().isEmpty();
    verdict.table.add(
        "crashes, stalls, other errors, changed outputs", finished ? "0" : "**failed**");
    if (finished) {
      verdict.judge(figures, workloads, limit, margin);
    }
    report.print(
        "For %s min, %d threads ask both engines for more than a limit of %s. Drift is from the first half of the run to its end, each when no request is running."
            .formatted(given, OverloadProbe.THREADS, Sizes.format(limit)),
        verdict.table);
  }

  private void judge(Figures figures, List<Workload> workloads, long limit, long margin) {
    for (Workload workload : workloads) {
      for (String name : List.of(OverloadProbe.served(workload), OverloadProbe.refused(workload))) {
        require(name, figures.max(name), Target.above(0), Units::count);
      }
    }
    require(
        "drift of live bytes",
        drift(figures, OverloadProbe.LIVE),
        Target.atMost((double) MAX_LIVE_DRIFT),
        Units::mebibytes);
    require(
        "drift of resident memory",
        drift(figures, OverloadProbe.RESIDENT),
        Target.atMost((double) MAX_RESIDENT_DRIFT),
        Units::mebibytes);
    require(
        "peak resident memory over the limit",
        figures.max(OverloadProbe.PEAK) - (double) limit,
        Target.atMost((double) margin),
        Units::mebibytes);
  }

  private static double drift(Figures figures, String name) {
    return figures.median(name + OverloadProbe.LATE) - figures.median(name + OverloadProbe.EARLY);
  }

  private void require(String what, double figure, Target target, DoubleFunction<String> unit) {
    table.add(what, target.judge(figure, unit));
    if (!target.isMet(figure)) {
      harness.fail("overload: " + what + " is " + unit.apply(figure));
    }
  }
}
