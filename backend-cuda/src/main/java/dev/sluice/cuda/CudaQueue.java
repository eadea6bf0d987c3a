package dev.sluice.cuda;

import static jcuda.driver.CUresult.CUDA_ERROR_CONTEXT_IS_DESTROYED;
import static jcuda.driver.CUresult.CUDA_ERROR_INVALID_HANDLE;
import static jcuda.driver.CUstream_flags.CU_STREAM_NON_BLOCKING;
import static jcuda.driver.JCudaDriver.CU_STREAM_PER_THREAD;
import static jcuda.driver.JCudaDriver.cuMemsetD8Async;
import static jcuda.driver.JCudaDriver.cuStreamCreate;
import static jcuda.driver.JCudaDriver.cuStreamDestroy;
import static jcuda.driver.JCudaDriver.cuStreamGetCtx;
import static jcuda.driver.JCudaDriver.cuStreamSynchronize;
import static jcuda.driver.JCudaDriver.cuStreamWaitEvent;

import dev.sluice.Region;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceFence;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntSupplier;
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
  private final Events events;

  /** The calls since the last fence. Each runs inside the context. */
  private final List<Runnable> held = new ArrayList<>();

  private long bytesSinceFence;

  private CudaQueue(Context context, CUstream stream, Use use) {
    this.context = context;
    this.stream = stream;
    this.use = use;
    this.events = new Events(context, use != Use.COPIES);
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
    copy(source, target, List.of(Region.of(sourceOffset, targetOffset, bytes)));
  }

  @Override
  public void copy(Chunk source, Chunk target, List<Region> regions) {
    Copies copies = new Copies(context, stream, (CudaChunk) source, (CudaChunk) target);
    held.add(() -> copies.submit(regions));
    for (Region region : regions) {
      bytesSinceFence += region.rows() * region.rowBytes();
    }
  }

  @Override
  public void prefetch(Chunk chunk, long offset, long bytes) {
    int device = context.gpu().ordinal();
    held.add(
        () -> context.callsInside().prefetch(chunk.address() + offset, bytes, device, value()));
    bytesSinceFence += bytes;
  }

  @Override
  public void fill(Chunk target, long offset, long bytes, byte value) {
    CUdeviceptr to = ((CudaChunk) target).pointer(offset);
    hold("cuMemsetD8Async", () -> cuMemsetD8Async(to, value, bytes, stream));
    bytesSinceFence += bytes;
  }

  @Override
  public void waitFor(DeviceFence fence) {
    Events.Event awaited = (Events.Event) fence;
    waitFor(awaited.handle, awaited.bytes);
  }

  @Override
  public void waitForHandle(Object handle) {
    if (!(handle instanceof CUevent event) || Handles.valueOf(event) == 0) {
      throw new IllegalArgumentException(
          "a CUDA fence is a jcuda.driver.CUevent from cuEventCreate, not "
              + (handle instanceof CUevent ? "a null one" : "a " + handle.getClass().getName()));
    }
    waitFor(event, SLEEP_BYTES);
  }

  private void waitFor(CUevent event, long bytes) {
    hold("cuStreamWaitEvent", () -> cuStreamWaitEvent(stream, event, 0));
    bytesSinceFence += Math.min(bytes, SLEEP_BYTES);
  }

  private void hold(String function, IntSupplier call) {
    held.add(() -> Results.check(function, call));
  }

  /** Makes the calls that were held back, all in one entry of the context. */
  private void flush() {
    try {
      if (!held.isEmpty()) {
        context.run(() -> held.forEach(Runnable::run));
      }
    } finally {
      held.clear();
    }
  }

  @Override
  public void handOver() {
    flush();
  }

  @Override
  public DeviceFence fence() {
    return record(false);
  }

  @Override
  public boolean tryFinish() {
    record(true).release();
    return true;
  }

  private Events.Event record(boolean waits) {
    // A kernel may run for any time.
    long bytes = use == Use.COPIES ? bytesSinceFence : SLEEP_BYTES;
    Events.Event event = events.take(bytes >= SLEEP_BYTES);
    try {
      event.bytes = bytes;
      held.add(() -> event.record(stream));
      if (waits) {
        held.add(event::synchronize);
      }
      flush();
    } catch (RuntimeException | Error e) {
      event.release();
      throw e;
    }
    bytesSinceFence = 0;
    return event;
  }

  @Override
  public void drain() {
    held.clear();
    // This fails when the context is beyond repair, and such a context runs nothing more.
    context.callOrLog("cuStreamSynchronize", () -> cuStreamSynchronize(stream));
  }

  @Override
  public void close() {
    events.close();
    if (use != Use.ADOPTED) {
      context.callOrLog("cuStreamDestroy", () -> cuStreamDestroy(stream));
    }
  }
}
