package dev.sluice.engines;

import java.lang.management.ManagementFactory;
import java.lang.management.PlatformManagedObject;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * Adds a carrier of virtual threads for each call from an engine that is stuck. Thread-safe.
 *
 * <p>A virtual thread inside an engine keeps its carrier while it, or the engine's worker, waits in
 * Sluice. It may wait for another virtual thread: one that holds a lock, or is inside a scope that
 * could sleep. Once all carriers are kept so, that one would never run.
 */
final class Carriers {
  private static final long TICK_NANOS = TimeUnit.MILLISECONDS.toNanos(10);
  private static final long IDLE_TICK_NANOS = TimeUnit.MILLISECONDS.toNanos(250);

  /** How long spare carriers stay, since stalls come in crowds. */
  private static final long LINGER_NANOS = TimeUnit.SECONDS.toNanos(1);

  /** By name, since it came with Java 24. */
  private static final String SCHEDULER = "jdk.management.VirtualThreadSchedulerMXBean";

  /** The calls under way that began in this tick, or an even number of ticks ago. */
  private static volatile @Nullable AtomicInteger recent;

  private static volatile boolean isBusy;

  private Carriers() {}

  /** Counts a call in. Returns null if no virtual thread has made one yet. */
  static @Nullable AtomicInteger begin() {
    AtomicInteger calls = recent;
    if (calls == null && Thread.currentThread().isVirtual()) {
      calls = start();
    }
    if (calls != null) {
      calls.incrementAndGet();
      if (!isBusy) {
        isBusy = true;
      }
    }
    return calls;
  }

  static void end(@Nullable AtomicInteger calls) {
    if (calls != null) {
      calls.decrementAndGet();
    }
  }

  private static synchronized AtomicInteger start() {
    AtomicInteger known = recent;
    AtomicInteger first = known != null ? known : new AtomicInteger();
    if (known == null) {
      Thread thread = new Thread(null, () -> watch(first), "sluice-carriers", 0, false);
      thread.setDaemon(true);
      thread.setContextClassLoader(null);
      thread.start();
      recent = first;
    }
    return first;
  }

  private static void watch(AtomicInteger first) {
    if (Runtime.version().feature() < 24) {
      System.getLogger("dev.sluice.engines")
          .log(
              System.Logger.Level.WARNING,
              "a virtual thread runs an engine, and before Java 24 Sluice cannot add a carrier while"
                  + " it waits for memory, so all may hang; use platform threads, or Java 24");
      return;
    }
    AtomicInteger[] counts = {first, new AtomicInteger()};
    int[] stuck = new int[2];
    int spare = 0;
    long neededAt = 0;
    for (int older = 1; ; older ^= 1) {
      boolean isIdle = !isBusy && spare == 0 && counts[older].get() == 0;
      isBusy = false;
      LockSupport.parkNanos(isIdle ? IDLE_TICK_NANOS : TICK_NANOS);
      stuck[older] = counts[older].get();
      recent = counts[older];
      int needed = stuck[0] + stuck[1];
      if (needed >= spare || System.nanoTime() - neededAt > LINGER_NANOS) {
        neededAt = System.nanoTime();
        spare += needed == spare ? 0 : tryAdd(needed - spare);
      }
    }
  }

  /** Returns the change that it has made. */
  private static int tryAdd(int carriers) {
    int added = 0;
    try {
      var type = Class.forName(SCHEDULER).asSubclass(PlatformManagedObject.class);
      Object scheduler = ManagementFactory.getPlatformMXBean(type);
      int now = (int) type.getMethod("getParallelism").invoke(scheduler);
      type.getMethod("setParallelism", int.class).invoke(scheduler, Math.max(1, now + carriers));
      added = carriers;
      Thread.startVirtualThread(() -> {}); // The scheduler starts a carrier only for new work.
    } catch (OutOfMemoryError e) {
      // The next tick tries again.
    } catch (ReflectiveOperationException e) {
      if (!(e.getCause() instanceof OutOfMemoryError)) {
        throw new IllegalStateException("cannot add a carrier of virtual threads", e);
      }
    }
    return added;
  }
}
