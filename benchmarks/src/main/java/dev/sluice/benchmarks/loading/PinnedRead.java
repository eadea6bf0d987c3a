package dev.sluice.benchmarks.loading;

import static dev.sluice.benchmarks.allocators.BareCuda.check;
import static dev.sluice.internal.Sizes.MIB;
import static jcuda.driver.CUstream_flags.CU_STREAM_NON_BLOCKING;
import static jcuda.driver.JCudaDriver.cuMemFreeHost;
import static jcuda.driver.JCudaDriver.cuMemHostAlloc;
import static jcuda.driver.JCudaDriver.cuMemcpyDtoH;
import static jcuda.driver.JCudaDriver.cuMemcpyHtoDAsync;
import static jcuda.driver.JCudaDriver.cuStreamCreate;
import static jcuda.driver.JCudaDriver.cuStreamDestroy;
import static jcuda.driver.JCudaDriver.cuStreamSynchronize;

import dev.sluice.Device;
import dev.sluice.benchmarks.allocators.BareCuda;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import jcuda.Pointer;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUstream;

/** Into a CUDA device: each thread reads into one pinned slot while its other one is uploaded. */
record PinnedRead(Device device, int threads, boolean direct) implements FileRead {
  private static final long SLOT_BYTES = 8 * MIB;

  static List<PinnedRead> candidates(Device device, PageCache state) {
    List<PinnedRead> all = new ArrayList<>();
    for (int threads : List.of(1, 2, 4)) {
      all.add(new PinnedRead(device, threads, false));
      if (state == PageCache.COLD) {
        all.add(new PinnedRead(device, threads, true));
      }
    }
    return all;
  }

  long stagingBytes() {
    return 2L * threads * SLOT_BYTES;
  }

  @Override
  public long time(Path file, long bytes) throws IOException {
    BareCuda cuda = new BareCuda(device);
    Queue<Slot> slots = new ConcurrentLinkedQueue<>();
    long start = System.nanoTime();
    CUdeviceptr target = (CUdeviceptr) cuda.allocate(bytes);
    try {
      long end =
          inShares(
              file,
              bytes,
              (descriptor, from, to) -> {
                cuda.makeCurrent();
                List<Slot> pair = List.of(new Slot(), new Slot());
                slots.addAll(pair);
                int turn = 0;
                for (long at = from; at < to; turn ^= 1) {
                  at += pair.get(turn).carry(descriptor, at, Math.min(to - at, SLOT_BYTES), target);
                }
                pair.forEach(Slot::await);
              });
      checkLastByte(file, bytes - 1, target);
      return end - start;
    } finally {
      slots.forEach(Slot::free);
      cuda.free(target);
    }
  }

  private void checkLastByte(Path file, long offset, CUdeviceptr target) throws IOException {
    byte[] last = {0};
    check(cuMemcpyDtoH(Pointer.to(last), target.withByteOffset(offset), 1));
    try (RandomAccessFile source = new RandomAccessFile(file.toFile(), "r")) {
      source.seek(offset);
      if (source.readByte() != last[0]) {
        throw new IOException("byte " + offset + " did not arrive: " + this);
      }
    }
  }

  private static final class Slot {
    private final Pointer memory = new Pointer();
    private final CUstream stream = new CUstream();

    Slot() {
      check(cuMemHostAlloc(memory, SLOT_BYTES + Libc.PAGE_BYTES, 0));
      check(cuStreamCreate(stream, CU_STREAM_NON_BLOCKING));
    }

    /** Reads a part of the file, starts its upload, and returns its size. */
    long carry(int descriptor, long offset, long bytes, CUdeviceptr target) throws IOException {
      await();
      long address = MemorySegment.ofBuffer(memory.getByteBuffer()).address();
      long aligned = Sizes.alignUp(address, Libc.PAGE_BYTES);
      long got = FileRead.pread(descriptor, aligned, bytes, offset);
      Pointer source = memory.withByteOffset(aligned - address);
      check(cuMemcpyHtoDAsync(target.withByteOffset(offset), source, got, stream));
      return got;
    }

    void await() {
      check(cuStreamSynchronize(stream));
    }

    void free() {
      check(cuStreamDestroy(stream));
      check(cuMemFreeHost(memory));
    }
  }

  @Override
  public String toString() {
    return describe("pinned", "");
  }
}
