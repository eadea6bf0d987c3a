package dev.sluice.cuda;

import static jcuda.driver.CUevent_flags.CU_EVENT_BLOCKING_SYNC;
import static jcuda.driver.CUevent_flags.CU_EVENT_DISABLE_TIMING;
import static jcuda.driver.JCudaDriver.cuEventCreate;
import static jcuda.driver.JCudaDriver.cuEventDestroy;
import static jcuda.driver.JCudaDriver.cuEventQuery;
import static jcuda.driver.JCudaDriver.cuEventRecord;
import static jcuda.driver.JCudaDriver.cuEventSynchronize;

import dev.sluice.spi.DeviceFence;
import java.util.concurrent.locks.LockSupport;
import jcuda.driver.CUevent;
import jcuda.driver.CUresult;
import jcuda.driver.CUstream;
import org.jspecify.annotations.Nullable;

/**
 * One stream's events, which are recorded again and again. That is safe, since a stream that waits
 * for an event keeps the point that it named at the time. Thread-safe.
 */
final class Events {
  /** A stream holds about as many commands before a launch blocks. */
  private static final int MAX_IDLE = 1024;

  /** Long enough for a burst of short kernels to end together. */
  private static final long PAUSE_NANOS = 20_000;

  private final Context context;
  private final boolean followKernels;

  // Guarded by this object's monitor. The lists are linked, so that a release allocates nothing.
  private @Nullable Event spinning;
  private @Nullable Event sleeping;
  private int idle;
  private boolean isClosed;

  Events(Context context, boolean followKernels) {
    this.context = context;
    this.followKernels = followKernels;
  }

  /** Returns an event that the caller must release. Its waiter sleeps, or else spins. */
  synchronized Event take(boolean sleeps) {
    Event event = sleeps ? sleeping : spinning;
    if (event == null) {
      return new Event(sleeps);
    }
    setFirst(sleeps, event.next);
    idle--;
    event.isIdle = false;
    return event;
  }

  private void setFirst(boolean sleeps, @Nullable Event event) {
    if (sleeps) {
      sleeping = event;
    } else {
      spinning = event;
    }
  }

  private synchronized boolean tryKeep(Event event) {
    if (!event.isIdle && !isClosed && idle < MAX_IDLE) {
      event.next = event.sleeps ? sleeping : spinning;
      setFirst(event.sleeps, event);
      idle++;
      event.isIdle = true;
    }
    return event.isIdle;
  }

  synchronized void close() {
    isClosed = true;
    while (idle > 0) {
      take(spinning == null).destroy();
    }
  }

  /** A fence. */
  final class Event implements DeviceFence {
    final CUevent handle = new CUevent();

    /** How much work lies between this and the fence before. */
    long bytes;

    private final boolean sleeps;
    private boolean exists;
    private boolean isIdle;
    private @Nullable Event next;

    private Event(boolean sleeps) {
      this.sleeps = sleeps;
    }

    /** Runs inside the context, as {@link #synchronize} does. */
    void record(CUstream stream) {
      if (!exists) {
        int flags = CU_EVENT_DISABLE_TIMING | (sleeps ? CU_EVENT_BLOCKING_SYNC : 0);
        Results.check("cuEventCreate", () -> cuEventCreate(handle, flags));
        exists = true;
      }
      Results.check("cuEventRecord", () -> cuEventRecord(handle, stream));
    }

    void synchronize() {
      Results.check("cuEventSynchronize", () -> cuEventSynchronize(handle));
    }

    @Override
    public void await() {
      context.run(this::synchronize);
    }

    /** Most kernels have ended by the time that a watcher gets to them, or do a moment later. */
    @Override
    public void awaitOnWorker() {
      context.runOnWorker(
          () -> {
            if (!followKernels) {
              synchronize();
            } else if (!hasPassed()) {
              LockSupport.parkNanos(PAUSE_NANOS);
              if (!hasPassed()) {
                synchronize();
              }
            }
          });
    }

    private boolean hasPassed() {
      int result = Results.of(() -> cuEventQuery(handle));
      if (result != CUresult.CUDA_ERROR_NOT_READY) {
        Results.check("cuEventQuery", result);
      }
      return result == CUresult.CUDA_SUCCESS;
    }

    @Override
    public Object nativeHandle() {
      return Handles.with(new CUevent(), Handles.valueOf(handle));
    }

    @Override
    public void release() {
      if (exists && !tryKeep(this)) {
        destroy();
      }
    }

    private void destroy() {
      exists = false;
      context.callOrLog("cuEventDestroy", () -> cuEventDestroy(handle));
    }
  }
}
