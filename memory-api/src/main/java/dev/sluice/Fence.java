package dev.sluice;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/**
 * The end of some work that runs in the background. It needs no closing. Waits ignore interrupts
 * and leave the thread's interrupt status set. Thread-safe.
 */
public interface Fence {
  /**
   * Blocks until the work has ended, and throws what went wrong with it or with earlier work whose
   * result it read.
   */
  void await();

  /** Waits as {@link #await()} does, but returns false once the timeout has passed. */
  boolean await(Duration timeout);

  /** Returns whether the work has ended, well or badly. */
  boolean isDone();

  /**
   * Returns a new future that completes as the work does, on the common pool. Cancelling it does
   * not stop the work. Only {@link #await} acknowledges a failure: until then, reading the bytes
   * that the work should have written throws too.
   */
  CompletableFuture<Void> toFuture();
}
