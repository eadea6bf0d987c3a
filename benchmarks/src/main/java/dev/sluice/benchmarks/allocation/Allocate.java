package dev.sluice.benchmarks.allocation;

import dev.sluice.benchmarks.allocators.Allocator;
import dev.sluice.benchmarks.allocators.Contender;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Job;
import dev.sluice.benchmarks.harness.Scores;
import dev.sluice.benchmarks.harness.Subject;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.internal.Sizes;
import java.util.List;
import org.openjdk.jmh.annotations.AuxCounters;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Level;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.infra.Blackhole;

/** Allocate and close, warm. The handle escapes, as it does in a real program. */
@State(Scope.Thread)
public class Allocate {
  static final String DRIVER_ALLOCATIONS = "driverAllocations";

  @Param("256")
  public long bytes;

  /** Reports how often the allocator went to its driver in each iteration. */
  @State(Scope.Thread)
  @AuxCounters(AuxCounters.Type.EVENTS)
  @SuppressWarnings("NullAway.Init")
  public static class Counter {
    private Allocator allocator;
    private long before;

    @Setup(Level.Iteration)
    public void start(Subject subject) {
      allocator = subject.allocator;
      before = allocator.driverAllocations();
    }

    public long driverAllocations() {
      return allocator.driverAllocations() - before;
    }
  }

  @Benchmark
  public void allocateAndClose(Subject subject, Counter counter, Blackhole sink) {
    Object handle = subject.allocator.allocate(bytes);
    sink.consume(handle);
    subject.allocator.free(handle);
  }

  @Benchmark
  public long allocateAddressAndClose(Subject subject, Blackhole sink) {
    Object handle = subject.allocator.allocate(bytes);
    sink.consume(handle);
    long address = subject.allocator.address(handle);
    subject.allocator.free(handle);
    return address;
  }

  static Job job(long bytes) {
    return Job.of(Allocate.class, "allocateAndClose").with("bytes", bytes);
  }

  static List<Long> sizes(Harness harness) {
    return harness.sizes("256", "64K", "4M");
  }

  public static void report(Harness harness, Report report) {
    Table table = new Table("size", Contender.labels(Contender.ON_HOST), "speed-up");
    for (long bytes : sizes(harness)) {
      Scores scores = harness.measure(job(bytes), Contender.ON_HOST);
      table.add(
          Sizes.format(bytes),
          scores.times(Contender.ON_HOST),
          Target.atLeast(2).judge(scores.speedUpOver(Contender.NETTY_AND_ARROW)));
      table.add("peak resident", scores.residents(Contender.ON_HOST));
      report.chart().add("Allocate and close " + Sizes.format(bytes), scores, Contender.ON_HOST);
    }
    report.print(
        "Allocate and close on the host, warm. The speed-up is over the fastest of Netty and Arrow.",
        table);
    reportUsable(harness, report);
  }

  private static void reportUsable(Harness harness, Report report) {
    List<Contender> netty = List.of(Contender.NETTY_ADAPTIVE, Contender.NETTY_POOLED);
    List<Contender> contenders = Contender.sluiceAnd(netty);
    List<Contender> scoped = Contender.sluiceAnd(List.of(Contender.SLUICE_SCOPED));
    Table usable = new Table("size", Contender.labels(contenders), "speed-up");
    Table inScope = new Table("size", Contender.labels(scoped), "ratio");
    for (long bytes : sizes(harness)) {
      Job job = Job.of(Allocate.class, "allocateAddressAndClose").with("bytes", bytes);
      Scores scores = harness.measure(job, contenders);
      usable.add(
          Sizes.format(bytes),
          scores.times(contenders),
          Target.atLeast(2).judge(scores.speedUpOver(netty)));
      scores = harness.measure(job(bytes), scoped);
      inScope.add(
          Sizes.format(bytes),
          scores.times(scoped),
          Target.atMost(1.5)
              .judge(scores.nanos(Contender.SLUICE_SCOPED) / scores.nanos(Contender.SLUICE)));
    }
    report.print("The same with the memory's address, which in Sluice takes a lease.", usable);
    report.print("`Scope.allocate` and close, beside `Device.allocate`.", inScope);
  }
}
