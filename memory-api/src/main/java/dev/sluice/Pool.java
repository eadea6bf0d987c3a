package dev.sluice;

import dev.sluice.internal.Engine;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * A kind of memory, and the way in to its devices. A pool's driver is loaded when that pool is
 * first asked about, and never on behalf of another. Thread-safe.
 */
public enum Pool {
  /** Native memory in RAM. */
  HOST,
  /** Memory-mapped files: scratch space that vanishes with the process, and {@link Buffer#map}. */
  DISK,
  /** NVIDIA GPUs. Needs {@code sluice-backend-cuda}. */
  CUDA,
  /** OpenCL devices. Needs {@code sluice-backend-opencl}. */
  OPENCL,
  /** Vulkan devices. Needs {@code sluice-backend-vulkan}. */
  VULKAN;

  // Racy but safe: every thread finds the same device, whose state is behind final fields.
  @SuppressWarnings("ImmutableEnumChecker")
  private @Nullable Device first;

  /** Returns whether this pool has a device. Never throws, whatever is missing. */
  public boolean isAvailable() {
    return !devices().isEmpty();
  }

  /** Returns why this pool has no device and what would give it one; empty if it is available. */
  public Optional<String> unavailableReason() {
    try {
      Engine.get().devices(this);
      return Optional.empty();
    } catch (PoolUnavailableException e) {
      return Optional.of(e.reason());
    }
  }

  /** Returns this pool's devices in index order, or none if it is unavailable. */
  public List<Device> devices() {
    try {
      return Engine.get().devices(this);
    } catch (PoolUnavailableException e) {
      return List.of();
    }
  }

  /**
   * Returns one of this pool's devices.
   *
   * @throws PoolUnavailableException if there is no such device; it names the cause and the cure
   */
  public Device device(int index) {
    List<Device> devices = Engine.get().devices(this);
    if (index < 0 || index >= devices.size()) {
      throw new PoolUnavailableException(
          id() + ":" + index,
          "there is no such device; choose one of " + devices.stream().map(Device::id).toList(),
          null);
    }
    return devices.get(index);
  }

  /**
   * Returns a new device inside the caller's own context, which must outlive it.
   *
   * @param handles the binding's objects, in any order: a {@code CUcontext}; a {@code cl_context}
   *     and a {@code cl_device_id}; or a {@code VkDevice} and a {@code ComputeQueue}
   * @throws IllegalArgumentException if they are not those; it says what is needed
   */
  public AdoptedDevice adopt(Object... handles) {
    return Engine.get().adopt(this, List.of(handles));
  }

  /** Allocates on device 0, as {@link Device#allocate(long)} does. */
  public Buffer allocate(long bytes) {
    Device device = first;
    if (device == null) {
      device = device(0);
      first = device;
    }
    return device.allocate(bytes);
  }

  /** Returns the name in lower case, as it stands in a device's id: {@code cuda}. */
  public String id() {
    return name().toLowerCase(Locale.ROOT);
  }
}
