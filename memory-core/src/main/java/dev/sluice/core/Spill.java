package dev.sluice.core;

import static java.util.Objects.requireNonNull;

import dev.sluice.Pool;
import dev.sluice.Staging;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.ReentrantLock;
import org.jspecify.annotations.Nullable;

/**
 * The state of a block that may leave its device.
 *
 * <p>A spilled block is out of its heap and points into a holder: a pinned block on the host or the
 * disk, or a mapped file. So whatever finds a block's place reaches the bytes where they lie. A
 * block that has come back keeps its holder until it is written, and leaves again for free.
 *
 * <p>The block changes place only while it is moving, so a pin holds {@link #isSpilled} still. The
 * holder is guarded by this object's monitor, which is never held across an allocation or a copy.
 */
final class Spill {
  /** Where a block's bytes are kept. It owns one pin. */
  private record Holder(Block block, long offset) {
    Place place() {
      return block.placeAt(offset);
    }

    Allocator allocator() {
      return block.backing.device.allocator;
    }

    boolean isFile() {
      return block.backing.origin == Backing.Origin.MAPPED;
    }

    void release() {
      allocator().drop(block, Block.PIN);
    }
  }

  private static final long MOST_WAIT_NANOS = TimeUnit.SECONDS.toNanos(10);

  final Block block;
  final long bytes;
  private final Allocator home;

  /** One thread at a time waits to bring the block back. */
  private final ReentrantLock restoring = new ReentrantLock();

  private final AtomicReference<@Nullable CountDownLatch> restoreInFlight = new AtomicReference<>();

  private @Nullable Holder holder;
  private volatile boolean isSpilled;

  /** False for a block that only passes through the host while its chunk is replaced. */
  private volatile boolean isAllowed;

  private Spill(Allocator home, Block block) {
    this.home = home;
    this.block = block;
    this.bytes = block.requestedBytes;
  }

  /** Returns a pinned block's state, which is made if it has none. */
  static Spill of(Allocator home, Block block) {
    synchronized (block) {
      Spill spill = block.spill();
      if (spill == null) {
        spill = new Spill(home, block);
        block.setSpill(spill);
        home.spiller.owned.add(spill);
      }
      return spill;
    }
  }

  /** Makes a pinned block a candidate for spilling. */
  void allow() {
    isAllowed = true;
    noteUse();
  }

  boolean isSpilled() {
    return isSpilled;
  }

  private void noteUse() {
    if (isAllowed && !isSpilled) {
      home.spiller.touch(this);
    }
  }

  /** Notes an access to the pinned block, or returns false if it has to be restored first. */
  boolean admit(Access access) {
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
  void remember(Block file, long offset) {
    Holder stale = null;
    synchronized (this) {
      if (isAllowed && !isSpilled && block.hasOnePin()) {
        file.addPin();
        stale = replaceHolder(new Holder(file, offset));
      }
    }
    release(stale);
  }

  private synchronized @Nullable Holder replaceHolder(@Nullable Holder next) {
    Holder previous = holder;
    holder = next;
    if (previous != null) {
      previous.allocator().spiller.remove(this);
    }
    if (next != null && !next.isFile()) {
      next.allocator().spiller.touch(this);
    }
    return previous;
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
  boolean evictFrom(Allocator occupied) {
    if (occupied != home && dropSpareCopy(occupied)) {
      return true;
    }
    if (block.isPinned() || (occupied != home && occupied.device.pool() == Pool.DISK)) {
      return false;
    }
    occupied.spiller.movesInFlight.incrementAndGet();
    try {
      return moveOut(occupied);
    } finally {
      occupied.spiller.movesInFlight.decrementAndGet();
    }
  }

  private boolean moveOut(Allocator occupied) {
    boolean needsHolder = occupied != home || holder() == null;
    Holder fresh = needsHolder ? new Holder(occupied.spiller.allocateBelow(bytes), 0) : null;
    boolean isMoving = false;
    try {
      isMoving = block.tryBeginMove(!Workers.onWorker());
      if (!isMoving || block.spill() != this || !liesOn(occupied)) {
        return false;
      }
      Ordering.awaitIdle(block);
      if (fresh != null) {
        new Copy(block.placeAt(0), fresh.place(), bytes, Staging.AUTO).run();
      }
      Holder used = fresh;
      fresh = null;
      return leave(used);
    } finally {
      release(fresh);
      if (isMoving) {
        block.endMove();
        home.drop(block, Block.PIN);
      }
    }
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
        isSpilled = true;
        home.spiller.remove(this);
        home.heap.detach(block);
        home.cache.addLive(-bytes);
        home.spiller.spilled.add(bytes);
        isFirstMove = true;
      }
      Place place = holder.place();
      block.backing = place.backing();
      block.offset = place.offset();
    }
    if (isFirstMove) {
      Recorder.spilled(block);
    }
    release(stale);
    return true;
  }

  /**
   * Brings the block back, for a caller who holds an owner and no pin on it.
   *
   * @return whether it did, and has left the caller a pin; false if another thread was first
   */
  boolean restore() {
    CountDownLatch mine = new CountDownLatch(1);
    CountDownLatch earlier = restoreInFlight.compareAndExchange(null, mine);
    // Two places for one block may not fit. The wait is bounded, since the other thread may be in a
    // reclaimer that needs this one.
    if (earlier != null && Waits.await(earlier, MOST_WAIT_NANOS)) {
      return false;
    }
    try {
      home.spiller.awaitTurn();
      long alignment = home.heap.alignmentOf(block);
      return isSpilled
          && restoreTo(home.takePlace(bytes, block.size, alignment, Ladder.Reach.FULL));
    } finally {
      restoreInFlight.compareAndSet(mine, null);
      mine.countDown();
    }
  }

  /** Restores likewise into a place that was taken for it, which is freed if it is not used. */
  boolean restoreTo(Block place) {
    boolean isRestored = false;
    home.spiller.movesInFlight.incrementAndGet();
    restoring.lock();
    try {
      if (isSpilled) {
        block.beginMoveOnceUnpinned();
        try {
          Ordering.awaitIdle(block);
          new Copy(block.placeAt(0), place.placeAt(0), bytes, Staging.AUTO).run();
          arrive(place);
          isRestored = true;
        } finally {
          block.endMove();
          if (!isRestored) {
            home.drop(block, Block.PIN);
          }
        }
      }
      return isRestored;
    } finally {
      restoring.unlock();
      if (!isRestored) {
        home.heap.free(place);
      }
      home.spiller.movesInFlight.decrementAndGet();
    }
  }

  private void arrive(Block place) {
    Holder unwanted = null;
    synchronized (this) {
      home.heap.attach(block, place);
      isSpilled = false;
      if (!isAllowed) {
        unwanted = replaceHolder(null);
      }
    }
    Recorder.moved(block);
    home.cache.addLive(bytes);
    home.spiller.spilled.add(-bytes);
    release(unwanted);
    noteUse();
  }

  /**
   * Ends with the block's last holder. Returns true if the block is spilled, and so is gone too.
   */
  boolean retire() {
    block.setSpill(null);
    home.spiller.owned.remove(this);
    home.spiller.remove(this);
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
    home.spiller.spilled.add(-bytes);
    Holder kept = requireNonNull(last);
    if (!Ordering.deferRelease(block, () -> kept.allocator().whilePending(0, kept::release))) {
      kept.release();
    }
    return true;
  }
}
