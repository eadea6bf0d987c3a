package dev.sluice.core.reclaim;

import static java.util.Objects.requireNonNull;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Staging;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Allocators;
import dev.sluice.core.alloc.ReclaimEffort;
import dev.sluice.core.device.CaptureGate;
import dev.sluice.core.device.Location;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.BlockExtras;
import dev.sluice.core.sync.HazardTracker;
import dev.sluice.core.transfer.CopyTask;
import dev.sluice.core.util.Handlers;
import dev.sluice.core.util.Uninterruptibles;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/**
 * The state of a block that may leave its device.
 *
 * <p>A spilled block is out of its heap and points into a holder: a pinned block on the host or the
 * disk, or a mapped file. So whatever finds a block's place reaches the bytes where they lie. A
 * block that has come back keeps its holder until it is written, and leaves again for free.
 *
 * <p>A block that has to keep its addresses spills through a {@link SpillInPlace} instead.
 *
 * <p>The block changes place only while it is moving, so {@link #isSpilled} is stable under a pin.
 * The holder is guarded by this object's monitor, which is never held across an allocation or a
 * copy.
 */
public final class Spill implements BlockExtras.Residency {
  /** Where a block's bytes are kept. It owns one pin. */
  private record Holder(Block block, long offset) {
    Location place() {
      return block.locationAt(offset);
    }

    Allocator allocator() {
      return Allocators.of(block.backing.device.owner);
    }

    boolean isFile() {
      return block.backing.origin == ManagedChunk.Origin.MAPPED;
    }

    void release() {
      allocator().drop(block, Block.PIN);
    }
  }

  private static final long MAX_WAIT_NANOS = TimeUnit.SECONDS.toNanos(10);

  final Block block;
  public final long bytes;
  private final Allocator home;
  private final Spiller spiller;

  /** One thread at a time waits to bring the block back. */
  private final Object restoring = new Object();

  private final AtomicReference<@Nullable CountDownLatch> restoreInFlight = new AtomicReference<>();

  /** In the home's queue while the block is there and may leave. */
  private final EvictionQueue.Link atHome = new EvictionQueue.Link(this);

  /** In the queue of the holder's device while the holder could leave that. */
  private final EvictionQueue.Link atHolder = new EvictionQueue.Link(this);

  /** What the block's scopes count as spilled. Guarded by the block's monitor. */
  public long bytesInScopes;

  private @Nullable Holder holder;
  private volatile boolean isSpilled;

  /** False for a block that only passes through the host while its chunk is replaced. */
  private volatile boolean isAllowed;

  /** Whether its scope's sleep has spilled it, so that the wake brings it back. */
  public volatile boolean isAsleep;

  private Spill(Allocator home, Block block) {
    this.home = home;
    this.spiller = Spiller.of(home);
    this.block = block;
    this.bytes = block.requestedBytes();
  }

  /** Returns a pinned block's state, which is made if it has none. */
  public static Spill attachTo(Allocator home, Block block) {
    synchronized (block) {
      Spill spill = of(block);
      if (spill == null) {
        spill = new Spill(home, block);
        block.writableExtras();
        spill.spiller.owned.add(spill);
        block.setSpill(spill);
      }
      return spill;
    }
  }

  /** Returns a block's state, if it has one. */
  public static @Nullable Spill of(Block block) {
    return (Spill) block.spill();
  }

  @Override
  public Block occupant() {
    Holder outside = isSpilled ? holder() : null;
    return outside == null ? block : outside.block;
  }

  @Override
  public void noteUnpinned() {
    spiller.candidates.unpark(atHome);
  }

  /** Sets how many of the block's bytes the scopes that own it count as spilled. */
  void countInScopes(long spilledBytes) {
    synchronized (block) {
      BlockExtras.Ownership owners = block.owners();
      if (owners != null) {
        owners.addSpilled(spilledBytes - bytesInScopes);
      }
      bytesInScopes = spilledBytes;
    }
  }

  /** Returns about how much room the block's leaving makes: at least one byte. */
  public long size() {
    return bytes > 0 ? bytes : Math.max(1, block.liveBytes());
  }

  /** Makes a pinned block a candidate for spilling. */
  public void allow() {
    isAllowed = true;
    noteUse();
  }

  @Override
  public boolean isSpilled() {
    return isSpilled;
  }

  private void noteUse() {
    if (isAllowed && !isSpilled) {
      spiller.candidates.touch(atHome);
    }
  }

  /** Notes an access to the pinned block, or returns false if it has to be restored first. */
  public boolean admit(Access access) {
    Holder stale = null;
    synchronized (this) {
      if (isSpilled) {
        return !access.needsAddress && !(access.writes && requireNonNull(holder).isFile());
      }
      if (access.writes) {
        stale = replaceHolder(null);
      }
    }
    release(stale);
    noteUse();
    return true;
  }

  /** Notes that the whole block is being read from a file, unless someone else could write it. */
  public void remember(Block file, long offset) {
    Holder stale = null;
    synchronized (this) {
      if (isAllowed && !isSpilled && bytes > 0 && block.hasOnePin()) {
        stale = replaceHolder(new Holder(file, offset));
        file.add(Block.PIN);
      }
    }
    release(stale);
  }

  private synchronized @Nullable Holder replaceHolder(@Nullable Holder next) {
    Holder previous = holder;
    holder = next;
    if (previous != null) {
      Spiller.of(previous.allocator()).candidates.remove(atHolder);
    }
    listHolder();
    return previous;
  }

  /** Nothing lies below the disk, so only a spare copy can leave it. */
  private synchronized void listHolder() {
    if (holder != null && !holder.isFile()) {
      Allocator occupied = holder.allocator();
      if (isSpilled && occupied.device.pool() == Pool.DISK) {
        Spiller.of(occupied).candidates.remove(atHolder);
      } else {
        Spiller.of(occupied).candidates.touch(atHolder);
      }
    }
  }

  synchronized boolean hasSpareCopy() {
    return !isSpilled && holder != null;
  }

  private static void release(@Nullable Holder holder) {
    if (holder != null) {
      holder.release();
    }
  }

  private synchronized @Nullable Holder holder() {
    return holder;
  }

  /** Frees what this occupies on its own device or on the host, unless the block is pinned. */
  public boolean evictFrom(Allocator occupied) {
    if (occupied != home && dropSpareCopy(occupied)) {
      return true;
    }
    if (occupied == home && block.isLeased()) {
      spiller.candidates.park(atHome);
    }
    if (block.isPinned() || (occupied != home && occupied.device.pool() == Pool.DISK)) {
      return false;
    }
    boolean keepsAddresses = occupied == home && (bytes == 0 || block.anchor() != null);
    return Move.run(
        home, block, move -> keepsAddresses ? evictInPlace(move) : moveOut(move, occupied));
  }

  private boolean evictInPlace(Move move) {
    move.countAt(spiller);
    if (!move.tryHold() || block.spill() != this || isSpilled) {
      return false;
    }
    // Its next use lists it again.
    spiller.candidates.remove(atHome);
    boolean isSettled = false;
    try {
      SpillInPlace attempt = new SpillInPlace(home, this);
      isSettled = attempt.tryEvict() && !block.isLeased();
      return attempt.isAsleep();
    } finally {
      if (!isSettled) {
        noteUse();
      }
    }
  }

  /** Evicts likewise, once the reads, writes and blocking copies under way have ended. */
  boolean drainAndEvictFrom(Allocator occupied) {
    return Move.run(
        home,
        block,
        move -> {
          if (!move.tryHold() || block.spill() != this) {
            return false;
          }
          if (move.drainPins() != Block.Drain.DONE) {
            spiller.candidates.park(atHome);
            return false;
          }
          return evictFrom(occupied);
        });
  }

  private boolean moveOut(Move move, Allocator occupied) {
    move.countAt(Spiller.of(occupied));
    if (occupied != home || holder() == null) {
      move.holder = occupied.allocateBelow(bytes, 1, "spilled");
      Recorder.labelled(move.holder, block);
    }
    if (!move.tryBegin(true) || block.spill() != this || !liesOn(occupied)) {
      return false;
    }
    HazardTracker.awaitIdle(block);
    Holder fresh = move.holder == null ? null : new Holder(move.holder, 0);
    if (fresh != null) {
      new CopyTask(block.locationAt(0), fresh.place(), bytes, Staging.AUTO).run();
    }
    move.holder = null;
    return leave(fresh);
  }

  /** Gives up the outside copy of a block that has come back, if it lies on a device. */
  boolean dropSpareCopy(Allocator occupied) {
    Holder spare = null;
    synchronized (this) {
      if (!isSpilled && holder != null && holder.allocator() == occupied) {
        spare = replaceHolder(null);
      }
    }
    release(spare);
    return spare != null;
  }

  private synchronized boolean liesOn(Allocator occupied) {
    return isSpilled ? requireNonNull(holder).allocator() == occupied : occupied == home;
  }

  /** Points the moving block at a fresh holder, or else at the one it has kept. */
  private boolean leave(@Nullable Holder fresh) {
    Holder stale;
    boolean isFirstMove = false;
    synchronized (this) {
      stale = fresh != null ? replaceHolder(fresh) : null;
      if (holder == null) {
        return false;
      }
      if (!isSpilled) {
        home.heap.detach(block); // First: it is the one step that can fail.
        isSpilled = true;
        spiller.candidates.remove(atHome);
        listHolder();
        home.cache.addLive(-bytes);
        spiller.spilled.add(bytes);
        isFirstMove = true;
      }
      block.backing = holder.block.backing;
      block.offset = holder.block.offset + holder.offset;
    }
    release(stale);
    if (isFirstMove) {
      Recorder.spilled(block);
      countInScopes(bytes);
    }
    return true;
  }

  /**
   * Brings the block back, for a caller who holds an owner and no pin on it.
   *
   * @return whether it did, and has left the caller a pin; false if another thread was first
   */
  public boolean restore() {
    CountDownLatch mine = new CountDownLatch(1);
    return Handlers.tryFinally(
        () -> {
          CountDownLatch earlier = restoreInFlight.compareAndExchange(null, mine);
          return (earlier == null || !awaitOtherRestore(earlier))
              && Move.run(home, block, this::moveHome);
        },
        () -> {
          restoreInFlight.compareAndSet(mine, null);
          mine.countDown();
        });
  }

  private boolean moveHome(Move move) {
    spiller.awaitTurn();
    try {
      long alignment = home.heap.alignmentOf(block);
      return isSpilled
          && moveTo(move, home.takeSpace(bytes, block.size, alignment, ReclaimEffort.FULL));
    } catch (OutOfPoolMemoryException e) {
      if (isSpilled) {
        throw e;
      }
      return false; // The room went to another thread, for this very block.
    }
  }

  /**
   * Two places for one block may not fit, so one thread goes first. But that one may be waiting for
   * a capture to end, or be in a reclaimer, and either may need this one.
   */
  private boolean awaitOtherRestore(CountDownLatch earlier) {
    return !CaptureGate.isCapturer() && Uninterruptibles.await(earlier, MAX_WAIT_NANOS);
  }

  /** Restores likewise into a place that was taken for it, which is freed if it is not used. */
  boolean moveTo(Move move, Block place) {
    move.place = place;
    move.countAt(spiller);
    synchronized (restoring) {
      if (!isSpilled) {
        return false;
      }
      while (!move.tryBegin(true)) {
        // The pins of a spilled block are all brief, unless an Error has stranded one.
        if (move.drainPins() == Block.Drain.STRANDED) {
          throw new IllegalStateException("a spilled block on " + home.device + " stays pinned");
        }
      }
      HazardTracker.awaitIdle(block);
      new CopyTask(block.locationAt(0), place.locationAt(0), bytes, Staging.AUTO).run();
      move.place = null;
      arrive(place);
      move.keepPin();
      return true;
    }
  }

  private void arrive(Block place) {
    Holder unwanted = null;
    synchronized (this) {
      home.heap.attach(block, place);
      isSpilled = false;
      isAsleep = false;
      if (!isAllowed) {
        unwanted = replaceHolder(null);
      }
      listHolder();
    }
    home.cache.addLive(bytes);
    spiller.spilled.add(-bytes);
    Recorder.moved(block);
    noteUse();
    release(unwanted);
    countInScopes(0);
  }

  @Override
  public boolean retire() {
    block.setSpill(null);
    spiller.owned.remove(this);
    spiller.candidates.remove(atHome);
    Holder last;
    boolean wasSpilled;
    synchronized (this) {
      last = replaceHolder(null);
      wasSpilled = isSpilled;
      isSpilled = false;
    }
    if (!wasSpilled) {
      release(last);
      return false;
    }
    spiller.spilled.add(-bytes);
    Holder kept = requireNonNull(last);
    if (!HazardTracker.deferRelease(
        block, () -> kept.allocator().deferred.whilePending(0, kept::release))) {
      kept.release();
    }
    return true;
  }
}
