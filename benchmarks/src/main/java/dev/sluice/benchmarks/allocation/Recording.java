package dev.sluice.benchmarks.allocation;

import dev.sluice.benchmarks.allocators.Contender;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Scores;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.nio.file.Files;
import java.util.List;

/** What the setting {@code sluice.record} adds to an allocation and to a close. */
public final class Recording {
  private Recording() {}

  public static void report(Harness harness, Report report) throws IOException {
    List<Contender> both = List.of(Contender.SLUICE, Contender.SLUICE_RECORDING);
    Table table = new Table("size", "not recording", "recording", "for each event");
    for (long bytes : Allocate.sizes(harness)) {
      Scores scores = harness.measure(Allocate.job(bytes), both);
      double added =
          (scores.nanos(Contender.SLUICE_RECORDING) - scores.nanos(Contender.SLUICE)) / 2;
      table.add(
          Sizes.format(bytes), scores.times(both), Target.atMost(200).judge(added, Units::time));
    }
    Files.deleteIfExists(Contender.recordingFile());
    report.print(
        "Allocate and close on the host, which is two events, with a recording to a file and without.",
        table);
  }
}
