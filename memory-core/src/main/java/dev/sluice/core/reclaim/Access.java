package dev.sluice.core.reclaim;

import dev.sluice.core.heap.Block;

/** What a pin is for. */
public enum Access {
  READ(false, false),
  WRITE(true, false),
  LEASE_FOR_READING(false, true),
  LEASE(true, true);

  final boolean writes;

  /** Whether the bytes must be on their own device, and not just within reach of a copy. */
  public final boolean needsAddress;

  /** What it adds to the block's state. */
  public final long hold;

  Access(boolean writes, boolean needsAddress) {
    this.writes = writes;
    this.hold = needsAddress ? Block.LEASE : Block.PIN;
    this.needsAddress = needsAddress;
  }
}
