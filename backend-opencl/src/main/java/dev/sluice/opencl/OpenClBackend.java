package dev.sluice.opencl;

import dev.sluice.Pool;
import dev.sluice.PoolUnavailableException;
import dev.sluice.internal.Natives;
import dev.sluice.internal.Settings;
import dev.sluice.spi.Backend;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import java.util.List;
import org.jocl.LibUtils;
import org.jspecify.annotations.Nullable;

/**
 * Provides {@link Pool#OPENCL}: every device of OpenCL 1.2 or later, on every platform.
 * Thread-safe.
 */
public final class OpenClBackend implements Backend {
  /** Hides from Sluice that the CPU can address a device's memory, as on a discrete GPU. */
  static final String DISCRETE = "sluice.opencl.discrete";

  /** JOCL does not tell its version. With another, there is no such file to unpack. */
  static final String JOCL_LIBRARY = "JOCL_2_0_6";

  /** Creates the service, which loads nothing until it is opened. */
  public OpenClBackend() {}

  @Override
  public Pool pool() {
    return Pool.OPENCL;
  }

  @Override
  public List<Driver> open() {
    // JOCL prints to the console if it finds no loader, so this comes before any of its classes.
    IcdLoader.open();
    try {
      String name = LibUtils.createPlatformLibraryName(JOCL_LIBRARY);
      Natives.unpack(LibUtils.class, LibUtils.createLibraryFileName(name));
      return SignalHandlers.keptDuring(() -> Discovery.drivers(hidesHostAccess()));
    } catch (NoClassDefFoundError | UnsatisfiedLinkError e) {
      throw unavailable(
          ("JOCL did not load on %s %s (%s); it needs the dependency org.jocl:jocl, a system that"
                  + " it has a native library for, and a java.io.tmpdir that allows writing and"
                  + " running that library")
              .formatted(
                  System.getProperty("os.name"),
                  System.getProperty("os.arch"),
                  e.toString().lines().findFirst().orElseThrow()),
          e);
    }
  }

  @Override
  public QueueDriver adopt(List<Object> handles) {
    return Adoption.driver(handles, hidesHostAccess());
  }

  private static boolean hidesHostAccess() {
    try {
      return Settings.isOn(DISCRETE);
    } catch (IllegalArgumentException e) {
      throw unavailable(String.valueOf(e.getMessage()), e);
    }
  }

  static PoolUnavailableException unavailable(String reason, @Nullable Throwable cause) {
    return new PoolUnavailableException(Pool.OPENCL.id(), reason, cause);
  }
}
