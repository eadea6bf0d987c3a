package dev.sluice.opencl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.AdoptedDevice;
import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.WorkQueue;
import dev.sluice.opencl.Interposer.Call;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import dev.sluice.testsupport.ChildJvm;
import java.nio.file.Path;
import java.util.List;
import org.jocl.CL;
import org.jocl.cl_command_queue;
import org.jocl.cl_context;
import org.jocl.cl_device_id;
import org.jocl.cl_mem;
import org.jocl.cl_platform_id;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** PoCL and Oclgrind in one process, beside a driver that does not load. */
@Tag("own-jvm")
class PlatformsTest {
  static final class BothAtOnce {
    static void main() {
      Driver simulator =
          new OpenClBackend()
              .open().stream()
                  .filter(driver -> driver.info().name().startsWith("Oclgrind"))
                  .findAny()
                  .orElseThrow();
      Device oclgrind =
          Driver.open(Pool.OPENCL, "oclgrind:0", OneCallAtATime.wrap(QueueDriver.class, simulator));
      Device pocl = Pocl.newDevice();
      byte[] data = Contents.random(100_000);

      try (Interposer broken = Pocl.interpose();
          Buffer first = Contents.on(oclgrind, data)) {
        broken.refuseToCreate(Call.CREATE_CONTEXT, CL.CL_DEVICE_NOT_AVAILABLE);
        assertThatThrownBy(() -> first.copyToNew(pocl)).isInstanceOf(DeviceException.class);
        assertThat(Contents.of(first)).isEqualTo(data);
      }

      try (Buffer first = Contents.on(pocl, data);
          Buffer second = first.copyToNew(oclgrind);
          Buffer third = second.copyToNew(pocl);
          Lease lease = second.lease();
          WorkQueue queue = oclgrind.createQueue()) {
        assertThat(Contents.of(third)).isEqualTo(data);
        assertThatIllegalArgumentException()
            .isThrownBy(() -> pocl.wrap(lease.handle(cl_mem.class), 0, 1, () -> {}))
            .withMessageContaining("another context");
        assertThatIllegalArgumentException()
            .isThrownBy(() -> pocl.adoptQueue(queue.handle(cl_command_queue.class)))
            .withMessageContaining("another context");
      }

      for (Device device : List.of(pocl, oclgrind)) {
        try (AdoptedDevice adopted =
            Pool.OPENCL.adopt(device.handle(cl_context.class), device.handle(cl_device_id.class))) {
          assertThat(adopted.handle(cl_platform_id.class))
              .isEqualTo(device.handle(cl_platform_id.class));
        }
      }
      IO.println("passed");
    }
  }

  @Test
  void workSideBySideAndOneFailsAlone(@TempDir Path folder) throws Exception {
    ChildJvm jvm =
        new Vendors(folder)
            .withPocl()
            .withOclgrind()
            .withMissingDriver()
            .jvm()
            .variable("POCL_DEVICES", "pthread pthread");
    assertThat(jvm.option("-Dsluice.opencl.discrete=true").run(BothAtOnce.class))
        .containsExactly("passed");
  }
}
