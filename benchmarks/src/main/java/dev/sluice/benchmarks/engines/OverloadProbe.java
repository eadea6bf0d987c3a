package dev.sluice.benchmarks.engines;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.benchmarks.engines.Service.Request;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.machine.Machine;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;

/**
 * Asks the engines for more than the pool's limit. A request must give the output that it gives
 * when alone, or be refused by Sluice. It takes the minutes, and then the workloads.
 */
public final class OverloadProbe implements Probe {
  static final int THREADS = 8;
  static final String LIVE = "live";
  static final String RESIDENT = "resident";
  static final String EARLY = " early";
  static final String LATE = " late";
  static final String PEAK = "peak";

  private static final String REFUSAL = "Sluice: host:0 cannot allocate";

  private static final int PERIODS = 10;
  private static final long STALL_NANOS = TimeUnit.MINUTES.toNanos(2);

  /** Makes a request's first tensors fit, and a later one fail. */
  private static final int OVERSIZE_FACTOR = 24;

  private record Case(Workload workload, Service service, Request request) {}

  private final List<Case> cases = new ArrayList<>();
  private final Map<Case, Long> checksums = new ConcurrentHashMap<>();
  private final Map<String, LongAdder> counts = new ConcurrentHashMap<>();

  static String served(Workload workload) {
    return workload.id() + " served";
  }

  static String refused(Workload workload) {
    return workload.id() + " refused";
  }

  @Override
  public void measure(List<String> arguments, Figures results) throws Exception {
    long periodNanos = (long) (Double.parseDouble(arguments.getFirst()) * 60e9 / PERIODS);
    for (String name : arguments.subList(1, arguments.size())) {
      addCases(Workload.valueOf(name));
    }
    for (Case alone : cases) {
      serve(alone);
    }
    counts.values().forEach(LongAdder::reset);

    Device host = Pool.HOST.device(0);
    ExecutorService threads =
        Executors.newFixedThreadPool(THREADS, Thread.ofPlatform().daemon().factory());
    for (int period = 0; period < PERIODS; period++) {
      overload(threads, periodNanos);
      host.trim();
      String when = period >= 7 ? LATE : period >= 2 && period < 5 ? EARLY : "";
      long live = host.stats().liveBytes();
      double resident = Machine.resident();
      results.add(LIVE + when, (double) live);
      results.add(RESIDENT + when, resident);
      System.out.printf("live %d, resident %.0f, %s%n", live, resident, counts);
    }
    results.add(PEAK, Machine.peakResident());
    counts.forEach((name, count) -> results.add(name, count.doubleValue()));
  }

  private void addCases(Workload workload) throws Exception {
    Service service = workload.load(Peer.SLUICE);
    workload.requests.forEach(request -> cases.add(new Case(workload, service, request)));
    Request largest = workload.requests.getLast();
    cases.add(
        new Case(
            workload, service, new Request(largest.batch() * OVERSIZE_FACTOR, largest.length())));
    counts.put(served(workload), new LongAdder());
    counts.put(refused(workload), new LongAdder());
  }

  private void overload(ExecutorService threads, long nanos) throws Exception {
    long end = System.nanoTime() + nanos;
    Callable<Boolean> client =
        () -> {
          while (System.nanoTime() - end < 0) {
            serve(cases.get(ThreadLocalRandom.current().nextInt(cases.size())));
          }
          return true;
        };
    for (Future<Boolean> ended :
        threads.invokeAll(
            Collections.nCopies(THREADS, client), nanos + STALL_NANOS, TimeUnit.NANOSECONDS)) {
      if (ended.isCancelled()) {
        throw new IllegalStateException("a request has stalled");
      }
      ended.get();
    }
  }

  private void serve(Case next) throws Exception {
    long checksum;
    try {
      checksum = next.service().serve(next.request(), true);
    } catch (Exception e) {
      if (!String.valueOf(e.getMessage()).contains(REFUSAL)) {
        throw e;
      }
      count(refused(next.workload()));
      return;
    }
    if (checksums.computeIfAbsent(next, _ -> checksum) != checksum) {
      throw new IllegalStateException("the output has changed for " + next);
    }
    count(served(next.workload()));
  }

  private void count(String name) {
    counts.computeIfAbsent(name, _ -> new LongAdder()).increment();
  }
}
