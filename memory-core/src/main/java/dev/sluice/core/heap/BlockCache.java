package dev.sluice.core.heap;

import dev.sluice.PoolStats;
import dev.sluice.core.util.Workers;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The free blocks that a device keeps in front of its heap, and its count of live bytes. Both are
 * striped, so that a warm allocation writes nothing that other threads read.
 *
 * <p>The number of stripes is fixed, at about four for each processor. A thread's id picks its
 * stripe, and a thread that finds it busy moves to the next for good. A stripe publishes its share
 * of the count whenever it deals with the heap, so the published count is off by no more than what
 * the caches can hold.
 */
public final class BlockCache {
  private static final int STRIPES =
      Math.clamp(Integer.highestOneBit(4 * Workers.PROCESSORS - 1), 2, 64);

  /** Each thread's stripe, by the low bits of its id. A race on it only costs another move. */
  private static final byte[] HOMES = new byte[4096];

  static {
    for (int i = 0; i < HOMES.length; i++) {
      HOMES[i] = (byte) i;
    }
  }

  private final Heap heap;
  private final Stripe[] stripes = new Stripe[STRIPES + 1];

  /** The last stripe is no thread's: small blocks pass through it from closers to allocators. */
  private final Stripe depot;

  private final AtomicLong publishedBytes = new AtomicLong();
  private final AtomicLong peakBytes = new AtomicLong();
  private final SizeCounts sizes = new SizeCounts();

  public BlockCache(Heap heap) {
    this.heap = heap;
    Arrays.setAll(stripes, i -> new Stripe(i < STRIPES ? Stripe.DEPTH : Byte.MAX_VALUE));
    depot = stripes[STRIPES];
  }

  /** Takes a cached block of a size, and counts the request as live. */
  public @Nullable Block take(long size, long requestedBytes) {
    Stripe stripe = lockOwn();
    Block evicted = null;
    try {
      Block block = stripe.pop(size);
      if (block == null && size <= SizeClasses.LARGEST_SMALL) {
        pass(size, depot, stripe);
        publish(stripe);
        block = stripe.pop(size);
      }
      if (block != null) {
        countLive(stripe, requestedBytes);
        sizes.open(stripe.tally, requestedBytes);
        return block;
      }
      if (size > SizeClasses.LARGEST_SMALL) {
        evicted = stripe.evictLarge(null);
      }
    } finally {
      stripe.unlock();
    }
    free(evicted);
    return null;
  }

  /** Takes back a block, and counts its request as live no more. */
  public void give(Block block, long size, long requestedBytes) {
    Stripe stripe = lockOwn();
    Block evicted;
    try {
      stripe.drift -= requestedBytes;
      sizes.close(stripe.tally, requestedBytes);
      if (stripe.push(block, size)) {
        return;
      }
      publish(stripe);
      sizes.fold(stripe.tally, requestedBytes);
      if (size <= SizeClasses.LARGEST_SMALL) {
        pass(size, stripe, depot);
        if (stripe.push(block, size)) {
          return;
        }
      }
      evicted = stripe.evictFor(size, null);
      if (!stripe.push(block, size)) {
        block.nextFree = evicted;
        evicted = block;
      }
    } finally {
      stripe.unlock();
    }
    free(evicted);
  }

  /** The caller holds its own stripe, which comes before the depot in the order of locking. */
  private void pass(long size, Stripe from, Stripe to) {
    depot.lock();
    try {
      from.pass(size, to);
    } finally {
      depot.unlock();
    }
  }

  /** Changes the live bytes on behalf of memory that did not pass through a cache. */
  public void addLive(long bytes) {
    Stripe stripe = lockOwn();
    try {
      countAndPublish(stripe, bytes);
    } finally {
      stripe.unlock();
    }
  }

  /** Counts a block, of at least one byte, that no cache served. */
  public void countOpened(long askedBytes, long liveBytes) {
    Stripe stripe = lockOwn();
    try {
      countMiss(stripe, askedBytes, liveBytes);
    } finally {
      stripe.unlock();
    }
  }

  /** Counts the end of a block that goes to no cache. */
  public void countClosed(long askedBytes, long liveBytes) {
    Stripe stripe = lockOwn();
    try {
      sizes.close(stripe.tally, askedBytes);
      sizes.fold(stripe.tally, askedBytes);
      countAndPublish(stripe, -liveBytes);
    } finally {
      stripe.unlock();
    }
  }

  private void countMiss(Stripe stripe, long askedBytes, long liveBytes) {
    stripe.misses++;
    sizes.open(stripe.tally, askedBytes);
    sizes.fold(stripe.tally, askedBytes);
    countAndPublish(stripe, liveBytes);
  }

  /** Counts a request that the heap has served, and keeps the other blocks of its batch. */
  public void refill(Block served, @Nullable Block others, long requestedBytes) {
    Stripe stripe = lockOwn();
    try {
      while (others != null && stripe.push(others, others.size)) {
        Block next = others.nextFree;
        others.nextFree = null;
        others = next;
      }
      if (served.size > SizeClasses.LARGEST_SMALL) {
        stripe.expect(served);
      }
      countMiss(stripe, requestedBytes, requestedBytes);
    } finally {
      stripe.unlock();
    }
    free(others);
  }

  private void countAndPublish(Stripe stripe, long bytes) {
    publish(stripe);
    countLive(stripe, bytes);
    publish(stripe);
  }

  /** Returns every cached block to the heap, and says whether there was one. */
  public boolean flush() {
    Block evicted = null;
    for (Stripe stripe : stripes) {
      stripe.lock();
      try {
        evicted = stripe.evictLarge(stripe.evictSmall(evicted));
        publish(stripe);
      } finally {
        stripe.unlock();
      }
    }
    free(evicted);
    return evicted != null;
  }

  public record Counts(
      long liveBytes,
      long peakLiveBytes,
      long cachedBytes,
      long largestBytes,
      long misses,
      List<PoolStats.SizeClass> sizeClasses) {}

  /**
   * Reads the counts, and whatever else the reader wants, while no block can pass through a cache.
   */
  public <T> T withAllLocked(Function<Counts, T> reader) {
    Stream.of(stripes).forEach(Stripe::lock);
    try {
      long cached = 0;
      long largest = 0;
      long misses = 0;
      for (Stripe stripe : stripes) {
        publish(stripe);
        cached += stripe.smallBytes + stripe.largeBytes;
        largest = Math.max(largest, stripe.largestBytes());
        misses += stripe.misses;
      }
      long live = publishedBytes.get();
      long peak = peakBytes.accumulateAndGet(live, Math::max);
      return reader.apply(new Counts(live, peak, cached, largest, misses, sizes.snapshot(stripes)));
    } finally {
      for (Stripe stripe : stripes) {
        stripe.unlock();
      }
    }
  }

  public void resetPeaks() {
    withAllLocked(
        counts -> {
          peakBytes.set(counts.liveBytes);
          sizes.resetPeaks();
          return counts;
        });
  }

  private void free(@Nullable Block chain) {
    if (chain != null) {
      heap.freeAll(chain);
    }
  }

  private void countLive(Stripe stripe, long bytes) {
    stripe.drift += bytes;
    if (stripe.drift > stripe.checkedDrift) {
      checkPeak(stripe);
    }
  }

  private void checkPeak(Stripe own) {
    long level = publishedBytes.get() + own.drift;
    long peak = peakBytes.get();
    if (level > peak) {
      // Other stripes may have freed what the published count still includes.
      long sum = publishedBytes.get();
      for (Stripe stripe : stripes) {
        sum += stripe.drift;
      }
      peakBytes.accumulateAndGet(sum, Math::max);
    }
    own.checkedDrift = own.drift;
  }

  private void publish(Stripe stripe) {
    if (stripe.drift != 0) {
      publishedBytes.addAndGet(stripe.drift);
      stripe.drift = 0;
    }
    stripe.checkedDrift = 0;
  }

  private Stripe lockOwn() {
    int home = (int) Thread.currentThread().threadId() & (HOMES.length - 1);
    Stripe stripe = stripes[HOMES[home] & (STRIPES - 1)];
    return stripe.tryLock() ? stripe : moveOn(home);
  }

  private Stripe moveOn(int home) {
    for (int next = HOMES[home] + 1, tries = 1; ; next++, tries++) {
      Stripe stripe = stripes[next & (STRIPES - 1)];
      if (stripe.tryLock()) {
        HOMES[home] = (byte) next;
        return stripe;
      }
      if (tries % STRIPES == 0) {
        Thread.yield();
      }
    }
  }
}
