package dev.sluice.benchmarks.kernels;

import static dev.sluice.benchmarks.allocators.BareCuda.check;
import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.util.Objects.requireNonNull;
import static jcuda.driver.JCudaDriver.cuCtxPopCurrent;
import static jcuda.driver.JCudaDriver.cuCtxPushCurrent;
import static jcuda.driver.JCudaDriver.cuLaunchKernel;
import static jcuda.driver.JCudaDriver.cuModuleGetFunction;
import static jcuda.driver.JCudaDriver.cuModuleLoadData;

import dev.sluice.Lease;
import dev.sluice.WorkQueue;
import dev.sluice.testkit.QueueConformance;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.function.IntSupplier;
import jcuda.Pointer;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUfunction;
import jcuda.driver.CUmodule;
import jcuda.driver.CUstream;

/** The kernels of {@code kernels.ptx} in one context, with which they end. Thread-safe. */
public final class CudaKernels implements QueueConformance.Kernel {
  /** So few that a copy of 4 MiB takes milliseconds, and a missing wait shows as wrong bytes. */
  private static final int THREADS = 64;

  private final CUcontext context;
  private final CUfunction copy = new CUfunction();
  private final CUfunction spin = new CUfunction();

  public CudaKernels(CUcontext context) {
    this.context = context;
    CUmodule module = new CUmodule();
    call(() -> cuModuleLoadData(module, source()));
    call(() -> cuModuleGetFunction(copy, module, "sluice_copy"));
    call(() -> cuModuleGetFunction(spin, module, "sluice_spin"));
  }

  private static String source() {
    try (InputStream in = requireNonNull(CudaKernels.class.getResourceAsStream("kernels.ptx"))) {
      return new String(in.readAllBytes(), US_ASCII);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Makes a driver call with the context current, and throws if it fails. It must not park. */
  public void call(IntSupplier call) {
    check(cuCtxPushCurrent(context));
    int result;
    try {
      result = call.getAsInt();
    } finally {
      cuCtxPopCurrent(new CUcontext());
    }
    check(result);
  }

  @Override
  public void copy(WorkQueue queue, Lease from, Lease to) {
    copy(
        queue.handle(CUstream.class),
        from.handle(CUdeviceptr.class),
        to.handle(CUdeviceptr.class),
        from.size());
  }

  public void copy(CUstream stream, CUdeviceptr from, CUdeviceptr to, long bytes) {
    launch(copy, THREADS, stream, Pointer.to(Pointer.to(to), Pointer.to(from), word(bytes)));
  }

  public void spin(CUstream stream, Duration time) {
    launch(spin, 1, stream, Pointer.to(word(time.toNanos())));
  }

  private void launch(CUfunction kernel, int threads, CUstream stream, Pointer arguments) {
    call(() -> cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, stream, arguments, null));
  }

  private static Pointer word(long value) {
    return Pointer.to(new long[] {value});
  }
}
