package dev.sluice.spi;

import dev.sluice.AdoptedDevice;
import dev.sluice.Pool;
import dev.sluice.ProcessMemory;
import dev.sluice.internal.Engine;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One device of a backend. Either the CPU can address its memory, or it is a {@link QueueDriver},
 * or both. Thread-safe.
 */
public interface Driver {
  /**
   * Puts a new device, which no pool lists, on top of a driver. The caller must close it, which
   * closes the driver.
   */
  static AdoptedDevice open(Pool pool, String id, Driver driver) {
    return Engine.get().open(pool, id, driver);
  }

  /** Returns what the device is and can do: the same on every call. */
  DeviceInfo info();

  /** Returns the bytes that the driver or the OS could still give, or -1 if it cannot tell. */
  long freeBytes();

  /** Returns the driver's version, for reports. */
  default String version() {
    return "";
  }

  /** Of another kind of a GPU's memory: returns whether the GPU's own limit covers it too. */
  default boolean sharesDeviceLimit() {
    return false;
  }

  /** Allocates a chunk that is backed by memory throughout. */
  Chunk allocate(long bytes);

  /**
   * Reserves an address range with no memory behind it yet, of a multiple of 2 MiB and aligned to
   * that. Returns null if the device cannot, and core then grows by {@link #allocate}.
   */
  default @Nullable SparseChunk reserve(long bytes) {
    return null;
  }

  /**
   * Runs steps that decommit parts of ranges from {@link #reserve} and then commit others. The
   * memory of the first may back the second, where that costs less than new memory does.
   *
   * @return the bytes that did
   */
  default long recycling(Runnable steps) {
    steps.run();
    return 0;
  }

  /**
   * Reserves as {@link #reserve} does, for one buffer whose owner commits its parts. Where the CPU
   * can address it, touching a part that is not backed must not crash. Returns null if the device
   * cannot.
   */
  default @Nullable SparseChunk reserveForCaller(long bytes) {
    return null;
  }

  /**
   * Returns whether {@link DeviceInfo#totalBytes} is a container's limit, and not the hardware's.
   */
  default boolean isLimitedByContainer() {
    return false;
  }

  /** Measures the process, if this is its RAM and the system tells. */
  default @Nullable ProcessMemory processMemory() {
    return null;
  }

  /** Returns the binding's objects that a user needs to launch work, each of a different type. */
  default List<Object> handles() {
    return List.of();
  }

  /**
   * Returns whether every chunk has a segment for leases. That may hold although the memory is not
   * {@link DeviceInfo#cpuAddressable}, being slow to read or not coherent; queues then copy it.
   */
  default boolean isMapped() {
    return info().cpuAddressable();
  }

  /** Returns the driver's own pool, if {@link #allocate} takes from one. */
  default @Nullable NativePool nativePool() {
    return null;
  }
}
