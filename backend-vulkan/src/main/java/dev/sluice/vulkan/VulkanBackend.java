package dev.sluice.vulkan;

import dev.sluice.Pool;
import dev.sluice.PoolUnavailableException;
import dev.sluice.spi.Backend;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import java.util.List;
import java.util.UUID;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Provides {@link Pool#VULKAN}. It is public only for {@link java.util.ServiceLoader}. Thread-safe.
 */
public final class VulkanBackend implements Backend {
  /** Creates the service, and loads nothing. */
  public VulkanBackend() {}

  @Override
  public Pool pool() {
    return Pool.VULKAN;
  }

  @Override
  public List<Driver> open() {
    return open(VulkanBackend::isSimulatedByCuda);
  }

  static List<Driver> open(Predicate<UUID> hasImporter) {
    try {
      Options options = Options.fromSettings(hasImporter);
      Loader.probe();
      Lwjgl.prepare();
      return Instance.findDrivers(options);
    } catch (PoolUnavailableException e) {
      throw e;
    } catch (LinkageError e) {
      throw unavailable(
          "LWJGL failed to load ("
              + (e.getCause() == null ? e : e.getCause())
              + "); the application needs org.lwjgl:lwjgl, its natives and org.lwjgl:lwjgl-vulkan,"
              + " all of one version, 3.4.3 or later",
          e);
    } catch (RuntimeException e) {
      throw unavailable(e.getMessage() == null ? e.toString() : e.getMessage(), e);
    }
  }

  @Override
  public QueueDriver adopt(List<Object> handles) {
    return Adoption.adopt(handles, Options.fromSettings(VulkanBackend::isSimulatedByCuda));
  }

  /**
   * The simulated CUDA driver can be told to pass for a Vulkan device, and then imports from it.
   */
  private static boolean isSimulatedByCuda(UUID gpu) {
    return gpu.toString().replace("-", "").equalsIgnoreCase(System.getenv("SLUICE_SIM_CUDA_UUID"));
  }

  static PoolUnavailableException unavailable(String reason, @Nullable Throwable cause) {
    return new PoolUnavailableException(Pool.VULKAN.id(), reason, cause);
  }
}
