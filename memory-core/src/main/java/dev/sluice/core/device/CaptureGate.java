package dev.sluice.core.device;

import dev.sluice.Pool;
import dev.sluice.core.util.Uninterruptibles;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;

/**
 * Keeps the calls that give memory back away from a capture, which they would spoil by waiting for
 * the whole device. They are declined or deferred, never made to wait, since their callers hold
 * locks that the capturing thread may need.
 */
public final class CaptureGate {
  /** Closed by every capture: for calls into one driver on behalf of another's memory. */
  public static final CaptureGate ANY_DEVICE = new CaptureGate();

  /** How long a thread that needs memory to go back waits for the captures of others. */
  public static final long MAX_WAIT_NANOS = TimeUnit.SECONDS.toNanos(10);

  private static final long MAX_BLOCKED_NANOS = TimeUnit.SECONDS.toNanos(1);

  private static final Map<Pool, CaptureGate> BY_POOL = new ConcurrentHashMap<>();

  // Guarded by this object's monitor.
  private final List<Runnable> deferred = new ArrayList<>();
  private final List<Thread> capturers = new ArrayList<>();

  /** The threads that are inside with a caller's code. */
  private final List<Thread> callers = new ArrayList<>();

  private int inside;
  private long closedAt;
  private long overdueNanos;

  /** A pool's devices share a gate, since an adopted one may be in the context of another. */
  public static CaptureGate of(Pool pool) {
    return BY_POOL.computeIfAbsent(pool, _ -> new CaptureGate());
  }

  /** Returns whether the caller may go on, in which case it must {@link #leave}. */
  public synchronized boolean tryEnter() {
    inside += isClosed() ? 0 : 1;
    return !isClosed();
  }

  public synchronized void leave() {
    inside--;
    notifyAll();
  }

  /** Runs an action now, or else when the last capture has ended. */
  public void runOutside(Runnable action) {
    synchronized (this) {
      if (!tryEnter()) {
        deferred.add(action);
        return;
      }
    }
    try {
      action.run();
    } finally {
      leave();
    }
  }

  /** Runs a caller's code for a thread that is inside. It may want a lock that a capturer holds. */
  void runCallback(Runnable action) {
    synchronized (this) {
      callers.add(Thread.currentThread());
    }
    try {
      action.run();
    } finally {
      synchronized (this) {
        callers.remove(Thread.currentThread());
      }
    }
  }

  public synchronized boolean isClosed() {
    return !capturers.isEmpty();
  }

  /**
   * Closes the gate once nobody is inside, so that those who are may enter it again.
   *
   * @throws IllegalStateException if a caller's code stays blocked inside
   */
  public synchronized void close(Thread capturer) {
    for (boolean wasBlocked = false; inside > 0; ) {
      Uninterruptibles.awaitOn(this, () -> inside == 0, MAX_BLOCKED_NANOS / 2);
      boolean isBlocked =
          callers.stream().anyMatch(it -> it == capturer || it.getState() != Thread.State.RUNNABLE);
      if (isBlocked && wasBlocked) {
        throw new IllegalStateException(
            "a capture cannot begin while the release action of wrapped memory is blocked;"
                + " begin it without the locks that the action takes");
      }
      wasBlocked = isBlocked;
    }
    if (!isClosed()) {
      closedAt = System.nanoTime();
      overdueNanos = MAX_WAIT_NANOS;
    }
    capturers.add(capturer);
  }

  /** Undoes a {@link #close}, and hands what was deferred to an executor. */
  public void open(Thread capturer, Executor executor) {
    List<Runnable> due;
    synchronized (this) {
      capturers.remove(capturer);
      notifyAll();
      due = isClosed() ? List.of() : List.copyOf(deferred);
      deferred.subList(0, due.size()).clear();
    }
    due.forEach(action -> executor.execute(() -> runOutside(action)));
  }

  /**
   * Returns true when the gate has been closed for long, and again whenever that time has doubled.
   */
  public synchronized boolean takeOverdue() {
    boolean isOverdue = isClosed() && System.nanoTime() - closedAt > overdueNanos;
    overdueNanos *= isOverdue ? 2 : 1;
    return isOverdue;
  }

  /** Runs a step of a capture that another thread may have begun, and that it must not wait for. */
  public static void runAsCapturer(Runnable step) {
    ANY_DEVICE.close(Thread.currentThread());
    try {
      step.run();
    } finally {
      ANY_DEVICE.open(Thread.currentThread(), Runnable::run);
    }
  }

  /** Returns whether the calling thread is part of a capture. */
  public static boolean isCapturer() {
    synchronized (ANY_DEVICE) {
      return ANY_DEVICE.capturers.contains(Thread.currentThread());
    }
  }

  /**
   * Waits for the captures to end, unless this thread is part of one, which others may wait for.
   * Returns false if the time has run out.
   */
  public boolean awaitOpen(long nanos) {
    if (isCapturer()) {
      return true;
    }
    synchronized (this) {
      Uninterruptibles.awaitOn(this, () -> !isClosed(), nanos);
      return !isClosed();
    }
  }
}
