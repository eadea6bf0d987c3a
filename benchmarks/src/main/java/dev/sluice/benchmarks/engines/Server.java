package dev.sluice.benchmarks.engines;

import dev.sluice.Pool;
import dev.sluice.benchmarks.engines.Service.Request;
import dev.sluice.benchmarks.machine.Machine;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/** One peer's JVM. It answers each line of {@link ServerProcess} with a number. */
final class Server {
  /** Marks an answer, since the engines may print too. */
  static final String ANSWER = "= ";

  static final int MAX_THREADS = 4;

  enum Command {
    /** Serves the smallest request on every thread. */
    LIGHT,
    /** Serves each kind of request, and answers with a checksum of all outputs. */
    CHECKSUM,
    /** Takes a number of threads and a seed for the order, and answers with nanoseconds. */
    TURN,
    RESIDENT,
    PEAK
  }

  private final Workload workload;
  private final Service service;

  /** Always the same threads, since allocators and engines keep memory for each. */
  private final List<ExecutorService> threads = new ArrayList<>();

  private Server(Workload workload, Peer peer) throws Exception {
    this.workload = workload;
    this.service = workload.load(peer);
    while (threads.size() < MAX_THREADS) {
      threads.add(Executors.newSingleThreadExecutor(Thread.ofPlatform().daemon().factory()));
    }
  }

  /** Takes a workload and a peer. */
  public static void main(String[] args) throws Exception {
    Peer peer = Peer.valueOf(args[1]);
    Server server = new Server(Workload.valueOf(args[0]), peer);
    server.onThreads(1, server::serveSmallest);
    checkAllocator(peer);
    for (String line = IO.readln(); line != null; line = IO.readln()) {
      IO.println(ANSWER + server.answer(line.split(" ", -1)));
    }
  }

  /** A failed preload or hook is only a warning, and the default would be measured instead. */
  private static void checkAllocator(Peer peer) throws IOException {
    if (peer.hasAgent() && Pool.HOST.device(0).stats().peakLiveBytes() == 0) {
      throw new IllegalStateException("the engine took no memory from Sluice");
    }
    if (!Files.readString(Path.of("/proc/self/maps")).contains(peer.library)) {
      throw new IllegalStateException(peer.library + " was not preloaded");
    }
  }

  private long answer(String[] words) throws Exception {
    return switch (Command.valueOf(words[0])) {
      case LIGHT -> onThreads(MAX_THREADS, this::serveSmallest);
      case CHECKSUM -> onThreads(1, this::checksum);
      case TURN -> turn(Integer.parseInt(words[1]), Integer.parseInt(words[2]));
      case RESIDENT -> (long) Machine.resident();
      case PEAK -> (long) Machine.peakResident();
    };
  }

  private synchronized long serveSmallest() throws Exception {
    return service.serve(workload.requests.getFirst(), false);
  }

  private long checksum() throws Exception {
    long sum = 0;
    for (Request request : workload.requests.stream().distinct().toList()) {
      sum = 31 * sum + service.serve(request, true);
    }
    return sum;
  }

  private long turn(int threadCount, int seed) throws Exception {
    List<Request> requests = new ArrayList<>(workload.requests);
    Collections.shuffle(requests, new Random(seed));
    Queue<Request> waiting = new ConcurrentLinkedQueue<>(requests);
    long start = System.nanoTime();
    onThreads(
        threadCount,
        () -> {
          for (Request next = waiting.poll(); next != null; next = waiting.poll()) {
            service.serve(next, false);
          }
          return 0L;
        });
    return System.nanoTime() - start;
  }

  /** Runs a task on some threads at once, and returns the sum of its results. */
  private long onThreads(int count, Callable<Long> task) throws Exception {
    long sum = 0;
    for (Future<Long> result : threads.stream().limit(count).map(t -> t.submit(task)).toList()) {
      sum += result.get();
    }
    return sum;
  }
}
