package dev.sluice.opencl;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.internal.Sizes;
import java.lang.System.Logger.Level;
import org.jocl.CL;

/** Turns OpenCL's error codes into exceptions that name the call and the error. */
final class Status {
  static final System.Logger LOG = System.getLogger(Status.class.getPackageName());

  private Status() {}

  /** A driver that allocates lazily may report a lack of memory for any command. */
  static void check(String call, int status) {
    if (status == CL.CL_MEM_OBJECT_ALLOCATION_FAILURE) {
      throw new OutOfPoolMemoryException(describe(call, status));
    }
    if (status != CL.CL_SUCCESS) {
      throw new DeviceException(describe(call, status));
    }
  }

  /**
   * Checks a step of an allocation. Only there do all these codes mean a lack of memory: elsewhere
   * drivers also report a crashed kernel or a lost device as {@code CL_OUT_OF_RESOURCES}.
   */
  static void checkAllocation(String call, long bytes, int status) {
    switch (status) {
      case CL.CL_MEM_OBJECT_ALLOCATION_FAILURE,
          CL.CL_OUT_OF_RESOURCES,
          CL.CL_OUT_OF_HOST_MEMORY,
          CL.CL_INVALID_BUFFER_SIZE ->
          throw new OutOfPoolMemoryException(describe(call + " of " + Sizes.format(bytes), status));
      default -> check(call, status);
    }
  }

  /** Checks a call that cleans up, whose caller can do nothing about a failure. */
  static void warn(String call, int status) {
    if (status != CL.CL_SUCCESS) {
      LOG.log(Level.WARNING, describe(call, status));
    }
  }

  static String describe(String call, int status) {
    String name = CL.stringFor_errorCode(status);
    return "%s failed with %s (%s)"
        .formatted(call, name.startsWith("CL_") ? name : "an error of the vendor's own", status);
  }
}
