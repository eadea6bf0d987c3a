package dev.sluice.cuda;

import static jcuda.driver.CUevent_flags.CU_EVENT_BLOCKING_SYNC;
import static jcuda.driver.CUevent_flags.CU_EVENT_DISABLE_TIMING;
import static jcuda.driver.CUmemorytype.CU_MEMORYTYPE_UNIFIED;
import static jcuda.driver.CUresult.CUDA_ERROR_CONTEXT_IS_DESTROYED;
import static jcuda.driver.CUresult.CUDA_ERROR_INVALID_HANDLE;
import static jcuda.driver.CUresult.CUDA_ERROR_INVALID_VALUE;
import static jcuda.driver.CUresult.CUDA_SUCCESS;
import static jcuda.driver.CUstream_flags.CU_STREAM_NON_BLOCKING;
import static jcuda.driver.JCudaDriver.CU_STREAM_PER_THREAD;
import static jcuda.driver.JCudaDriver.cuEventCreate;
import static jcuda.driver.JCudaDriver.cuEventDestroy;
import static jcuda.driver.JCudaDriver.cuEventRecord;
import static jcuda.driver.JCudaDriver.cuEventSynchronize;
import static jcuda.driver.JCudaDriver.cuMemcpy2DAsync;
import static jcuda.driver.JCudaDriver.cuMemcpyAsync;
import static jcuda.driver.JCudaDriver.cuMemcpyPeerAsync;
import static jcuda.driver.JCudaDriver.cuMemsetD8Async;
import static jcuda.driver.JCudaDriver.cuStreamCreate;
import static jcuda.driver.JCudaDriver.cuStreamDestroy;
import static jcuda.driver.JCudaDriver.cuStreamGetCtx;
import static jcuda.driver.JCudaDriver.cuStreamSynchronize;
import static jcuda.driver.JCudaDriver.cuStreamWaitEvent;

import dev.sluice.Region;
import dev.sluice.cuda.CudaChunk.Local;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceFence;
import java.util.List;
import jcuda.driver.CUDA_MEMCPY2D;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUevent;
import jcuda.driver.CUstream;

/** A stream. One made here neither waits for the application's default stream nor holds it up. */
final class CudaQueue implements CommandQueue {
  /**
   * A waiter spins for less work than this, about 200 µs over PCIe 4, of which being woken by an
   * interrupt would be a good part. For more it sleeps, and leaves its core to the reading of
   * files.
   */
  private static final long SLEEP_BYTES = 4 * Sizes.MIB;

  private enum Use {
    COPIES,
    WORK,
    ADOPTED
  }

  private final Context context;
  private final CUstream stream;
  private final Use use;
  private long bytesSinceFence;

  private CudaQueue(Context context, CUstream stream, Use use) {
    this.context = context;
    this.stream = stream;
    this.use = use;
  }

  static CudaQueue forCopies(Context context) {
    return create(context, Use.COPIES);
  }

  static CudaQueue forWork(Context context) {
    return create(context, Use.WORK);
  }

  private static CudaQueue create(Context context, Use use) {
    CUstream stream = new CUstream();
    context.call("cuStreamCreate", () -> cuStreamCreate(stream, CU_STREAM_NON_BLOCKING));
    return new CudaQueue(context, stream, use);
  }

  static CudaQueue adopt(Context context, Object handle) {
    if (!(handle instanceof CUstream callers)) {
      throw new IllegalArgumentException(
          "a CUDA queue is a jcuda.driver.CUstream, not a " + handle.getClass().getName());
    }
    if (callers.equals(CU_STREAM_PER_THREAD)) {
      throw new IllegalArgumentException(
          "CU_STREAM_PER_THREAD is another stream on each thread; adopt one from cuStreamCreate");
    }
    CUstream stream = Handles.with(new CUstream(), Handles.valueOf(callers));
    CUcontext owner = new CUcontext();
    int result = context.resultOf(() -> cuStreamGetCtx(stream, owner));
    if (result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_CONTEXT_IS_DESTROYED) {
      throw new IllegalArgumentException("the CUstream has been destroyed");
    }
    Results.check("cuStreamGetCtx", result);
    if (!owner.equals(context.handle())) {
      throw new IllegalArgumentException(
          "the CUstream belongs to another context; pass that one to Pool.CUDA.adopt first");
    }
    return new CudaQueue(context, stream, Use.ADOPTED);
  }

  long value() {
    return Handles.valueOf(stream);
  }

  @Override
  public Object handle() {
    return Handles.with(new CUstream(), value());
  }

  @Override
  public void copy(Chunk source, long sourceOffset, Chunk target, long targetOffset, long bytes) {
    CUdeviceptr from = ((CudaChunk) source).pointer(sourceOffset);
    CUdeviceptr to = ((CudaChunk) target).pointer(targetOffset);
    if (source instanceof Local a
        && target instanceof Local b
        && a.context().value() != b.context().value()) {
      CUcontext fromContext = a.context().handle();
      CUcontext toContext = b.context().handle();
      context.call(
          "cuMemcpyPeerAsync",
          () -> cuMemcpyPeerAsync(to, toContext, from, fromContext, bytes, stream));
    } else {
      context.call("cuMemcpyAsync", () -> cuMemcpyAsync(to, from, bytes, stream));
    }
    bytesSinceFence += bytes;
  }

  @Override
  public void copy(Chunk source, Chunk target, List<Region> regions) {
    for (Region region : regions) {
      long rowBytes = region.rowBytes();
      if (region.rows() == 1
          || (region.sourceStride() == rowBytes && region.targetStride() == rowBytes)) {
        copy(
            source, region.sourceOffset(), target, region.targetOffset(), region.rows() * rowBytes);
      } else if (!tryRectangle((CudaChunk) source, (CudaChunk) target, region)) {
        CommandQueue.super.copy(source, target, List.of(region));
      }
    }
  }

  /** The driver has a longest pitch, and within a device may refuse one that it did not choose. */
  private boolean tryRectangle(CudaChunk source, CudaChunk target, Region region) {
    if (Math.max(region.sourceStride(), region.targetStride()) > context.maxPitch()) {
      return false;
    }
    CUDA_MEMCPY2D rows = new CUDA_MEMCPY2D();
    rows.srcMemoryType = CU_MEMORYTYPE_UNIFIED;
    rows.srcDevice = source.pointer(region.sourceOffset());
    rows.srcPitch = region.sourceStride();
    rows.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
    rows.dstDevice = target.pointer(region.targetOffset());
    rows.dstPitch = region.targetStride();
    rows.WidthInBytes = region.rowBytes();
    rows.Height = region.rows();
    int result = context.resultOf(() -> cuMemcpy2DAsync(rows, stream));
    if (result == CUDA_ERROR_INVALID_VALUE) {
      return false;
    }
    Results.check("cuMemcpy2DAsync", result);
    bytesSinceFence += region.rows() * region.rowBytes();
    return true;
  }

  @Override
  public void prefetch(Chunk chunk, long offset, long bytes) {
    context.calls().prefetch(chunk.address() + offset, bytes, context.gpu().ordinal(), value());
    bytesSinceFence += bytes;
  }

  @Override
  public void fill(Chunk target, long offset, long bytes, byte value) {
    CUdeviceptr to = ((CudaChunk) target).pointer(offset);
    context.call("cuMemsetD8Async", () -> cuMemsetD8Async(to, value, bytes, stream));
    bytesSinceFence += bytes;
  }

  @Override
  public void waitFor(DeviceFence fence) {
    Event awaited = (Event) fence;
    CUevent event = awaited.handle;
    context.call("cuStreamWaitEvent", () -> cuStreamWaitEvent(stream, event, 0));
    bytesSinceFence += Math.min(awaited.bytes, SLEEP_BYTES);
  }

  @Override
  public DeviceFence fence() {
    if (use != Use.COPIES) {
      bytesSinceFence = SLEEP_BYTES; // A kernel may run for any time.
    }
    int flags =
        CU_EVENT_DISABLE_TIMING | (bytesSinceFence < SLEEP_BYTES ? 0 : CU_EVENT_BLOCKING_SYNC);
    CUevent handle = new CUevent();
    Event event = new Event(context, handle, bytesSinceFence);
    context.call("cuEventCreate", () -> cuEventCreate(handle, flags));
    try {
      context.call("cuEventRecord", () -> cuEventRecord(handle, stream));
    } catch (RuntimeException | Error e) {
      event.release();
      throw e;
    }
    bytesSinceFence = 0;
    return event;
  }

  @Override
  public void drain() {
    // This fails when the context is beyond repair, and such a context runs nothing more.
    context.callOrLog("cuStreamSynchronize", () -> cuStreamSynchronize(stream));
  }

  @Override
  public void close() {
    if (use != Use.ADOPTED) {
      context.callOrLog("cuStreamDestroy", () -> cuStreamDestroy(stream));
    }
  }

  /** A fence, and how much work lies between it and the one before. */
  private static final class Event implements DeviceFence {
    private final Context context;
    private final CUevent handle;
    private final long bytes;
    private boolean isDestroyed;

    Event(Context context, CUevent handle, long bytes) {
      this.context = context;
      this.handle = handle;
      this.bytes = bytes;
    }

    @Override
    public void await() {
      context.call("cuEventSynchronize", () -> cuEventSynchronize(handle));
    }

    @Override
    public void release() {
      if (!isDestroyed) {
        context.callOrLog("cuEventDestroy", this::destroy);
      }
    }

    private int destroy() {
      int result = cuEventDestroy(handle);
      isDestroyed = result == CUDA_SUCCESS;
      return result;
    }
  }
}
