package dev.sluice.benchmarks.allocators;

import static org.jocl.CL.CL_BLOCKING;
import static org.jocl.CL.CL_MEM_READ_WRITE;
import static org.jocl.CL.CL_SUCCESS;
import static org.jocl.CL.clCreateBuffer;
import static org.jocl.CL.clCreateCommandQueue;
import static org.jocl.CL.clEnqueueCopyBuffer;
import static org.jocl.CL.clEnqueueReadBuffer;
import static org.jocl.CL.clEnqueueWriteBuffer;
import static org.jocl.CL.clFinish;
import static org.jocl.CL.clReleaseMemObject;

import dev.sluice.Device;
import dev.sluice.Lease;
import java.lang.foreign.MemorySegment;
import org.jocl.CL;
import org.jocl.Pointer;
import org.jocl.cl_command_queue;
import org.jocl.cl_context;
import org.jocl.cl_device_id;
import org.jocl.cl_mem;

/** OpenCL by hand, through JOCL, in a device's context. */
final class BareOpenCl implements Allocator, BareCopier {
  private final cl_context context;
  private final cl_command_queue queue;
  private final int[] status = {0};

  @SuppressWarnings("deprecation") // Its successor is missing from OpenCL 1.2 drivers.
  BareOpenCl(Device device) {
    context = device.handle(cl_context.class);
    queue = clCreateCommandQueue(context, device.handle(cl_device_id.class), 0, status);
    check(status[0]);
  }

  @Override
  public Object allocate(long bytes) {
    cl_mem memory = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, null, status);
    check(status[0]);
    return memory;
  }

  @Override
  public void free(Object handle) {
    check(clReleaseMemObject((cl_mem) handle));
  }

  @Override
  public void upload(MemorySegment from, Lease to) {
    check(
        clEnqueueWriteBuffer(
            queue,
            to.handle(cl_mem.class),
            CL_BLOCKING,
            to.offset(),
            to.size(),
            pointer(from),
            0,
            null,
            null));
    check(clFinish(queue)); // A blocking write promises only that the source may be used again.
  }

  @Override
  public void download(Lease from, MemorySegment to) {
    check(
        clEnqueueReadBuffer(
            queue,
            from.handle(cl_mem.class),
            CL_BLOCKING,
            from.offset(),
            from.size(),
            pointer(to),
            0,
            null,
            null));
  }

  @Override
  public void copy(Lease from, Lease to) {
    check(
        clEnqueueCopyBuffer(
            queue,
            from.handle(cl_mem.class),
            to.handle(cl_mem.class),
            from.offset(),
            to.offset(),
            from.size(),
            0,
            null,
            null));
    check(clFinish(queue));
  }

  /** JOCL takes only the address from a ByteBuffer. */
  private static Pointer pointer(MemorySegment memory) {
    return Pointer.to(memory.asSlice(0, 1).asByteBuffer());
  }

  private static void check(int result) {
    if (result != CL_SUCCESS) {
      throw new IllegalStateException(CL.stringFor_errorCode(result));
    }
  }
}
