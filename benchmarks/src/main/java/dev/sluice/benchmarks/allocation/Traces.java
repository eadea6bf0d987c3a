package dev.sluice.benchmarks.allocation;

import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.benchmarks.allocators.Allocator;
import dev.sluice.benchmarks.allocators.Contender;
import dev.sluice.benchmarks.allocators.Pages;
import dev.sluice.benchmarks.allocators.Sluice;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Job;
import dev.sluice.benchmarks.harness.Scores;
import dev.sluice.benchmarks.harness.Subject;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;
import java.util.stream.LongStream;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;

/** The second pass over a trace, with every page of every buffer touched. */
@State(Scope.Thread)
@SuppressWarnings("NullAway.Init")
public class Traces {
  /** The peers spend minutes on page faults, so a short run gives them the lightest trace alone. */
  private static final String LIGHTEST = "llama-decode";

  /** Arrow's other manager is Netty's pooled allocator over again. */
  private static final List<Contender> PEERS =
      Contender.HOST_PEERS.stream().filter(peer -> peer != Contender.ARROW_NETTY).toList();

  @Param(LIGHTEST)
  public String trace;

  private Replay replay;

  @Setup
  public void read() throws IOException {
    replay = new Replay(trace);
  }

  @Benchmark
  public void replay(Subject subject) {
    replay.play(subject.allocator, true);
  }

  /**
   * The addresses that Sluice gives in its second pass. It may have given those pages back since,
   * so they are moved, with their order and alignment, into one buffer that stays leased.
   */
  @State(Scope.Thread)
  public static class Recording {
    private static final long REGION_BYTES = 2 * MIB;

    private final List<long[]> ranges = new ArrayList<>();
    private Lease lease;

    @Setup
    public void record(Traces traces) {
      Device host = Pool.HOST.device(0);
      traces.replay.play(new Sluice(host), false);
      traces.replay.play(recorder(host), true);
      long[] regions =
          ranges.stream()
              .flatMapToLong(
                  range ->
                      LongStream.rangeClosed(
                          range[0] / REGION_BYTES, (range[0] + range[1]) / REGION_BYTES))
              .distinct()
              .sorted()
              .toArray();
      try (Buffer memory = host.allocate(regions.length * REGION_BYTES, REGION_BYTES)) {
        lease = memory.lease();
      }
      long base = lease.segment().address();
      for (long[] range : ranges) {
        range[0] =
            base
                + Arrays.binarySearch(regions, range[0] / REGION_BYTES) * REGION_BYTES
                + range[0] % REGION_BYTES;
      }
    }

    private Allocator recorder(Device host) {
      return new Allocator() {
        @Override
        public Object allocate(long bytes) {
          return host.allocate(bytes);
        }

        @Override
        public void free(Object handle) {
          ((Buffer) handle).close();
        }

        @Override
        public void touch(Object handle, long bytes) {
          try (Lease leased = ((Buffer) handle).lease()) {
            ranges.add(new long[] {leased.address(), bytes});
          }
        }
      };
    }
  }

  @Benchmark
  public void touchAlone(Recording recording) {
    for (long[] range : recording.ranges) {
      Pages.touch(range[0], range[1]);
    }
  }

  public static void report(Harness harness, Report report) throws IOException {
    List<Contender> contenders = Contender.sluiceAnd(PEERS);
    List<Contender> sluice = List.of(Contender.SLUICE);
    Table table =
        new Table(
            "trace", "no allocator", Contender.labels(contenders), "speed-up", "over no allocator");
    for (String name : Replay.names(harness)) {
      Replay.read(name); // A bad file is refused here, once.
      Function<String, Job> job =
          method ->
              Job.of(Traces.class, method)
                  .in(Mode.SingleShotTime)
                  .with("trace", Replay.locate(name));
      int rounds = harness.pick(1, 3);
      double bare =
          harness.measure(job.apply("touchAlone"), sluice, rounds).nanos(Contender.SLUICE);
      // The close ones take turns, for several rounds.
      harness.measure(
          job.apply("replay"),
          harness.pick(sluice, List.of(Contender.SLUICE, Contender.TCMALLOC)),
          rounds);
      Scores scores =
          harness.measure(
              job.apply("replay"),
              harness.pick(name.equals(LIGHTEST), true) ? contenders : sluice,
              1);
      table.add(
          name,
          Units.time(bare),
          scores.times(contenders),
          Target.atLeast(1).judge(scores.speedUpOver(PEERS)),
          Target.atMost(1.1).judge(scores.nanos(Contender.SLUICE) / bare));
      table.add("peak resident", "", scores.residents(contenders));
      report.chart().add("Replay " + name + ", pages touched", scores, contenders);
    }
    report.print(
        "The second pass over each trace on the host, writing to every page of every buffer. With no allocator, the same writes go to resident memory laid out as Sluice laid it out. The speed-up is over the fastest peer.",
        table);
  }
}
