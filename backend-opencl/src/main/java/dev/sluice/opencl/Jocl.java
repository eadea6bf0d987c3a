package dev.sluice.opencl;

import java.lang.invoke.MethodHandles;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.function.Function;
import java.util.function.IntConsumer;
import java.util.function.IntSupplier;
import org.jocl.CL;
import org.jocl.CLException;
import org.jocl.NativePointerObject;
import org.jocl.Pointer;
import org.jocl.cl_command_queue;
import org.jocl.cl_context;
import org.jocl.cl_device_id;
import org.jocl.cl_event;
import org.jocl.cl_mem;
import org.jocl.cl_platform_id;
import org.jspecify.annotations.Nullable;

/**
 * Calls through JOCL, which returns an error or throws it as {@link CL#setExceptionsEnabled} says.
 * That switch is the application's, so everything here works with it either way.
 */
final class Jocl {
  private Jocl() {}

  static int status(IntSupplier call) {
    try {
      return call.getAsInt();
    } catch (CLException e) {
      return e.getStatus();
    }
  }

  static void call(String name, IntSupplier call) {
    Status.check(name, status(call));
  }

  /** Runs a function that takes an {@code errcode_ret}, and has {@code check} judge the code. */
  static <T> T create(Function<int[], T> call, IntConsumer check) {
    int[] status = {CL.CL_SUCCESS};
    try {
      T created = call.apply(status);
      check.accept(status[0]);
      return created;
    } catch (CLException e) {
      check.accept(e.getStatus());
      throw e;
    }
  }

  /** JOCL has no constructor that takes the driver's value. */
  static cl_event event(long value) {
    cl_event event = new cl_event();
    try {
      MethodHandles.privateLookupIn(NativePointerObject.class, MethodHandles.lookup())
          .findVarHandle(NativePointerObject.class, "nativePointer", long.class)
          .set(event, value);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("this version of JOCL is not supported", e);
    }
    return event;
  }

  static int int32(cl_device_id device, int key) {
    return info(device, key).getInt(0);
  }

  static long int64(cl_device_id device, int key) {
    return info(device, key).getLong(0);
  }

  static String text(cl_device_id device, int key) {
    return text(info(device, key));
  }

  static String text(cl_platform_id platform, int key) {
    return text(
        info(
            "clGetPlatformInfo",
            (bytes, into, size) -> CL.clGetPlatformInfo(platform, key, bytes, into, size)));
  }

  /** Takes off the terminating zero, and the spaces that some drivers pad names with. */
  private static String text(ByteBuffer value) {
    return StandardCharsets.UTF_8.decode(value).toString().trim();
  }

  static ByteBuffer info(cl_context context, int key) {
    return info(
        "clGetContextInfo",
        (bytes, into, size) -> CL.clGetContextInfo(context, key, bytes, into, size));
  }

  static ByteBuffer info(cl_command_queue queue, int key) {
    return info(
        "clGetCommandQueueInfo",
        (bytes, into, size) -> CL.clGetCommandQueueInfo(queue, key, bytes, into, size));
  }

  static ByteBuffer info(cl_event event, int key) {
    return info(
        "clGetEventInfo", (bytes, into, size) -> CL.clGetEventInfo(event, key, bytes, into, size));
  }

  static ByteBuffer info(cl_mem mem, int key) {
    return info(
        "clGetMemObjectInfo",
        (bytes, into, size) -> CL.clGetMemObjectInfo(mem, key, bytes, into, size));
  }

  private static ByteBuffer info(cl_device_id device, int key) {
    return info(
        "clGetDeviceInfo",
        (bytes, into, size) -> CL.clGetDeviceInfo(device, key, bytes, into, size));
  }

  private static ByteBuffer info(String name, Query query) {
    long[] size = {0};
    call(name, () -> query.ask(0, null, size));
    // Not an array: JOCL loses the answer if the JVM lends it a copy, as under -Xcheck:jni.
    ByteBuffer value = ByteBuffer.allocateDirect(Math.toIntExact(Math.max(size[0], Long.BYTES)));
    call(name, () -> query.ask(size[0], Pointer.to(value), null));
    return value.order(ByteOrder.nativeOrder());
  }

  private interface Query {
    int ask(long bytes, @Nullable Pointer into, long @Nullable [] size);
  }
}
