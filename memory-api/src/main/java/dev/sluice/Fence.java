package dev.sluice;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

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

  /**
   * Lends the binding's own object for this fence to an action, which can make a framework's queue
   * wait for it. The object is Sluice's, and is valid only during the action. Where no device has
   * the work, as after its end or in a staged copy, this waits as {@link #await()} does.
   *
   * @param type {@code CUevent}, {@code cl_event} or {@code SemaphorePoint}
   * @return whether the action ran; if not, the work has ended
   * @throws IllegalArgumentException if the object has another type
   */
  default <T> boolean withHandle(Class<T> type, Consumer<? super T> action) {
    await();
    return false;
  }
}
