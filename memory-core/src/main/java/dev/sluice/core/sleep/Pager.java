package dev.sluice.core.sleep;

import dev.sluice.core.alloc.Extent;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.heap.Block;
import dev.sluice.internal.FileBackable;
import dev.sluice.spi.SparseChunk;
import java.util.List;
import java.util.Map;

/** One way to take memory from behind addresses. It runs under the swap map's lock. */
sealed interface Pager permits FilePager, UnmappingPager {
  /** Returns whether a block that is not moving can keep its addresses with no memory. */
  static boolean canPage(Block block) {
    ManagedChunk backing = block.backing;
    boolean isSparse =
        block.isPooled()
            ? !block.isSpilled() && block.home().commits != null
            : backing.reservation != null;
    return isSparse
        && (backing.chunk instanceof FileBackable
            || (backing.chunk instanceof SparseChunk && backing.chunk.segment() == null));
  }

  /** Marks as away the granules that some barred, idle blocks have to themselves. */
  void pageOut(Map<ManagedChunk, List<Block>> blocks, Outcome outcome);

  /** Brings all of some extents back, or throws and leaves their bytes in their holders. */
  void pageIn(List<Extent> extents);
}
