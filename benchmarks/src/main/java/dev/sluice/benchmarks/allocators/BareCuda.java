package dev.sluice.benchmarks.allocators;

import static jcuda.driver.JCudaDriver.CU_MEMHOSTREGISTER_PORTABLE;
import static jcuda.driver.JCudaDriver.cuCtxSetCurrent;
import static jcuda.driver.JCudaDriver.cuCtxSynchronize;
import static jcuda.driver.JCudaDriver.cuMemAlloc;
import static jcuda.driver.JCudaDriver.cuMemFree;
import static jcuda.driver.JCudaDriver.cuMemHostRegister;
import static jcuda.driver.JCudaDriver.cuMemcpy;

import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.internal.ErrnoException;
import dev.sluice.internal.Libc;
import java.io.UncheckedIOException;
import java.lang.foreign.MemorySegment;
import jcuda.Pointer;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUresult;

/** CUDA by hand, through JCuda, in a device's context and on the thread that made this. */
public final class BareCuda implements Allocator, BareCopier {
  private final CUcontext context;

  public BareCuda(Device device) {
    context = device.handle(CUcontext.class);
    makeCurrent();
  }

  /** Lets the calling thread use it too. */
  public void makeCurrent() {
    check(cuCtxSetCurrent(context));
  }

  /** Returns RAM for good, in huge pages like that of Sluice's host pool, and registered whole. */
  public MemorySegment registeredMemory(long bytes) {
    MemorySegment memory;
    try {
      memory = Libc.reserve(bytes);
      Libc.mprotect(memory, Libc.PROT_READ_WRITE);
    } catch (ErrnoException e) {
      throw new UncheckedIOException(e);
    }
    Libc.madvise(memory, Libc.MADV_HUGEPAGE);
    Pointer start = Pointer.to(memory.asSlice(0, 1).asByteBuffer()); // JCuda takes the address.
    check(cuMemHostRegister(start, bytes, CU_MEMHOSTREGISTER_PORTABLE));
    return memory;
  }

  @Override
  public Object allocate(long bytes) {
    CUdeviceptr memory = new CUdeviceptr();
    check(cuMemAlloc(memory, bytes));
    return memory;
  }

  @Override
  public void free(Object handle) {
    check(cuMemFree((CUdeviceptr) handle));
  }

  @Override
  public void upload(MemorySegment from, Lease to) {
    copy(new CUdeviceptr().withByteOffset(from.address()), to.handle(CUdeviceptr.class), to.size());
  }

  @Override
  public void download(Lease from, MemorySegment to) {
    copy(
        from.handle(CUdeviceptr.class),
        new CUdeviceptr().withByteOffset(to.address()),
        from.size());
  }

  @Override
  public void copy(Lease from, Lease to) {
    copy(from.handle(CUdeviceptr.class), to.handle(CUdeviceptr.class), from.size());
  }

  /** With unified addressing the driver knows what each address is, a peer's too. */
  private void copy(CUdeviceptr from, CUdeviceptr to, long bytes) {
    makeCurrent();
    check(cuMemcpy(to, from, bytes));
    check(cuCtxSynchronize());
  }

  public static void check(int result) {
    if (result != CUresult.CUDA_SUCCESS) {
      throw new IllegalStateException(CUresult.stringFor(result));
    }
  }
}
