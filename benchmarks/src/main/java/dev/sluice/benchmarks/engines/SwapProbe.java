package dev.sluice.benchmarks.engines;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.SleepStats;
import dev.sluice.benchmarks.engines.Service.Request;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.harness.Probe;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.LongAdder;

/**
 * Serves the same skewed traffic to twelve of the agent's models twice: with no limit, and under
 * one that holds three. It takes the requests for each thread, and then the workloads to copy.
 */
public final class SwapProbe implements Probe {
  static final int MODELS = 12;
  static final int THREADS = 4;
  static final String WEIGHTS = "weights";
  static final String LIMIT = "limit";
  static final String UNLIMITED = "unlimited";
  static final String LIMITED = "limited";
  static final String REFUSED = "refused";
  static final String CHANGED = "changed";
  static final String WAKES = "wakes";

  /** The requests of a workload that are small enough to leave most of the limit to weights. */
  private static final int SMALL_REQUESTS = 3;

  private record Model(Workload workload, Service service) {}

  private record Call(Model model, Request request) {}

  private final List<Model> models = new ArrayList<>();
  private final Map<Call, Long> checksums = new ConcurrentHashMap<>();
  private final LongAdder refused = new LongAdder();
  private final LongAdder changed = new LongAdder();

  @Override
  public void measure(List<String> arguments, Figures results) throws Exception {
    int requests = Integer.parseInt(arguments.getFirst());
    Device host = Pool.HOST.device(0);
    for (int i = 0; i < MODELS; i++) {
      Workload workload = Workload.valueOf(arguments.get(1 + i % (arguments.size() - 1)));
      models.add(new Model(workload, workload.load(Peer.SLUICE)));
    }
    host.trim();
    long weights = host.stats().liveBytes();
    long limit = weights * 3 / MODELS;
    results.add(WEIGHTS, (double) weights);
    results.add(LIMIT, (double) limit);
    serve(requests);
    results.add(UNLIMITED, (double) serve(requests));

    host.setLimit(limit);
    serve(requests); // The first sleeps write the files.
    SleepStats before = host.stats().sleepStats();
    results.add(LIMITED, (double) serve(requests));
    results.add(WAKES, (double) (host.stats().sleepStats().wakes() - before.wakes()));
    results.add(REFUSED, refused.doubleValue());
    results.add(CHANGED, changed.doubleValue());
  }

  /** Returns the nanoseconds for a request. */
  private long serve(int requestsEach) throws Exception {
    List<Callable<Boolean>> clients = new ArrayList<>();
    for (int seed = 0; seed < THREADS; seed++) {
      SplittableRandom random = new SplittableRandom(seed);
      clients.add(
          () -> {
            for (int i = 0; i < requestsEach; i++) {
              // The nth model gets about 1/n of the first one's traffic.
              Model model = models.get((int) Math.pow(MODELS + 1, random.nextDouble()) - 1);
              serve(new Call(model, model.workload.requests.get(random.nextInt(SMALL_REQUESTS))));
            }
            return true;
          });
    }
    long start = System.nanoTime();
    try (ExecutorService threads = Executors.newFixedThreadPool(THREADS)) {
      for (Future<Boolean> ended : threads.invokeAll(clients)) {
        ended.get();
      }
    }
    return (System.nanoTime() - start) / ((long) THREADS * requestsEach);
  }

  private void serve(Call call) throws Exception {
    try {
      long checksum = call.model.service.serve(call.request, true);
      changed.add(checksums.computeIfAbsent(call, _ -> checksum) == checksum ? 0 : 1);
    } catch (Exception e) {
      if (!String.valueOf(e.getMessage()).contains("host:0 cannot allocate")) {
        throw e;
      }
      System.out.println(e.getMessage());
      refused.increment();
    }
  }
}
