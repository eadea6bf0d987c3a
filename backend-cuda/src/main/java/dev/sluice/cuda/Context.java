package dev.sluice.cuda;

import static java.lang.System.Logger.Level.WARNING;
import static jcuda.driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_PITCH;
import static jcuda.driver.CUresult.CUDA_SUCCESS;
import static jcuda.driver.JCudaDriver.cuCtxGetDevice;
import static jcuda.driver.JCudaDriver.cuCtxPopCurrent;
import static jcuda.driver.JCudaDriver.cuCtxPushCurrent;
import static jcuda.driver.JCudaDriver.cuCtxSetCurrent;
import static jcuda.driver.JCudaDriver.cuDevicePrimaryCtxRetain;
import static jcuda.driver.JCudaDriver.cuMemGetInfo;

import dev.sluice.DeviceException;
import java.util.function.IntSupplier;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdevice;
import org.jspecify.annotations.Nullable;

/**
 * A context, and the only way into it. Thread-safe.
 *
 * <p>The current context and the capture mode belong to the OS thread, and a virtual thread may
 * change its carrier wherever it blocks. So the context is pushed and popped round a lambda that
 * takes no lock, logs nothing and does no I/O. Blocking inside the driver is safe: a native frame
 * holds the carrier. An entry costs four calls, so calls that belong together share one.
 */
final class Context {
  /** The context that a thread of core's has made current for good. */
  private static final ThreadLocal<@Nullable Context> BOUND = new ThreadLocal<>();

  private final Gpu gpu;
  private final CUcontext handle;
  private final CaptureMode mode;
  private final NativeCalls calls;
  private final NativeCalls callsInside;
  private final int maxPitch;

  private Context(Gpu gpu, CUcontext handle) {
    this.gpu = gpu;
    this.handle = handle;
    this.mode = new CaptureMode(gpu.library());
    this.calls = new NativeCalls(gpu.library(), this);
    this.callsInside = new NativeCalls(gpu.library(), null);
    this.maxPitch = gpu.attribute(CU_DEVICE_ATTRIBUTE_MAX_PITCH);
  }

  /** Retains, for good, the context that the CUDA runtime and every framework share. */
  static Context primary(Gpu gpu) {
    CUcontext handle = new CUcontext();
    CUdevice device = gpu.handle();
    Results.check(
        "cuDevicePrimaryCtxRetain",
        new CaptureMode(gpu.library()).relaxed(() -> cuDevicePrimaryCtxRetain(handle, device)));
    return new Context(gpu, handle);
  }

  /** Enters the application's context, which stays the application's. */
  static Context adopt(DriverLibrary library, CUcontext callers) {
    CUcontext handle = Handles.with(new CUcontext(), Handles.valueOf(callers));
    if (Handles.valueOf(handle) == 0) {
      throw new IllegalArgumentException("the CUcontext is null");
    }
    CUdevice device = new CUdevice();
    try {
      Results.check(
          "cuCtxGetDevice",
          resultIn(handle, new CaptureMode(library), () -> cuCtxGetDevice(device)));
    } catch (DeviceException e) {
      throw new IllegalArgumentException("the CUcontext cannot be used: " + e.getMessage(), e);
    }
    return new Context(new Gpu(library, (int) Handles.valueOf(device)), handle);
  }

  Gpu gpu() {
    return gpu;
  }

  CUcontext handle() {
    return handle;
  }

  long value() {
    return Handles.valueOf(handle);
  }

  NativeCalls calls() {
    return calls;
  }

  /** Returns the same calls, for a lambda that {@link #run} has already taken into the context. */
  NativeCalls callsInside() {
    return callsInside;
  }

  /** Returns the longest stride of a two-dimensional copy. */
  int maxPitch() {
    return maxPitch;
  }

  long freeBytes() {
    long[] free = {0};
    long[] total = {0};
    call("cuMemGetInfo", () -> cuMemGetInfo(free, total));
    return free[0];
  }

  /** Makes a call in this context, and throws if it fails. */
  void call(String function, IntSupplier call) {
    Results.check(function, resultOf(call));
  }

  /** Enters this context once for several calls, which check their own results. */
  void run(Runnable calls) {
    call(
        "a call",
        () -> {
          calls.run();
          return CUDA_SUCCESS;
        });
  }

  /** Does so on a thread of core's own, which stays in the context. */
  void runOnWorker(Runnable calls) {
    if (BOUND.get() != this) {
      BOUND.remove();
      Results.check("cuCtxSetCurrent", () -> cuCtxSetCurrent(handle));
      if (mode.tryRelax()) {
        BOUND.set(this);
      }
    }
    calls.run();
  }

  /** Makes a call that cleans up, and whose failure therefore nobody could act on. */
  void callOrLog(String function, IntSupplier call) {
    Results.orLog(() -> call(function, call));
  }

  /**
   * Makes a call in this context, and leaves the thread's own context and capture mode as they
   * were.
   */
  int resultOf(IntSupplier call) {
    return resultIn(handle, mode, call);
  }

  private static int resultIn(CUcontext handle, CaptureMode mode, IntSupplier call) {
    CUcontext popped = new CUcontext();
    IntSupplier pop = () -> cuCtxPopCurrent(popped);
    Results.check("cuCtxPushCurrent", () -> cuCtxPushCurrent(handle));
    try {
      return mode.relaxed(call);
    } finally {
      // Throwing would lose whatever the call has just created.
      int result = Results.of(pop);
      if (result != CUDA_SUCCESS) {
        Results.LOG.log(WARNING, Results.describe("cuCtxPopCurrent", result));
      }
    }
  }
}
