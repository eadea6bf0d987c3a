package dev.sluice.opencl;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.PoolUnavailableException;
import dev.sluice.internal.Settings;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import dev.sluice.testsupport.TestDrivers;
import java.util.List;
import java.util.stream.IntStream;
import org.jocl.CL;
import org.jocl.cl_device_id;
import org.jocl.cl_platform_id;

/** The two PoCL devices that the build asks for, whatever else this machine has. */
final class Pocl {
  static final boolean DISCRETE = Settings.isOn(OpenClBackend.DISCRETE);

  private Pocl() {}

  static List<QueueDriver> drivers() {
    List<Driver> all;
    try {
      all = new OpenClBackend().open();
    } catch (PoolUnavailableException e) {
      TestDrivers.missing(e.getMessage());
      throw e;
    }
    // Asking a driver for its platform gives it a context, so those returned are opened afresh.
    List<Driver> fresh = new OpenClBackend().open();
    List<QueueDriver> drivers =
        IntStream.range(0, all.size())
            .filter(i -> isPocl(all.get(i)))
            .mapToObj(i -> (QueueDriver) fresh.get(i))
            .toList();
    require(drivers.size() == 2, "needs pocl-opencl-icd, with POCL_DEVICES='pthread pthread'");
    return drivers;
  }

  /** Returns the first device, with a context and a pool that no other test has used. */
  static Device newDevice() {
    return Driver.open(Pool.OPENCL, "pocl:0", drivers().getFirst());
  }

  /** Likewise, as a discrete GPU of OpenCL 2.0 with fine-grained SVM, or of 1.2 without. */
  static Device olderDevice(boolean hasSvm) {
    Driver driver = drivers().getFirst();
    Hardware real =
        Hardware.of(handle(driver, cl_platform_id.class), handle(driver, cl_device_id.class));
    Hardware older =
        new Hardware(
            real.platform(),
            real.device(),
            real.name(),
            real.typeBits(),
            false,
            hasSvm,
            false,
            real.totalBytes(),
            real.maxAllocationBytes(),
            real.baseAlignment());
    return Driver.open(Pool.OPENCL, "pocl:0", new OpenClDriver(older, false));
  }

  static Interposer interpose() {
    return new Interposer(handle(drivers().getFirst(), cl_platform_id.class));
  }

  static <T> T handle(Driver driver, Class<T> type) {
    return driver.handles().stream()
        .filter(type::isInstance)
        .map(type::cast)
        .findAny()
        .orElseThrow();
  }

  static void require(boolean present, String reason) {
    if (!present) {
      TestDrivers.missing(reason);
    }
  }

  private static boolean isPocl(Driver driver) {
    return Jocl.text(handle(driver, cl_platform_id.class), CL.CL_PLATFORM_NAME)
        .equals("Portable Computing Language");
  }
}
