package dev.sluice.core.heap;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.core.PaperDriver;
import dev.sluice.core.device.DeviceContext;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class TlsfIndexTest {
  private static final long SIZE = 16 * MIB;

  private final DeviceContext device = DeviceContext.of(new PaperDriver(false).open());
  private final HeapChunk chunk = HeapChunk.dense(device, device.none.chunk, SIZE);
  private final TlsfIndex index = new TlsfIndex();
  private Block top = index.add(chunk);

  @ParameterizedTest
  @ValueSource(longs = {1, 2, 3})
  void findsAHoleWheneverOneFitsAndMergesThemAllAgain(long seed) {
    SplittableRandom random = new SplittableRandom(seed);
    List<Block> taken = new ArrayList<>();
    int refusals = 0;
    for (int step = 0; step < 3000; step++) {
      if (!taken.isEmpty() && random.nextInt(5) < 2) {
        index.free(taken.remove(random.nextInt(taken.size())));
        continue;
      }
      long size = 64 * random.nextLong(1, 2L << random.nextInt(14));
      boolean fits = holes().stream().anyMatch(hole -> hole.size >= size);
      Block hole = index.findAny(size);
      assertThat(hole != null).as("a hole for %d bytes", size).isEqualTo(fits);
      if (hole == null) {
        refusals++;
      } else {
        long offset = hole.offset + 64 * random.nextLong(Math.min(4, (hole.size - size) / 64 + 1));
        taken.add(index.carve(hole, offset, size));
        assertThat(List.of(taken.getLast().offset, taken.getLast().size))
            .containsExactly(offset, size);
      }
    }
    assertThat(refusals).isPositive();
    assertThat(index.removeIfEmpty(chunk)).isFalse();

    taken.forEach(index::free);

    assertThat(holes()).singleElement().matches(hole -> hole.size == SIZE);
    assertThat(index.removeIfEmpty(chunk)).isTrue();
    assertThat(index.blockCount()).isZero();
  }

  @Test
  void prefersTheTightestHoleOfTheRequestsOwnClass() {
    List<Block> holes = free(MIB + 128, MIB + 64, MIB + 256, 2 * MIB);

    assertThat(index.find(MIB + 64, 8)).isSameAs(holes.get(1));
    assertThat(index.find(MIB + 192, 8)).isSameAs(holes.get(2));
    assertThat(index.find(MIB + 320, 8)).isSameAs(holes.get(3));
    assertThat(index.find(SIZE, 8)).isNull();
  }

  @Test
  void aTrimSkipsTrimmedHolesUntilTheyChange() {
    List<Block> holes = free(MIB, MIB, 4096);
    index.remove(top);

    assertThat(untrimmed(MIB)).containsExactly(holes.get(0), holes.get(1));
    assertThat(index.markTrimmed(holes.get(1))).as("before an older one").isFalse();
    assertThat(index.markTrimmed(holes.get(0))).isTrue();
    assertThat(untrimmed(64)).containsExactly(holes.get(1), holes.get(2));
    index.markUntrimmed(holes.get(0));
    assertThat(untrimmed(MIB)).containsExactly(holes.get(1), holes.get(0));
  }

  /** Makes holes of these sizes, oldest first, with a taken block after each. */
  private List<Block> free(long... sizes) {
    List<Block> holes = new ArrayList<>();
    for (long size : sizes) {
      Block hole = index.carve(top, top.offset, size);
      top = index.carve(hole.above, hole.end(), 64).above;
      holes.add(hole);
    }
    holes.forEach(index::free);
    return holes;
  }

  private List<Block> untrimmed(long minSize) {
    List<Block> found = new ArrayList<>();
    index.visitUntrimmed(minSize, found::add);
    return found;
  }

  /** Returns the free blocks, having checked that all tile the chunk and no two holes touch. */
  private List<Block> holes() {
    List<Block> holes = new ArrayList<>();
    long end = 0;
    for (Block block = chunk.lowest; block != null; block = block.above) {
      boolean touchesHole = !holes.isEmpty() && holes.getLast() == block.below;
      if (block.offset != end || (block.freeIn == index && touchesHole)) {
        throw new AssertionError("a gap, an overlap or an unmerged hole at " + end);
      }
      if (block.freeIn == index) {
        holes.add(block);
      }
      end = block.end();
    }
    assertThat(end).isEqualTo(SIZE);
    return holes;
  }
}
