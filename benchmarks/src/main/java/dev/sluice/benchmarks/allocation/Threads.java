package dev.sluice.benchmarks.allocation;

import dev.sluice.benchmarks.allocators.Allocator;
import dev.sluice.benchmarks.allocators.Contender;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Job;
import dev.sluice.benchmarks.harness.Scores;
import dev.sluice.benchmarks.harness.Subject;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.internal.Sizes;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Group;
import org.openjdk.jmh.annotations.OperationsPerInvocation;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.infra.Blackhole;
import org.openjdk.jmh.infra.Control;

/** Allocation by several threads. */
@State(Scope.Benchmark)
public class Threads {
  /** Handles cross in batches, so that the allocator is measured and not the crossing. */
  private static final int BATCH = 64;

  private static final int VIRTUAL_THREADS = 10_000;
  private static final int ALLOCATIONS_EACH = 100;

  @Param("256")
  public long bytes;

  private final AtomicReference<Object @Nullable []> mailbox = new AtomicReference<>();

  @Benchmark
  @Group("handOff")
  @OperationsPerInvocation(BATCH)
  public void produce(Subject subject, Control control) {
    Object[] batch = new Object[BATCH];
    for (int i = 0; i < BATCH; i++) {
      batch[i] = subject.allocator.allocate(bytes);
    }
    while (mailbox.get() != null) {
      if (control.stopMeasurement) {
        freeAll(subject.allocator, batch);
        return;
      }
      Thread.onSpinWait();
    }
    mailbox.set(batch);
  }

  @Benchmark
  @Group("handOff")
  @OperationsPerInvocation(BATCH)
  public void consume(Subject subject, Control control) {
    while (!control.stopMeasurement) {
      Object[] batch = mailbox.get();
      if (batch != null) {
        mailbox.set(null);
        freeAll(subject.allocator, batch);
        return;
      }
      Thread.onSpinWait();
    }
  }

  private static void freeAll(Allocator allocator, Object[] handles) {
    for (Object handle : handles) {
      allocator.free(handle);
    }
  }

  @Benchmark
  @OperationsPerInvocation(VIRTUAL_THREADS * ALLOCATIONS_EACH)
  public void virtual(Subject subject, Blackhole sink)
      throws InterruptedException, ExecutionException {
    CountDownLatch allAlive = new CountDownLatch(VIRTUAL_THREADS);
    Callable<Boolean> task = () -> churn(subject.allocator, allAlive, sink);
    try (ExecutorService threads = Executors.newVirtualThreadPerTaskExecutor()) {
      for (Future<Boolean> result : threads.invokeAll(Collections.nCopies(VIRTUAL_THREADS, task))) {
        sink.consume(result.get());
      }
    }
  }

  /** Holds one buffer until every thread has one, and then replaces it again and again. */
  private boolean churn(Allocator allocator, CountDownLatch allAlive, Blackhole sink)
      throws InterruptedException {
    Object handle;
    try {
      handle = allocator.allocate(bytes);
    } finally {
      allAlive.countDown();
    }
    allAlive.await();
    for (int i = 1; i < ALLOCATIONS_EACH; i++) {
      allocator.free(handle);
      handle = allocator.allocate(bytes);
      sink.consume(handle);
    }
    allocator.free(handle);
    return true;
  }

  public static void report(Harness harness, Report report) {
    Scaling.report(harness, report);
    List<Contender> contenders =
        Contender.ON_HOST.stream().filter(contender -> contender != Contender.ARENA).toList();
    Table table = new Table("work", Contender.labels(contenders), "speed-up");
    for (long bytes : harness.sizes("256")) {
      BiConsumer<String, Job> row =
          (work, job) -> {
            Scores scores = harness.measure(job.with("bytes", bytes), contenders);
            table.add(
                work + ", " + Sizes.format(bytes),
                scores.times(contenders),
                Target.above(1).judge(scores.speedUpOver(Contender.NETTY_AND_ARROW)));
            table.add("peak resident", scores.residents(contenders));
          };
      row.accept("close on another thread", Job.of(Threads.class, "handOff").onThreads(2));
      row.accept(
          Units.count(VIRTUAL_THREADS) + " virtual threads", Job.of(Threads.class, "virtual"));
    }
    report.print(
        "Elapsed time for each buffer. Handles cross to the closing thread %d at a time. The virtual threads are all alive at once and allocate %d buffers each; their own cost is included. The speed-up is over the fastest of Netty and Arrow."
            .formatted(BATCH, ALLOCATIONS_EACH),
        table);
  }
}
