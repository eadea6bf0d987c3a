package dev.sluice.core.heap;

import dev.sluice.PoolStats;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.stream.IntStream;

/**
 * Counts a device's allocations by the power of two above their size. Each stripe keeps a tally of
 * its own, under its lock, and folds a class into the shared counts when it has drifted or dealt
 * with the heap.
 */
final class SizeCounts {
  private static final int CLASSES = Long.SIZE;
  private static final int MAX_DRIFT = 32;
  private static final int PAD = 8;

  // The words of a class in a tally.
  private static final int ALLOCATIONS = 0;
  private static final int DRIFT = 1;
  private static final int HIGHEST_DRIFT = 2;
  private static final int WORDS = 4;

  private final AtomicLongArray live = new AtomicLongArray(CLASSES);
  private final AtomicLongArray peaks = new AtomicLongArray(CLASSES);

  static long[] newTally() {
    return new long[PAD + CLASSES * WORDS + PAD];
  }

  private static int slotOf(long bytes) {
    return PAD + WORDS * (Long.SIZE - Long.numberOfLeadingZeros((bytes - 1) | 63));
  }

  void open(long[] tally, long bytes) {
    int slot = slotOf(bytes);
    tally[slot + ALLOCATIONS]++;
    long drift = ++tally[slot + DRIFT];
    if (drift > tally[slot + HIGHEST_DRIFT]) {
      tally[slot + HIGHEST_DRIFT] = drift;
      if (drift >= MAX_DRIFT) {
        fold(tally, bytes);
      }
    }
  }

  void close(long[] tally, long bytes) {
    if (--tally[slotOf(bytes) + DRIFT] <= -MAX_DRIFT) {
      fold(tally, bytes);
    }
  }

  void fold(long[] tally, long bytes) {
    int slot = slotOf(bytes);
    int sizeClass = (slot - PAD) / WORDS;
    long level = live.getAndAdd(sizeClass, tally[slot + DRIFT]) + tally[slot + HIGHEST_DRIFT];
    if (level > peaks.get(sizeClass)) {
      peaks.accumulateAndGet(sizeClass, level, Math::max);
    }
    tally[slot + DRIFT] = 0;
    tally[slot + HIGHEST_DRIFT] = 0;
  }

  /** Lists the classes in use. The caller holds every stripe. */
  List<PoolStats.SizeClass> snapshot(Stripe[] stripes) {
    long[] allocations = new long[CLASSES];
    for (int sizeClass = 6; sizeClass < CLASSES - 1; sizeClass++) {
      long bytes = 1L << sizeClass;
      int slot = slotOf(bytes);
      for (Stripe stripe : stripes) {
        allocations[sizeClass] += stripe.tally[slot + ALLOCATIONS];
        if ((stripe.tally[slot + DRIFT] | stripe.tally[slot + HIGHEST_DRIFT]) != 0) {
          fold(stripe.tally, bytes);
        }
      }
    }
    long total = Arrays.stream(allocations).sum();
    return IntStream.range(0, CLASSES)
        .filter(at -> allocations[at] > 0)
        .mapToObj(
            at ->
                new PoolStats.SizeClass(
                    1L << at,
                    allocations[at],
                    live.get(at),
                    peaks.get(at),
                    10 * allocations[at] >= total))
        .toList();
  }

  /** The caller holds every stripe, and has folded them. */
  void resetPeaks() {
    IntStream.range(0, CLASSES).forEach(at -> peaks.set(at, live.get(at)));
  }
}
