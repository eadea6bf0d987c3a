package dev.sluice.benchmarks.bundle;

import java.time.Duration;

/** A moment by {@link System#nanoTime}. */
record Deadline(long nanoTime) {
  static Deadline after(Duration time) {
    return new Deadline(System.nanoTime() + time.toNanos());
  }

  Duration left() {
    return Duration.ofNanos(Math.max(0, nanoTime - System.nanoTime()));
  }

  boolean hasPassed() {
    return left().isZero();
  }

  /**
   * Returns the deadline of a step that leaves the later ones the seconds that they need. If time
   * is short, all get the same share of their need.
   */
  Deadline forStep(long needSeconds, long laterSeconds) {
    Duration left = left();
    Duration spare = left.minusSeconds(laterSeconds);
    Duration share = left.multipliedBy(needSeconds).dividedBy(needSeconds + laterSeconds);
    return after(spare.compareTo(share) > 0 ? spare : share);
  }
}
