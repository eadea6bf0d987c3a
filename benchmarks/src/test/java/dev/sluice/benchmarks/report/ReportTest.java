package dev.sluice.benchmarks.report;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.benchmarks.allocators.Contender;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Scores;
import dev.sluice.cli.terminal.Table;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.DoubleStream;
import org.junit.jupiter.api.Test;

class ReportTest {
  private static Scores scores(Map<Contender, Double> nanos) {
    Map<Contender, Figures> all = new EnumMap<>(Contender.class);
    nanos.forEach(
        (contender, time) ->
            all.computeIfAbsent(contender, _ -> new Figures()).add(Figures.NANOS, time));
    return new Scores(all);
  }

  @Test
  void aMedianIgnoresAnOutlier() {
    Figures figures = new Figures();
    assertThat(figures.nanos()).isNaN();
    DoubleStream.of(1000, 10, 12).forEach(sample -> figures.add(Figures.NANOS, sample));
    assertThat(figures.nanos()).isEqualTo(12);
    figures.add(Figures.NANOS, 11);
    assertThat(figures.nanos()).isEqualTo(11.5);
  }

  @Test
  void tasksTakeTurnsAfterARoundThatIsNotCounted() {
    StringBuilder order = new StringBuilder();
    Map<String, Runnable> tasks =
        new TreeMap<>(Map.of("a", () -> order.append('a'), "b", () -> order.append('b')));
    Figures figures = new Figures();
    figures.interleave(0, tasks);
    assertThat(figures.names()).isEmpty();
    figures.interleave(2, tasks);
    assertThat(order).hasToString("ab" + "ab" + "ab" + "ba");
    assertThat(figures.names()).containsExactly("a", "b");
  }

  @Test
  void theSpeedUpIsOverTheFastestPeerAndNeedsThemAll() {
    Scores scores =
        scores(Map.of(Contender.SLUICE, 20.0, Contender.ARENA, 90.0, Contender.MALLOC, 50.0));
    assertThat(scores.speedUpOver(List.of(Contender.ARENA, Contender.MALLOC))).isEqualTo(2.5);
    assertThat(scores.speedUpOver(Contender.HOST_PEERS)).isNaN();
  }

  @Test
  void aTargetJudgesTheUnroundedFigureAndNeverAMissingOne() {
    assertThat(Target.atLeast(2).judge(2)).isEqualTo("2 (≥ 2: met)");
    assertThat(Target.atLeast(2).judge(1.9999)).isEqualTo("2 (≥ 2: **missed**)");
    assertThat(Target.above(1).judge(1)).isEqualTo("1 (> 1: **missed**)");
    assertThat(Target.atMost(50).judge(-3, Units::time)).isEqualTo("-3 ns (≤ 50 ns: met)");
    assertThat(Target.atMost(1.1).judge(1.234)).isEqualTo("1.23 (≤ 1.1: **missed**)");
    assertThat(Target.atMost(1).judge(Double.NaN)).isEqualTo("–");
  }

  @Test
  void timesHaveThreeDigitsAndTheRightUnit() {
    assertThat(
            DoubleStream.of(0.5, 12.34, 999.7, 1_234_567, 4e12, Double.NaN).mapToObj(Units::time))
        .containsExactly("0.5 ns", "12.3 ns", "1 µs", "1.23 ms", "4000 s", "–");
    assertThat(Units.speed(3000, 400)).isEqualTo("7.5 GB/s");
  }

  @Test
  void aTableLinesUp() {
    Table table = new Table("size", List.of("a", "b"));
    table.add("x|y", List.of("1", "22.5"));
    table.add("z");
    assertThat(table.toString().lines())
        .containsExactly(
            "| size |   a |    b |",
            "| ---- | --: | ---: |",
            "| x\\|y |   1 | 22.5 |",
            "| z    |     |      |");
  }

  @Test
  void aChartDrawsBarsToScaleAndMarksOneThatItCuts() {
    Chart chart = new Chart();
    chart.add("alone", scores(Map.of(Contender.SLUICE, 1.0)), Contender.ON_HOST);
    assertThat(chart.isEmpty()).isTrue();
    chart.add(
        "a<b", scores(Map.of(Contender.SLUICE, 25.0, Contender.MALLOC, 100.0)), Contender.ON_HOST);
    assertThat(chart.toSvg("R&D"))
        .contains("a&lt;b", "R&amp;D", "width=\"55\"", "width=\"220\"")
        .doesNotContain("<path", "Arena");
    chart.add(
        "cut",
        scores(Map.of(Contender.SLUICE, 1.0, Contender.MALLOC, 2.0, Contender.ARENA, 1e6)),
        Contender.ON_HOST);
    assertThat(chart.toSvg("")).contains("<path", "1 ms");
  }
}
