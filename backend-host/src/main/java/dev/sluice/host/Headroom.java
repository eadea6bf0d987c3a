package dev.sluice.host;

import static dev.sluice.internal.Sizes.MIB;
import static dev.sluice.internal.Sizes.format;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.ProcessMemory;
import java.lang.foreign.MemorySegment;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * What the pool may still take before Linux, which grants nearly any request, kills the process.
 *
 * <p>A measurement reads several of the kernel's files, so it is kept as the most that the pool may
 * hold, and the pool's own commits and decommits count against that at once. Growth that takes less
 * than half of what was left relies on an older measurement than a refusal may.
 *
 * <p>Thread-safe. A caller that fills or frees memory holds the monitor until it has been counted,
 * or a measurement would mistake whose it is.
 */
final class Headroom {
  /** This much is never refused: it fits in the margin, and a small program measures nothing. */
  static final long MIN_POOL_BYTES = 16 * MIB;

  static final long MIN_AGE_NANOS = 2_000_000;
  static final long MAX_AGE_NANOS = 250_000_000;

  /**
   * Measuring takes at most one part in this many of the time, however often the pool is refused.
   */
  private static final long AGE_PER_COST = 20;

  private final Capacity capacity;
  private final Supplier<Usage.JavaHeap> heap;
  private final LongSupplier clock;

  // Guarded by this object's monitor.
  private final UntouchedPages untouched = new UntouchedPages();
  private long poolBytes;
  private @Nullable Usage usage;
  private long measuredAt;
  private long costNanos;
  private long minAgeNanos;

  /** The figures of the last refusal, kept because core retries it many times. */
  private @Nullable String shortage;

  Headroom(Capacity capacity) {
    this(capacity, Usage.JavaHeap::current, System::nanoTime);
  }

  Headroom(Capacity capacity, Supplier<Usage.JavaHeap> heap, LongSupplier clock) {
    this.capacity = capacity;
    this.heap = heap;
    this.clock = clock;
  }

  /** Returns the most that {@link #take} would grant, or the system's figure if it grants all. */
  synchronized long freeBytes() {
    Usage now = measureIfOlderThan(minAgeNanos);
    return now == null ? capacity.freeBytes() : freeBytes(now);
  }

  private long freeBytes(Usage now) {
    long max = Math.clamp(now.maxPoolBytes(), 0, capacity.totalBytes());
    return Math.max(0, Math.max(max, MIN_POOL_BYTES) - poolBytes);
  }

  /** Counts memory that the caller is about to touch, or refuses it. */
  synchronized void take(long bytes) {
    if (bytes > MIN_POOL_BYTES - poolBytes) {
      boolean isAmple =
          usage != null && bytes <= (usage.poolBytes() + usage.maxPoolBytes()) / 2 - poolBytes;
      Usage now = measureIfOlderThan(isAmple ? MAX_AGE_NANOS : minAgeNanos);
      if (now != null && bytes > freeBytes(now)) {
        throw refusal(bytes, now);
      }
    }
    poolBytes += bytes;
    shortage = null;
  }

  private OutOfPoolMemoryException refusal(long bytes, Usage now) {
    if (shortage == null) {
      shortage = format(freeBytes(now)) + ": " + now.describe(poolBytes);
    }
    return new OutOfPoolMemoryException(
        "the "
            + now.limit().owner()
            + " cannot spare "
            + format(bytes)
            + " of RAM, only "
            + shortage);
  }

  /** Counts mapped pages that the kernel backs at their first use, or refuses them. */
  synchronized void take(MemorySegment pages) {
    take(pages.byteSize());
    untouched.add(pages);
  }

  synchronized void giveBack(long bytes) {
    poolBytes -= bytes;
    shortage = null;
  }

  /** Takes back the bytes that were counted within some pages. */
  synchronized void giveBack(long bytes, MemorySegment pages) {
    giveBack(bytes);
    untouched.remove(pages);
  }

  /** Measures the process, or returns null if the system does not tell. */
  synchronized @Nullable ProcessMemory processMemory() {
    return capacity instanceof LinuxCapacity linux
        ? linux.processMemory(poolBytes - untouched.count(), heap.get().committedBytes())
        : null;
  }

  private @Nullable Usage measureIfOlderThan(long nanos) {
    long start = clock.getAsLong();
    // Other systems refuse or swap by themselves, and their figures count the file cache as used.
    if (capacity instanceof LinuxCapacity linux && (usage == null || start - measuredAt >= nanos)) {
      // First, so that a page that is touched meanwhile counts twice, and not never.
      long untouchedBytes = untouched.count();
      LinuxCapacity.Limit limit = linux.tightestLimit();
      usage =
          limit == null
              ? null
              : Usage.of(limit, linux.processBytes(), poolBytes, untouchedBytes, heap.get());
      shortage = null;
      measuredAt = clock.getAsLong();
      // The lesser of two, since one may have loaded classes or met a pause.
      long usualCost = Math.min(costNanos, measuredAt - start);
      minAgeNanos = Math.clamp(AGE_PER_COST * usualCost, MIN_AGE_NANOS, MAX_AGE_NANOS);
      costNanos = measuredAt - start;
    }
    return usage;
  }
}
