package dev.sluice.core.scope;

import static dev.sluice.internal.RecordingFormat.RecordType.SLEEP;
import static dev.sluice.internal.RecordingFormat.RecordType.WAKE;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.device.SleepCounts;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.Partition;
import dev.sluice.core.reclaim.Spill;
import dev.sluice.core.sleep.Outcome;
import dev.sluice.core.sleep.Slumber;
import dev.sluice.core.sync.HazardTracker;
import dev.sluice.internal.Names;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** The sleep of one scope on one device. */
final class ScopeSlumber extends Slumber {
  private static final long MIN_PATIENCE_NANOS = TimeUnit.MILLISECONDS.toNanos(1);
  private static final long MAX_PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(1);

  /**
   * A thread that stays inside loses nothing to a sleep on the host, so that waits only briefly.
   */
  private static final long HOST_PATIENCE_NANOS = TimeUnit.MILLISECONDS.toNanos(16);

  private final ScopeSleep scope;

  /** Whether a sleep has ever spilled a block. */
  private volatile boolean hasSpilled;

  private final AtomicLong awayBytes = new AtomicLong();

  /** What {@link #unspilledBytes} was for the last sleep that ended well. */
  private volatile long bytesAtSleep;

  /** Guarded by the monitor. */
  private @Nullable Partition partition;

  ScopeSlumber(ScopeSleep scope, Allocator allocator) {
    super(allocator);
    this.scope = scope;
  }

  boolean isOn(Allocator other) {
    return allocator == other;
  }

  long awayBytes() {
    return awayBytes.get();
  }

  /** Returns whether a sleep may free memory: a scope can gain some without waking. */
  boolean hasMoreToGive() {
    return !isAsleep() || unspilledBytes() != bytesAtSleep;
  }

  private long unspilledBytes() {
    return scope.budget.bytesOn(allocator) - scope.budget.spilledBytes.get();
  }

  synchronized Partition partition() {
    if (partition == null) {
      partition = new Partition();
    }
    return partition;
  }

  void afterFall(Runnable action) {
    allocator.swap.locked(
        () -> {
          action.run();
          return true;
        });
  }

  /**
   * Sleeps at the caller's wish. It tries in rounds, since a thread that it holds back may have the
   * pin or the entry that it waits for.
   */
  void sleep(Outcome outcome) {
    withBlocks(
        _ -> true,
        blocks -> {
          blocks.forEach(HazardTracker::awaitIdle);
          return true;
        });
    for (long patience = MIN_PATIENCE_NANOS; ; patience *= 4) {
      boolean isLast = patience >= MAX_PATIENCE_NANOS;
      boolean ignoresEntries =
          allocator.device.info.cpuAddressable() && patience > HOST_PATIENCE_NANOS;
      BooleanSupplier isVacant = () -> ignoresEntries || scope.othersInside() == 0;
      if (trySleep(new Terms(isVacant, patience, isLast), true, outcome)) {
        return;
      }
      if (isLast) {
        outcome.reasons.add("another thread is inside the scope");
        return;
      }
    }
  }

  /** Sleeps for another's sake. Returns false if the scope is in use. */
  boolean trySleep(BooleanSupplier isVacant, Outcome outcome) {
    return trySleep(new Terms(isVacant, MIN_PATIENCE_NANOS, false), false, outcome);
  }

  private boolean trySleep(Terms terms, boolean isWished, Outcome outcome) {
    long start = System.nanoTime();

    long leftBefore = outcome.sleptBytes + outcome.spilledBytes;
    long writtenBefore = outcome.writtenBytes;
    Predicate<Block> isOwn =
        block -> {
          boolean isShared = BlockOwners.isSharedOutside(scope, block);
          if (isShared) {
            outcome.reasons.add("another scope owns a block too");
          }
          return !isShared;
        };
    Runnable then =
        () -> {
          if (isWished) {
            markAsleep();
          }
          long bytes = outcome.sleptBytes + outcome.spilledBytes - leftBefore;
          if (bytes > 0 || (isWished && !outcome.wasAsleep)) {
            long nanos = System.nanoTime() - start;
            forEachCounts(counts -> counts.noteSleep(nanos, outcome.writtenBytes - writtenBefore));
            Recorder.slept(SLEEP, allocator.device, scope.budget.name, bytes, nanos);
          }
        };
    bytesAtSleep = Long.MIN_VALUE;
    boolean hasSlept = withBlocks(isOwn, blocks -> trySleep(blocks, terms, outcome, then));
    if (hasSlept) {
      bytesAtSleep = unspilledBytes();
    }
    return hasSlept;
  }

  /** Runs an action while it holds an owner on each wanted block that sleeps with this scope. */
  private boolean withBlocks(Predicate<Block> isWanted, Predicate<List<Block>> action) {
    List<Block> held = new ArrayList<>();
    try {
      scope.budget.contents.retainSleepers(allocator, isWanted, held);
      return action.test(held);
    } finally {
      held.forEach(block -> allocator.drop(block, Block.OWNER));
    }
  }

  @Override
  protected void leaveOut(Block block, Outcome outcome) {
    if (!block.isPooled()) {
      if (block.liveBytes() > 0) {
        outcome.reasons.add("memory that is wrapped, or from a driver's own pool, cannot leave");
      }
    } else if (block.isLeased()) {
      outcome.reasons.add(allocator.device + " cannot keep the addresses of leased blocks");
    } else if (!block.isSpilled()) {
      Spill spill = Spill.attachTo(allocator, block);
      if (spill.evictFrom(allocator)) {
        hasSpilled = true;
        spill.isAsleep = true;
        markAsleep();
        outcome.spilledBytes += spill.bytes;
        outcome.writtenBytes += spill.bytes;
      } else {
        outcome.reasons.add("a copy or a launch is using a block");
      }
    }
  }

  /** Wakes it, for a thread that is inside the scope. */
  void wake() {
    long start = System.nanoTime();
    try {
      afterFall(() -> {});
      long[] restored = {0};
      if (hasSpilled) {
        withBlocks(
            Block::isSpilled,
            blocks -> {
              blocks.forEach(block -> restored[0] += restore(block));
              return true;
            });
      }
      long bytes = wakeBlocks();
      if (bytes >= 0) {
        long nanos = System.nanoTime() - start;
        forEachCounts(counts -> counts.noteWake(nanos));
        Recorder.slept(WAKE, allocator.device, scope.budget.name, bytes + restored[0], nanos);
      }
    } catch (OutOfPoolMemoryException e) {
      String message =
          "the scope " + Names.quoted(scope.budget.name) + " cannot wake: " + e.getMessage();
      throw e.diagnosis()
          .map(diagnosis -> new OutOfPoolMemoryException(message, e.getCause(), diagnosis))
          .orElse(e);
    }
  }

  private long restore(Block block) {
    Spill spill = Spill.of(block);
    if (spill == null || !spill.isAsleep || !spill.restore()) {
      return 0;
    }
    allocator.drop(block, Block.PIN);
    return spill.bytes;
  }

  @Override
  protected void wakeForAccess() {
    ScopeEntry.keepAwake(scope).close();
  }

  @Override
  protected boolean isSpill() {
    return false;
  }

  @Override
  protected void count(Block block, long bytes) {
    awayBytes.addAndGet(bytes);
    forEachCounts(counts -> counts.addSleeping(bytes));
  }

  private void forEachCounts(Consumer<SleepCounts> action) {
    action.accept(allocator.device.sleeps);
    scope.forEachCounts(action);
  }
}
