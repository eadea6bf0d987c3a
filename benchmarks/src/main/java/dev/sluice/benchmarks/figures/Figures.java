package dev.sluice.benchmarks.figures;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.DoubleStream;

/** Named samples. What was not measured reads as NaN, which spreads to every ratio it enters. */
public final class Figures {
  public static final String NANOS = "nanos";

  private final Map<String, List<Double>> samples = new LinkedHashMap<>();

  public void add(String name, double sample) {
    samples.computeIfAbsent(name, _ -> new ArrayList<>()).add(sample);
  }

  /** Returns the names in the order of their first samples. */
  public Set<String> names() {
    return samples.keySet();
  }

  public double nanos() {
    return median(NANOS);
  }

  public double median(String name) {
    double[] sorted = stream(name).sorted().toArray();
    int count = sorted.length;
    return count == 0 ? Double.NaN : (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
  }

  public double min(String name) {
    return stream(name).min().orElse(Double.NaN);
  }

  public double max(String name) {
    return stream(name).max().orElse(Double.NaN);
  }

  /**
   * Times tasks in turn, round after round, so that the machine's noise hits them alike. The first
   * round is not counted, and each round starts with another task.
   */
  public void interleave(int rounds, Map<String, Runnable> tasks) {
    List<Map.Entry<String, Runnable>> order = new ArrayList<>(tasks.entrySet());
    tasks.values().forEach(Runnable::run);
    for (int round = 0; round < rounds; round++) {
      for (Map.Entry<String, Runnable> task : order) {
        long start = System.nanoTime();
        task.getValue().run();
        add(task.getKey(), (double) (System.nanoTime() - start));
      }
      Collections.rotate(order, -1);
    }
  }

  public void write(Path file) throws IOException {
    List<String> lines = new ArrayList<>();
    samples.forEach((name, values) -> values.forEach(value -> lines.add(value + " " + name)));
    Files.write(file, lines);
  }

  public void read(Path file) throws IOException {
    for (String line : Files.readAllLines(file)) {
      String[] parts = line.split(" ", 2);
      add(parts[1], Double.parseDouble(parts[0]));
    }
  }

  private DoubleStream stream(String name) {
    return samples.getOrDefault(name, List.of()).stream().mapToDouble(sample -> sample);
  }
}
