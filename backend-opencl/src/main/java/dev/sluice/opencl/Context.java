package dev.sluice.opencl;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import org.jocl.CL;
import org.jocl.Pointer;
import org.jocl.cl_command_queue;
import org.jocl.cl_context;
import org.jocl.cl_context_properties;
import org.jocl.cl_device_id;
import org.jocl.cl_mem;
import org.jspecify.annotations.Nullable;

/** One device in a {@code cl_context}, and the making of its queues and buffers. Thread-safe. */
final class Context {
  private final cl_device_id device;
  private final cl_context handle;

  /** Carries no transfer, so that an allocation never queues behind one. */
  private final cl_command_queue housekeeping;

  /** Holds no reference to the context but the one that each of its queues implies. */
  Context(cl_context handle, cl_device_id device) {
    this.handle = handle;
    this.device = device;
    this.housekeeping = createQueue();
  }

  /** Creates a context that lasts as long as the process. */
  static Context create(Hardware hardware) {
    cl_context_properties properties = new cl_context_properties();
    properties.addProperty(CL.CL_CONTEXT_PLATFORM, hardware.platform());
    cl_device_id[] devices = {hardware.device()};
    cl_context handle =
        Jocl.create(
            error -> CL.clCreateContext(properties, 1, devices, null, null, error),
            status -> Status.check("clCreateContext", status));
    try {
      return new Context(handle, hardware.device());
    } catch (RuntimeException | Error e) {
      Status.warn("clReleaseContext", Jocl.status(() -> CL.clReleaseContext(handle)));
      throw e;
    }
  }

  cl_context handle() {
    return handle;
  }

  @SuppressWarnings("deprecation") // Its successor is missing from OpenCL 1.2.
  cl_command_queue createQueue() {
    return Jocl.create(
        error -> CL.clCreateCommandQueue(handle, device, 0, error),
        status -> Status.check("clCreateCommandQueue", status));
  }

  cl_mem createBuffer(long flags, long bytes, @Nullable Pointer host) {
    return Jocl.create(
        error -> CL.clCreateBuffer(handle, CL.CL_MEM_READ_WRITE | flags, bytes, host, error),
        status -> Status.checkAllocation("clCreateBuffer", bytes, status));
  }

  /**
   * Creates a buffer that has its memory. Many drivers allocate only for a buffer's first command.
   * Intel's ignores a migration, so that command is a fill of one byte.
   */
  cl_mem createResidentBuffer(long flags, long bytes, @Nullable Pointer host) {
    cl_mem mem = createBuffer(flags, bytes, host);
    try {
      Status.checkAllocation("clEnqueueFillBuffer", bytes, fillFirstByte(mem));
      return mem;
    } catch (RuntimeException | Error e) {
      release(mem);
      throw e;
    }
  }

  /** Returns whether the device still runs commands, which after a crash or a loss it does not. */
  boolean isWorking() {
    try {
      release(createResidentBuffer(0, 1, null));
      return true;
    } catch (DeviceException | OutOfPoolMemoryException e) {
      return false;
    }
  }

  /**
   * Left running, the fill could overwrite a first write, so nothing is allocated until its end.
   */
  private int fillFirstByte(cl_mem mem) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment scratch = arena.allocate(JAVA_LONG);
      long zero = arena.allocate(1).address();
      long queue = housekeeping.getNativePointer();
      int queued =
          Native.enqueueFill(queue, mem.getNativePointer(), 0, 1, zero, 1, scratch.address());
      if (queued != CL.CL_SUCCESS) {
        return queued;
      }
      int waited = Native.waitForEvents(1, scratch.address());
      long event = scratch.get(JAVA_LONG, 0);
      int status = EventFence.statusOf(event, scratch);
      Status.warn("clReleaseEvent", Native.releaseEvent(event));
      return status < 0 ? status : waited;
    }
  }

  MemorySegment map(cl_mem mem, long bytes) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment status = arena.allocate(JAVA_INT);
      long address =
          Native.map(
              housekeeping.getNativePointer(),
              mem.getNativePointer(),
              CL.CL_MAP_READ | CL.CL_MAP_WRITE,
              bytes,
              status.address());
      Status.checkAllocation("clEnqueueMapBuffer", bytes, status.get(JAVA_INT, 0));
      return MemorySegment.ofAddress(address).reinterpret(bytes);
    }
  }

  void unmap(cl_mem mem, MemorySegment mapping) {
    Status.warn(
        "clEnqueueUnmapMemObject",
        Native.enqueueUnmap(
            housekeeping.getNativePointer(), mem.getNativePointer(), mapping.address()));
    Status.warn("clFinish", Jocl.status(() -> CL.clFinish(housekeeping)));
  }

  void close() {
    release(housekeeping);
  }

  static void release(cl_command_queue queue) {
    Status.warn("clReleaseCommandQueue", Jocl.status(() -> CL.clReleaseCommandQueue(queue)));
  }

  static void release(cl_mem mem) {
    Status.warn("clReleaseMemObject", Jocl.status(() -> CL.clReleaseMemObject(mem)));
  }
}
