package dev.sluice.cuda;

import static java.lang.System.Logger.Level.WARNING;
import static jcuda.driver.CUresult.CUDA_ERROR_INVALID_VALUE;
import static jcuda.driver.CUresult.CUDA_ERROR_NOT_PERMITTED;
import static jcuda.driver.CUresult.CUDA_ERROR_NOT_SUPPORTED;
import static jcuda.driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY;
import static jcuda.driver.CUresult.CUDA_ERROR_UNKNOWN;
import static jcuda.driver.CUresult.CUDA_SUCCESS;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import java.util.function.IntSupplier;
import jcuda.CudaException;
import jcuda.driver.CUresult;

/** Turns what JCuda calls return, or throw, into Sluice's exceptions. */
final class Results {
  static final System.Logger LOG = System.getLogger(Results.class.getPackageName());

  private Results() {}

  /**
   * Makes a call and returns its {@link CUresult}. Whether JCuda throws instead is a global switch
   * that belongs to the application, so both ways end here. The exception has no field for the
   * result, the switch cannot be read, and the calls that return the bare code are private: the
   * message, which is exactly the result's name, is all there is.
   */
  static int of(IntSupplier call) {
    try {
      return call.getAsInt();
    } catch (CudaException e) {
      for (int result = CUDA_SUCCESS + 1; result < CUDA_ERROR_UNKNOWN; result++) {
        if (CUresult.stringFor(result).equals(e.getMessage())) {
          return result;
        }
      }
      return CUDA_ERROR_UNKNOWN;
    }
  }

  /** Makes a call that needs no context, and throws if it fails. */
  static void check(String function, IntSupplier call) {
    check(function, of(call));
  }

  static void check(String function, int result) {
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      throw new OutOfPoolMemoryException(describe(function, result));
    }
    if (result != CUDA_SUCCESS) {
      throw new DeviceException(describe(function, result));
    }
  }

  /** Returns false if the driver does not know or offer what was asked, and throws if it failed. */
  static boolean isAnswered(String function, int result) {
    return switch (result) {
      case CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_NOT_PERMITTED, CUDA_ERROR_NOT_SUPPORTED -> false;
      default -> {
        check(function, result);
        yield true;
      }
    };
  }

  /** Makes a call that cleans up, and whose failure therefore nobody could act on. */
  static void orLog(Runnable call) {
    try {
      call.run();
    } catch (RuntimeException e) {
      log(e);
    }
  }

  static void log(RuntimeException failure) {
    LOG.log(WARNING, failure.getMessage());
  }

  static String describe(String function, int result) {
    String name = CUresult.stringFor(result);
    return function + " failed with " + (name.startsWith("CUDA_") ? name : "CUDA error " + result);
  }
}
