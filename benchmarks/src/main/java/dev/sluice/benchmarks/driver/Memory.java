package dev.sluice.benchmarks.driver;

import static dev.sluice.benchmarks.allocators.BareCuda.check;
import static jcuda.driver.CUstream_flags.CU_STREAM_NON_BLOCKING;
import static jcuda.driver.JCudaDriver.cuCtxSynchronize;
import static jcuda.driver.JCudaDriver.cuMemAllocAsync;
import static jcuda.driver.JCudaDriver.cuMemFreeAsync;
import static jcuda.driver.JCudaDriver.cuMemsetD8;
import static jcuda.driver.JCudaDriver.cuStreamCreate;
import static jcuda.driver.JCudaDriver.cuStreamSynchronize;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.benchmarks.allocators.BareCuda;
import java.util.List;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUstream;

/** One block of device memory at a time, from Sluice or from the driver's default pool. */
interface Memory {
  /** Returns {@link DriverSuite#SLUICE} or {@link DriverSuite#BARE}. */
  String side();

  /** Takes a block, which any stream may use once this returns. */
  void take(long bytes);

  /** Frees the block, and takes one of the same size from what the pool has kept. */
  void retake(long bytes);

  /** Writes the block's last byte and waits, so that memory which is not there gets no figure. */
  void touch(long bytes);

  /** Frees the block, and leaves the pool with nothing. */
  void giveBack();

  /** Returns both sides, for the calling thread. */
  static List<Memory> on(Device device) {
    new BareCuda(device).makeCurrent();
    return List.of(new Pooled(device), new Bare());
  }

  static CUstream newStream() {
    CUstream stream = new CUstream();
    check(cuStreamCreate(stream, CU_STREAM_NON_BLOCKING));
    return stream;
  }

  private static void write(CUdeviceptr block, long offset) {
    check(cuMemsetD8(block.withByteOffset(offset), (byte) 1, 1));
    check(cuCtxSynchronize());
  }

  final class Pooled implements Memory {
    private final Device device;
    private Buffer block;

    private Pooled(Device device) {
      this.device = device;
      block = device.allocate(0);
    }

    @Override
    public String side() {
      return DriverSuite.SLUICE;
    }

    @Override
    public void take(long bytes) {
      block.close();
      block = device.allocate(bytes);
    }

    @Override
    public void retake(long bytes) {
      take(bytes);
    }

    @Override
    public void touch(long bytes) {
      try (Lease lease = block.lease()) {
        write(lease.handle(CUdeviceptr.class), bytes - 1);
      }
    }

    @Override
    public void giveBack() {
      block.close();
      device.trim();
      if (device.stats().reservedBytes() != 0) {
        throw new IllegalStateException(device.id() + " has kept memory through a trim");
      }
    }
  }

  /** The default pool keeps what is freed until the next synchronisation, and no longer. */
  final class Bare implements Memory {
    private final CUstream stream = newStream();
    private final CUdeviceptr block = new CUdeviceptr();

    private Bare() {}

    @Override
    public String side() {
      return DriverSuite.BARE;
    }

    @Override
    public void take(long bytes) {
      check(cuMemAllocAsync(block, bytes, stream));
      check(cuStreamSynchronize(stream));
    }

    @Override
    public void retake(long bytes) {
      check(cuMemFreeAsync(block, stream));
      check(cuMemAllocAsync(block, bytes, stream));
    }

    @Override
    public void touch(long bytes) {
      check(cuStreamSynchronize(stream));
      write(block, bytes - 1);
    }

    @Override
    public void giveBack() {
      check(cuMemFreeAsync(block, stream));
      check(cuStreamSynchronize(stream));
    }
  }
}
