package dev.sluice.weights;

import dev.sluice.Transfer;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.UncheckedIOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;

/**
 * A load's transfers and tasks in flight, bounded in number and bytes, and the progress that they
 * make.
 */
final class Window {
  private static final long BYTES = 256 * Sizes.MIB;
  private static final int TRANSFERS = 64;

  private record Step(StoredTensor tensor, long bytes, BooleanSupplier isDone, Runnable await) {}

  private final Progress progress;
  private final long totalBytes;
  private final Deque<Step> steps = new ArrayDeque<>();
  private long bytesInFlight;
  private long loadedBytes;

  Window(Progress progress, long totalBytes) {
    this.progress = progress;
    this.totalBytes = totalBytes;
  }

  /** Starts a transfer once there is room for it. */
  void start(StoredTensor tensor, long bytes, Supplier<Transfer> transfer) throws IOException {
    makeRoom(bytes);
    Transfer started = transfer.get();
    add(new Step(tensor, bytes, started::isDone, started::await));
  }

  /** Starts a task of the CPU once there is room for it. */
  void startTask(StoredTensor tensor, long bytes, Supplier<CompletableFuture<Void>> task)
      throws IOException {
    makeRoom(bytes);
    CompletableFuture<Void> started = task.get();
    add(new Step(tensor, bytes, started::isDone, () -> join(started)));
  }

  private static void join(CompletableFuture<Void> task) {
    try {
      task.join();
    } catch (CompletionException e) {
      if (e.getCause() instanceof Error error) {
        throw error;
      }
      throw e.getCause() instanceof RuntimeException cause ? cause : e;
    }
  }

  private void add(Step step) {
    steps.addLast(step);
    bytesInFlight += step.bytes();
  }

  private void makeRoom(long bytes) throws IOException {
    while (!steps.isEmpty()
        && (steps.size() == TRANSFERS
            || bytesInFlight + bytes > BYTES
            || steps.getFirst().isDone().getAsBoolean())) {
      awaitOldest();
    }
  }

  /** Counts bytes, and ends the load if it is cancelled. */
  void arrived(long bytes) throws InterruptedIOException {
    loadedBytes += bytes;
    progress.update(loadedBytes, totalBytes);
    if (Thread.currentThread().isInterrupted()) {
      throw new InterruptedIOException("the load was cancelled by an interrupt");
    }
  }

  boolean isEmpty() {
    return steps.isEmpty();
  }

  void drain() throws IOException {
    while (!steps.isEmpty()) {
      awaitOldest();
    }
  }

  /** Waits out what is in flight after a failure, so that its memory is free and not pending. */
  void abandon() {
    for (Step step : steps) {
      try {
        step.await().run();
      } catch (RuntimeException | Error _) {
        // The first failure is the one reported; later ones mostly repeat it.
      }
    }
  }

  private void awaitOldest() throws IOException {
    Step step = steps.removeFirst();
    bytesInFlight -= step.bytes();
    try {
      step.await().run();
    } catch (UncheckedIOException e) {
      throw step.tensor().failure(e);
    }
    arrived(step.bytes());
  }
}
