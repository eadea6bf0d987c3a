package dev.sluice.core.heap;

/**
 * Small and large blocks live in different chunks. A small block that lingers, live or cached,
 * would otherwise split the holes that large ones need, and keep a huge chunk from going back.
 */
public enum Tier {
  SMALL,
  LARGE;

  public static Tier of(long blockSize) {
    return blockSize <= SizeClasses.LARGEST_SMALL ? SMALL : LARGE;
  }

  public Tier other() {
    return this == SMALL ? LARGE : SMALL;
  }
}
