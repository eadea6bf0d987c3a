package dev.sluice.core.heap;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.alignUp;

/** How requests are rounded. Small ones fall into classes, 16 to a doubling, that caches share. */
public final class SizeClasses {
  public static final long LARGEST_SMALL = 64 * KIB;
  public static final int COUNT = 112;

  private static final int CLASS_BITS = 4;
  private static final int MIN_STEP_SHIFT = 6;

  private SizeClasses() {}

  /** Returns the size of the block for a request of at least one byte. */
  public static long blockSize(long bytes, long alignment) {
    long unit = bytes > LARGEST_SMALL ? alignment : Math.max(alignment, 1L << stepShift(bytes));
    return alignUp(bytes, unit);
  }

  /** Returns the class of a small block, below {@link #COUNT}. */
  public static int classOf(long blockSize) {
    int shift = stepShift(blockSize);
    return ((shift - MIN_STEP_SHIFT) << CLASS_BITS) + (int) ((blockSize - 1) >>> shift);
  }

  private static int stepShift(long bytes) {
    long atLeastOneDoubling = (bytes - 1) | (1L << (MIN_STEP_SHIFT + CLASS_BITS));
    return Long.SIZE - 1 - Long.numberOfLeadingZeros(atLeastOneDoubling) - CLASS_BITS;
  }
}
