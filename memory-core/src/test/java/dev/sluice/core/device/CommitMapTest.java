package dev.sluice.core.device;

import static dev.sluice.internal.Sizes.alignDown;
import static dev.sluice.internal.Sizes.alignUp;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.core.device.CommitMap.Run;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.SplittableRandom;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Holds the runs to a model with one bit for each byte. */
class CommitMapTest {
  private static final int SIZE = 512;

  @ParameterizedTest
  @ValueSource(ints = {1, 8, 64})
  void agreesWithABitmap(int granule) {
    CommitMap map = new CommitMap(granule);
    BitSet model = new BitSet();
    SplittableRandom random = new SplittableRandom(granule);
    for (int step = 0; step < 3000; step++) {
      int from = random.nextInt(4) == 0 ? 0 : random.nextInt(SIZE);
      int to = random.nextInt(from + 1, Math.min(SIZE, from + 160) + 1);
      int outerFrom = (int) alignDown(from, granule);
      int outerTo = (int) alignUp(to, granule);
      int innerFrom = (int) alignUp(from, granule);
      int innerTo = Math.max(innerFrom, (int) alignDown(to, granule));
      List<Run> missing = runsOf(model, false, outerFrom, outerTo);
      List<Run> inside = runsOf(model, true, innerFrom, innerTo);

      assertThat(map.covers(from, to)).isEqualTo(model.nextClearBit(from) >= to);
      assertThat(map.missingFor(from, to)).isEqualTo(missing);
      assertThat(map.committedWithin(from, to)).isEqualTo(inside);
      assertThat(map.longestRunIn(from, to))
          .isEqualTo(runsOf(model, true, from, to).stream().mapToLong(Run::bytes).max().orElse(0));

      if (random.nextBoolean()) {
        missing.forEach(map::add);
        model.set(outerFrom, outerTo);
      } else {
        inside.forEach(map::remove);
        model.clear(innerFrom, innerTo);
      }
      assertThat(map.committedBytes()).isEqualTo(model.cardinality());
    }
  }

  private static List<Run> runsOf(BitSet model, boolean value, int from, int to) {
    List<Run> runs = new ArrayList<>();
    for (int at = from; at < to; at++) {
      if (model.get(at) == value) {
        boolean goesOn = !runs.isEmpty() && runs.getLast().to() == at;
        runs.add(new Run(goesOn ? runs.removeLast().from() : at, at + 1));
      }
    }
    return runs;
  }
}
