package dev.sluice.cuda;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.cuda.NativeCalls.Location;
import dev.sluice.internal.Settings;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.NativePool;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import jcuda.driver.CUmemoryPool;
import org.jspecify.annotations.Nullable;

/**
 * A {@code CUmemoryPool} of device or pinned memory, made on first use. Thread-safe.
 *
 * <p>Core frees only what no work uses, and may use new memory on any stream. So the pool has a
 * stream of its own that carries no work, and synchronising that waits for nothing on the device.
 */
final class StreamOrderedPool implements NativePool {
  // A device attribute and the pool attributes, none of which JCuda has.
  private static final int HOST_NUMA_ID = 134;
  private static final int REUSE_ALLOW_INTERNAL_DEPENDENCIES = 3;
  private static final int RELEASE_THRESHOLD = 4;
  private static final int RESERVED_MEM_CURRENT = 5;
  private static final int USED_MEM_CURRENT = 7;

  private record Open(NativeCalls calls, long pool, CudaQueue queue) {}

  private final Gpu gpu;
  private final Supplier<Context> context;
  private final boolean isPinned;
  private final long thresholdBytes;
  private volatile @Nullable Open open;

  StreamOrderedPool(Gpu gpu, Supplier<Context> context, boolean isPinned, long totalBytes) {
    this.gpu = gpu;
    this.context = context;
    this.isPinned = isPinned;
    // The driver's default of 0 gives all idle memory back at every synchronisation.
    this.thresholdBytes = Settings.amount("sluice.cuda.threshold", "100%").applyAsLong(totalBytes);
  }

  Chunk allocate(long bytes) {
    Open it = open();
    long stream = it.queue.value();
    long address = it.calls.allocate("cuMemAllocFromPoolAsync", bytes, it.pool, stream);
    Runnable free = () -> it.calls.callOrLog("cuMemFreeAsync", address, stream);
    try {
      it.calls.call("cuStreamSynchronize", stream);
    } catch (RuntimeException | Error e) {
      free.run();
      throw e;
    }
    return isPinned
        ? CudaChunk.Mapped.at(address, bytes, free)
        : new CudaChunk.OnDevice(context.get(), address, free);
  }

  /** A lost device has no idle bytes, and its statistics can still be read. */
  @Override
  public long idleBytes() {
    Open it = open;
    if (it == null) {
      return 0;
    }
    try {
      long reserved = it.calls.poolAttribute(it.pool, RESERVED_MEM_CURRENT).orElse(0);
      long used = it.calls.poolAttribute(it.pool, USED_MEM_CURRENT).orElse(reserved);
      return Math.max(0, reserved - used);
    } catch (DeviceException | OutOfPoolMemoryException e) {
      return 0;
    }
  }

  @Override
  public void trim() {
    Open it = open;
    if (it != null) {
      it.queue.drain(); // The driver keeps memory whose free the host has not seen end.
      it.calls.callOrLog("cuMemPoolTrimTo", it.pool, 0);
    }
  }

  CUmemoryPool handle() {
    return Handles.with(new CUmemoryPool(), open().pool);
  }

  /** Opens the pool's memory, present and future, to a peer. */
  void allow(int peer) {
    Open it = open();
    it.calls.allowPool(it.pool, peer);
  }

  synchronized void close() {
    Open it = open;
    if (it != null) {
      open = null;
      it.queue.drain();
      it.queue.close();
      it.calls.callOrLog("cuMemPoolDestroy", it.pool);
    }
  }

  private Open open() {
    Open it = open;
    return it != null ? it : create();
  }

  private synchronized Open create() {
    Open it = open;
    if (it != null) {
      return it;
    }
    NativeCalls calls = context.get().calls();
    long pool =
        calls.createPool(
            isPinned
                ? Location.hostNode(Math.max(0, gpu.attribute(HOST_NUMA_ID)))
                : Location.device(gpu.ordinal()));
    try {
      calls.setPoolAttribute(pool, RELEASE_THRESHOLD, thresholdBytes);
      // Else an allocation could wait for the kernels of a library that shares the pool.
      calls.setPoolAttribute(pool, REUSE_ALLOW_INTERNAL_DEPENDENCIES, 0);
      if (isPinned) {
        // A host pool starts with no device's access, where other pinned memory has that of all.
        calls.allowPool(pool, gpu.ordinal());
        IntStream.range(0, Gpu.count())
            .filter(other -> other != gpu.ordinal())
            .forEach(other -> Results.orLog(() -> calls.allowPool(pool, other)));
      }
      it = new Open(calls, pool, CudaQueue.forCopies(context.get()));
    } catch (RuntimeException | Error e) {
      calls.callOrLog("cuMemPoolDestroy", pool);
      throw e;
    }
    open = it;
    return it;
  }
}
