package dev.sluice.core.util;

import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** A large job cut into pieces, which several lanes take in turn. Thread-safe. */
public final class ParallelRange {
  public static final long NONE = -1;

  private final long bytes;
  private final long pieceBytes;
  private final long count;
  private final boolean backwards;
  private final AtomicLong taken = new AtomicLong();
  private final AtomicReference<@Nullable Throwable> failure = new AtomicReference<>();

  // Guarded by this object's monitor.
  private int helpers;
  private boolean isOver;

  public ParallelRange(long bytes, long pieceBytes, boolean backwards) {
    this.bytes = bytes;
    this.pieceBytes = pieceBytes;
    this.count = Math.ceilDiv(bytes, pieceBytes);
    this.backwards = backwards;
  }

  /** Returns the offset of the next piece, or {@link #NONE} at the end or after a failure. */
  public long next() {
    long index = taken.getAndIncrement();
    if (index >= count || failure.get() != null) {
      return NONE;
    }
    return (backwards ? count - 1 - index : index) * pieceBytes;
  }

  public boolean isOnePiece() {
    return count == 1;
  }

  public long sizeAt(long offset) {
    return Math.min(pieceBytes, bytes - offset);
  }

  public interface Action {
    void run(long offset, long bytes);
  }

  public void forEach(int maxLanes, Action action) {
    inLanes(
        maxLanes,
        () -> {
          for (long offset = next(); offset != NONE; offset = next()) {
            action.run(offset, sizeAt(offset));
          }
        });
  }

  /**
   * Runs a lane on the calling thread, and others on the workers that are free. It waits only for
   * lanes that have started, so workers may call it too.
   */
  public void inLanes(int maxLanes, Runnable lane) {
    long lanes = Math.min(maxLanes, count);
    if (lanes <= 1) {
      lane.run();
      return;
    }
    Consumer<Runnable> attempt =
        Handlers.catching(Runnable::run, (_, e) -> failure.compareAndSet(null, e));
    BooleanSupplier isQuiet = () -> helpers == 0;
    Runnable helper =
        () -> {
          if (join()) {
            attempt.accept(lane);
            leave();
          }
        };
    attempt.accept(
        () -> {
          for (int i = 1; i < lanes; i++) {
            Workers.SHARED.execute(helper);
          }
          lane.run();
        });
    // This allocates nothing: the caller must not leave while a helper uses its memory.
    synchronized (this) {
      isOver = true;
      Uninterruptibles.awaitOn(this, isQuiet, Long.MAX_VALUE);
    }
    Failures.rethrow(failure.get());
  }

  private synchronized boolean join() {
    helpers += isOver ? 0 : 1;
    return !isOver;
  }

  private synchronized void leave() {
    helpers--;
    notifyAll();
  }
}
