package dev.sluice.cuda;

import static jcuda.driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_INTEGRATED;
import static jcuda.driver.JCudaDriver.cuDeviceCanAccessPeer;
import static jcuda.driver.JCudaDriver.cuDeviceGet;
import static jcuda.driver.JCudaDriver.cuDeviceGetAttribute;
import static jcuda.driver.JCudaDriver.cuDeviceGetCount;
import static jcuda.driver.JCudaDriver.cuDeviceTotalMem;

import dev.sluice.Device;
import dev.sluice.spi.DeviceInfo;
import jcuda.driver.CUdevice;

/** The hardware: all that can be asked without a context. */
record Gpu(DriverLibrary library, int ordinal) {
  /** What {@code cuMemAlloc} promises. */
  private static final long ALIGNMENT = 256;

  static int count() {
    int[] count = {0};
    Results.check("cuDeviceGetCount", () -> cuDeviceGetCount(count));
    return count[0];
  }

  CUdevice handle() {
    CUdevice device = new CUdevice();
    Results.check("cuDeviceGet", () -> cuDeviceGet(device, ordinal));
    return device;
  }

  DeviceInfo describe() {
    CUdevice device = handle();
    long[] total = {0};
    Results.check("cuDeviceTotalMem", () -> cuDeviceTotalMem(total, device));
    return new DeviceInfo(
        new NativeCalls(library, null).deviceName(ordinal),
        type(),
        total[0],
        total[0],
        ALIGNMENT,
        false,
        DeviceInfo.HostAccess.PAGEABLE,
        "cuMemcpyAsync");
  }

  /** Returns 0 for an attribute that is newer than the driver. */
  int attribute(int attribute) {
    CUdevice device = handle();
    int[] value = {0};
    int result = Results.of(() -> cuDeviceGetAttribute(value, attribute, device));
    return Results.isAnswered("cuDeviceGetAttribute", result) ? value[0] : 0;
  }

  boolean has(int attribute) {
    return attribute(attribute) != 0;
  }

  boolean canAccess(Gpu peer) {
    CUdevice from = handle();
    CUdevice to = peer.handle();
    int[] can = {0};
    Results.check("cuDeviceCanAccessPeer", () -> cuDeviceCanAccessPeer(can, from, to));
    return can[0] != 0;
  }

  private Device.Type type() {
    if (library.isSimulated()) {
      return Device.Type.CPU;
    }
    return has(CU_DEVICE_ATTRIBUTE_INTEGRATED)
        ? Device.Type.INTEGRATED_GPU
        : Device.Type.DISCRETE_GPU;
  }
}
