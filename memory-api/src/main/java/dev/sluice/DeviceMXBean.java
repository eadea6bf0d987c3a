package dev.sluice;

import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A device's {@link PoolStats} in JMX, as {@code dev.sluice:type=Device,name="cuda:0"}. A device
 * that holds memory gets one within a second of anyone starting JMX in the process. Thread-safe.
 */
public interface DeviceMXBean {
  /** Returns {@link PoolStats#capacityBytes}. */
  long getCapacityBytes();

  /** Returns {@link PoolStats#limitBytes}. */
  long getLimitBytes();

  /** Returns {@link PoolStats#liveBytes}. */
  long getLiveBytes();

  /** Returns {@link PoolStats#reservedBytes}. */
  long getReservedBytes();

  /** Returns {@link PoolStats#pendingBytes}. */
  long getPendingBytes();

  /** Returns {@link PoolStats#spilledBytes}. */
  long getSpilledBytes();

  /** Returns {@link PoolStats#freeBytes}. */
  long getFreeBytes();

  /** Returns {@link PoolStats#largestFreeBytes}. */
  long getLargestFreeBytes();

  /** Returns {@link PoolStats#fragmentation}. */
  double getFragmentation();

  /** Returns {@link PoolStats#peakLiveBytes}. */
  long getPeakLiveBytes();

  /** Returns {@link PoolStats#peakReservedBytes}. */
  long getPeakReservedBytes();

  /** Returns {@link PoolStats#allocations}. */
  long getAllocations();

  /** Returns {@link PoolStats#frees}. */
  long getFrees();

  /** Returns {@link PoolStats#cacheHits}. */
  long getCacheHits();

  /** Returns {@link PoolStats#driverAllocations}. */
  long getDriverAllocations();

  /** Returns {@link PoolStats#leaks}. */
  long getLeaks();

  /** Returns {@link SleepStats#sleepingBytes}. */
  long getSleepingBytes();

  /** Returns {@link SleepStats#sleeps}. */
  long getSleeps();

  /** Returns {@link SleepStats#wakes}. */
  long getWakes();

  /** Returns {@link SleepStats#sleepTime}. */
  long getSleepMillis();

  /** Returns {@link SleepStats#wakeTime}. */
  long getWakeMillis();

  /** Returns {@link Device#holders}. */
  List<Holder> getHolders();

  /** Returns {@link Sluice#processMemory} on the host pool, and otherwise null. */
  default @Nullable ProcessMemory getProcessMemory() {
    return null;
  }

  /** Calls {@link Device#resetPeaks}. */
  void resetPeaks();

  /** Calls {@link Device#trim()}. */
  void trim();
}
