package dev.sluice.core;

import static dev.sluice.internal.Sizes.KIB;

import dev.sluice.Leak;
import dev.sluice.internal.Settings;
import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Takes back the buffers that were dropped without being closed. The collector feels no native
 * pressure, so it is prompted when memory runs short, and the watches are then read at once.
 */
final class SafetyNet {
  static final ReferenceQueue<Object> DROPPED = new ReferenceQueue<>();
  static final String MODE = Settings.word("sluice.leaks.watch", "large");

  static final long LEAST_WATCHED_BYTES =
      switch (MODE) {
        case "all" -> 0;
        case "none" -> Long.MAX_VALUE;
        default -> 64 * KIB;
      };

  /** Prompted collections take at most one part in this many of the run time. */
  private static final int TIME_SHARE = 20;

  private static final AtomicBoolean IS_REAPING = new AtomicBoolean();

  private static volatile long nextCollectionAt = System.nanoTime();

  private SafetyNet() {}

  /** Watches a block's first handle, if the block is large enough or its site is wanted. */
  static @Nullable Watch watchFirst(Object handle, Allocator allocator, Block block, long bytes) {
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
  static @Nullable Watch watch(Object holder, Allocator allocator, Block block, long bytes) {
    boolean isLarge = block.askedBytes() >= LEAST_WATCHED_BYTES;
    Throwable site = Sites.ifChosen(isLarge);
    return site == null && !isLarge
        ? null
        : new Watch.Listed(holder, allocator, block, bytes, site);
  }

  /** Starts the thread that waits for dropped handles, unless it runs. */
  static void start() {
    if (!IS_REAPING.get() && IS_REAPING.compareAndSet(false, true)) {
      Workers.daemon("sluice-safety-net", SafetyNet::reapUntilStopped).start();
    }
  }

  static void stop() {
    if (IS_REAPING.compareAndSet(true, false)) {
      new PhantomReference<>(DROPPED, DROPPED).enqueue();
    }
  }

  private static void reapUntilStopped() {
    while (true) {
      try {
        switch (DROPPED.remove()) {
          case Watch watch -> reap(watch);
          case ScopeWatch watch -> reap(watch);
          default -> {
            return;
          }
        }
      } catch (InterruptedException e) {
        // A container's interrupt does not end the need for this thread; a shutdown does.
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
            allocator.unwatchedLeakBytes.addAndGet(watch.unwatchedPeers() * block.askedBytes());
          }
          reclaim(block, () -> allocator.drop(block, Block.OWNER), later);
        });
  }

  private static void reap(ScopeWatch watch) {
    reapWith(
        later -> {
          for (Holdings.Remnant remnant : watch.holdings.close()) {
            remnant.leaks().forEach(leak -> FoundLeaks.add(remnant.allocator(), leak, later));
            reclaim(remnant.block(), remnant::drop, later);
          }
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

  private static void reclaim(Block block, Runnable drop, Executor later) {
    if (block.isPooled()) {
      drop.run();
    } else {
      later.execute(drop);
    }
  }

  static boolean isCollectionDue() {
    return System.nanoTime() - nextCollectionAt >= 0;
  }

  /**
   * Collects garbage and reclaims what it shows to be dropped. False if the JVM did not collect.
   */
  static boolean collect() {
    long start = System.nanoTime();
    WeakReference<Object> canary = new WeakReference<>(new Object());
    System.gc();
    List<Watch> fired = new ArrayList<>();
    Consumer<@Nullable Watch> check =
        watch -> {
          if (watch != null && watch.refersTo(null)) {
            fired.add(watch);
          }
        };
    WatchList.forEach(check);
    for (CoreDevice device : CoreDevice.all()) {
      device.allocator.heap.forEachBlock(block -> check.accept(block.watch));
      device.allocator.spiller.owned.forEach(spill -> check.accept(spill.block.watch));
    }
    fired.forEach(SafetyNet::reap);
    ScopeWatch.OPEN.stream().filter(watch -> watch.refersTo(null)).forEach(SafetyNet::reap);
    synchronized (SafetyNet.class) {
      // The reaper may be in the middle of a watch that was no longer there to be listed.
      nextCollectionAt = start + TIME_SHARE * (System.nanoTime() - start);
    }
    return canary.refersTo(null);
  }

  static List<Leak> findLeaks() {
    collect();
    return FoundLeaks.take();
  }
}
