package dev.sluice.benchmarks.engines;

import dev.sluice.Scope;
import dev.sluice.benchmarks.engines.Service.Request;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.loading.PlainRead;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.Callable;

/** Times the sleep and the wake of one model, under the agent. It takes the workload. */
public final class WakeProbe implements Probe {
  static final String BYTES = "bytes";
  static final String LOAD = "load";
  static final String FIRST_SLEEP = "first sleep";
  static final String SLEEP = "sleep";
  static final String WAKE = "wake";
  static final String READ = "read";
  static final String WRITTEN = "written";
  static final String BEFORE = "before";
  static final String AFTER = "after";
  static final String ENTER = "enter";

  private static final int ROUNDS = 9;
  private static final int ENTRIES = 1_000_000;

  @Override
  public void measure(List<String> arguments, Figures results) throws Exception {
    Workload workload = Workload.valueOf(arguments.getFirst());
    Request request = workload.requests.get(2);
    Service neverSlept = workload.load(Peer.SLUICE);
    for (int round = 0; round < 2; round++) {
      results.add(LOAD, time(() -> workload.load(Peer.SLUICE)));
    }
    Scope scope = Scope.open("model").allowSleeping();
    Service service;
    try (var _ = scope.enter()) {
      service = workload.load(Peer.SLUICE);
    }
    long checksum = service.serve(request, true);
    results.add(FIRST_SLEEP, time(scope::sleep));
    long bytes = scope.sleepStats().sleepingBytes();
    results.add(BYTES, (double) bytes);
    Path file = ModelFiles.FOLDER.resolve(workload.file);
    for (int round = 0; round < ROUNDS; round++) {
      results.add(READ, (double) PlainRead.fastest(file, Math.min(bytes, Files.size(file))));
      results.add(WAKE, time(() -> visit(scope, 1)));
      results.add(BEFORE, time(() -> neverSlept.serve(request, false)));
      results.add(AFTER, time(() -> service.serve(request, false)));
      long written = scope.sleepStats().writtenBytes() + dirtiedBytes();
      results.add(SLEEP, time(scope::sleep));
      results.add(WRITTEN, (double) (scope.sleepStats().writtenBytes() + dirtiedBytes() - written));
    }
    if (service.serve(request, true) != checksum) {
      throw new IllegalStateException("the output has changed");
    }
    for (int round = 0; round < ROUNDS; round++) {
      results.add(ENTER, time(() -> visit(scope, ENTRIES)) / ENTRIES);
    }
  }

  private static boolean visit(Scope scope, int times) {
    for (int i = 0; i < times; i++) {
      scope.enter().close();
    }
    return true;
  }

  /** Returns the kernel's count of what this thread has caused to be written to storage. */
  private static long dirtiedBytes() throws IOException {
    return Files.readAllLines(Path.of("/proc/thread-self/io")).stream()
        .filter(line -> line.startsWith("write_bytes:"))
        .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")))
        .sum();
  }

  private static double time(Callable<?> step) throws Exception {
    long start = System.nanoTime();
    step.call();
    return (double) (System.nanoTime() - start);
  }
}
