package dev.sluice;

import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;

/**
 * One pool on one piece of hardware, written {@code cuda:1} or {@code host:0}. It keeps the memory
 * of closed buffers for the next ones until it is {@linkplain #trim trimmed}. Thread-safe.
 */
public interface Device {
  /** What kind of hardware is behind a device. */
  enum Type {
    /** The host, the disk, or a GPU API that its driver implements on the CPU. */
    CPU,
    /** A GPU that shares the host's RAM. */
    INTEGRATED_GPU,
    /** A GPU with memory of its own. */
    DISCRETE_GPU
  }

  /**
   * Returns the device with an id such as {@code cuda:1} or {@code cuda:1/pinned}. A pool's name
   * alone means its device 0.
   *
   * @throws IllegalArgumentException if the text is no device id
   * @throws PoolUnavailableException if this machine has no such device
   */
  static Device of(String id) {
    for (MemoryKind kind : MemoryKind.values()) {
      String suffix = "/" + kind.name();
      int at = id.indexOf('/');
      if (at >= 0 && id.substring(at).strip().equalsIgnoreCase(suffix)) {
        return of(id.substring(0, at)).memory(kind);
      }
    }
    String[] parts = id.strip().split(":", -1);
    if (parts.length == 1 || (parts.length == 2 && parts[1].matches("[0-9]{1,9}"))) {
      for (Pool pool : Pool.values()) {
        if (pool.name().equalsIgnoreCase(parts[0])) {
          return pool.device(parts.length == 1 ? 0 : Integer.parseInt(parts[1]));
        }
      }
    }
    throw new IllegalArgumentException(
        "'%s' is not a device: write POOL or POOL:INDEX, where POOL is one of %s"
            .formatted(id, Arrays.stream(Pool.values()).map(Pool::id).toList()));
  }

  /** Returns the kind of memory. */
  Pool pool();

  /** Returns the pool and index, as in {@code cuda:1}. */
  String id();

  /** Returns the driver's name for the hardware. */
  String name();

  /** Returns the driver's version in its own words, or an empty text on the host and the disk. */
  String driverVersion();

  /** Returns what kind of hardware this is. */
  Type type();

  /** Returns the capacity. On the host it honours the container's memory limit. */
  long totalBytes();

  /** Returns the bytes that the driver or the OS could still give; an estimate on some drivers. */
  long freeBytes();

  /** Returns the size of the largest buffer that the driver allows. */
  long maxAllocationBytes();

  /** Returns whether {@link Lease#segment} works on this device's buffers. */
  boolean isCpuAddressable();

  /**
   * Allocates a buffer with unspecified contents, which the caller must close. It is aligned to 64
   * bytes on the host and the disk, and to at least 256 on the others.
   *
   * @throws IllegalArgumentException if the size is negative
   * @throws OutOfPoolMemoryException if the limit or the driver refuses
   */
  Buffer allocate(long bytes);

  /**
   * Allocates with at least the given alignment, a power of two up to 1 GiB. It applies to the
   * address, or to {@link Lease#offset} where the driver hides addresses.
   */
  Buffer allocate(long bytes, long alignment);

  /**
   * Allocates as {@link #allocate(long)} does, but returns empty where that would wait for pending
   * blocks, call a reclaimer, compact, spill or collect garbage.
   */
  Optional<Buffer> tryAllocate(long bytes);

  /**
   * Returns whether {@link #reserve} works: on the host under Linux, and on CUDA devices with
   * virtual memory.
   */
  boolean canReserve();

  /**
   * Reserves addresses for a buffer that grows in place, which the caller must close. It holds no
   * memory until {@link Buffer#commit}, and never moves.
   *
   * @throws UnsupportedOperationException unless {@link #canReserve}
   * @throws OutOfPoolMemoryException if there is no such range of addresses
   */
  Buffer reserve(long maxBytes);

  /** Allocates a buffer of zeros. */
  Buffer allocateZeroed(long bytes);

  /**
   * Adopts memory that the caller already has on this GPU, as {@link Buffer#wrap} does on the host.
   * Wrap a range once and slice it: Sluice cannot see that two wrapped ranges overlap.
   *
   * @param handle what {@link Lease#handle} would give for it
   * @param offset where the bytes start in the handle
   * @throws UnsupportedOperationException on the host and the disk
   */
  Buffer wrap(Object handle, long offset, long bytes, Runnable release);

  /** Returns the kind of memory that this device allocates. */
  MemoryKind kind();

  /** Returns whether {@link #memory} has a kind. The host and the disk have only their own. */
  boolean supports(MemoryKind kind);

  /**
   * Returns the same hardware as a device that allocates another kind of memory, written {@code
   * cuda:0/pinned}. It has its own pool, counts and limit. CUDA's shared memory counts against the
   * GPU's limit too.
   *
   * @throws UnsupportedOperationException if the hardware or its driver lacks the kind
   */
  Device memory(MemoryKind kind);

  /**
   * Returns whether each buffer comes from the driver's own pool, as with {@code
   * sluice.cuda.allocator=native}. Such a buffer never moves, spills or sleeps, and its memory is
   * reused only once its work has ended.
   */
  boolean usesDriverPool();

  /** Returns whether {@link #createQueue} works: on every GPU, and not on the host or the disk. */
  boolean hasQueues();

  /**
   * Creates a queue for kernels, which the caller must close.
   *
   * @throws UnsupportedOperationException on the host and the disk
   */
  WorkQueue createQueue();

  /**
   * Adopts the caller's own queue of this device's context, which must outlive the result.
   *
   * @param handle a {@code CUstream}, an in-order {@code cl_command_queue}, or a {@code
   *     ComputeQueue}
   */
  WorkQueue adoptQueue(Object handle);

  /**
   * Returns a fence for work that the caller has already submitted in this device's context. Queues
   * and copies wait for it on the device. An event may be reused or released once this returns; a
   * semaphore must outlive the fence's end.
   *
   * @param handle a recorded {@code CUevent}, a flushed {@code cl_event}, or a {@code
   *     SemaphorePoint}
   * @throws IllegalArgumentException if it has another type, or is null inside
   * @throws UnsupportedOperationException on the host and the disk
   */
  Fence adoptFence(Object handle);

  /** Returns the route that copies from this device's own buffers to the target's take. */
  Route routeTo(Device target);

  /** Returns a snapshot of this device's counts. */
  PoolStats stats();

  /** Sets every peak of {@link #stats} to its present level. */
  void resetPeaks();

  /** Returns who holds the live bytes, largest first. It takes time in proportion to the blocks. */
  List<Holder> holders();

  /**
   * Caps {@link PoolStats#reservedBytes}, and gives back idle memory above the new cap. Live
   * buffers are never taken away. The default is {@link #totalBytes}; {@code Long.MAX_VALUE}
   * restores it.
   */
  void setLimit(long reservedBytes);

  /** Gives back all memory that no live block needs, after the transfers on closed ones end. */
  void trim();

  /** Trims only until at most the given bytes are reserved, if live blocks allow. */
  void trim(long keepBytes);

  /** Compacts as {@link #compact()} does, but moves at most the given bytes. */
  void compact(long mostBytes);

  /** Adds a callback that is asked for memory before Sluice compacts, spills or fails. */
  Subscription addReclaimer(Reclaimer reclaimer);

  /** Adds a listener for changes of pressure. It runs on one of Sluice's threads; keep it brief. */
  Subscription onPressure(Consumer<Pressure> listener);

  /** Moves live blocks together, except those in use, and then trims. Handles stay valid. */
  void compact();

  /**
   * Returns one of the binding's objects for this device, such as its {@code cl_context}. Sluice
   * owns it.
   *
   * @throws IllegalArgumentException if the device has none of that type; it names those it has
   */
  <T> T handle(Class<T> type);
}
