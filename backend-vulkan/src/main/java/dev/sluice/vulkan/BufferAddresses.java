package dev.sluice.vulkan;

import dev.sluice.Lease;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Gives the addresses by which shaders reach buffers without descriptors. Get it from {@code
 * device.handle(BufferAddresses.class)}, which throws if the device lacks the feature {@code
 * bufferDeviceAddress}. The device owns it. Thread-safe.
 */
public final class BufferAddresses {
  private final Map<Long, Long> byBuffer = new ConcurrentHashMap<>();

  BufferAddresses() {}

  /**
   * Returns the {@code VkDeviceAddress} of a lease's first byte, valid while the lease is open.
   *
   * @throws IllegalArgumentException if this device did not allocate the {@code VkBuffer}
   */
  public long of(Lease lease) {
    Long base = byBuffer.get(lease.handle(Long.class));
    if (base == null) {
      throw new IllegalArgumentException(
          "this device did not allocate the leased memory; for a wrapped VkBuffer, call"
              + " vkGetBufferDeviceAddress and add Lease.offset");
    }
    return base + lease.offset();
  }

  void add(long buffer, long address) {
    byBuffer.put(buffer, address);
  }

  void remove(long buffer) {
    byBuffer.remove(buffer);
  }
}
