package dev.sluice.core.device;

import java.util.concurrent.atomic.AtomicLong;

/** The leaks that have been found on one device. */
public final class LeakCounts {
  public final AtomicLong found = new AtomicLong();

  /** An estimate, from a sample, of the bytes dropped in buffers too small to be watched. */
  public final AtomicLong unwatchedBytes = new AtomicLong();
}
