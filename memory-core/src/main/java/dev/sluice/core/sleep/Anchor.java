package dev.sluice.core.sleep;

import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.BlockExtras;
import org.jspecify.annotations.Nullable;

/**
 * The state of a block that is falling asleep, is asleep, or has woken on a file.
 *
 * <p>A new pin is taken first and then asks {@link #admits}. A {@link Slumber} bars the block first
 * and then waits for its pins. So one of the two always sees the other.
 */
public final class Anchor implements BlockExtras.Anchor {
  /** What a pin needs of its block. */
  public enum Need {
    /** To discard its bytes, wherever they are. */
    NOTHING,
    /** To copy them, which a file allows. */
    BYTES,
    /** To lease it, which brings a spilled block back. */
    ADDRESS,
    /** To commit more. */
    MEMORY
  }

  final Block block;
  private final Allocator allocator;

  // Written under the swap map's lock.
  volatile boolean isBarred;
  volatile @Nullable Slumber slumber;
  volatile long awayBytes;

  Anchor(Allocator allocator, Block block) {
    this.allocator = allocator;
    this.block = block;
  }

  public static @Nullable Anchor of(Block block) {
    return (Anchor) block.anchor();
  }

  /** Returns whether a block is spilled, in place or not. */
  public static boolean isSpilled(Block block) {
    Anchor anchor = of(block);
    Slumber slumber = anchor == null ? null : anchor.slumber;
    return slumber != null ? slumber.isSpill() : block.isSpilled();
  }

  /** Adds a pin to a leased block, which keeps it from falling asleep. It may have to wake it. */
  public static void beginAccess(Allocator allocator, Block leased, Need need) {
    while (true) {
      leased.add(Block.PIN);
      Anchor anchor = of(leased);
      if (anchor == null || anchor.admits(need)) {
        return;
      }
      allocator.drop(leased, Block.PIN);
      anchor.await(need);
    }
  }

  /** Counts again what is away of a pinned block, after a decommit. */
  public static void recount(Allocator allocator, Block block) {
    if (of(block) != null) {
      allocator.swap.locked(
          () -> {
            Anchor anchor = of(block);
            Slumber asleep = anchor == null ? null : anchor.slumber;
            if (anchor != null && asleep != null) {
              asleep.recount(anchor);
            }
            return true;
          });
    }
  }

  /** Wakes the scope that it sleeps with, if any. */
  public void wakeScope() {
    await(Need.NOTHING);
    Slumber asleep = slumber;
    if (asleep != null && !asleep.isSpill()) {
      asleep.wakeForAccess();
    }
  }

  /** Returns false if a new pin has to be dropped, and taken again after {@link #await}. */
  public boolean admits(Need need) {
    return !isBarred && toWakeFor(need) == null;
  }

  /** Waits for a sleep that is under way, and wakes the block if need be. */
  public void await(Need need) {
    if (isBarred) {
      allocator.swap.locked(() -> true);
    }
    Slumber asleep = toWakeFor(need);
    if (asleep != null) {
      asleep.wakeForAccess();
    }
  }

  private @Nullable Slumber toWakeFor(Need need) {
    Slumber asleep = slumber;
    boolean isEnough =
        asleep == null
            || need == Need.NOTHING
            || (allocator.device.info.cpuAddressable()
                && (need == Need.BYTES || (need == Need.ADDRESS && !asleep.isSpill())));
    return isEnough ? null : asleep;
  }

  @Override
  public long awayBytes() {
    return awayBytes;
  }

  @Override
  public boolean isReachable() {
    return admits(Need.BYTES);
  }

  @Override
  public void retire() {
    Slumber asleep = slumber;
    if (asleep != null) {
      asleep.dismiss(this);
    }
  }
}
