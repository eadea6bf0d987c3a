package dev.sluice.core.scope;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.PoolUnavailableException;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.reclaim.ReclaimChain;
import dev.sluice.core.reclaim.Sleepers;
import dev.sluice.core.sleep.Outcome;
import dev.sluice.core.util.Uninterruptibles;
import dev.sluice.internal.Settings;
import java.io.UncheckedIOException;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;

/**
 * One refused request's turn among the scopes that may sleep.
 *
 * <p>It puts vacant scopes to sleep, least recently entered first. If that is not enough, it waits
 * for threads to leave the others, and meanwhile new entries are held back, so nobody starves. If
 * every thread inside waits too, one of them puts another's scope to sleep; that thread wakes its
 * scope again before it goes on. So threads that need each other's room do not deadlock.
 */
final class Turns {
  /** How long a thread that is in no sleeper waits. An engine's worker may wait for its caller. */
  private static final long BRIEF_NANOS = TimeUnit.SECONDS.toNanos(1);

  private static final long POLL_NANOS = TimeUnit.MILLISECONDS.toNanos(1);

  private static final Set<ScopeSleep> SLEEPERS = ConcurrentHashMap.newKeySet();
  private static final Sleepers POLICY = (device, request) -> new Turns(device, request).run();

  /** The threads that wait for others to leave. Its monitor guards {@link #lulls}. */
  private static final AtomicInteger WAITERS = new AtomicInteger();

  /** How often the last waiter has gone. */
  private static long lulls;

  private record Candidate(ScopeSleep scope, long bytes, long enteredAt, int depth) {
    Candidate less(long others) {
      return new Candidate(scope, Math.max(0, bytes - others), enteredAt, depth);
    }
  }

  private final Allocator allocator;
  private final Sleepers.Request request;
  private final boolean isInside = ScopeEntry.isInSleeper();

  /** The scopes that have nothing more to give. */
  private final Set<ScopeSleep> spent = new HashSet<>();

  private boolean isWaiter;

  private Turns(Allocator allocator, Sleepers.Request request) {
    this.allocator = allocator;
    this.request = request;
  }

  static void add(ScopeSleep scope) {
    SLEEPERS.add(scope);
    ReclaimChain.sleepers = POLICY;
  }

  static void remove(ScopeSleep scope) {
    SLEEPERS.remove(scope);
  }

  static boolean isAnyoneWaiting() {
    return WAITERS.get() > 0;
  }

  /** Holds an entry back, though for less than a waiter waits: a thread inside may depend on it. */
  static void letWaitersPass() {
    long nanos = patienceNanos() / 4;
    synchronized (WAITERS) {
      long seen = lulls;
      Uninterruptibles.awaitOn(WAITERS, () -> WAITERS.get() == 0 || lulls != seen, nanos);
    }
  }

  private static long patienceNanos() {
    return TimeUnit.NANOSECONDS.convert(Settings.time("sluice.sleep.wait", "30s"));
  }

  private void run() {
    try {
      if (allocator.device.pool() != Pool.DISK) {
        takeTurn();
      }
    } finally {
      if (isWaiter) {
        synchronized (WAITERS) {
          if (WAITERS.decrementAndGet() == 0) {
            lulls++;
            WAITERS.notifyAll();
          }
        }
      }
    }
  }

  private void takeTurn() {
    long waitedNanos = 0;
    while (true) {
      List<Candidate> candidates = candidates();
      if (candidates.isEmpty()) {
        // Another thread may have made room just now, or be taking it.
        if (request.succeeds() || candidates().isEmpty()) {
          return;
        }
        continue;
      }
      List<ScopeSleep> scopes = candidates.stream().map(Candidate::scope).toList();
      // Of this thread's own scopes it gets only what others free, which may be nothing.
      boolean isSleepEnough =
          isEnough(candidates.stream().filter(it -> ScopeEntry.countIn(it.scope) == 0).toList());
      if (isSleepEnough && sleepAny(scopes, false)) {
        return;
      }
      boolean isAnyRunning = scopes.stream().anyMatch(scope -> scope.othersRunning() > 0);
      if (isSleepEnough && !isAnyRunning && isInside && sleepAny(scopes, true)) {
        return;
      }
      boolean isAnyEntered = scopes.stream().anyMatch(scope -> scope.othersInside() > 0);
      long patience = patienceNanos();
      if (waitedNanos >= (isInside && isAnyEntered ? patience : Math.min(patience, BRIEF_NANOS))) {
        request.noteTried("waiting for scopes that are in use");
        return;
      }
      if (isAnyEntered && !isWaiter) {
        WAITERS.incrementAndGet();
        isWaiter = true;
      }
      long start = System.nanoTime();
      ScopeEntry.asWaiter(() -> Uninterruptibles.pause(POLL_NANOS));
      allocator.flushAllCaches();
      if (request.succeeds()) {
        return;
      }
      waitedNanos += System.nanoTime() - start;
    }
  }

  /** Returns the scopes that may yet make room, oldest first; none if all would not be enough. */
  private List<Candidate> candidates() {
    Map<ScopeSleep, Candidate> found = new HashMap<>();
    List<ScopeSleep> sleepers = List.copyOf(SLEEPERS);
    for (ScopeSleep scope : sleepers) {
      long bytes = scope.budget.bytesOn(allocator);
      // A thread that runs may be waking its scope, or will free what it uses in this thread's own.
      boolean isRunning = scope.othersRunning() > 0;
      if (bytes > 0 && !spent.contains(scope) && (isRunning || canSleep(scope))) {
        bytes -= isRunning ? 0 : scope.slumberOn(allocator).awayBytes();
        found.put(scope, new Candidate(scope, bytes, scope.lastEnteredAt, scope.depth()));
      }
    }
    for (ScopeSleep child : sleepers) {
      ScopeSleep outer = child.outerSleeper();
      if (outer != null) { // The child sleeps by itself, though its bytes count in its parents.
        found.computeIfPresent(outer, (_, parent) -> parent.less(child.budget.bytesOn(allocator)));
      }
    }
    return !isEnough(found.values())
        ? List.of()
        : found.values().stream()
            .sorted(
                Comparator.comparingLong(Candidate::enteredAt)
                    .thenComparing(Comparator.comparingInt(Candidate::depth).reversed()))
            .toList();
  }

  private boolean isEnough(Collection<Candidate> candidates) {
    return candidates.stream().mapToLong(Candidate::bytes).sum() >= request.shortfall();
  }

  private boolean canSleep(ScopeSleep scope) {
    return ScopeEntry.countIn(scope) == 0 && scope.slumberOn(allocator).hasMoreToGive();
  }

  /** Returns whether the request has succeeded. */
  private boolean sleepAny(List<ScopeSleep> scopes, boolean overridesWaiters) {
    for (ScopeSleep scope : scopes) {
      BooleanSupplier isVacant =
          () -> (overridesWaiters ? scope.othersRunning() : scope.othersInside()) == 0;
      if (canSleep(scope)
          && !spent.contains(scope)
          && isVacant.getAsBoolean()
          && trySleep(scope, isVacant)
          && request.succeeds()) {
        return true;
      }
    }
    return false;
  }

  private boolean trySleep(ScopeSleep scope, BooleanSupplier isVacant) {
    ScopeSlumber slumber = scope.slumberOn(allocator);
    Outcome outcome = new Outcome();
    try {
      if (!slumber.trySleep(isVacant, outcome)) {
        return false;
      }
      request.noteTried("sleeping");
      outcome.reasons.forEach(reason -> request.noteTried("sleeping, but " + reason));
    } catch (DeviceException
        | UncheckedIOException
        | OutOfPoolMemoryException
        | PoolUnavailableException e) {
      request.noteTried("sleeping, which failed: " + e.getMessage());
      spent.add(scope);
    }
    if (outcome.sleptBytes + outcome.spilledBytes == 0 && !outcome.wasAsleep) {
      spent.add(scope);
    }
    return true;
  }
}
