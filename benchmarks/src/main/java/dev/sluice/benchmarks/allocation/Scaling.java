package dev.sluice.benchmarks.allocation;

import dev.sluice.benchmarks.allocators.Allocator;
import dev.sluice.benchmarks.allocators.Contender;
import dev.sluice.benchmarks.allocators.HostPeers;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.internal.Sizes;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/**
 * One thread and two, in short turns in one JVM. A shared machine changes its speed within seconds,
 * so the ratio of two separate runs would mostly show that.
 */
final class Scaling implements Probe {
  private static final long TURN_NANOS = TimeUnit.MILLISECONDS.toNanos(20);
  private static final int WARM_UP_ROUNDS = 40;
  private static final int BATCH = 1000;
  private static final String GAIN = "gain";

  @Override
  public void measure(List<String> arguments, Figures results) throws Exception {
    Allocator allocator = Contender.valueOf(arguments.get(0)).open();
    long bytes = Long.parseLong(arguments.get(1));
    int rounds = Integer.parseInt(arguments.get(2));
    Callable<Double> turn = () -> takeTurn(allocator, bytes);
    try (ExecutorService threads = new HostPeers.NettyThreads(2, "scaling")) {
      for (int round = -WARM_UP_ROUNDS; round < rounds; round++) {
        double one = throughput(threads, turn, 1);
        double two = throughput(threads, turn, 2);
        if (round >= 0) {
          results.add(GAIN, two / one);
        }
      }
    }
  }

  private static double throughput(ExecutorService threads, Callable<Double> turn, int count)
      throws InterruptedException, ExecutionException {
    double sum = 0;
    for (Future<Double> share : threads.invokeAll(Collections.nCopies(count, turn))) {
      sum += share.get();
    }
    return sum;
  }

  /** Returns the buffers for each nanosecond. */
  private static double takeTurn(Allocator allocator, long bytes) {
    long start = System.nanoTime();
    long buffers = 0;
    long nanos;
    do {
      buffers += runBatch(allocator, bytes).length;
      nanos = System.nanoTime() - start;
    } while (nanos < TURN_NANOS);
    return (double) buffers / nanos;
  }

  /** The handles escape, as they do in a real program. */
  private static Object[] runBatch(Allocator allocator, long bytes) {
    Object[] handles = new Object[BATCH];
    for (int i = 0; i < BATCH; i++) {
      handles[i] = allocator.allocate(bytes);
      allocator.free(handles[i]);
    }
    return handles;
  }

  static void report(Harness harness, Report report) {
    // malloc shows what this machine gives to threads that share nothing.
    List<Contender> peers =
        harness.pick(
            List.of(Contender.MALLOC),
            List.of(
                Contender.NETTY_ADAPTIVE,
                Contender.MALLOC,
                Contender.TCMALLOC,
                Contender.JEMALLOC,
                Contender.MIMALLOC));
    Table table = new Table("size", "Sluice", Contender.labels(peers));
    for (long bytes : Allocate.sizes(harness)) {
      table.add(
          Sizes.format(bytes),
          Target.atLeast(1.7).judge(gain(harness, Contender.SLUICE, bytes)),
          peers.stream().map(peer -> Units.number(gain(harness, peer, bytes))).toList());
    }
    report.print(
        "Allocate and close: the throughput of two threads over that of one. They take turns of 20 ms in one JVM, and the figure is the median ratio of two neighbouring turns.",
        table);
  }

  private static double gain(Harness harness, Contender contender, long bytes) {
    if (!harness.wants(contender)) {
      return Double.NaN;
    }

    return harness
        .probe(Scaling.class, contender, contender, bytes, harness.rounds(25, 75))
        .median(GAIN);
  }
}
