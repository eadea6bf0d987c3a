package dev.sluice.spi;

import dev.sluice.MemoryKind;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/** A device with a copy engine of its own. Thread-safe. */
public interface QueueDriver extends Driver {
  /**
   * Creates a queue for copies and fills, on a copy engine where there is one. Core makes one for
   * each copy that runs at once, up to about thirty, and keeps them. If this runs out of memory,
   * core shares those that it has, so the first must work on a full device.
   */
  CommandQueue createQueue();

  /** Returns whether {@link #createWorkQueue} works. */
  default boolean hasWorkQueues() {
    try {
      createWorkQueue().close();
      return true;
    } catch (UnsupportedOperationException e) {
      return false;
    }
  }

  /** Creates a queue that can run the caller's kernels, and has a {@link CommandQueue#handle}. */
  default CommandQueue createWorkQueue() {
    throw new UnsupportedOperationException("this device runs no kernels");
  }

  /**
   * Adopts the caller's queue.
   *
   * @throws IllegalArgumentException if it has the wrong type or context, or runs out of order
   */
  default CommandQueue adoptQueue(Object handle) {
    throw new UnsupportedOperationException("this device runs no kernels");
  }

  /**
   * Returns a chunk for the caller's device memory, whose offset 0 is {@code offset} in the handle.
   * Releasing it does not free the memory. It has no segment.
   *
   * @throws IllegalArgumentException if it has the wrong type or context, or is too small
   */
  default Chunk wrap(Object handle, long offset, long bytes) {
    throw new UnsupportedOperationException("this device wraps no memory");
  }

  /**
   * Returns the source of pinned or shared memory, or null if there is none. Its chunks are {@link
   * Driver#isMapped mapped}, and this device's queues copy and fill them as their own, also to and
   * from attached memory if they are not {@link DeviceInfo#cpuAddressable}. Core asks once.
   */
  default @Nullable Driver memory(MemoryKind kind) {
    return null;
  }

  /** Returns what locks the {@code PAGEABLE} memory that is about to be attached, if anything. */
  default @Nullable HostRegistrar registrar() {
    return null;
  }

  /** Returns how memory passes to or from another API, if it can. */
  default @Nullable MemoryExchange exchange() {
    return null;
  }

  /** Destroys what an adopted driver has made, after core has released its chunks and queues. */
  default void close() {}

  /**
   * Allocates host memory for staging, which this device's queues reach at full speed. It has a
   * {@link Chunk#segment} that needs no flush.
   */
  Chunk allocatePinned(long bytes);

  /**
   * Makes host memory an end for copies on this device's queues, whose other end is a chunk from
   * {@link #allocate}. Offset 0 of the result is the segment's first byte, whatever its alignment.
   * Core releases the chunk when its copies have ended, and before the pages go away. If this
   * throws {@link dev.sluice.DeviceException} or runs out of memory, core stages that one copy.
   *
   * @throws UnsupportedOperationException if the device can never attach memory of this kind. Core
   *     then stages all copies of that mapping or wrapped segment, or of that whole pool.
   */
  Chunk attach(MemorySegment hostMemory);

  /** Returns the size below which a staged copy costs less than {@link #attach}. */
  default long minAttachBytes() {
    return 0;
  }

  /** Returns whether {@link CommandQueue#fill} can be trusted. If not, core uploads the bytes. */
  default boolean canFill() {
    return true;
  }

  /**
   * Returns whether this device's queues can copy to and from the chunks of another device. Core
   * keeps the answer, and asks again only if this runs out of memory.
   */
  default boolean reaches(Driver peer) {
    return false;
  }
}
