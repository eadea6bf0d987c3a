package dev.sluice.core.util;

import java.util.concurrent.atomic.AtomicLong;

/** A level and its peak. Thread-safe. */
public final class Gauge {
  private final AtomicLong level = new AtomicLong();
  private final AtomicLong peak = new AtomicLong();

  public void add(long change) {
    peakWith(level.addAndGet(change));
  }

  public long get() {
    return level.get();
  }

  /** Returns the peak, having held it against a level that was seen. */
  public long peakWith(long seen) {
    long known = peak.get();
    return seen <= known ? known : peak.accumulateAndGet(seen, Math::max);
  }

  public void resetPeak() {
    peak.set(0);
    peakWith(level.get());
  }
}
