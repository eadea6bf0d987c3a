package dev.sluice.cuda;

import static dev.sluice.cuda.CudaBackend.unavailable;

import dev.sluice.DeviceException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.util.List;

/** The driver as FFM sees it: whether it is fit for JCuda, and what else it has. */
record DriverLibrary(SymbolLookup symbols) {
  static final boolean WINDOWS = System.getProperty("os.name").startsWith("Windows");

  /** All that every device needs. JCuda binds lazily, and an absent symbol ends the process. */
  static final List<String> REQUIRED_SYMBOLS =
      List.of(
          "cuCtxEnablePeerAccess",
          "cuCtxGetDevice",
          "cuCtxPopCurrent_v2",
          "cuCtxPushCurrent_v2",
          "cuCtxSetCurrent",
          "cuDeviceCanAccessPeer",
          "cuDeviceGet",
          "cuDeviceGetAttribute",
          "cuDeviceGetCount",
          "cuDeviceGetName",
          "cuDevicePrimaryCtxRetain",
          "cuDeviceTotalMem_v2",
          "cuDriverGetVersion",
          "cuEventCreate",
          "cuEventDestroy_v2",
          "cuEventQuery",
          "cuEventRecord",
          "cuEventSynchronize",
          "cuInit",
          "cuMemAllocManaged",
          "cuMemAlloc_v2",
          "cuMemFreeHost",
          "cuMemFree_v2",
          "cuMemGetInfo_v2",
          "cuMemHostAlloc",
          "cuMemHostRegister_v2",
          "cuMemHostUnregister",
          "cuMemPrefetchAsync",
          "cuMemcpy2DAsync_v2",
          "cuMemcpyAsync",
          "cuMemcpyPeerAsync",
          "cuMemsetD8Async",
          "cuPointerGetAttribute",
          "cuStreamCreate",
          "cuStreamDestroy_v2",
          "cuStreamGetCtx",
          "cuStreamSynchronize",
          "cuStreamWaitEvent",
          CaptureMode.EXCHANGE);

  static DriverLibrary load() {
    String library = WINDOWS ? "nvcuda.dll" : "libcuda.so.1";
    SymbolLookup driver;
    try {
      driver = SymbolLookup.libraryLookup(library, Arena.global());
    } catch (IllegalArgumentException e) {
      throw unavailable(
          "no NVIDIA driver ("
              + library
              + " did not load); install it, or start the container with --gpus all",
          e);
    } catch (IllegalCallerException e) {
      throw unavailable(
          "native access is denied; run java with --enable-native-access=ALL-UNNAMED"
              + " (add ,dev.sluice.cuda on the module path)",
          e);
    }
    for (String symbol : REQUIRED_SYMBOLS) {
      if (driver.find(symbol).isEmpty()) {
        throw unavailable(
            "the NVIDIA driver is too old (%s lacks %s); update it".formatted(library, symbol),
            null);
      }
    }
    return new DriverLibrary(driver);
  }

  boolean isSimulated() {
    return has("sluiceSimCount");
  }

  boolean has(String symbol) {
    return symbols.find(symbol).isPresent();
  }

  MemorySegment function(String symbol) {
    return symbols
        .find(symbol)
        .orElseThrow(
            () -> new DeviceException("the NVIDIA driver lacks " + symbol + "; update it"));
  }
}
