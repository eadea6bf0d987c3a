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
 * the timeline point of its last use. Guarded by the heap's lock.
 */
public final class StreamFreeList {
  /** A block as it was added. It may have been merged or taken since. */
  private record Due(long point, Block block, TlsfIndex index) {}

  private final Map<SizeTier, TlsfIndex> indexes = new EnumMap<>(SizeTier.class);
  private final Queue<Due> byPoint = new PriorityQueue<>(Comparator.comparingLong(Due::point));

  public void put(Block block, long point) {
    TlsfIndex index =
        indexes.computeIfAbsent(
            block.home().tier, _ -> new TlsfIndex(requireNonNull(block.home().index)));
    block.setLastUse(point);
    remember(index.free(block), index);
  }

  /** Takes a block, whose {@link Block#lastUse} is the point that it waits for. */
  public @Nullable Block take(long size) {
    TlsfIndex index = indexes.get(SizeTier.of(size));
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

  private void remember(Block block, TlsfIndex index) {
    byPoint.add(new Due(block.lastUse(), block, index));
  }

  /** Takes a block that has no use after a point. */
  public @Nullable Block takeDue(long point) {
    for (Due due = byPoint.peek(); due != null && due.point <= point; due = byPoint.peek()) {
      byPoint.remove();
      if (due.block.freeIn == due.index && due.block.lastUse() <= point) {
        due.index.remove(due.block);
        return due.block;
      }
    }
    return null;
  }
}
