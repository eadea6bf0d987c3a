package dev.sluice.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static jcuda.driver.CUresult.CUDA_SUCCESS;
import static jcuda.driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED;

import dev.sluice.DeviceException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.function.IntSupplier;

/**
 * Exempts Sluice's calls from the restrictions of other code's stream captures. Thread-safe.
 *
 * <p>By default, while any thread captures, an allocation or a wait on any other fails and ruins
 * the capture, lest the graph depend on it. No graph depends on a replay of Sluice's calls. NVIDIA
 * does not list the restricted calls, so all are exempted, through FFM since that happens so often.
 */
final class CaptureMode {
  static final String EXCHANGE = "cuThreadExchangeStreamCaptureMode";

  private static final MethodHandle DOWNCALL =
      Linker.nativeLinker().downcallHandle(FunctionDescriptor.of(JAVA_INT, JAVA_LONG));

  private final MemorySegment exchange;

  CaptureMode(DriverLibrary library) {
    exchange = library.function(EXCHANGE);
  }

  /** Leaves the calling thread in relaxed mode for good. Returns false if the driver refuses. */
  boolean tryRelax() {
    try (Arena arena = Arena.ofConfined()) {
      return tryExchange(arena.allocateFrom(JAVA_INT, CU_STREAM_CAPTURE_MODE_RELAXED));
    }
  }

  /** Makes driver calls, of the kind that {@link Context} allows, and returns their result. */
  int relaxed(IntSupplier call) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment mode = arena.allocateFrom(JAVA_INT, CU_STREAM_CAPTURE_MODE_RELAXED);
      // A driver that is too broken for this will say so in answer to the call itself.
      boolean isExchanged = tryExchange(mode);
      try {
        return Results.of(call);
      } finally {
        if (isExchanged) {
          tryExchange(mode);
        }
      }
    }
  }

  private boolean tryExchange(MemorySegment mode) {
    try {
      return (int) DOWNCALL.invokeExact(exchange, mode.address()) == CUDA_SUCCESS;
    } catch (Error e) {
      throw e; // A drain would take a DeviceException for a lost context, and not wait.
    } catch (Throwable e) {
      throw new DeviceException(EXCHANGE + " could not be called", e);
    }
  }
}
