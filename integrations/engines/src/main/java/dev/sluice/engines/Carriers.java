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

  /** Enough to fill a submission queue within seconds, if none is empty. */
  private static final int NUDGES = 32;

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
      startDaemon(() -> watch(first));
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
      if (needed > 0) {
        startIdleCarrier();
      }
    }
  }

  /** Returns the change that it has made. */
  private static int tryAdd(int carriers) {
    try {
      int wanted = Math.max(1, (int) read("getParallelism") + carriers);
      Class<? extends PlatformManagedObject> type = schedulerType();
      type.getMethod("setParallelism", int.class)
          .invoke(ManagementFactory.getPlatformMXBean(type), wanted);
      return carriers;
    } catch (OutOfMemoryError | ReflectiveOperationException e) {
      throwUnlessOutOfMemory(e);
      return 0;
    }
  }

  /**
   * The scheduler starts a carrier only for work that finds its submission queue empty, or fills
   * it. A thread keeps to one of those queues, so the work comes from a new thread each time.
   */
  private static void startIdleCarrier() {
    try {
      if (read("getMountedVirtualThreadCount") < read("getParallelism")
          && read("getQueuedVirtualThreadCount") > 0) {
        startDaemon(
            () -> {
              for (int i = 0; i < NUDGES; i++) {
                Thread.startVirtualThread(() -> {});
              }
            });
      }
    } catch (OutOfMemoryError | ReflectiveOperationException e) {
      throwUnlessOutOfMemory(e);
    }
  }

  private static void startDaemon(Runnable task) {
    Thread thread = new Thread(null, task, "sluice-carriers", 0, false);
    thread.setDaemon(true);
    thread.setContextClassLoader(null);
    thread.start();
  }

  private static long read(String getter) throws ReflectiveOperationException {
    Class<? extends PlatformManagedObject> type = schedulerType();
    Object scheduler = ManagementFactory.getPlatformMXBean(type);
    return ((Number) type.getMethod(getter).invoke(scheduler)).longValue();
  }

  private static Class<? extends PlatformManagedObject> schedulerType()
      throws ClassNotFoundException {
    return Class.forName(SCHEDULER).asSubclass(PlatformManagedObject.class);
  }

  /** After a lack of memory, the next tick tries again. */
  private static void throwUnlessOutOfMemory(Throwable e) {
    if (!(e instanceof OutOfMemoryError || e.getCause() instanceof OutOfMemoryError)) {
      throw new IllegalStateException("cannot add a carrier of virtual threads", e);
    }
  }
}
