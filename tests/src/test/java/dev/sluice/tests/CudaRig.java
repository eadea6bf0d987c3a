package dev.sluice.tests;

import static jcuda.driver.JCudaDriver.cuCtxCreate;
import static jcuda.driver.JCudaDriver.cuCtxDestroy;
import static jcuda.driver.JCudaDriver.cuCtxPopCurrent;
import static jcuda.driver.JCudaDriver.cuCtxPushCurrent;
import static jcuda.driver.JCudaDriver.cuDeviceGet;
import static jcuda.driver.JCudaDriver.cuMemcpyDtoDAsync;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.AdoptedDevice;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.WorkQueue;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.BooleanSupplier;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdevice;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUresult;
import jcuda.driver.CUstream;

/** New contexts on both devices of the simulated driver, in which one function fails. */
final class CudaRig implements Sweep.Rig {
  private static final List<String> HOLDINGS =
      List.of(
          "streams",
          "events",
          "ranges",
          "pools",
          "imports",
          "deviceBytes",
          "pinnedBytes",
          "registeredBytes");

  /** If the driver refuses to take a thing back, or to enter the context for that, it keeps it. */
  private static final Set<String> RELEASES =
      Set.of(
          "cuCtxPushCurrent",
          "cuEventDestroy",
          "cuStreamDestroy",
          "cuMemFree",
          "cuDestroyExternalMemory",
          "cuMemFreeHost",
          "cuMemFreeAsync",
          "cuMemPoolDestroy",
          "cuMemUnmap",
          "cuMemRelease",
          "cuMemAddressFree");

  private final String function;
  private final int error;
  private final Map<String, Long> before = holdings();
  private final long brokenRules = SimulatedCuda.brokenRules();
  private final MutedLog log = new MutedLog();
  private final List<CUcontext> contexts = List.of(contextOn(0), contextOn(1));
  private final AdoptedDevice gpu = Pool.CUDA.adopt(contexts.getFirst());
  private final AdoptedDevice second = Pool.CUDA.adopt(contexts.getLast());
  private final Device peer = sharesItsGpuWithVulkan() ? Pool.VULKAN.device(0) : second;

  CudaRig(String function, int error) {
    this.function = function;
    this.error = error;
  }

  static boolean sharesItsGpuWithVulkan() {
    return System.getenv("SLUICE_SIM_CUDA_UUID") != null;
  }

  private static CUcontext contextOn(int ordinal) {
    CUdevice device = new CUdevice();
    CUcontext context = new CUcontext();
    check("cuDeviceGet", cuDeviceGet(device, ordinal));
    check("cuCtxCreate", cuCtxCreate(context, 0, device));
    check("cuCtxPopCurrent", cuCtxPopCurrent(new CUcontext()));
    return context;
  }

  @Override
  public Bench newBench() {
    return new Bench(gpu, peer, this::copy);
  }

  private void copy(WorkQueue queue, Lease from, Lease to) {
    check("cuCtxPushCurrent", cuCtxPushCurrent(contexts.getFirst()));
    cuMemcpyDtoDAsync(
        to.handle(CUdeviceptr.class),
        from.handle(CUdeviceptr.class),
        from.size(),
        queue.handle(CUstream.class));
    cuCtxPopCurrent(new CUcontext());
  }

  private static void check(String function, int result) {
    if (result != CUresult.CUDA_SUCCESS) {
      throw new DeviceException(function + " failed with " + CUresult.stringFor(result));
    }
  }

  @Override
  public BooleanSupplier fail(long n) {
    long failing = SimulatedCuda.count(function) + n;
    SimulatedCuda.fail(function, n, error);
    return () -> {
      SimulatedCuda.fail(function, 0, error);
      return SimulatedCuda.count(function) >= failing;
    };
  }

  @Override
  public String cause() {
    return function.equals("cuMemAddressReserve") && error == CUresult.CUDA_ERROR_OUT_OF_MEMORY
        ? "no such range of addresses"
        : function + ".* failed with " + CUresult.stringFor(error);
  }

  private static Map<String, Long> holdings() {
    Map<String, Long> counts = new TreeMap<>();
    HOLDINGS.forEach(name -> counts.put(name, SimulatedCuda.count(name)));
    return counts;
  }

  @Override
  public void close() {
    try (log) {
      gpu.close();
      second.close();
      assertThat(holdings()).containsEntry("registeredBytes", before.get("registeredBytes"));
      if (!RELEASES.contains(function) || log.warnings.get() == 0) {
        assertThat(holdings()).as("what the driver holds").isEqualTo(before);
        assertThat(SimulatedCuda.brokenRules())
            .as("calls that broke a rule")
            .isEqualTo(brokenRules);
      }
    } finally {
      contexts.forEach(context -> check("cuCtxDestroy", cuCtxDestroy(context)));
    }
  }
}
