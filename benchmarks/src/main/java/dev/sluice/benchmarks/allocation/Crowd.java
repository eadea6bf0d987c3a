package dev.sluice.benchmarks.allocation;

import dev.sluice.benchmarks.allocators.Contender;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Job;
import dev.sluice.benchmarks.harness.Subject;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;

/** One operation among many live buffers. Their sizes run from 64 B to 8 KiB, evenly by octave. */
@State(Scope.Thread)
public class Crowd {
  private static final int FEW = 1_000;
  private static final int MANY = 1_000_000;

  @Param("1000")
  public int live;

  /** How many of the live buffers, scattered among the rest, get replaced. */
  @Param("1000")
  public int among;

  private final SplittableRandom random = new SplittableRandom(1);
  private final List<Object> bystanders = new ArrayList<>();
  private Object[] replaced = {};

  @Setup
  public void fill(Subject subject) {
    replaced = new Object[among];
    int stride = live / among;
    for (int i = 0; i < live; i++) {
      Object handle = subject.allocator.allocate(nextSize());
      if (i % stride == 0) {
        replaced[i / stride] = handle;
      } else {
        bystanders.add(handle);
      }
    }
    System.gc(); // Or the collections that age the crowd would fall into the measurement.
  }

  private long nextSize() {
    int bits = random.nextInt() >>> 1;
    long octave = 64L << ((bits >>> 12) % 7);
    return octave + (bits & (octave - 1));
  }

  @Benchmark
  public Object cached(Subject subject) {
    Object handle = subject.allocator.allocate(256);
    subject.allocator.free(handle);
    return handle;
  }

  @Benchmark
  public void replace(Subject subject) {
    int victim = random.nextInt(among);
    subject.allocator.free(replaced[victim]);
    replaced[victim] = subject.allocator.allocate(nextSize());
  }

  public static void report(Harness harness, Report report) {
    String few = Units.count(FEW);
    String many = Units.count(MANY);
    Table table =
        new Table(
            "operation", few + " live", many + " live", "ratio", "p99.9, " + few, "p99.9, " + many);
    addRow(harness, table, "allocate and close 256 B", "cached", FEW);
    addRow(harness, table, "replace one of " + few, "replace", FEW);
    addRow(harness, table, "replace any one", "replace", MANY);
    report.print(
        "Sluice on the host. To replace is to close a random buffer and allocate one of a random size, from 64 B to 8 KiB. The last ratio has no target, as it is mostly cache misses. Percentiles come from a run of their own that times every operation, and include reading the clock and garbage collections.",
        table);
  }

  private static void addRow(Harness harness, Table table, String label, String method, int among) {
    Job few = Job.of(Crowd.class, method).with("live", FEW).with("among", FEW);
    Job many = few.with("live", MANY).with("among", among);
    double fewNanos = harness.measure(few).nanos();
    double manyNanos = harness.measure(many).nanos();
    double ratio = manyNanos / fewNanos;
    table.add(
        label,
        Units.time(fewNanos),
        Units.time(manyNanos),
        among == FEW ? Target.atMost(2).judge(ratio) : Units.number(ratio),
        Units.time(tail(harness, method, FEW, FEW)),
        Target.atMost(20_000).judge(tail(harness, method, MANY, among), Units::time));
  }

  private static double tail(Harness harness, String method, int live, int among) {
    return harness
        .probe(CrowdTails.class, Contender.SLUICE, method, live, among)
        .median(CrowdTails.TAIL);
  }
}
