package dev.sluice.benchmarks.loading;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.loading.ModelLoads.Run;
import dev.sluice.benchmarks.loading.ModelLoads.Way;
import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.weights.DType;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** A BF16 model from the page cache into fresh memory of the host pool, as F32. */
public final class Convert implements Probe {
  private static final String WIDENING = "Sluice, BF16 to F32";
  private static final String PLAIN = "Sluice, the F32 file as it is";

  /** Takes the size as F32, and the number of rounds. */
  @Override
  public void measure(List<String> arguments, Figures results) throws IOException {
    long halfBytes = Long.parseLong(arguments.get(0)) / 2;
    Device host = Pool.HOST.device(0);
    try (Model narrow = Model.generate(Folders.WORK, halfBytes, DType.BF16);
        Model wide = Model.generate(Folders.WORK, halfBytes, DType.F32);
        Peer python = Peer.hasPython() ? Peer.pythonWidening(narrow) : null) {
      List<Way> ways = new ArrayList<>();
      ways.add(new Way(WIDENING, () -> Model.timeWidening(narrow.file(), host)));
      ways.add(
          new Way(
              PLAIN,
              () -> {
                PageCache.CACHED.prepare(wide.file());
                return Model.timeLoad(wide.file(), host);
              }));
      if (python != null) {
        ways.add(new Way(python.name, python::timeLoad));
      }
      new Run(narrow, host, Integer.parseInt(arguments.get(1)), results)
          .inTurns(PageCache.CACHED, ways.toArray(Way[]::new));
    }
  }

  public static void report(Harness harness, Report report) {
    for (long bytes : harness.sizes(harness.pick("512M", "2G"))) {
      Figures figures =
          harness.probe(Convert.class, List.of("-Xmx64m"), bytes, harness.rounds(3, 7));
      String prefix = ModelLoads.key(PageCache.CACHED, "");
      double widening = figures.min(prefix + WIDENING);
      Table table = new Table("load", "written", "median round", "speed of the first over this");
      for (String key : figures.names()) {
        String way = key.substring(prefix.length());
        Target target = way.equals(PLAIN) ? Target.atLeast(0.8) : Target.above(1);
        table.add(
            way,
            Units.speed(bytes, figures.min(key)),
            Units.speed(bytes, figures.median(key)),
            way.equals(WIDENING) ? "" : target.judge(figures.min(key) / widening));
      }
      if (!Peer.hasPython()) {
        table.add("Python safetensors: left out, as " + Peer.PYTHON_VARIABLE + " is not set");
      }
      report.print(
          "A model that is %s as F32, from the page cache into fresh memory of the host pool, with a heap of 64 MiB and no incubator flag. The loads take turns, and each counts with its fastest round."
              .formatted(Units.mebibytes((double) bytes)),
          table);
    }
  }
}
