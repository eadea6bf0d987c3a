package dev.sluice.benchmarks.engines;

import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.benchmarks.transfer.DeviceSleep;
import dev.sluice.cli.terminal.Table;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** Many models in the memory of a few, and what one sleep and one wake cost. */
public final class Sleep {
  private Sleep() {}

  public static void report(Harness harness, Report report) throws IOException {
    Optional<String> agent = Jvms.agentFlag(report);
    if (agent.isPresent()) {
      List<Workload> workloads =
          ModelFiles.prepare(
              List.of(Workload.MINILM, Workload.RESNET, Workload.ENCODER, Workload.MOBILENET),
              report);
      List<String> flags = new ArrayList<>(Jvms.FLAGS);
      flags.add(agent.get());
      reportWakes(harness, report, flags, workloads);
      flags.add("-Dsluice.agent.sleep=true");
      reportSwaps(harness, report, flags, workloads);
    }
    DeviceSleep.report(harness, report);
  }

  private static void reportWakes(
      Harness harness, Report report, List<String> flags, List<Workload> workloads) {
    Table wakes = new Table("model", "asleep", "wake", "load", "ratio", "plain read", "ratio");
    Table costs =
        new Table(
            "model", "first sleep", "later sleep", "it writes", "speed after", "enter and leave");
    for (Workload workload : workloads) {
      Figures figures = harness.probe(WakeProbe.class, flags, workload);
      double wake = figures.median(WakeProbe.WAKE);
      wakes.add(
          workload.id(),
          Units.mebibytes(figures.max(WakeProbe.BYTES)),
          Units.time(wake),
          Units.time(figures.min(WakeProbe.LOAD)),
          Target.atLeast(5).judge(figures.min(WakeProbe.LOAD) / wake),
          Units.time(figures.median(WakeProbe.READ)),
          Target.atLeast(0.8).judge(figures.median(WakeProbe.READ) / wake));
      costs.add(
          workload.id(),
          Units.time(figures.max(WakeProbe.FIRST_SLEEP)),
          Units.time(figures.median(WakeProbe.SLEEP)),
          Target.atMost(0).judge(figures.max(WakeProbe.WRITTEN), Units::count),
          Units.number(figures.min(WakeProbe.BEFORE) / figures.min(WakeProbe.AFTER)),
          Target.atMost(100).judge(figures.median(WakeProbe.ENTER), Units::time));
    }
    report.print(
        "A wake on the host from a cached file, beside loading the model again in a warm JVM, and beside the fastest `pread` of as many bytes into fresh memory.",
        wakes);
    report.print(
        "Bytes written are Sluice's count and the kernel's together. The speed after a wake is that of a request, over that of a copy of the model which has never slept. The entry is into a scope that is awake, with an engine hooked.",
        costs);
  }

  private static void reportSwaps(
      Harness harness, Report report, List<String> flags, List<Workload> workloads) {
    int requests = harness.pick(15, 75);
    List<Object> arguments = new ArrayList<>(List.of(requests));
    arguments.addAll(workloads);
    Figures figures = harness.probe(SwapProbe.class, flags, arguments.toArray());
    Table table =
        new Table(
            "weights", "limit", "changed outputs", "refused", "wakes", "request", "with no limit");
    table.add(
        Units.mebibytes(figures.max(SwapProbe.WEIGHTS)),
        Units.mebibytes(figures.max(SwapProbe.LIMIT)),
        Target.atMost(0).judge(figures.max(SwapProbe.CHANGED), Units::count),
        Target.atMost(0).judge(figures.max(SwapProbe.REFUSED), Units::count),
        Units.count(figures.max(SwapProbe.WAKES)),
        Units.time(figures.max(SwapProbe.LIMITED)),
        Units.time(figures.max(SwapProbe.UNLIMITED)));
    report.print(
        "%d models, copies of those above, under `sluice.agent.sleep=true` and a limit of three average ones, which must also hold the activations. %d threads send %d requests, of which the nth model gets about 1/n of the first one's. The time is elapsed time for each."
            .formatted(SwapProbe.MODELS, SwapProbe.THREADS, SwapProbe.THREADS * requests),
        table);
  }
}
