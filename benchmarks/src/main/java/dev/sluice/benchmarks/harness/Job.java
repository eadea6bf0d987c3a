package dev.sluice.benchmarks.harness;

import java.util.Map;
import java.util.TreeMap;
import org.openjdk.jmh.annotations.Mode;

/** One JMH benchmark with its parameters, for any contender. */
public record Job(
    Class<?> type, String method, Mode mode, int threads, Map<String, String> parameters) {
  public static Job of(Class<?> type, String method) {
    return new Job(type, method, Mode.AverageTime, 1, Map.of());
  }

  public Job in(Mode mode) {
    return new Job(type, method, mode, threads, parameters);
  }

  public Job onThreads(int threads) {
    return new Job(type, method, mode, threads, parameters);
  }

  public Job with(String name, Object value) {
    Map<String, String> more = new TreeMap<>(parameters);
    more.put(name, value.toString());
    return new Job(type, method, mode, threads, more);
  }

  @Override
  public String toString() {
    return "%s.%s %s%s"
        .formatted(
            type.getSimpleName(),
            method,
            parameters,
            threads > 1 ? " on " + threads + " threads" : "");
  }
}
