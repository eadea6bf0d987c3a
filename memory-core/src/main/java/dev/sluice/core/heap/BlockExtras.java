package dev.sluice.core.heap;

import org.jspecify.annotations.Nullable;

/** A block's rarely used fields, allocated lazily, and dropped when the block is freed. */
public final class BlockExtras {
  /** The scopes that own handles on a block. */
  public interface Ownership {
    /** Returns the name of the scope that took the block last. */
    String name();

    /** Returns extras that hold only this, and that blocks may share. */
    BlockExtras sharedExtras();

    /** Changes what each of the scopes counts as spilled, under the block's monitor. */
    void addSpilled(long bytes);
  }

  /** The state of a block that may leave its device. */
  public interface Residency {
    boolean isSpilled();

    /** Returns the block that occupies the memory where the bytes lie. */
    Block occupant();

    /** Notes that the block has lost its last pin. It may have a new tenant by now. */
    void noteUnpinned();

    /** Ends with the block's last holder. Returns true if it is spilled, and so is gone too. */
    boolean retire();
  }

  /** The state of a block that keeps its addresses while what is behind them changes. */
  public interface Anchor {
    /** Returns how many of its live bytes have left the device. */
    long awayBytes();

    /** Returns whether its bytes may be touched now, through a pin. */
    boolean isReachable();

    /** Ends with the block, under the swap map's lock. */
    void retire();
  }

  /** The debug mode's check for overruns. */
  public interface Check {
    /** Checks a block that has lost its last holder, and poisons it if its memory is its own. */
    void retire(boolean poisons);

    /** Ends with no check, since the block's bytes cannot be reached. */
    void abandon();
  }

  /** Whether these hold only {@link #owners}. They never change, since blocks may share them. */
  final boolean isShared;

  /** Written under the block's monitor. */
  volatile @Nullable Ownership owners;

  /** Set before the block opens. */
  public byte alignmentShift;

  /** The allocation's number in the recording, from 1. Guarded by the recorder's monitor. */
  public long serial;

  public volatile @Nullable Residency spill;

  /** Written under the swap map's lock. */
  public volatile @Nullable Anchor anchor;

  /** The leases that the block's own count has no room for. Guarded by its monitor. */
  int moreLeases;

  /** Whether a lease on the block was dropped. */
  public volatile boolean isLost;

  public volatile String tag = "";
  public volatile @Nullable Check redzone;

  /** Of a part of a capture's region: gives it back. */
  public @Nullable Runnable releasePart;

  public BlockExtras(@Nullable Ownership owners, boolean isShared) {
    this.owners = owners;
    this.isShared = isShared;
  }
}
