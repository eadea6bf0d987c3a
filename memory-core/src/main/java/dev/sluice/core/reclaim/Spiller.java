package dev.sluice.core.reclaim;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.util.Failures;
import dev.sluice.core.util.Gauge;
import dev.sluice.core.util.Handlers;
import dev.sluice.core.util.Uninterruptibles;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongPredicate;

/** The spillable bytes that lie on one device, least recently used first. */
public final class Spiller {
  /** How long to wait for a lease that is in the way. Most last as long as one kernel. */
  private static final long PATIENCE_NANOS = TimeUnit.MILLISECONDS.toNanos(200);

  private static final long POLL_NANOS = 1_000_000;

  private final Allocator allocator;

  /** This device's own resident blocks, and those of other devices whose bytes it holds. */
  public final EvictionQueue candidates = new EvictionQueue();

  /** All of this device's own, which keeps a spilled block reachable for the leak detector. */
  final Set<Spill> owned = ConcurrentHashMap.newKeySet();

  /** Evictions and restores under way. Each will soon leave room, or a block that can go. */
  final AtomicInteger movesInFlight = new AtomicInteger();

  /**
   * One thread evicts at a time, and restores queue behind it, so that it gets the room it makes.
   * Its holder never waits for a capture, whose launches may need a restore.
   */
  private final ReentrantLock turn = new ReentrantLock(true);

  public final Gauge spilled = new Gauge();

  Spiller(Allocator allocator) {
    this.allocator = allocator;
  }

  public static Spiller of(Allocator allocator) {
    return Reclamation.of(allocator).spiller;
  }

  /**
   * Moves blocks off this device until it is enough, or none will go.
   *
   * @param isEnough is told the size of each block that has gone, and 0 after each wait
   */
  @SuppressWarnings("LockNotBeforeTry") // The handler unlocks it.
  void evictUntil(LongPredicate isEnough, boolean waitsForPins) {
    Handlers.tryFinally(
        () -> {
          turn.lock();
          if (!isEnough.test(0)) {
            evict(isEnough, waitsForPins);
          }
          return true;
        },
        () -> {
          if (turn.isHeldByCurrentThread()) {
            turn.unlock();
          }
        });
  }

  @SuppressWarnings("LockNotBeforeTry") // It only waits in line.
  void awaitTurn() {
    turn.lock();
    turn.unlock();
  }

  private void evict(LongPredicate isEnough, boolean waitsForPins) {
    for (long patience = waitsForPins ? PATIENCE_NANOS : 0; ; ) {
      boolean wasMoving = movesInFlight.get() > 0;
      long evicted = evictOne(false);
      if (evicted == 0 && waitsForPins) {
        evicted = evictOne(true);
      }
      if (isEnough.test(evicted)) {
        return;
      }
      if (evicted == 0) {
        if (!wasMoving && movesInFlight.get() == 0) {
          // A lease that has outlasted one wait is not waited for again.
          if (patience <= 0 || !candidates.hasAnyOrParkedWithin(PATIENCE_NANOS)) {
            return;
          }
          patience -= POLL_NANOS;
        }
        Uninterruptibles.pause(POLL_NANOS);
      }
    }
  }

  void dropSpareCopies() {
    candidates.list().forEach(spill -> spill.dropSpareCopy(allocator));
  }

  /** Returns the size of a block that it has moved off, or 0. */
  private long evictOne(boolean drainsPins) {
    OutOfPoolMemoryException noRoomBelow = null;
    long refusedBytes = Long.MAX_VALUE;
    for (int left = candidates.size(); left > 0; left--) {
      Spill victim = candidates.next();
      // A smaller block may still fit below, and an unchanged one needs no room.
      long bytes = victim == null ? 0 : victim.size();
      if (victim != null && (bytes < refusedBytes || victim.hasSpareCopy())) {
        try {
          if (drainsPins ? victim.drainAndEvictFrom(allocator) : victim.evictFrom(allocator)) {
            return bytes;
          }
        } catch (OutOfPoolMemoryException e) {
          noRoomBelow = e;
          refusedBytes = bytes;
        }
      }
    }
    Failures.rethrow(noRoomBelow);
    return 0;
  }
}
