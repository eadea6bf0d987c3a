package dev.sluice.host;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.Chunk;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** The portable chunk: a shared arena of its own, which touches its pages as it zeroes them. */
record ArenaChunk(Headroom headroom, Arena arena, MemorySegment segment) implements Chunk {
  /** GPU drivers import host memory by the page. */
  private static final long ALIGNMENT = 4 * Sizes.KIB;

  /**
   * glibc may keep a smaller block when it is freed, and it would then count as others' memory. The
   * JDK pads a block by its alignment, which costs only addresses.
   */
  private static final long MIN_UNMAPPED_BYTES =
      "Linux".equals(System.getProperty("os.name")) ? 32 * Sizes.MIB : 0;

  @SuppressWarnings("MustBeClosedChecker") // The chunk owns the arena.
  static ArenaChunk allocate(Headroom headroom, long bytes) {
    synchronized (headroom) {
      headroom.take(bytes);
      Arena arena = Arena.ofShared();
      try {
        long alignment = bytes < MIN_UNMAPPED_BYTES ? MIN_UNMAPPED_BYTES : ALIGNMENT;
        return new ArenaChunk(headroom, arena, arena.allocate(bytes, alignment));
      } catch (OutOfMemoryError e) {
        arena.close();
        headroom.giveBack(bytes);
        throw new OutOfPoolMemoryException(
            "the system refused " + Sizes.format(bytes) + " of RAM: " + e.getMessage(), e);
      }
    }
  }

  @Override
  public long address() {
    return segment.address();
  }

  @Override
  public void release() {
    synchronized (headroom) {
      arena.close();
      headroom.giveBack(segment.byteSize());
    }
  }
}
