package dev.sluice.core.util;

import java.util.concurrent.CountDownLatch;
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

  /** Runs an action that does not throw: here if this thread may, or else soon. */
  public static void run(Runnable action) {
    if (Workers.onWorker()) {
      submit(new Callback(action));
    } else {
      action.run();
    }
  }

  /** Runs an action likewise, and waits a while for it. */
  public static void runAndAwait(Runnable action) {
    CountDownLatch done = new CountDownLatch(1);
    run(
        () -> {
          action.run();
          done.countDown();
        });
    Uninterruptibles.await(done, MAX_WAIT_NANOS);
  }

  private static synchronized void submit(Callback callback) {
    callback.number = submitted + 1;
    SUBMIT.run(callback);
    submitted = callback.number;
  }

  /** Returns the number of the last callback so far. */
  public static long last() {
    return submitted;
  }

  /**
   * Waits for the callbacks up to a number, so that brief ones have run when a caller goes on. It
   * does not wait for one that is itself waiting, perhaps for this caller.
   */
  public static void awaitUnlessBlocked(long number) {
    long start = System.nanoTime();
    while (finished < number && !isBlocked() && System.nanoTime() - start < MAX_WAIT_NANOS) {
      Uninterruptibles.pause(POLL_NANOS);
    }
  }

  private static boolean isBlocked() {
    Thread thread = runner;
    return thread != null
        && (thread == Thread.currentThread() || thread.getState() != Thread.State.RUNNABLE);
  }
}
