package dev.sluice.core.util;

import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** Core's few daemon threads, which start when they are needed and end when they are idle. */
public final class Workers {
  public static final int PROCESSORS = Runtime.getRuntime().availableProcessors();

  /** More threads than this do not copy memory any faster. */
  public static final int MAX_LANES = Math.min(PROCESSORS, 8);

  /** Whatever the number of processors, since a worker may be waiting for a device or a disk. */
  public static final int THREADS = 8;

  // All that a shutdown has to end. Each is guarded by its own monitor.
  private static final Set<ThreadPoolExecutor> POOLS =
      Collections.newSetFromMap(new WeakHashMap<>());
  private static final Set<Thread> STARTED = Collections.newSetFromMap(new WeakHashMap<>());

  private static final long IDLE_NANOS = TimeUnit.SECONDS.toNanos(10);

  public static final Executor SHARED = create("sluice-copy", THREADS);

  /**
   * Submits pageable copies behind kernels, for which a driver may keep a thread until they end.
   */
  public static final Executor PAGEABLE = create("sluice-pageable", THREADS);

  /** A thread that operations need in order to end, and that therefore runs no caller's code. */
  private static final class Worker extends Thread {
    Worker(Runnable work, String name) {
      super(null, work, name, 0, false);
    }
  }

  private Workers() {}

  public static ExecutorService create(String name, int threads) {
    return pool(threads, work -> asDaemon(new Worker(work, name)));
  }

  /** Creates threads that may run a caller's code. */
  static Executor createPlain(String name, int threads) {
    return pool(threads, work -> daemon(name, work));
  }

  public static ScheduledThreadPoolExecutor clock(String name) {
    ScheduledThreadPoolExecutor clock =
        new ScheduledThreadPoolExecutor(1, work -> daemon(name, work));
    clock.setRemoveOnCancelPolicy(true);
    return endingWhenIdle(clock);
  }

  public static Thread daemon(String name, Runnable work) {
    return asDaemon(new Thread(null, work, name, 0, false));
  }

  private static Thread asDaemon(Thread thread) {
    thread.setDaemon(true);
    thread.setContextClassLoader(Workers.class.getClassLoader());
    synchronized (STARTED) {
      STARTED.add(thread);
    }
    return thread;
  }

  private static ExecutorService pool(int threads, ThreadFactory factory) {
    return endingWhenIdle(
        new ThreadPoolExecutor(
            threads, threads, 0, TimeUnit.SECONDS, new LinkedBlockingQueue<>(), factory));
  }

  private static <T extends ThreadPoolExecutor> T endingWhenIdle(T executor) {
    executor.setKeepAliveTime(IDLE_NANOS, TimeUnit.NANOSECONDS);
    executor.allowCoreThreadTimeOut(true);
    synchronized (POOLS) {
      POOLS.add(executor);
    }
    return executor;
  }

  /** Waits a while for all threads to run out of work and end. New work starts new ones. */
  public static void endAll(Duration patience) {
    long deadline = System.nanoTime() + patience.toNanos();
    List<ThreadPoolExecutor> pools;
    synchronized (POOLS) {
      pools = List.copyOf(POOLS);
    }
    pools.forEach(pool -> pool.setKeepAliveTime(1, TimeUnit.MILLISECONDS));
    while (isAnyAlive() && System.nanoTime() - deadline < 0) {
      Uninterruptibles.pause(1_000_000);
    }
    pools.forEach(pool -> pool.setKeepAliveTime(IDLE_NANOS, TimeUnit.NANOSECONDS));
  }

  private static boolean isAnyAlive() {
    synchronized (STARTED) {
      return STARTED.stream().anyMatch(Thread::isAlive);
    }
  }

  /** Returns whether the caller runs on any of core's threads. */
  public static boolean onOwnThread() {
    synchronized (STARTED) {
      return STARTED.contains(Thread.currentThread());
    }
  }

  /** Returns whether the caller runs on a thread that operations depend on. */
  public static boolean onWorker() {
    return Thread.currentThread() instanceof Worker;
  }
}
