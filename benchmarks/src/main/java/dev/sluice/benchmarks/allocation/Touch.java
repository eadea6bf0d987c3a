package dev.sluice.benchmarks.allocation;

import dev.sluice.benchmarks.allocators.Contender;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Job;
import dev.sluice.benchmarks.harness.Scores;
import dev.sluice.benchmarks.harness.Subject;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.internal.Sizes;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.infra.Blackhole;

/** A large buffer that is used, so that page faults count. */
@State(Scope.Thread)
public class Touch {
  @Param("67108864")
  public long bytes;

  @Benchmark
  public void allocateTouchAndClose(Subject subject, Blackhole sink) {
    Object handle = subject.allocator.allocate(bytes);
    sink.consume(handle);
    subject.allocator.touch(handle, bytes);
    subject.allocator.free(handle);
  }

  public static void report(Harness harness, Report report) {
    Table table = new Table("size", Contender.labels(Contender.ON_HOST), "speed-up");
    for (long bytes : harness.sizes("64M")) {
      Job job = Job.of(Touch.class, "allocateTouchAndClose").with("bytes", bytes);
      Scores scores = harness.measure(job, Contender.ON_HOST);
      table.add(
          Sizes.format(bytes),
          scores.times(Contender.ON_HOST),
          Units.number(scores.speedUpOver(Contender.HOST_PEERS)));
      table.add("peak resident", scores.residents(Contender.ON_HOST));
      report
          .chart()
          .add("Allocate, touch and close " + Sizes.format(bytes), scores, Contender.ON_HOST);
    }
    report.print(
        "Allocate on the host, write to every page, and close. The speed-up is over the fastest peer.",
        table);
  }
}
