package dev.sluice.core.heap;

import dev.sluice.core.device.ManagedChunk;
import org.jspecify.annotations.Nullable;

/**
 * Makes the {@link Block} objects for one set of chunks, and keeps some that merges leave over, so
 * that a steady workload makes no garbage. Not thread-safe.
 */
final class BlockPool {
  private static final int MAX_SPARES = 1024;

  /**
   * The collector packs the blocks in use side by side, and where there are few, two threads write
   * to the same cache lines all the time. Where there are many that is rare, and their size counts.
   */
  static final int FEW = 1024;

  private @Nullable Block spare;
  private int spareCount;
  private long inUse;

  Block take(ManagedChunk backing, long offset, long size) {
    boolean pads = inUse++ < FEW;
    Block block = spare;
    if (block != null) {
      spare = block.nextFree;
      spareCount--;
      block.nextFree = null;
    }
    if (block == null || (pads && !(block instanceof Block.Padded))) {
      return pads ? new Block.Padded(backing, offset, size) : new Block(backing, offset, size);
    }
    block.backing = backing;
    block.offset = offset;
    block.size = size;
    return block;
  }

  /** Takes back a node that has left its chunk. */
  void giveBack(Block block) {
    inUse--;
    block.above = null;
    block.below = null;
    block.nextFree = null;
    if (spareCount < MAX_SPARES) {
      block.nextFree = spare;
      spare = block;
      spareCount++;
    }
  }

  long inUse() {
    return inUse;
  }

  /** Notes that a node has gone with its chunk. */
  void forgetOne() {
    inUse--;
  }
}
