package dev.sluice.core;

import org.jspecify.annotations.Nullable;

/**
 * What few blocks have, kept apart so that the others stay small. It ends with the block's tenant.
 */
final class Notes {
  /** Whether these hold only {@link #owners}. They never change, since blocks may share them. */
  final boolean isBare;

  /** Written under the block's monitor. */
  volatile @Nullable Owners owners;

  /** Set before the block opens. */
  byte alignmentShift;

  /** The allocation's number in the recording, from 1. Guarded by the recorder's monitor. */
  long serial;

  volatile @Nullable Spill spill;

  /** Whether a lease on the block was dropped. */
  volatile boolean isLost;

  volatile String tag = "";
  volatile @Nullable Guard guard;

  /** Of a part of a capture's region: gives it back. */
  @Nullable Runnable releasePart;

  Notes(@Nullable Owners owners, boolean isBare) {
    this.owners = owners;
    this.isBare = isBare;
  }
}
