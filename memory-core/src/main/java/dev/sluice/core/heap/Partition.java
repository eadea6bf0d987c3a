package dev.sluice.core.heap;

/**
 * Some of a heap's chunks, and the holes in them. Each {@link SizeTier} has one that all callers
 * share. Any other is private, and keeps one owner's blocks in granules of their own. Guarded by
 * the heap's lock.
 */
public final class Partition {
  final TlsfIndex index = new TlsfIndex();

  /** The size of its chunks. */
  long bytes;

  /** Kept only by the shared ones. That of the large tier speaks for private chunks too. */
  boolean mayHaveEmptyChunk;
}
