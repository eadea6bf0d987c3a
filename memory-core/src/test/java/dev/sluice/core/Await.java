package dev.sluice.core;

import dev.sluice.core.util.Uninterruptibles;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;
import java.util.function.BooleanSupplier;

/** Waits in tests, which their own timeouts bound. */
final class Await {
  private Await() {}

  static void until(BooleanSupplier condition) {
    while (!condition.getAsBoolean()) {
      Uninterruptibles.pause(1_000_000);
    }
  }

  /**
   * Starts a task on a thread of its own, and returns once that has ended or waits for something.
   */
  static <T> FutureTask<T> stalled(Callable<T> task) {
    FutureTask<T> result = new FutureTask<>(task);
    Thread thread = Thread.ofPlatform().daemon().start(result);
    until(() -> thread.getState() != Thread.State.RUNNABLE);
    return result;
  }

  static FutureTask<Boolean> stalled(Runnable task) {
    return stalled(Executors.callable(task, true));
  }
}
