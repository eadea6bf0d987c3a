package dev.sluice;

import java.time.Duration;
import java.util.List;

/**
 * An immutable snapshot of one device's counts, in which reserved = live + rounding + pending +
 * free. A block that another thread is just taking or returning may show as rounding. Peaks run
 * from the last {@link Device#resetPeaks}.
 */
public interface PoolStats {
  /** Returns the sum of the sizes asked for by allocations still open, and of wrapped memory. */
  long liveBytes();

  /** Returns what the device holds from its driver or the OS, and wrapped memory. */
  long reservedBytes();

  /** Returns the bytes by which live blocks are larger than was asked. */
  long roundingBytes();

  /** Returns the bytes of closed blocks that wait for a transfer to end. */
  long pendingBytes();

  /** Returns the reserved bytes that are ready for the next allocation. */
  long freeBytes();

  /**
   * Returns the highest {@link #liveBytes} so far. It is exact for one thread; each further thread
   * that allocates at the same time can make it miss by the size of one cache, 20 MiB.
   */
  long peakLiveBytes();

  /** Returns the highest {@link #reservedBytes} so far. */
  long peakReservedBytes();

  /** Returns the cap on {@link #reservedBytes}. */
  long limitBytes();

  /** Returns the size of the files now mapped, which is neither live nor reserved. */
  long mappedBytes();

  /** Returns the size of this device's staging ring, which is neither live nor reserved. */
  long stagingBytes();

  /** Returns how often the device has taken memory for blocks from its driver or the OS. */
  long driverAllocations();

  /** Returns the size of this device's blocks that are spilled, which is not live or reserved. */
  long spilledBytes();

  /** Returns what {@linkplain Scope#sleep sleeps} on this device, and what that has cost. */
  SleepStats sleepStats();

  /** Returns how many buffers and leases were found dropped without being closed. */
  long leaks();

  /** Returns {@link Device#totalBytes}. */
  long capacityBytes();

  /** Returns the highest {@link #pendingBytes} so far. */
  long peakPendingBytes();

  /** Returns the highest {@link #spilledBytes} so far. */
  long peakSpilledBytes();

  /** Returns how many blocks were allocated, reserved or wrapped. Empty ones do not count. */
  long allocations();

  /** Returns how many of those blocks have lost their last handle and lease. */
  long frees();

  /** Returns how many allocations the block cache served, with no shared lock. */
  long cacheHits();

  /** Returns how many allocations it did not. */
  long cacheMisses();

  /** Returns how often the device has given memory for blocks back to its driver or the OS. */
  long driverReleases();

  /**
   * Returns the largest run of {@link #freeBytes}, to within 3%. Among hundreds of trimmed holes it
   * can miss a larger one.
   */
  long largestFreeBytes();

  /** Returns the share of {@link #freeBytes} that lies outside the largest run, from 0 to 1. */
  default double fragmentation() {
    return freeBytes() == 0 ? 0 : 1 - (double) largestFreeBytes() / freeBytes();
  }

  /** Returns the size classes that have been used, smallest first. */
  List<SizeClass> sizeClasses();

  /** Returns the routes that finished copies from this device to open ones have taken. */
  List<Traffic> routes();

  /**
   * The requests of more than half of {@code mostBytes}, a power of two from 64 up. Immutable.
   *
   * @param peakLive the most that were live at once: exact for one thread, and off by at most 32
   *     for each further one
   * @param isHot whether at least a tenth of the device's allocations fell in this class
   */
  record SizeClass(long mostBytes, long allocations, long live, long peakLive, boolean isHot) {}

  /**
   * The copies to one device by one kind of route, those that spill and compact too. Immutable.
   *
   * @param time the sum of their times; that of small blocking copies is estimated from a sample
   */
  record Traffic(String target, Route.Kind kind, long copies, long bytes, Duration time) {}
}
