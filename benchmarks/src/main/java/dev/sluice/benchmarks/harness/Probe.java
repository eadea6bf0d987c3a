package dev.sluice.benchmarks.harness;

import dev.sluice.benchmarks.figures.Figures;
import java.nio.file.Path;
import java.util.List;

/**
 * A measurement that does not fit JMH, as it needs a fresh process or takes turns with its
 * baseline. {@link Harness#probe} runs it in a JVM of its own.
 */
public interface Probe {
  void measure(List<String> arguments, Figures results) throws Exception;

  /** Takes a probe's class, the file for its results, and its arguments. */
  static void main(String[] args) throws Exception {
    var constructor = Class.forName(args[0]).asSubclass(Probe.class).getDeclaredConstructor();
    constructor.setAccessible(true); // A probe is private to its suite's package.
    Probe probe = constructor.newInstance();
    Figures results = new Figures();
    probe.measure(List.of(args).subList(2, args.length), results);
    results.write(Path.of(args[1]));
  }
}
