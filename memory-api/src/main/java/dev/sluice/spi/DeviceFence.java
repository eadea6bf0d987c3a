package dev.sluice.spi;

import org.jspecify.annotations.Nullable;

/**
 * A point in a queue. One thread awaits it, while others may use the queue or pass the fence to
 * {@link CommandQueue#waitFor}.
 */
public interface DeviceFence {
  /**
   * Blocks until the commands before this point have ended and their writes are visible to the CPU
   * and to commands queued later on any queue. If it throws, core {@linkplain CommandQueue#drain
   * drains} the queue.
   */
  void await();

  /**
   * Waits likewise on a platform thread of core's own, which runs no caller's code. So the driver's
   * state may stay on that thread from one call to the next.
   */
  default void awaitOnWorker() {
    await();
  }

  /** Returns the binding's own object, which is valid until the release, or null if it has none. */
  default @Nullable Object nativeHandle() {
    return null;
  }

  /** Frees what the fence holds. Core calls it once, after {@link #await}. It never throws. */
  void release();
}
