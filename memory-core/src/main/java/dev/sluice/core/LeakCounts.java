package dev.sluice.core;

import java.util.concurrent.atomic.AtomicLong;

/** The leaks that have been found on one device. */
final class LeakCounts {
  final AtomicLong found = new AtomicLong();

  /** An estimate, from a sample, of the bytes dropped in buffers too small to be watched. */
  final AtomicLong unwatchedBytes = new AtomicLong();
}
