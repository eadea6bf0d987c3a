package dev.sluice.opencl;

import dev.sluice.DeviceException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.function.Supplier;
import org.jocl.CL;
import org.jocl.NativePointerObject;
import org.jocl.cl_command_queue;
import org.jocl.cl_context;
import org.jocl.cl_device_id;
import org.jocl.cl_event;
import org.jocl.cl_mem;

/** Checks the caller's own objects, and refuses them with {@link IllegalArgumentException}. */
final class Adoption {
  private static final long HOST_RESTRICTIONS =
      CL.CL_MEM_HOST_NO_ACCESS | CL.CL_MEM_HOST_READ_ONLY | CL.CL_MEM_HOST_WRITE_ONLY;

  private Adoption() {}

  static OpenClDriver driver(List<Object> handles, boolean hideHostAccess) {
    int at = !handles.isEmpty() && handles.getFirst() instanceof cl_context ? 0 : 1;
    if (handles.size() != 2
        || !(handles.get(at) instanceof cl_context context)
        || !(handles.get(1 - at) instanceof cl_device_id device)) {
      throw new IllegalArgumentException(
          "opencl adopts one cl_context and one cl_device_id, not "
              + handles.stream().map(handle -> handle.getClass().getName()).toList());
    }
    require(
        ask(context, () -> contains(Jocl.info(context, CL.CL_CONTEXT_DEVICES), device)),
        "the cl_device_id is not a device of the cl_context");
    Hardware hardware = ask(device, () -> Hardware.of(Discovery.platformOf(device), device));
    return new OpenClDriver(hardware, hideHostAccess, new Context(context, device));
  }

  /** Returns the queue, retained. */
  static cl_command_queue queue(Object handle, cl_context context, cl_device_id device) {
    cl_command_queue queue = as(cl_command_queue.class, handle);
    require(
        ask(queue, () -> contains(Jocl.info(queue, CL.CL_QUEUE_CONTEXT), context)),
        "the cl_command_queue belongs to another context; adopt that with Pool.adopt");
    require(
        contains(Jocl.info(queue, CL.CL_QUEUE_DEVICE), device),
        "the cl_command_queue belongs to another device of the context");
    // This also rules out a queue on the device, which always runs out of order.
    long properties = Jocl.info(queue, CL.CL_QUEUE_PROPERTIES).getLong(0);
    require(
        (properties & CL.CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0,
        "the cl_command_queue runs out of order, and Sluice needs an in-order one");
    Jocl.call("clRetainCommandQueue", () -> CL.clRetainCommandQueue(queue));
    return queue;
  }

  /** Returns the buffer, retained. Flags that restrict only kernels do not hinder a copy. */
  static cl_mem buffer(Object handle, cl_context context, long offset, long bytes) {
    cl_mem mem = as(cl_mem.class, handle);
    require(
        ask(mem, () -> contains(Jocl.info(mem, CL.CL_MEM_CONTEXT), context)),
        "the cl_mem belongs to another context; adopt that with Pool.adopt");
    require(
        Jocl.info(mem, CL.CL_MEM_TYPE).getInt(0) == CL.CL_MEM_OBJECT_BUFFER,
        "the cl_mem is an image or a pipe, not a buffer");
    long size = Jocl.info(mem, CL.CL_MEM_SIZE).getLong(0);
    require(
        bytes <= size - offset,
        "the cl_mem has %d bytes, too few for %d at offset %d".formatted(size, bytes, offset));
    require(
        (Jocl.info(mem, CL.CL_MEM_FLAGS).getLong(0) & HOST_RESTRICTIONS) == 0,
        "the cl_mem has CL_MEM_HOST_NO_ACCESS, CL_MEM_HOST_READ_ONLY or CL_MEM_HOST_WRITE_ONLY,"
            + " and Sluice must be able to read and write it");
    Jocl.call("clRetainMemObject", () -> CL.clRetainMemObject(mem));
    return mem;
  }

  static cl_event event(Object handle, cl_context context) {
    cl_event event = as(cl_event.class, handle);
    require(
        ask(event, () -> contains(Jocl.info(event, CL.CL_EVENT_CONTEXT), context)),
        "the cl_event belongs to another context; adopt that with Pool.adopt");
    return event;
  }

  private static <T> T as(Class<T> type, Object handle) {
    require(
        type.isInstance(handle),
        "opencl needs a " + type.getName() + " here, not a " + handle.getClass().getName());
    return type.cast(handle);
  }

  /** Puts the first question about an object, which shows whether it is one. */
  private static <T> T ask(NativePointerObject handle, Supplier<T> question) {
    String type = handle.getClass().getSimpleName();
    require(handle.getNativePointer() != 0, "the " + type + " is null");
    try {
      return question.get();
    } catch (DeviceException e) {
      throw new IllegalArgumentException("cannot use the " + type + ": " + e.getMessage(), e);
    }
  }

  private static boolean contains(ByteBuffer handles, NativePointerObject wanted) {
    while (handles.hasRemaining()) {
      if (handles.getLong() == wanted.getNativePointer()) {
        return true;
      }
    }
    return false;
  }

  private static void require(boolean condition, String otherwise) {
    if (!condition) {
      throw new IllegalArgumentException(otherwise);
    }
  }
}
