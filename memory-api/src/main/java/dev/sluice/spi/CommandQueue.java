package dev.sluice.spi;

import dev.sluice.Region;
import java.util.List;

/**
 * Ordered work on a device: each command sees the writes of those before it. Commands may be held
 * back until the next {@link #fence}. One thread at a time calls a queue, but not always the same.
 */
public interface CommandQueue {
  /**
   * Queues a copy between ranges that do not overlap, of any size and alignment. One chunk is this
   * device's own memory; the other is too, or is its pinned or attached memory, or belongs to a
   * peer that it {@linkplain QueueDriver#reaches reaches}.
   */
  void copy(Chunk source, long sourceOffset, Chunk target, long targetOffset, long bytes);

  /**
   * Queues copies of regions, by the driver's rectangle or multi-region copy where it has one. No
   * region is empty, and no byte is written twice, or both read and written.
   */
  default void copy(Chunk source, Chunk target, List<Region> regions) {
    for (Region region : regions) {
      for (long row = 0; row < region.rows(); row++) {
        copy(
            source,
            region.sourceOffset() + row * region.sourceStride(),
            target,
            region.targetOffset() + row * region.targetStride(),
            region.rowBytes());
      }
    }
  }

  /** Queues making a range of shared memory resident on the device, if the driver migrates it. */
  default void prefetch(Chunk chunk, long offset, long bytes) {}

  /** Queues a fill of this device's own memory. Offset and size are multiples of 4. */
  void fill(Chunk target, long offset, long bytes, byte value);

  /**
   * Makes later commands wait, on the device, for a fence of any queue of the same device. Core
   * keeps that fence open until the next {@link #fence} returns.
   */
  void waitFor(DeviceFence fence);

  /**
   * Makes later commands wait, on the device, for the caller's own event.
   *
   * @throws IllegalArgumentException if it has the wrong type
   */
  default void waitForHandle(Object handle) {
    throw new UnsupportedOperationException("this device has no events");
  }

  /** Sends the commands queued so far to the device, and returns the point after them. */
  DeviceFence fence();

  /**
   * Sends the commands queued so far and waits for their end, where that costs less than a fence.
   * Otherwise it does nothing, and returns false.
   */
  default boolean tryFinish() {
    return false;
  }

  /**
   * Called after another method of this queue has thrown: returns when no command queued so far can
   * touch memory any more, by waiting for them or dropping them. It never throws.
   */
  void drain();

  /**
   * Of a work queue: makes what the caller submits next run after, and see the writes of, all that
   * was queued or waited for so far. A later {@link #fence} covers the caller's work too. Fences
   * passed to {@link #waitFor} may be released once this returns.
   */
  default void handOver() {}

  /** Of a work queue: returns the binding's own object. */
  default Object handle() {
    throw new UnsupportedOperationException("this queue has no handle");
  }

  /** Frees what the queue holds, once all its fences are released. An adopted queue lives on. */
  default void close() {}
}
