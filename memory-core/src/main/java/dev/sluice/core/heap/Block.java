package dev.sluice.core.heap;

import static java.util.Objects.requireNonNull;

import dev.sluice.core.device.CommitMap;
import dev.sluice.core.device.Location;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.util.Uninterruptibles;
import dev.sluice.core.util.VarHandles;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.Reference;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * A range of a chunk: what one allocation occupies, or a hole, and in both cases a node of the
 * {@link TlsfIndex}. Blocks are recycled; handles never are.
 *
 * <p>One word holds the count of owners (handles), the count of pins (accesses and leases) and some
 * flags. Whoever takes both counts to zero releases the block. A count is raised only while there
 * is an owner, but that may be the block's next tenant, so a handle checks that it is still open
 * <em>after</em> it has raised one.
 */
public sealed class Block extends BlockFields implements Location.Tenant {
  /** A block's record of the operations on it. The heap only needs to know if there is one. */
  public interface History {}

  public static final long OWNER = 1;
  public static final long PIN = 1L << 29;

  /** Has an {@link BlockExtras.Anchor}, and so cannot move. */
  private static final long ANCHORED = 1L << 28;

  private static final long OWNERS = ANCHORED - 1;
  private static final long ONE_LEASE = 1L << 55;
  private static final long PINS = ONE_LEASE - PIN;

  /**
   * How many of the pins are leases. Any other pin ends by itself. While these bits are full, the
   * count changes under the monitor, and the rest of it is in the extras.
   */
  private static final long LEASES = 15 * ONE_LEASE;

  /** A {@link #PIN} that is a lease. */
  public static final long LEASE = PIN | ONE_LEASE;

  /** Has {@link BlockExtras}, which the next tenant must not inherit. */
  public static final long HAS_EXTRAS = 1L << 59;

  private static final long SPILLABLE = 1L << 60;
  private static final long HAS_LOG = 1L << 61;

  /** A mover waits for the pins to go, and new ones wait for it. */
  private static final long WANTED = 1L << 62;

  private static final long MOVING = 1L << 63;

  private static final long POLL_NANOS = 50_000;

  // A minute, and the time to copy at 10 MB/s. Only a pin that an Error has stranded lasts longer.
  private static final long MIN_DRAIN_NANOS = TimeUnit.MINUTES.toNanos(1);
  private static final long DRAIN_NANOS_PER_BYTE = 100;

  private static final VarHandle STATE = VarHandles.of(MethodHandles.lookup(), "state", long.class);
  private static final VarHandle EXTRAS =
      VarHandles.of(MethodHandles.lookup(), "extras", BlockExtras.class);

  /** Keeps the next object on the Java heap away from the words that every use writes. */
  static final class Padded extends Block {
    @SuppressWarnings("unused")
    private long after0, after1, after2, after3, after4, after5, after6, after7;

    Padded(ManagedChunk backing, long offset, long size) {
      super(backing, offset, size);
    }
  }

  // Guarded by the hazard tracker's lock.
  private @Nullable History accessLog;

  private volatile @Nullable BlockExtras extras;
  private volatile long state;

  /** Holds {@link #requestedBytes} or {@link #lastUse}, which no block needs at once. */
  private long bytesOrPoint;

  /** The leak reference to the first handle, which the block keeps reachable. */
  public @Nullable Reference<?> leakRef;

  public Block(ManagedChunk backing, long offset, long size) {
    super(backing, offset, size);
  }

  public Location locationAt(long offsetInBlock) {
    return new Location(backing, offset + offsetInBlock, this);
  }

  @Override
  public CommitMap.@Nullable Run widenOverLeases(CommitMap.Run pages, long page) {
    BlockExtras.Residency spill = spill();
    Block occupant = spill == null ? this : spill.occupant();
    if (occupant.backing instanceof HeapChunk chunk) {
      return requireNonNull(chunk.heap).widenOverLeases(occupant, pages, page);
    }
    return isLeased() ? null : pages;
  }

  /** Returns the bytes that a live block has asked of the heap: none, if it lies outside. */
  public long requestedBytes() {
    return bytesOrPoint;
  }

  /** Returns the timeline point that a block on a queue's free list waits for. */
  public long lastUse() {
    return bytesOrPoint;
  }

  void setLastUse(long number) {
    bytesOrPoint = number;
  }

  public boolean isPooled() {
    return bytesOrPoint > 0;
  }

  /** Returns the size that was asked for, or that of the memory outside the heap. */
  public long askedBytes() {
    return isPooled() ? bytesOrPoint : size;
  }

  public long liveBytes() {
    if (isPooled()) {
      return bytesOrPoint;
    }
    ManagedChunk.Commitment reservation = backing.reservation;
    return reservation != null
        ? reservation.liveBytes()
        : backing.origin == ManagedChunk.Origin.MAPPED ? 0 : size;
  }

  /** Gives the block its first holders. */
  public void open(long bytes, long holds) {
    bytesOrPoint = bytes;
    STATE.setRelease(this, holds);
  }

  /** Gives a new block its one owner, which is in a scope. Nobody else can hold it yet. */
  public void openIn(BlockExtras.Ownership owners, long bytes) {
    EXTRAS.setRelease(this, owners.sharedExtras());
    open(bytes, OWNER | HAS_EXTRAS);
  }

  /**
   * Drops the owner of a block that nothing else holds, and whose only extras are those that it
   * shares. Otherwise it changes nothing. The caller holds the lock of the block's one scope.
   */
  public boolean tryDropSoleOwner(BlockExtras shared) {
    if (extras != shared || !STATE.compareAndSet(this, OWNER | HAS_EXTRAS, 0L)) {
      return false;
    }
    clearExtras(); // Any that a passing holder has made since then have no flag, so say nothing.
    return true;
  }

  /** Adds an {@link #OWNER}, a {@link #PIN} or a {@link #LEASE}, unless the last owner has gone. */
  public boolean tryHold(long hold, boolean ignoresWanted) {
    long obstacles = hold == OWNER ? 0 : ignoresWanted ? MOVING : MOVING | WANTED;
    long field = hold == OWNER ? OWNERS : PINS;
    while (true) {
      long seen = state;
      if ((seen & OWNERS) == 0) {
        return false;
      }
      if ((seen & field) == field) {
        throw new IllegalStateException(
            "a block has too many handles or leases: " + field / Long.lowestOneBit(field));
      }
      if ((seen & obstacles) != 0) {
        awaitClear(obstacles);
      } else if (tryAdd(seen, hold)) {
        return true;
      }
    }
  }

  private boolean tryAdd(long seen, long hold) {
    boolean overflows = (hold & ONE_LEASE) != 0 && (seen & LEASES) == LEASES;
    return overflows
        ? tryAddPastFullCount(seen, hold)
        : STATE.compareAndSet(this, seen, seen + hold);
  }

  private synchronized boolean tryAddPastFullCount(long seen, long hold) {
    if (state != seen) {
      return false;
    }
    BlockExtras own = writableExtras();
    long now = seen | HAS_EXTRAS;
    boolean isAdded = STATE.compareAndSet(this, now, now + hold - ONE_LEASE);
    own.moreLeases += isAdded ? 1 : 0;
    return isAdded;
  }

  /** Makes the caller's pin a lease. */
  public void markLeased() {
    add(ONE_LEASE);
  }

  /** Adds a {@link #PIN} or a {@link #LEASE} to a block that the caller has pinned. */
  public void add(long hold) {
    long seen;
    do {
      seen = state;
    } while (!tryAdd(seen, hold));
  }

  /** Removes what {@link #tryHold} added, and returns the state that this leaves. */
  public long drop(long hold) {
    return (hold & ONE_LEASE) == 0 ? (long) STATE.getAndAdd(this, -hold) - hold : dropLease(hold);
  }

  private long dropLease(long hold) {
    while (true) {
      long seen = state;
      if ((seen & LEASES) == LEASES) {
        return dropFromFullCount(hold);
      }
      if (STATE.compareAndSet(this, seen, seen - hold)) {
        return seen - hold;
      }
    }
  }

  private synchronized long dropFromFullCount(long hold) {
    BlockExtras known = extras;
    if (known != null && known.moreLeases > 0) {
      known.moreLeases--;
      hold -= ONE_LEASE;
    }
    return (long) STATE.getAndAdd(this, -hold) - hold;
  }

  /** Returns whether a pin is held that is no lease: an access or a launch is under way. */
  public synchronized boolean isAccessed() {
    long seen = state;
    BlockExtras known = extras;
    long leases = (seen & LEASES) / ONE_LEASE + (known == null ? 0 : known.moreLeases);
    return (seen & PINS) / PIN > leases;
  }

  /** Returns whether nothing holds the block, and its release has nothing to end. */
  public static boolean isBlank(long state) {
    return state == 0;
  }

  public static boolean isSpillableAndUnpinned(long state) {
    return (state & (SPILLABLE | PINS)) == SPILLABLE;
  }

  public static boolean isUnheld(long state) {
    return (state & (OWNERS | PINS)) == 0;
  }

  public boolean isHeld() {
    return !isUnheld(state);
  }

  public boolean isWanted() {
    return (state & WANTED) != 0;
  }

  public boolean isPinned() {
    return (state & PINS) != 0;
  }

  public boolean isLeased() {
    return (state & LEASES) != 0;
  }

  public boolean hasOnePin() {
    return (state & PINS) == PIN;
  }

  public boolean isSpillable() {
    return (state & SPILLABLE) != 0;
  }

  /** Returns whether its bytes may be elsewhere, so that a new pin has to ask. */
  public boolean needsAdmission() {
    return (state & (SPILLABLE | ANCHORED)) != 0;
  }

  public BlockExtras.@Nullable Anchor anchor() {
    BlockExtras known = extras;
    return known == null ? null : known.anchor;
  }

  /** Anchors a held block. A pin that comes later sees the anchor. */
  public void setAnchor(BlockExtras.Anchor anchor) {
    writableExtras().anchor = anchor;
    setFlag(ANCHORED, true);
  }

  /** Removes the anchor of a block that may be losing its last holder just now. */
  public void clearAnchor() {
    setFlag(ANCHORED, false); // First: without its anchor, the block may get its next tenant.
    BlockExtras known = extras;
    if (known != null) {
      known.anchor = null;
    }
  }

  /** Returns the live bytes that occupy its device's memory, unless it is spilled. */
  public long residentBytes() {
    BlockExtras.Anchor anchor = anchor();
    return liveBytes() - (anchor == null ? 0 : anchor.awayBytes());
  }

  /** Returns a held block's own extras, and allocates them if need be. */
  public BlockExtras writableExtras() {
    BlockExtras known = extras;
    return known != null && !known.isShared ? known : makeExtras();
  }

  private synchronized BlockExtras makeExtras() {
    BlockExtras known = extras;
    if (known == null || known.isShared) {
      known = new BlockExtras(known == null ? null : known.owners, false);
      setExtras(known);
    }
    return known;
  }

  /** Sets the scopes of a held block, under its monitor. */
  public void setOwners(BlockExtras.@Nullable Ownership owners) {
    BlockExtras known = extras;
    if (known != null && !known.isShared) {
      known.owners = owners;
    } else if (owners == null) {
      clearExtras();
    } else {
      setExtras(owners.sharedExtras());
    }
  }

  private void setExtras(BlockExtras successor) {
    setFlag(HAS_EXTRAS, true);
    EXTRAS.setRelease(this, successor);
  }

  public @Nullable BlockExtras extras() {
    return extras;
  }

  public void clearExtras() {
    EXTRAS.setRelease(this, (BlockExtras) null);
  }

  public BlockExtras.@Nullable Residency spill() {
    BlockExtras known = extras;
    return known == null ? null : known.spill;
  }

  public boolean isSpilled() {
    BlockExtras.Residency spill = spill();
    return spill != null && spill.isSpilled();
  }

  public BlockExtras.@Nullable Ownership owners() {
    BlockExtras known = extras;
    return known == null ? null : known.owners;
  }

  public String scopeName() {
    BlockExtras.Ownership owners = owners();
    return owners == null ? "" : owners.name();
  }

  public void setSpill(BlockExtras.@Nullable Residency spill) {
    writableExtras().spill = spill;
    setFlag(SPILLABLE, spill != null);
  }

  private void setFlag(long flag, boolean isOn) {
    long _ =
        isOn
            ? (long) STATE.getAndBitwiseOr(this, flag)
            : (long) STATE.getAndBitwiseAnd(this, ~flag);
  }

  public boolean hasAccessLog() {
    return (state & HAS_LOG) != 0;
  }

  public @Nullable History accessLog() {
    return accessLog;
  }

  public void setAccessLog(@Nullable History accessLog) {
    this.accessLog = accessLog;
    setFlag(HAS_LOG, accessLog != null);
  }

  /** Returns whether the block has an owner, and no pin and no operation. */
  public boolean isMovable() {
    return isMovable(state, 0);
  }

  private static boolean isMovable(long state, long ignored) {
    return (state & OWNERS) != 0
        && (state & ~(OWNERS | HAS_EXTRAS | SPILLABLE | WANTED | ignored)) == 0;
  }

  /**
   * Takes the only pin, and holds new ones back until {@link #endMove}.
   *
   * @param mayBeBusy whether the caller will wait for the block's operations
   */
  public boolean tryBeginMove(boolean mayBeBusy) {
    long ignored = mayBeBusy ? HAS_LOG : 0;
    // An owner that comes or goes, or an operation that ends, is no reason to give up.
    for (long seen = state; isMovable(seen, ignored); seen = state) {
      if (STATE.compareAndSet(this, seen, (seen | PIN | MOVING) & ~WANTED)) {
        return true;
      }
    }
    return false;
  }

  /** How a wait for a block's pins has ended. */
  public enum Drain {
    DONE,
    LEASED,
    /** A pin has lasted longer than any copy of the block would. */
    STRANDED
  }

  /**
   * Holds new pins back until the reads, writes and blocking copies under way have ended. The
   * caller holds an owner, and must call {@link #admitPins}.
   */
  public Drain drainPins() {
    long deadline =
        System.nanoTime() + MIN_DRAIN_NANOS + Math.min(size, 1L << 50) * DRAIN_NANOS_PER_BYTE;
    do {
      setFlag(WANTED, true);
      if (!isPinned()) {
        return Drain.DONE;
      }
      Uninterruptibles.pause(POLL_NANOS);
      if (isLeased()) {
        return Drain.LEASED;
      }
    } while (System.nanoTime() - deadline < 0);
    return Drain.STRANDED;
  }

  public synchronized void admitPins() {
    setFlag(WANTED, false);
    notifyAll();
  }

  /** Lets others pin again. The mover still has to drop its own pin. */
  public synchronized void endMove() {
    setFlag(MOVING, false);
    notifyAll();
  }

  private synchronized void awaitClear(long obstacles) {
    Uninterruptibles.awaitOn(this, () -> (state & obstacles) == 0, Long.MAX_VALUE);
  }
}
