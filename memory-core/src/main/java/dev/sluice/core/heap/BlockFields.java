package dev.sluice.core.heap;

import dev.sluice.core.device.ManagedChunk;
import org.jspecify.annotations.Nullable;

/**
 * The position and links of a {@link Block}. A warm allocation writes none of this, so as a
 * superclass it keeps the words that are written off the previous object's cache line.
 */
public abstract class BlockFields {
  // Changed under the heap's lock, and stable while the block is pinned or has an access log.
  public ManagedChunk backing;
  public long offset;
  public long size;

  // Guarded by the heap's lock; while a block is out of the index, its holder may use nextFree.
  @Nullable TlsfIndex freeIn;
  @Nullable Block below;
  @Nullable Block above;
  @Nullable Block previousFree;
  public @Nullable Block nextFree;

  BlockFields(ManagedChunk backing, long offset, long size) {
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
