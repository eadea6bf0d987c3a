package dev.sluice.benchmarks.allocators;

import dev.sluice.Device;
import dev.sluice.Lease;
import java.lang.foreign.MemorySegment;

/**
 * Copies written by hand against one device's binding. Each returns when the bytes have arrived.
 */
public interface BareCopier {
  void upload(MemorySegment from, Lease to);

  void download(Lease from, MemorySegment to);

  void copy(Lease from, Lease to);

  static BareCopier of(Device device) {
    return switch (device.pool()) {
      case CUDA -> new BareCuda(device);
      case OPENCL -> new BareOpenCl(device);
      case VULKAN -> new BareVulkan(device);
      case HOST, DISK -> throw new IllegalArgumentException(device.id() + " has no binding");
    };
  }
}
