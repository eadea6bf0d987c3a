package dev.sluice.core;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongPredicate;
import org.jspecify.annotations.Nullable;

/** The spillable bytes that lie on one device, least recently used first. */
final class Spiller {
  /** How many milliseconds to wait for blocks that other threads have pinned for a moment. */
  private static final int PATIENCE = 200;

  private final Allocator allocator;

  /** This device's own resident blocks, and those of other devices whose bytes it holds. */
  private final LinkedHashSet<Spill> occupants = new LinkedHashSet<>();

  /** All of this device's own, which keeps a spilled block reachable for the safety net. */
  final Set<Spill> owned = ConcurrentHashMap.newKeySet();

  /** Evictions and restores under way. Each will soon leave room, or a block that can go. */
  final AtomicInteger movesInFlight = new AtomicInteger();

  /**
   * One thread evicts at a time, and restores queue behind it, so that it gets the room it makes.
   */
  private final ReentrantLock turn = new ReentrantLock(true);

  final Gauge spilled = new Gauge();

  Spiller(Allocator allocator) {
    this.allocator = allocator;
  }

  synchronized void touch(Spill spill) {
    occupants.addLast(spill);
  }

  synchronized void remove(Spill spill) {
    occupants.remove(spill);
  }

  /**
   * Returns the least recently used, and makes it the most, so that a pinned one is passed over.
   */
  private synchronized @Nullable Spill next() {
    if (occupants.isEmpty()) {
      return null;
    }
    Spill oldest = occupants.getFirst();
    occupants.addLast(oldest);
    return oldest;
  }

  synchronized int count() {
    return occupants.size();
  }

  /**
   * Moves blocks off this device until it is enough, or none will go.
   *
   * @param isEnough is told the size of each block that has gone, and 0 after each wait
   */
  void evictUntil(LongPredicate isEnough, boolean waitsForPins) {
    // The evicting thread may be waiting for an operation that needs this worker.
    if (Workers.onWorker()) {
      evict(isEnough, waitsForPins);
      return;
    }
    turn.lock();
    try {
      if (!isEnough.test(0)) {
        evict(isEnough, waitsForPins);
      }
    } finally {
      turn.unlock();
    }
  }

  @SuppressWarnings("LockNotBeforeTry") // It only waits in line.
  void awaitTurn() {
    if (!Workers.onWorker()) {
      turn.lock();
      turn.unlock();
    }
  }

  private void evict(LongPredicate isEnough, boolean waitsForPins) {
    for (int patience = waitsForPins ? PATIENCE : 1; patience > 0; ) {
      boolean isBusy = movesInFlight.get() > 0 && !Workers.onWorker();
      long evicted = evictOne();
      if (isEnough.test(evicted)
          || (evicted == 0 && count() == 0 && !isBusy && movesInFlight.get() == 0)) {
        return;
      }
      if (evicted == 0) {
        patience -= isBusy ? 0 : 1;
        LockSupport.parkNanos(1_000_000);
      }
    }
  }

  void dropSpareCopies() {
    List<Spill> all;
    synchronized (this) {
      all = List.copyOf(occupants);
    }
    all.forEach(spill -> spill.dropSpareCopy(allocator));
  }

  private long evictOne() {
    OutOfPoolMemoryException noRoomBelow = null;
    for (int left = count(); left > 0; left--) {
      Spill victim = next();
      try {
        if (victim != null && victim.evictFrom(allocator)) {
          return victim.bytes;
        }
      } catch (OutOfPoolMemoryException e) {
        noRoomBelow = e; // A smaller block may still fit, and an unchanged one needs no room.
      }
    }
    Failures.rethrow(noRoomBelow);
    return 0;
  }

  /** Returns a pinned block on the next device down: the host if it has room, else the disk. */
  Block allocateBelow(long bytes) {
    if (allocator.device.pool() != Pool.HOST) {
      try {
        return allocatorOf(Pool.HOST).allocateHolder(bytes);
      } catch (OutOfPoolMemoryException hostIsFull) {
        // The disk is next.
      }
    }
    return allocatorOf(Pool.DISK).allocateHolder(bytes);
  }

  private static Allocator allocatorOf(Pool pool) {
    return ((CoreDevice) pool.device(0)).allocator;
  }
}
