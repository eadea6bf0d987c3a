package dev.sluice.opencl;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import dev.sluice.testkit.Conformance;
import dev.sluice.testkit.QueueConformance;
import dev.sluice.testsupport.ChildJvm;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A second driver, of OpenCL 1.2, that reports every misuse of the API and every bad access. */
@Tag("own-jvm")
class OclgrindTest {
  static final class Suite {
    static void main() {
      Driver oclgrind = new OpenClBackend().open().getFirst();
      Device device =
          Driver.open(Pool.OPENCL, "opencl:0", OneCallAtATime.wrap(QueueDriver.class, oclgrind));
      for (Conformance.Case c : Conformance.cases(List.of(Pool.HOST.device(0), device))) {
        c.run();
      }
      for (KernelTest.Passing passing : KernelTest.Passing.values()) {
        KernelTest.squareOn(device, passing);
      }
      try (CopyKernel kernel = new CopyKernel(device)) {
        QueueConformance.Kernel locked =
            (queue, from, to) -> {
              synchronized (OneCallAtATime.LOCK) {
                kernel.copy(queue, from, to);
              }
            };
        QueueConformance.cases(device, locked).forEach(Conformance.Case::run);
      }
      IO.println("passed on " + device.name());
    }
  }

  @Test
  void hasNoComplaint(@TempDir Path folder) throws Exception {
    ChildJvm jvm = new Vendors(folder).withOclgrind().jvm();
    jvm.variable("OCLGRIND_CHECK_API", "1").variable("OCLGRIND_GLOBAL_MEM_SIZE", "" + (1 << 30));
    assertThat(jvm.run(Suite.class)).containsExactly("passed on Oclgrind Simulator");
  }
}
