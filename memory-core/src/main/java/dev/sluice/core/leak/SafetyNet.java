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
 * pressure, so it is prompted when memory runs short, and the watches are then read at once.
 */
public final class SafetyNet {
  static final ReferenceQueue<Object> DROPPED = new ReferenceQueue<>();
  static final String MODE = Settings.word("sluice.leaks.watch", "large");

  public static final long LEAST_WATCHED_BYTES =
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

  private SafetyNet() {}

  /** Watches a block's first handle, if the block is large enough or its site is wanted. */
  public static @Nullable Watch watchFirst(
      Object handle, Allocator allocator, Block block, long bytes) {
    boolean isLarge = bytes >= LEAST_WATCHED_BYTES;
    Throwable site = Sites.ifChosen(isLarge);
    if (site == null && !isLarge) {
      return null;
    }
    if (site != null || !block.isPooled()) {
      return new Watch.Listed(handle, allocator, block, bytes, site);
    }
    Watch watch = new Watch(handle, allocator, block);
    block.watch = watch;
    return watch;
  }

  /** Watches a further handle or a lease likewise. */
  public static @Nullable Watch watch(Object holder, Allocator allocator, Block block, long bytes) {
    boolean isLarge = block.askedBytes() >= LEAST_WATCHED_BYTES;
    Throwable site = Sites.ifChosen(isLarge);
    return site == null && !isLarge
        ? null
        : new Watch.Listed(holder, allocator, block, bytes, site);
  }

  /** Starts the thread that waits for dropped handles, unless it runs. */
  public static void start() {
    if (!IS_REAPING.get() && IS_REAPING.compareAndSet(false, true)) {
      try {
        Workers.daemon("sluice-safety-net", SafetyNet::reapUntilStopped).start();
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
          case Watch watch -> reap(watch);
          case OwnerWatch watch -> reap(watch);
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

  private static void reap(Watch watch) {
    reapWith(
        later -> {
          Block block = watch.block;
          if (block == null) {
            return;
          }
          Allocator allocator = watch.allocator;
          Leak leak = watch.fire(block);
          FoundLeaks.add(allocator, leak, later);
          if (leak.isLease()) {
            block.note().isLost = true; // It stays pinned, since a kernel may hold its address.
            return;
          }
          if (block.askedBytes() < LEAST_WATCHED_BYTES) {
            allocator.device.leaks.unwatchedBytes.addAndGet(
                watch.unwatchedPeers() * block.askedBytes());
          }
          reclaim(block, () -> allocator.drop(block, Block.OWNER), later);
        });
  }

  private static void reap(OwnerWatch watch) {
    reapWith(
        later -> {
          watch.reaper.accept(later);
          watch.cancel();
        });
  }

  /**
   * Reaps under the monitor, so that a caller who finds a watch gone also finds its memory back.
   * What may run a caller's code, a release action or a logger, is put off until after.
   */
  private static void reapWith(Consumer<Executor> reaper) {
    List<Runnable> putOff = new ArrayList<>();
    synchronized (SafetyNet.class) {
      reaper.accept(putOff::add);
    }
    putOff.forEach(Runnable::run);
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
    return !MODE.equals("none") || Sites.areRecorded() || !OwnerWatch.OPEN.isEmpty();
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

  /** Reads the watches now, since the collector queues them only some time later. */
  private static void reapAll() {
    List<Watch> fired = new ArrayList<>();
    Consumer<@Nullable Watch> check =
        watch -> {
          if (watch != null && watch.refersTo(null)) {
            fired.add(watch);
          }
        };
    WatchList.forEach(check);
    Consumer<Block> checkBlock = block -> check.accept((Watch) block.watch);
    for (Allocator allocator : Allocators.all()) {
      allocator.heap.forEachBlock(checkBlock);
      allocator.policy.forEachSpillable(checkBlock);
    }
    fired.forEach(SafetyNet::reap);
    OwnerWatch.OPEN.stream().filter(watch -> watch.refersTo(null)).forEach(SafetyNet::reap);
    // The reaper may be in the middle of a watch that was no longer there to be listed.
    reapWith(_ -> {});
  }

  /** The caller has asked for this collection, so it does not count against the share. */
  public static List<Leak> findLeaks() {
    collectGarbage();
    reapAll();
    return FoundLeaks.take();
  }
}
