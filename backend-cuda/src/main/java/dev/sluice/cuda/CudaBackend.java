package dev.sluice.cuda;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.PoolUnavailableException;
import dev.sluice.internal.Natives;
import dev.sluice.spi.Backend;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import java.util.List;
import jcuda.JCudaVersion;
import jcuda.LibUtils;
import org.jspecify.annotations.Nullable;

/**
 * Provides the CUDA pool. It vets the driver's library before any class of JCuda loads.
 * Thread-safe.
 */
public final class CudaBackend implements Backend {
  /** For {@link java.util.ServiceLoader}. */
  public CudaBackend() {}

  @Override
  public Pool pool() {
    return Pool.CUDA;
  }

  @Override
  public List<Driver> open() {
    DriverLibrary library = DriverLibrary.load();
    try {
      String name = LibUtils.createPlatformLibraryName("JCudaDriver-" + JCudaVersion.get());
      Natives.unpack(LibUtils.class, LibUtils.createLibraryFileName(name));
      return CudaDriver.findAll(library);
    } catch (NoClassDefFoundError | UnsatisfiedLinkError e) {
      throw unavailable(whyJcudaFailed(e), e);
    } catch (DeviceException | OutOfPoolMemoryException e) {
      throw unavailable(e.getMessage() + "; see whether nvidia-smi works", e);
    }
  }

  @Override
  public QueueDriver adopt(List<Object> handles) {
    return CudaDriver.adopt(DriverLibrary.load(), handles);
  }

  static PoolUnavailableException unavailable(String reason, @Nullable Throwable cause) {
    return new PoolUnavailableException(Pool.CUDA.id(), reason, cause);
  }

  private static String whyJcudaFailed(LinkageError error) {
    if (error.getCause() instanceof ClassNotFoundException) {
      return "JCuda is missing; add the dependency org.jcuda:jcuda";
    }
    // Windows resolves every import at load time, including those that nobody calls.
    return ("JCuda's native library did not load on %s %s; it needs org.jcuda:jcuda-natives"
            + " (for Linux or Windows on x86-64) on the class path, not the module path, and a"
            + " java.io.tmpdir, given as an absolute path, that it can write to and run from%s")
        .formatted(
            System.getProperty("os.name"),
            System.getProperty("os.arch"),
            DriverLibrary.WINDOWS ? ", and a driver for CUDA 12" : "");
  }
}
