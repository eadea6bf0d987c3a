package dev.sluice.engines;

import static dev.sluice.internal.Sizes.MIB;

import java.util.concurrent.TimeUnit;

/**
 * Has {@code malloc} give its free pages back. An engine parses a model into malloc's memory and
 * frees most of it. Its own tensors would have reused those pages; the pool's cannot. Thread-safe,
 * since a race only adds or skips a trim.
 */
final class MallocTrimmer {
  private static final long MIN_GROWTH_BYTES = 8 * MIB;
  private static final long MIN_INTERVAL_NANOS = TimeUnit.SECONDS.toNanos(5);

  private volatile long nextPeakBytes = MIN_GROWTH_BYTES;
  private volatile long lastTrimNanos = System.nanoTime() - MIN_INTERVAL_NANOS;
  private volatile boolean hasAllocated;

  /** Trims when the engines reach a new peak, which is when the pages are wanted. */
  void onAllocation(long liveBytes) {
    if (liveBytes > nextPeakBytes) {
      nextPeakBytes = liveBytes + Math.max(MIN_GROWTH_BYTES, liveBytes / 8);
      Shim.trimMalloc();
    }
    if (!hasAllocated) {
      hasAllocated = true;
    }
  }

  /** Trims along with the pool, though not for each of a stream of refusals. */
  void onTrim() {
    if (hasAllocated && System.nanoTime() - lastTrimNanos >= MIN_INTERVAL_NANOS) {
      hasAllocated = false;
      lastTrimNanos = System.nanoTime();
      Shim.trimMalloc();
    }
  }
}
