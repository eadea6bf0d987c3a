package dev.sluice.core.heap;

import dev.sluice.core.device.Backing;
import org.jspecify.annotations.Nullable;

/**
 * Where a {@link Block} lies, and its links. A warm allocation writes none of this, so as a
 * superclass it keeps the words that are written off the previous object's cache line.
 */
public abstract class BlockPlace {
  // Changed under the heap's lock, and stable while the block is pinned or has a ledger.
  public Backing backing;
  public long offset;
  public long size;

  // Guarded by the heap's lock; while a block is out of the index, its holder may use nextFree.
  @Nullable FreeIndex freeIn;
  @Nullable Block below;
  @Nullable Block above;
  @Nullable Block previousFree;
  public @Nullable Block nextFree;

  BlockPlace(Backing backing, long offset, long size) {
    this.backing = backing;
    this.offset = offset;
    this.size = size;
  }

  /** Returns the chunk of a block that is in a heap: pooled, and not spilled. */
  public final HeapChunk home() {
    return (HeapChunk) backing;
  }

  public long end() {
    return offset + size;
  }
}
