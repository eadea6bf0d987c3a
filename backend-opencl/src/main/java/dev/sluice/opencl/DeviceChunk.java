package dev.sluice.opencl;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.Chunk;
import java.lang.foreign.MemorySegment;
import org.jocl.CL;
import org.jocl.Pointer;
import org.jocl.cl_mem;
import org.jspecify.annotations.Nullable;

/**
 * Memory that commands name by its {@code cl_mem}. Sluice's own is never a sub-buffer, so that
 * users can make those.
 *
 * @param origin where the chunk starts in {@code mem}
 * @param freeStorage runs after {@code mem} is released, the order that {@code clSVMFree} demands
 */
record DeviceChunk(cl_mem mem, long origin, @Nullable MemorySegment segment, Runnable freeStorage)
    implements Chunk {

  /** Allocates memory that only the device's queues reach. */
  static DeviceChunk hidden(Context context, long bytes) {
    return new DeviceChunk(context.createResidentBuffer(0, bytes, null), 0, null, () -> {});
  }

  /**
   * Allocates fine-grained shared virtual memory, and a buffer whose storage it is. Only there may
   * the CPU and the device write different bytes of one buffer at once, with nothing mapped.
   *
   * <p>Drivers may refuse to align further than {@code baseAlignment}, and the buffer must start at
   * the very pointer that they return. So the chunk starts a little way in, at an aligned address
   * that is still a valid origin for a sub-buffer.
   */
  static DeviceChunk overSvm(Context context, long bytes, int baseAlignment, long alignment) {
    long owner = context.handle().getNativePointer();
    long padded = bytes + svmPadding(baseAlignment, alignment);
    long flags = CL.CL_MEM_READ_WRITE | CL.CL_MEM_SVM_FINE_GRAIN_BUFFER;
    long svm = Native.svmAlloc(owner, flags, padded, baseAlignment);
    if (svm == 0) {
      throw new OutOfPoolMemoryException("clSVMAlloc of " + Sizes.format(bytes) + " failed");
    }
    Runnable free = () -> Native.svmFree(owner, svm);
    try {
      MemorySegment storage = MemorySegment.ofAddress(svm).reinterpret(padded);
      long origin = Sizes.alignUp(svm, alignment) - svm;
      MemorySegment segment = storage.asSlice(origin, bytes);
      // JOCL takes only the address from a ByteBuffer, which could not span 2 GiB.
      Pointer start = Pointer.to(storage.asSlice(0, 1).asByteBuffer());
      cl_mem mem = context.createResidentBuffer(CL.CL_MEM_USE_HOST_PTR, padded, start);
      return new DeviceChunk(mem, origin, segment, free);
    } catch (RuntimeException | Error e) {
      free.run();
      throw e;
    }
  }

  /** Returns how much more than its size a chunk {@linkplain #overSvm over SVM} takes. */
  static long svmPadding(int baseAlignment, long alignment) {
    return alignment - baseAlignment;
  }

  long nativeMem() {
    return mem.getNativePointer();
  }

  @Override
  public long address() {
    return segment == null ? 0 : segment.address();
  }

  @Override
  public Handle handle(long offset) {
    return new Handle(mem, origin + offset);
  }

  @Override
  public void release() {
    Context.release(mem);
    freeStorage.run();
  }
}
