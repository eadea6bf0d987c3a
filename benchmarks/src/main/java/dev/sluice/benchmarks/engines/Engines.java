package dev.sluice.benchmarks.engines;

import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.benchmarks.machine.Preloaded;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.DoubleFunction;
import java.util.function.ToDoubleFunction;
import java.util.stream.Stream;

/** Speed and resident memory of unchanged programs, with Sluice's agent and with its peers. */
public final class Engines {
  private static final List<String> PEERS =
      Stream.of(Peer.values()).map(peer -> peer.label).toList();

  private final Table speed = new Table("workload", "threads", PEERS, "of default", "of fastest");
  private final Table peak = new Table("workload", "threads", PEERS, "of default", "of least");
  private final Table idle = new Table("workload", "when", PEERS, "of before");

  private Engines() {}

  public static void report(Harness harness, Report report) throws IOException {
    List<Workload> wanted = wanted(harness);
    Optional<String> agent = Jvms.agentFlag(report);
    if (agent.isEmpty()) {
      return;
    }
    List<Peer> installed = installedPeers(report);
    Path log = Files.writeString(Folders.WORK.resolve("engines.log"), "");
    Engines tables = new Engines();
    for (Workload workload : ModelFiles.prepare(wanted, report)) {
      System.err.println("bench: engines " + workload.id());
      List<Peer> peers = installed.stream().filter(peer -> peer.suits(workload)).toList();
      try {
        Map<Peer, Figures> figures = Contest.run(harness, workload, peers, agent.get(), log);
        tables.add(workload, figures);
        if (Contest.leftTimeToIdle(figures)) {
          report.paragraph(
              "The rounds of `%s` were so slow that Sluice gave its memory back between turns."
                  .formatted(workload.id()));
        }
      } catch (IOException e) {
        harness.fail(workload.id() + ": " + e.getMessage());
      }
    }
    tables.print(report);
  }

  private static List<Workload> wanted(Harness harness) {
    List<String> known = Stream.of(Workload.values()).map(Workload::id).toList();
    List<Workload> wanted = new ArrayList<>();
    for (String name : harness.values("workload", known)) {
      if (!known.contains(name)) {
        throw new IllegalArgumentException("'%s' is none of %s".formatted(name, known));
      }
      wanted.add(Workload.valueOf(name.toUpperCase(Locale.ROOT)));
    }
    return wanted;
  }

  private static List<Peer> installedPeers(Report report) {
    List<Peer> installed = new ArrayList<>();
    for (Peer peer : Peer.values()) {
      if (Preloaded.isInstalled(peer.library)) {
        installed.add(peer);
      } else {
        report.paragraph("Left out: %s, for want of `%s`.".formatted(peer.label, peer.library));
      }
    }
    return installed;
  }

  private void add(Workload workload, Map<Peer, Figures> figures) {
    for (int threads : Contest.THREADS) {
      addSpeed(
          workload,
          threads,
          new Row(figures, f -> f.median(Contest.nanos(threads)) / workload.requests.size()));
      addPeak(workload, threads, new Row(figures, f -> f.max(Contest.peak(threads))));
    }
    Row before = new Row(figures, f -> f.max(Contest.BEFORE));
    Row after = new Row(figures, f -> f.max(Contest.AFTER));
    idle.add(workload.id(), "before", before.cells(Units::mebibytes));
    idle.add(
        workload.id(),
        "after",
        after.cells(Units::mebibytes),
        Target.atMost(1.1).judge(after.of(Peer.SLUICE) / before.of(Peer.SLUICE)));
  }

  private void addSpeed(Workload workload, int threads, Row times) {
    double ofDefault = times.of(Peer.DEFAULT) / times.of(Peer.SLUICE);
    double ofFastest = times.leastOfPeers() / times.of(Peer.SLUICE);
    speed.add(
        workload.id(),
        threads,
        times.cells(Units::time),
        switch (workload) {
          case ELEMENTWISE -> Target.atLeast(3).judge(ofDefault);
          case TINY -> Target.atLeast(0.95).judge(ofDefault);
          default -> Units.number(ofDefault);
        },
        workload.file.isEmpty() ? Units.number(ofFastest) : Target.atLeast(0.97).judge(ofFastest));
  }

  private void addPeak(Workload workload, int threads, Row bytes) {
    double ofDefault = bytes.of(Peer.SLUICE) / bytes.of(Peer.DEFAULT);
    peak.add(
        workload.id(),
        threads,
        bytes.cells(Units::mebibytes),
        workload.isConvolutional() ? Target.atMost(0.7).judge(ofDefault) : Units.number(ofDefault),
        Target.atMost(1).judge(bytes.of(Peer.SLUICE) / bytes.leastOfPeers()));
  }

  private void print(Report report) {
    report.print(
        "Time for a request, as the median of the rounds after a warm-up; the ratios are Sluice's speed. A round is one set of requests of varying shapes, which the threads share. `minilm` and `sentence`, its short inputs, run on ONNX Runtime, whose arena is off under a preloaded allocator. The rest runs on PyTorch: `elementwise` on tensors of 48 MiB, `tiny` as chains of 20 operations. All peers in a row gave identical outputs.",
        speed);
    report.print(
        "Peak resident memory of the whole process, from its start, with `%s`."
            .formatted(String.join(" ", Jvms.FLAGS)),
        peak);
    report.print(
        "Resident memory before the rounds above, when only the smallest request had been served, and after them. Each follows %d idle seconds, with `sluice.idle.time=%ds`."
            .formatted(Contest.IDLE_WAIT.toSeconds(), Contest.IDLE_TIME.toSeconds()),
        idle);
  }

  /** One figure for each peer. */
  private record Row(Map<Peer, Figures> figures, ToDoubleFunction<Figures> figure) {
    double of(Peer peer) {
      Figures measured = figures.get(peer);
      return measured == null ? Double.NaN : figure.applyAsDouble(measured);
    }

    double leastOfPeers() {
      return figures.keySet().stream()
          .filter(peer -> !peer.hasAgent())
          .mapToDouble(this::of)
          .min()
          .orElseThrow();
    }

    List<String> cells(DoubleFunction<String> unit) {
      return Stream.of(Peer.values()).map(peer -> unit.apply(of(peer))).toList();
    }
  }
}
