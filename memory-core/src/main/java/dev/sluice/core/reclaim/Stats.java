package dev.sluice.core.reclaim;

import dev.sluice.PoolStats;
import dev.sluice.SleepStats;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.ChunkManager;
import dev.sluice.core.heap.BlockCache;
import java.util.List;

/** A device's counts at one moment. */
public record Stats(
    long liveBytes,
    long reservedBytes,
    long roundingBytes,
    long pendingBytes,
    long freeBytes,
    long largestFreeBytes,
    long spilledBytes,
    long peakLiveBytes,
    long peakReservedBytes,
    long peakPendingBytes,
    long peakSpilledBytes,
    long limitBytes,
    long capacityBytes,
    long mappedBytes,
    long stagingBytes,
    long allocations,
    long frees,
    long cacheHits,
    long cacheMisses,
    long driverAllocations,
    long driverReleases,
    long leaks,
    SleepStats sleepStats,
    List<SizeClass> sizeClasses,
    List<PoolStats.Traffic> routes)
    implements PoolStats {

  public static Stats of(Allocator allocator) {
    // These may wait for a driver or for the heap, so they come before the stripes are held.
    long idleBytes = allocator.nativeIdleBytes();
    long largestHole = allocator.heap.largestFreeBytes();
    return allocator.cache.withAllLocked(counts -> of(allocator, counts, idleBytes, largestHole));
  }

  private static Stats of(
      Allocator allocator, BlockCache.Counts counts, long idleBytes, long largestHole) {
    ChunkManager chunkManager = allocator.chunkManager;
    // These bounds bind only while another thread is between the heap and the driver.
    long live = Math.max(0, counts.liveBytes());
    long reserved = Math.max(live, chunkManager.reserved.get() + idleBytes);
    long occupied = Math.clamp(allocator.usedBytes() - counts.cachedBytes(), live, reserved);
    long pending = Math.clamp(allocator.deferred.pending.get(), 0, occupied - live);
    long free = reserved - occupied;
    long spilled = Spiller.of(allocator).spilled.get();
    long peakReserved = chunkManager.reserved.peakWith(reserved);
    long allocations = counts.sizeClasses().stream().mapToLong(SizeClass::allocations).sum();
    return new Stats(
        live,
        reserved,
        occupied - live - pending,
        pending,
        free,
        Math.min(free, Math.max(idleBytes, Math.max(largestHole, counts.largestBytes()))),
        spilled,
        Math.min(counts.peakLiveBytes(), peakReserved),
        peakReserved,
        allocator.deferred.pending.peakWith(pending),
        Spiller.of(allocator).spilled.peakWith(spilled),
        chunkManager.limitBytes(),
        allocator.device.totalBytes(),
        allocator.foreign.mappedBytes.get(),
        allocator.device.ring.bytes(),
        allocations,
        allocations - counts.sizeClasses().stream().mapToLong(SizeClass::live).sum(),
        allocations - counts.misses(),
        counts.misses(),
        chunkManager.driverAllocations.get(),
        chunkManager.driverReleases.get(),
        allocator.device.leaks.found.get(),
        allocator.device.sleeps.snapshot(),
        counts.sizeClasses(),
        allocator.device.routes.snapshot());
  }
}
