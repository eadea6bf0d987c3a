package dev.sluice.testkit.fake;

import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;

/**
 * The thread that opened a fake, which wins every race against its work. Sluice's threads await
 * each fence at once, and a driver cannot tell whether anyone waits for them; so they watch this.
 */
final class FakeOpener {
  /** For an opener that polls without ever waiting. */
  private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(1);

  /** Methods in which a thread waits for another thread's next step, and not for any work. */
  private static final Set<String> BRIEF_WAITS = Set.of("lock", "awaitSubmission");

  private final Thread thread = Thread.currentThread();
  private volatile boolean isDismissed;

  /** Holds one of Sluice's threads back while the opener is running. Others go on at once. */
  void letItGoFirst() {
    Thread current = Thread.currentThread();
    if (current.equals(thread) || !current.getName().startsWith("sluice-")) {
      return;
    }
    long start = System.nanoTime();
    while (!isDismissed && !waitsForWork() && System.nanoTime() - start < PATIENCE_NANOS) {
      LockSupport.parkNanos(50_000);
    }
  }

  void dismiss() {
    isDismissed = true;
  }

  /** The thread runs on meanwhile, so its stack counts only if it was in one wait throughout. */
  private boolean waitsForWork() {
    Object blocker = LockSupport.getBlocker(thread);
    return isAtRest()
        && Stream.of(thread.getStackTrace())
            .noneMatch(frame -> BRIEF_WAITS.contains(frame.getMethodName()))
        && isAtRest()
        && LockSupport.getBlocker(thread) == blocker;
  }

  private boolean isAtRest() {
    Thread.State state = thread.getState();
    return state != Thread.State.RUNNABLE && state != Thread.State.BLOCKED;
  }
}
