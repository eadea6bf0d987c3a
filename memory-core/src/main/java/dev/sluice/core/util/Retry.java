package dev.sluice.core.util;

import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/**
 * A step that others wait for, and that is therefore repeated while the Java heap is full. It must
 * be safe to repeat. Keep one in a static field, so that running it allocates and loads nothing.
 */
public final class Retry<T> {
  /** The thread that runs the step may be the one that fills the heap, so it has to give up. */
  private static final long MAX_NANOS = TimeUnit.SECONDS.toNanos(30);

  private final Consumer<T> step;
  private final Consumer<T> loop = this::repeat;

  public Retry(Consumer<T> step) {
    this.step = step;
    Handlers.inOwnFrame(
        Uninterruptibles::pause, 0L); // Loads what a retry needs, while there is room.
  }

  public void run(T subject) {
    Handlers.inOwnFrame(loop, subject);
  }

  private void repeat(T subject) {
    long start = 0;
    for (int attempt = 0; ; attempt++) {
      try {
        Handlers.inOwnFrame(step, subject);
        return;
      } catch (OutOfMemoryError heapIsFull) {
        if (attempt == 0) {
          start = System.nanoTime();
        } else if (System.nanoTime() - start > MAX_NANOS) {
          throw heapIsFull;
        }
        Uninterruptibles.pause(1_000_000);
      }
    }
  }
}
