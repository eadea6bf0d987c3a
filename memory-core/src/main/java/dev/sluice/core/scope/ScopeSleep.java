package dev.sluice.core.scope;

import dev.sluice.Pool;
import dev.sluice.SleepResult;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Allocators;
import dev.sluice.core.device.SleepCounts;
import dev.sluice.core.heap.Partition;
import dev.sluice.core.sleep.Outcome;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Who is inside one scope, and whether it sleeps. A scope sleeps together with those of its
 * children that have not allowed sleeping themselves. An entry into a child is one into its parents
 * too.
 */
public final class ScopeSleep {
  /** One entry, in the count of those whose threads run. */
  static final long RUNNING = 1;

  /** One entry, in the count of those whose threads wait for room. */
  static final long WAITING = 1L << 32;

  private static final ScopeSlumber[] NONE = {};

  public final SleepCounts counts = new SleepCounts();

  final ScopeBudget budget;
  volatile boolean isAllowed;
  volatile long lastEnteredAt;

  private final @Nullable ScopeSleep parent;
  private final AtomicLong entries = new AtomicLong();

  /**
   * One for each device. The host wakes last, when the others have left it. Replaced under the
   * monitor.
   */
  private volatile ScopeSlumber[] slumbers = NONE;

  ScopeSleep(ScopeBudget budget, @Nullable ScopeSleep parent) {
    this.budget = budget;
    this.parent = parent;
  }

  public void allow() {
    synchronized (budget.lock) {
      budget.contents.checkOpen();
      lastEnteredAt = isAllowed ? lastEnteredAt : System.nanoTime();
      isAllowed = true;
      Turns.add(this);
    }
  }

  /** Returns the nearest scope, from this one up, that has allowed sleeping. */
  public @Nullable ScopeSleep sleeper() {
    return isAllowed ? this : outerSleeper();
  }

  /** Returns the nearest one above this scope. */
  @Nullable ScopeSleep outerSleeper() {
    return parent == null ? null : parent.sleeper();
  }

  /** Returns whether this scope or a parent has allowed sleeping, or has slept. */
  public boolean maySleep() {
    return isAllowed || slumbers.length > 0 || (parent != null && parent.maySleep());
  }

  public boolean isAsleep() {
    return Arrays.stream(slumbers).anyMatch(ScopeSlumber::isAsleep)
        || (parent != null && parent.isAsleep());
  }

  boolean isWithin(ScopeSleep other) {
    return this == other || (parent != null && parent.isWithin(other));
  }

  int depth() {
    return parent == null ? 0 : 1 + parent.depth();
  }

  /** Returns where the scope's blocks go on a device whose granules are too large to share. */
  public @Nullable Partition partitionOn(Allocator allocator) {
    ScopeSleep sleeper = sleeper();
    return sleeper == null || allocator.device.info.cpuAddressable()
        ? null
        : sleeper.slumberOn(allocator).partition();
  }

  synchronized ScopeSlumber slumberOn(Allocator allocator) {
    ScopeSlumber[] known = slumbers;
    for (ScopeSlumber slumber : known) {
      if (slumber.isOn(allocator)) {
        return slumber;
      }
    }
    ScopeSlumber fresh = new ScopeSlumber(this, allocator);
    List<ScopeSlumber> more = new ArrayList<>(List.of(known));
    more.add(allocator.device.pool() == Pool.HOST ? known.length : 0, fresh);
    slumbers = more.toArray(NONE);
    return fresh;
  }

  void forEachCounts(Consumer<SleepCounts> action) {
    for (ScopeSleep scope = this; scope != null; scope = scope.parent) {
      action.accept(scope.counts);
    }
  }

  /** Changes the entries of this scope and its parents. */
  void count(long change) {
    for (ScopeSleep scope = this; scope != null; scope = scope.parent) {
      scope.entries.getAndAdd(change);
    }
  }

  /** Returns the entries of other threads that run. */
  long othersRunning() {
    return entries.get() % WAITING - ScopeEntry.countIn(this);
  }

  /** Returns the entries of other threads, running or waiting. */
  long othersInside() {
    long seen = entries.get();
    return seen / WAITING + seen % WAITING - ScopeEntry.countIn(this);
  }

  /** Counts an entry, and returns whether this scope and its parents are awake. */
  boolean arrive() {
    count(RUNNING);
    if (sleeper() != null) {
      long now = System.nanoTime();
      for (ScopeSleep scope = this; scope != null; scope = scope.parent) {
        scope.lastEnteredAt = now;
      }
    }
    ScopeSlumber drowsy = firstDrowsy();
    if (drowsy != null && drowsy.isFalling()) {
      // That sleep waits for the entries to end, so new ones stand back until it is over.
      count(-RUNNING);
      drowsy.afterFall(() -> count(RUNNING));
    }
    return drowsy == null;
  }

  /** Returns a slumber of this scope or a parent that is asleep, or falling asleep. */
  private @Nullable ScopeSlumber firstDrowsy() {
    for (ScopeSleep scope = this; scope != null; scope = scope.parent) {
      for (ScopeSlumber slumber : scope.slumbers) {
        if (slumber.isFalling() || slumber.isAsleep()) {
          return slumber;
        }
      }
    }
    return null;
  }

  /** Wakes one slumber of this scope or a parent. Returns false if all were awake. */
  boolean wakeOne() {
    ScopeSlumber drowsy = firstDrowsy();
    if (drowsy != null) {
      drowsy.wake();
    }
    return drowsy != null;
  }

  /** Wakes this scope, its parents and its children. None falls asleep for another's sake. */
  public void wake() {
    List<ScopeEntry> held = new ArrayList<>();
    try {
      for (ScopeSleep scope : budget.contents.withChildren()) {
        if (scope.isAllowed || scope.isAsleep()) {
          held.add(ScopeEntry.keepAwake(scope));
        }
      }
    } finally {
      held.reversed().forEach(ScopeEntry::close);
    }
  }

  public SleepResult sleep() {
    Outcome outcome = new Outcome();
    for (ScopeSleep scope : budget.contents.withChildren()) {
      if (scope == this || scope.isAllowed) {
        scope.devices().forEach(allocator -> scope.slumberOn(allocator).sleep(outcome));
      }
    }
    long stayed = budget.contents.residentBytes();
    if (stayed > 0 && outcome.reasons.isEmpty()) {
      outcome.reasons.add("the rest shares its pages with other memory");
    }
    return new SleepResult(
        outcome.sleptBytes,
        outcome.spilledBytes,
        stayed,
        stayed > 0 ? List.copyOf(outcome.reasons) : List.of());
  }

  /** A scope with nothing to give back sleeps on the host, so that it can be asleep. */
  private List<Allocator> devices() {
    List<Allocator> devices =
        budget.devices().stream().filter(it -> it.device.pool() != Pool.DISK).toList();
    return devices.isEmpty() ? List.of(Allocators.of(Pool.HOST.device(0))) : devices;
  }
}
