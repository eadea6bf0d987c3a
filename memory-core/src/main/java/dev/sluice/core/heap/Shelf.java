package dev.sluice.core.heap;

import static java.util.Objects.requireNonNull;

import java.util.Comparator;
import java.util.EnumMap;
import java.util.Map;
import java.util.PriorityQueue;
import java.util.Queue;
import org.jspecify.annotations.Nullable;

/**
 * The closed blocks whose last use is on one queue. They merge with each other, and each remembers
 * the number of the last mark that it waits for. Guarded by the heap's lock.
 */
public final class Shelf {
  /** A block as it was shelved. It may have been merged or taken since. */
  private record Due(long mark, Block block, FreeIndex index) {}

  private final Map<Tier, FreeIndex> indexes = new EnumMap<>(Tier.class);
  private final Queue<Due> byMark = new PriorityQueue<>(Comparator.comparingLong(Due::mark));

  public void put(Block block, long mark) {
    FreeIndex index =
        indexes.computeIfAbsent(
            block.home().tier, _ -> new FreeIndex(requireNonNull(block.home().index)));
    block.setLastMark(mark);
    remember(index.free(block), index);
  }

  /** Takes a block, whose {@link Block#lastMark} is the mark that it waits for. */
  public @Nullable Block take(long size) {
    FreeIndex index = indexes.get(Tier.of(size));
    Block hole = index == null ? null : index.find(size, Heap.QUICK);
    if (index == null || hole == null) {
      return null;
    }
    Block block = index.carve(hole, hole.offset, size);
    if (block.above != null && block.above.freeIn == index) {
      remember(block.above, index);
    }
    return block;
  }

  private void remember(Block block, FreeIndex index) {
    byMark.add(new Due(block.lastMark(), block, index));
  }

  /** Takes a block that waits for no later mark than this. */
  public @Nullable Block takeDue(long mark) {
    for (Due due = byMark.peek(); due != null && due.mark <= mark; due = byMark.peek()) {
      byMark.remove();
      if (due.block.freeIn == due.index && due.block.lastMark() <= mark) {
        due.index.remove(due.block);
        return due.block;
      }
    }
    return null;
  }
}
