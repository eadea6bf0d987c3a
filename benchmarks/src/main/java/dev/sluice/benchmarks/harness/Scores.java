package dev.sluice.benchmarks.harness;

import dev.sluice.benchmarks.allocators.Contender;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Units;
import java.util.List;
import java.util.Map;

/** What each contender scored in one job. */
public record Scores(Map<Contender, Figures> figures) {
  public Figures of(Contender contender) {
    return figures.getOrDefault(contender, new Figures());
  }

  public double nanos(Contender contender) {
    return of(contender).nanos();
  }

  public List<String> times(List<Contender> contenders) {
    return contenders.stream().map(contender -> Units.time(nanos(contender))).toList();
  }

  /** Returns how far each raised the process's resident memory at most. */
  public List<String> residents(List<Contender> contenders) {
    return contenders.stream()
        .map(contender -> Units.mebibytes(of(contender).max(ResidentProfiler.PEAK)))
        .toList();
  }

  /** Returns the time of the fastest of some peers over Sluice's; NaN if one is missing. */
  public double speedUpOver(List<Contender> peers) {
    return fastest(peers) / nanos(Contender.SLUICE);
  }

  public double fastest(List<Contender> contenders) {
    return contenders.stream().mapToDouble(this::nanos).min().orElse(Double.NaN);
  }
}
