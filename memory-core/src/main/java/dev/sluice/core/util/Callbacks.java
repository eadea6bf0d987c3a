package dev.sluice.core.util;

import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Keeps a caller's code (release actions, reclaimers, log handlers) off the threads that transfers
 * depend on. It may want a lock whose holder is waiting for a transfer.
 */
public final class Callbacks {
  private static final long MAX_WAIT_NANOS = TimeUnit.SECONDS.toNanos(1);
  private static final long POLL_NANOS = 50_000;
  private static final Executor THREAD = Workers.createPlain("sluice-callbacks", 1);
  private static final Retry<Callback> SUBMIT = new Retry<>(THREAD::execute);

  // Callbacks are numbered from 1, and run in that order.
  private static volatile long submitted;
  private static volatile long finished;
  private static volatile @Nullable Thread runner;

  private static final class Callback implements Runnable {
    private final Runnable action;
    private long number;

    Callback(Runnable action) {
      this.action = action;
    }

    @Override
    public void run() {
      // A submission that has failed half-way may have queued this twice.
      if (number > finished) {
        runner = Thread.currentThread();
        try {
          action.run();
        } finally {
          runner = null;
          finished = number;
        }
      }
    }
  }

  private Callbacks() {}

  /**
   * Runs an action that does not throw: here if this thread may, or else soon. Returns its number,
   * or 0.
   */
  public static long run(Runnable action) {
    if (Workers.onWorker()) {
      return submit(new Callback(action));
    }
    action.run();
    return 0;
  }

  /**
   * Runs an action likewise, but behind no other, and waits for it unless it stays blocked. Returns
   * whether it has ended.
   */
  public static boolean runAndAwait(Runnable action) {
    if (!Workers.onWorker()) {
      action.run();
      return true;
    }
    Thread thread = Workers.daemon("sluice-callbacks", action);
    thread.start();
    for (long blocked = 0; thread.isAlive() && blocked < MAX_WAIT_NANOS; ) {
      long start = System.nanoTime();
      Uninterruptibles.pause(POLL_NANOS);
      blocked += thread.getState() == Thread.State.RUNNABLE ? 0 : System.nanoTime() - start;
    }
    return !thread.isAlive();
  }

  private static synchronized long submit(Callback callback) {
    callback.number = submitted + 1;
    SUBMIT.run(callback);
    submitted = callback.number;
    return callback.number;
  }

  /** Waits for the callbacks up to a number, unless one of them asks. False if the time ran out. */
  public static boolean await(long number, long nanos) {
    long start = System.nanoTime();
    while (finished < number && runner != Thread.currentThread()) {
      if (System.nanoTime() - start >= nanos) {
        return false;
      }
      Uninterruptibles.pause(POLL_NANOS);
    }
    return true;
  }

  /** Returns the number of the last callback so far. */
  public static long last() {
    return submitted;
  }

  /**
   * Waits for the callbacks up to a number, so that brief ones have run when a caller goes on. It
   * does not wait for one that is itself waiting, perhaps for this caller.
   */
  public static void awaitUnlessBlocked(long number, long nanos) {
    long start = System.nanoTime();
    long patience = Math.min(nanos, MAX_WAIT_NANOS);
    while (finished < number && !isBlocked() && System.nanoTime() - start < patience) {
      Uninterruptibles.pause(POLL_NANOS);
    }
  }

  private static boolean isBlocked() {
    Thread thread = runner;
    return thread != null
        && (thread == Thread.currentThread() || thread.getState() != Thread.State.RUNNABLE);
  }
}
