package dev.sluice.core.heap;

/**
 * Small and large blocks live in different chunks. A small block that lingers, live or cached,
 * would otherwise split the holes that large ones need, and keep a huge chunk from going back.
 */
public enum SizeTier {
  SMALL,
  LARGE;

  public static SizeTier of(long blockSize) {
    return blockSize <= SizeClasses.LARGEST_SMALL ? SMALL : LARGE;
  }

  public SizeTier other() {
    return this == SMALL ? LARGE : SMALL;
  }
}
