package dev.sluice.core.leak;

import static dev.sluice.internal.Sizes.KIB;

import dev.sluice.Leak;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Allocators;
import dev.sluice.core.heap.Block;
import dev.sluice.core.util.Log;
import dev.sluice.core.util.Workers;
import dev.sluice.internal.Settings;
import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Takes back the buffers that were dropped without being closed. The collector feels no native
 * pressure, so it is prompted when memory runs short, and the leak references are then read at
 * once.
 */
public final class LeakDetector {
  static final ReferenceQueue<Object> DROPPED = new ReferenceQueue<>();
  static final String MODE = Settings.word("sluice.leaks.watch", "large");

  public static final long MIN_WATCHED_BYTES =
      switch (MODE) {
        case "all" -> 0;
        case "none" -> Long.MAX_VALUE;
        default -> 64 * KIB;
      };

  /** Prompted collections take at most one part in this many of the run time. */
  private static final int TIME_SHARE = 20;

  private static final AtomicBoolean IS_REAPING = new AtomicBoolean();

  private static volatile long nextCollectionAt = System.nanoTime();
  private static volatile boolean isCollectionIgnored;

  /** How many threads have prompted a collection and not yet reclaimed what it has shown. */
  private static final AtomicInteger COLLECTORS = new AtomicInteger();

  private LeakDetector() {}

  /** Watches a block's first handle, if the block is large enough or its site is wanted. */
  public static @Nullable LeakRef watchFirst(
      Object handle, Allocator allocator, Block block, long bytes) {
    boolean isLarge = bytes >= MIN_WATCHED_BYTES;
    Throwable site = StackSampler.ifChosen(isLarge);
    if (site == null && !isLarge) {
      return null;
    }
    if (site != null || !block.isPooled()) {
      return new LeakRef.Listed(handle, allocator, block, bytes, site);
    }
    LeakRef leakRef = new LeakRef(handle, allocator, block);
    block.leakRef = leakRef;
    return leakRef;
  }

  /** Watches a further handle or a lease likewise. */
  public static @Nullable LeakRef watch(
      Object holder, Allocator allocator, Block block, long bytes) {
    boolean isLarge = block.askedBytes() >= MIN_WATCHED_BYTES;
    Throwable site = StackSampler.ifChosen(isLarge);
    return site == null && !isLarge
        ? null
        : new LeakRef.Listed(holder, allocator, block, bytes, site);
  }

  /** Starts the thread that waits for dropped handles, unless it runs. */
  public static void start() {
    if (!IS_REAPING.get() && IS_REAPING.compareAndSet(false, true)) {
      try {
        Workers.daemon("sluice-safety-net", LeakDetector::reapUntilStopped).start();
      } catch (OutOfMemoryError noThread) {
        IS_REAPING.set(false); // The next use tries again.
      }
    }
  }

  public static void stop() {
    if (IS_REAPING.compareAndSet(true, false)) {
      new PhantomReference<>(DROPPED, DROPPED).enqueue();
    }
  }

  private static void reapUntilStopped() {
    while (true) {
      try {
        switch (DROPPED.remove()) {
          case LeakRef leakRef -> reap(leakRef);
          case OwnerRef leakRef -> reap(leakRef);
          default -> {
            return;
          }
        }
      } catch (InterruptedException e) {
        // A container's interrupt does not end the need for this thread; a shutdown does.
      } catch (OutOfMemoryError e) {
        // Logging would fail too, and end this thread.
      } catch (RuntimeException | Error e) {
        Log.warn("reclaiming a dropped buffer failed", e);
      }
    }
  }

  private static void reap(LeakRef leakRef) {
    reapWith(
        later -> {
          Block block = leakRef.block;
          if (block == null) {
            return;
          }
          Allocator allocator = leakRef.allocator;
          Leak leak = leakRef.fire(block);
          FoundLeaks.add(allocator, leak, later);
          if (leak.isLease()) {
            block.writableExtras().isLost =
                true; // It stays pinned, since a kernel may hold its address.
            return;
          }
          if (block.askedBytes() < MIN_WATCHED_BYTES) {
            allocator.device.leaks.unwatchedBytes.addAndGet(
                leakRef.unwatchedPeers() * block.askedBytes());
          }
          reclaim(block, () -> allocator.drop(block, Block.OWNER), later);
        });
  }

  private static void reap(OwnerRef leakRef) {
    reapWith(
        later -> {
          leakRef.reaper.accept(later);
          leakRef.cancel();
        });
  }

  /**
   * Reaps under the monitor, so that a caller who finds a reference gone also finds its memory
   * back. What may run a caller's code, a release action or a logger, is deferred.
   */
  private static void reapWith(Consumer<Executor> reaper) {
    List<Runnable> deferred = new ArrayList<>();
    synchronized (LeakDetector.class) {
      reaper.accept(deferred::add);
    }
    deferred.forEach(Runnable::run);
  }

  /** Drops the counts that a dropped owner had: now, unless that may run a release action. */
  public static void reclaim(Block block, Runnable drop, Executor later) {
    if (block.isPooled()) {
      drop.run();
    } else {
      later.execute(drop);
    }
  }

  public static boolean isCollectionDue() {
    return System.nanoTime() - nextCollectionAt >= 0;
  }

  /** Returns whether the JVM ignored the last request to collect. */
  public static boolean isCollectionIgnored() {
    return isCollectionIgnored;
  }

  /** Returns whether a collection could find anything. */
  public static boolean watchesAny() {
    return !MODE.equals("none") || StackSampler.areRecorded() || !OwnerRef.OPEN.isEmpty();
  }

  /** Collects within the share of the run time, or joins one under way. False if it did neither. */
  public static boolean collectIfDue() {
    if (COLLECTORS.get() == 0 && !isCollectionDue()) {
      return false;
    }
    collect(false);
    return true;
  }

  /** Collects garbage and reclaims what it shows to be dropped. */
  public static void collect() {
    collect(true);
  }

  private static void collect(boolean evenIfEarly) {
    long start = System.nanoTime();
    boolean collects = false;
    try {
      // Threads that are refused together share one collection.
      synchronized (COLLECTORS) {
        if (evenIfEarly || isCollectionDue()) {
          collects = true;
          COLLECTORS.incrementAndGet();
          collectGarbage();
          chargeSince(start);
        }
      }
      reapAll();
    } finally {
      if (collects) {
        chargeSince(start);
        COLLECTORS.decrementAndGet();
      }
    }
  }

  private static void collectGarbage() {
    WeakReference<Object> canary = new WeakReference<>(new Object());
    System.gc();
    isCollectionIgnored = !canary.refersTo(null);
  }

  private static void chargeSince(long start) {
    nextCollectionAt = start + TIME_SHARE * (System.nanoTime() - start);
  }

  /** Polls the references now, since the collector queues them only some time later. */
  private static void reapAll() {
    List<LeakRef> fired = new ArrayList<>();
    Consumer<@Nullable LeakRef> check =
        leakRef -> {
          if (leakRef != null && leakRef.refersTo(null)) {
            fired.add(leakRef);
          }
        };
    LeakRefList.forEach(check);
    Consumer<Block> checkBlock = block -> check.accept((LeakRef) block.leakRef);
    for (Allocator allocator : Allocators.all()) {
      allocator.heap.forEachBlock(checkBlock);
      allocator.policy.forEachSpillable(checkBlock);
    }
    fired.forEach(LeakDetector::reap);
    OwnerRef.OPEN.stream().filter(leakRef -> leakRef.refersTo(null)).forEach(LeakDetector::reap);
    // The reaper may be in the middle of a reference that was no longer there to be listed.
    reapWith(_ -> {});
  }

  /** The caller has asked for this collection, so it does not count against the share. */
  public static List<Leak> findLeaks() {
    collectGarbage();
    reapAll();
    return FoundLeaks.take();
  }
}
