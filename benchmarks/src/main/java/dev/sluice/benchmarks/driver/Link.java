package dev.sluice.benchmarks.driver;

import static dev.sluice.benchmarks.allocators.BareCuda.check;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static jcuda.driver.JCudaDriver.cuCtxSynchronize;
import static jcuda.driver.JCudaDriver.cuMemAlloc;
import static jcuda.driver.JCudaDriver.cuMemFree;
import static jcuda.driver.JCudaDriver.cuMemFreeHost;
import static jcuda.driver.JCudaDriver.cuMemHostAlloc;
import static jcuda.driver.JCudaDriver.cuMemcpyAsync;
import static jcuda.driver.JCudaDriver.cuMemcpyDtoH;
import static jcuda.driver.JCudaDriver.cuMemsetD8;
import static jcuda.driver.JCudaDriver.cuStreamDestroy;
import static jcuda.driver.JCudaDriver.cuStreamSynchronize;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Fence;
import dev.sluice.Lease;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;
import dev.sluice.Staging;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import jcuda.Pointer;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUstream;

/**
 * A source of ones and a target of zeros for each direction between the host and a GPU. The host's
 * pages are resident, and no copy has used them. Each copy returns when its bytes have arrived.
 */
interface Link extends AutoCloseable {
  void upload();

  void download();

  void both();

  /** Returns the last byte of the upload's target, or of the download's. */
  byte lastByte(boolean ofUpload);

  @Override
  void close();

  final class Pooled implements Link {
    private final Device host;
    private final Buffer source;
    private final Buffer uploaded;
    private final Buffer onDevice;
    private final Buffer downloaded;

    Pooled(Device device, long bytes, boolean isPinned) {
      host = isPinned ? device.memory(MemoryKind.PINNED) : Pool.HOST.device(0);
      // A process sets its staging ring up once, so that is no part of a buffer's first copy.
      try (Buffer here = Pool.HOST.allocate(bytes);
          Buffer there = device.allocate(bytes)) {
        here.copyTo(there, Staging.FORCE);
        there.copyTo(here, Staging.FORCE);
      }
      source = filled(host, bytes, 1);
      uploaded = filled(device, bytes, 0);
      onDevice = filled(device, bytes, 1);
      downloaded = filled(host, bytes, 0);
    }

    private static Buffer filled(Device device, long bytes, int value) {
      Buffer buffer = device.allocate(bytes);
      buffer.fill((byte) value);
      try (Lease _ = buffer.lease()) { // Waits for the fill.
        return buffer;
      }
    }

    @Override
    public void upload() {
      source.copyTo(uploaded);
    }

    @Override
    public void download() {
      onDevice.copyTo(downloaded);
    }

    @Override
    public void both() {
      Fence up = source.copyToAsync(uploaded);
      onDevice.copyToAsync(downloaded).await();
      up.await();
    }

    @Override
    public byte lastByte(boolean ofUpload) {
      byte[] last = {0};
      (ofUpload ? uploaded : downloaded).readArray(source.size() - 1, last);
      return last[0];
    }

    @Override
    public void close() {
      List.of(source, uploaded, onDevice, downloaded).forEach(Buffer::close);
      if (host.pool() == Pool.HOST) {
        host.trim(); // Or the next link would get pages that are registered already.
      }
    }
  }

  /** For the thread on which the device's context is current. */
  final class Bare implements Link {
    private final Deque<Runnable> cleanUp = new ArrayDeque<>();
    private final long bytes;
    private final CUstream up = stream();
    private final CUstream down = stream();
    private final MemorySegment received;
    private final CUdeviceptr source;
    private final CUdeviceptr uploaded;
    private final CUdeviceptr onDevice;
    private final CUdeviceptr downloaded;

    Bare(long bytes, boolean isPinned) {
      this.bytes = bytes;
      received = onHost(isPinned).fill((byte) 0);
      source = new CUdeviceptr().withByteOffset(onHost(isPinned).fill((byte) 1).address());
      uploaded = onDevice(0);
      onDevice = onDevice(1);
      downloaded = new CUdeviceptr().withByteOffset(received.address());
    }

    private CUstream stream() {
      CUstream stream = Memory.newStream();
      cleanUp.push(() -> check(cuStreamDestroy(stream)));
      return stream;
    }

    @SuppressWarnings("MustBeClosedChecker") // The clean-up closes it.
    private MemorySegment onHost(boolean isPinned) {
      if (!isPinned) {
        Arena arena = Arena.ofConfined();
        cleanUp.push(arena::close);
        return arena.allocate(bytes);
      }
      Pointer memory = new Pointer();
      check(cuMemHostAlloc(memory, bytes, 0));
      cleanUp.push(() -> check(cuMemFreeHost(memory)));
      return MemorySegment.ofBuffer(memory.getByteBuffer());
    }

    private CUdeviceptr onDevice(int value) {
      CUdeviceptr memory = new CUdeviceptr();
      check(cuMemAlloc(memory, bytes));
      cleanUp.push(() -> check(cuMemFree(memory)));
      check(cuMemsetD8(memory, (byte) value, bytes));
      check(cuCtxSynchronize());
      return memory;
    }

    @Override
    public void upload() {
      check(cuMemcpyAsync(uploaded, source, bytes, up));
      check(cuStreamSynchronize(up));
    }

    @Override
    public void download() {
      check(cuMemcpyAsync(downloaded, onDevice, bytes, down));
      check(cuStreamSynchronize(down));
    }

    @Override
    public void both() {
      check(cuMemcpyAsync(uploaded, source, bytes, up));
      download();
      check(cuStreamSynchronize(up));
    }

    @Override
    public byte lastByte(boolean ofUpload) {
      byte[] last = {received.get(JAVA_BYTE, bytes - 1)};
      if (ofUpload) {
        check(cuMemcpyDtoH(Pointer.to(last), uploaded.withByteOffset(bytes - 1), 1));
      }
      return last[0];
    }

    @Override
    public void close() {
      cleanUp.forEach(Runnable::run);
    }
  }
}
