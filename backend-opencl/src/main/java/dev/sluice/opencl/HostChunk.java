package dev.sluice.opencl;

import dev.sluice.internal.Sizes;
import dev.sluice.spi.Chunk;
import java.lang.foreign.MemorySegment;
import org.jocl.CL;
import org.jocl.cl_mem;

/** Host memory, which a queue passes to the driver as a plain pointer. */
record HostChunk(MemorySegment segment, long address, Runnable free) implements Chunk {
  static HostChunk pageable(MemorySegment memory) {
    return new HostChunk(memory, 0, () -> {});
  }

  /**
   * Maps a buffer that the driver allocates on the host: drivers know such a pointer as pinned. No
   * command names the buffer itself, so it may stay mapped. Nothing is promised of the pointer's
   * alignment, so the buffer is larger by that much.
   */
  static HostChunk pinned(Context context, long bytes, long alignment) {
    cl_mem mem = context.createBuffer(CL.CL_MEM_ALLOC_HOST_PTR, bytes + alignment, null);
    try {
      MemorySegment mapping = context.map(mem, bytes + alignment);
      long address = Sizes.alignUp(mapping.address(), alignment);
      return new HostChunk(
          mapping.asSlice(address - mapping.address(), bytes),
          address,
          () -> {
            context.unmap(mem, mapping);
            Context.release(mem);
          });
    } catch (RuntimeException | Error e) {
      Context.release(mem);
      throw e;
    }
  }

  @Override
  public void release() {
    free.run();
  }
}
