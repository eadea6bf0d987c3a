package dev.sluice.core;

import org.jspecify.annotations.Nullable;

/**
 * Where a {@link Block} lies, and its links. A warm allocation writes none of this, so as a
 * superclass it keeps the words that are written off the previous object's cache line.
 */
abstract class BlockPlace {
  // Changed under the heap's lock, and stable while the block is pinned or has a ledger.
  Backing backing;
  long offset;
  long size;

  // Guarded by the heap's lock; while a block is out of the index, its holder may use nextFree.
  @Nullable FreeIndex freeIn;
  @Nullable Block below;
  @Nullable Block above;
  @Nullable Block previousFree;
  @Nullable Block nextFree;

  BlockPlace(Backing backing, long offset, long size) {
    this.backing = backing;
    this.offset = offset;
    this.size = size;
  }

  /** Returns the chunk of a block that is in a heap: pooled, and not spilled. */
  final HeapChunk home() {
    return (HeapChunk) backing;
  }

  long end() {
    return offset + size;
  }
}
