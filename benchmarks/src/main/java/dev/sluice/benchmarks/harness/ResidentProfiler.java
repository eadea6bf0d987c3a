package dev.sluice.benchmarks.harness;

import dev.sluice.benchmarks.machine.Machine;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import org.openjdk.jmh.infra.BenchmarkParams;
import org.openjdk.jmh.infra.IterationParams;
import org.openjdk.jmh.profile.InternalProfiler;
import org.openjdk.jmh.results.AggregationPolicy;
import org.openjdk.jmh.results.IterationResult;
import org.openjdk.jmh.results.ScalarResult;

/** Reports how far resident memory has risen at most since before the benchmark's set-up. */
public final class ResidentProfiler implements InternalProfiler {
  static final String PEAK = "resident";

  private double before = Double.NaN;

  @Override
  public String getDescription() {
    return "peak resident memory";
  }

  @Override
  public void beforeIteration(BenchmarkParams benchmark, IterationParams iteration) {
    try {
      before = Double.isNaN(before) ? Machine.resident() : before;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  @Override
  public List<ScalarResult> afterIteration(
      BenchmarkParams benchmark, IterationParams iteration, IterationResult result) {
    try {
      double bytes = Machine.peakResident() - before;
      return List.of(new ScalarResult(PEAK, bytes, "B", AggregationPolicy.MAX));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
