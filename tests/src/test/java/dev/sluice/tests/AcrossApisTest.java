package dev.sluice.tests;

import static dev.sluice.internal.Sizes.MIB;
import static jcuda.driver.CUresult.CUDA_ERROR_NOT_SUPPORTED;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.Route;
import dev.sluice.Staging;
import dev.sluice.Transfer;
import dev.sluice.testkit.Conformance;
import dev.sluice.testsupport.ChildJvm;
import dev.sluice.testsupport.TestDrivers;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.lwjgl.system.MemoryStack;
import org.lwjgl.vulkan.VK11;
import org.lwjgl.vulkan.VkDevice;
import org.lwjgl.vulkan.VkPhysicalDeviceIDProperties;
import org.lwjgl.vulkan.VkPhysicalDeviceProperties2;

/** Memory that CUDA borrows from Vulkan or from the host, and what happens when it will not. */
@ExtendWith(DriverComplaints.class)
class AcrossApisTest {
  private static final long BYTES = 9 * MIB;

  @TempDir Path folder;

  @BeforeEach
  void requireTheSimulator() {
    TestDrivers.require(Pool.CUDA, 2);
    assumeTrue(SimulatedCuda.isLoaded(), "only the simulated driver takes orders");
  }

  @Test
  void cudaAndVulkanOnOneGpuCopyThroughExportedMemory() throws Exception {
    TestDrivers.require(Pool.VULKAN);
    Device vulkan = Pool.VULKAN.device(0);
    assumeTrue(vulkan.name().contains("llvmpipe"), "the simulator imports only lavapipe's memory");
    new ChildJvm(folder)
        .discrete()
        .option("-Dsluice.vulkan.validate=true")
        .variable("SLUICE_SIM_CUDA_UUID", uuidOf(vulkan))
        .run(OneGpu.class);
  }

  @Test
  void aRefusedRegistrationIsStagedAndSaysSo() throws Exception {
    new ChildJvm(folder).run(RefusedRegistration.class);
  }

  static final class OneGpu {
    private OneGpu() {}

    static void main() {
      Device cuda = Pool.CUDA.device(0);
      Device vulkan = Pool.VULKAN.device(0);
      assertThat(Pool.CUDA.device(1).routeTo(vulkan).kind()).isEqualTo(Route.Kind.STAGED);
      try (Buffer here = cuda.allocate(BYTES);
          Buffer there = vulkan.allocate(BYTES)) {
        // A read or a write may stage, so the rings are looked at before the first.
        for (Transfer transfer : List.of(here.copyToAsync(there), there.copyToAsync(here))) {
          transfer.await();
          assertThat(transfer.route().kind()).isEqualTo(Route.Kind.DIRECT);
          assertThat(transfer.route().via()).contains("exported by vulkan:0");
        }
        assertThat(Mode.PLAIN.devices()).allMatch(device -> device.stats().stagingBytes() == 0);
        assertThat(SimulatedCuda.count("cuImportExternalMemory")).isOne();
        assertThat(copy(here, there, 1).kind()).isEqualTo(Route.Kind.DIRECT);
        assertThat(copy(there, here, 2).kind()).isEqualTo(Route.Kind.DIRECT);
      }
      Conformance.cases(List.of(cuda, vulkan)).stream()
          .filter(each -> each.name().matches("(cuda:0 -> vulkan:0|vulkan:0 -> cuda:0): .*"))
          .forEach(Conformance.Case::run);
      vulkan.trim();
      assertThat(SimulatedCuda.count("imports")).as("imports after trim").isZero();

      assertFallsBack(vulkan, cuda, "cuImportExternalMemory");
    }
  }

  static final class RefusedRegistration {
    private RefusedRegistration() {}

    static void main() {
      assertFallsBack(Pool.HOST.device(0), Pool.CUDA.device(0), "cuMemHostRegister_v2");
    }
  }

  private static void assertFallsBack(Device lender, Device cuda, String function) {
    try (Buffer lent = lender.allocate(BYTES);
        Buffer own = cuda.allocate(BYTES)) {
      if (lender.pool() == Pool.HOST) {
        lent.copyTo(own); // A first use registers nothing.
      }
      assertThat(lent.routeTo(own).kind()).isEqualTo(Route.Kind.DIRECT);
      SimulatedCuda.failNext(function, CUDA_ERROR_NOT_SUPPORTED);
      for (Route route : List.of(copy(lent, own, 3), copy(own, lent, 4), lent.routeTo(own))) {
        assertThat(route.kind()).isEqualTo(Route.Kind.STAGED);
        assertThat(route.via()).contains("cuda:0 refused", "CUDA_ERROR_NOT_SUPPORTED");
      }
      assertThatThrownBy(() -> lent.copyTo(own, Staging.FORBID))
          .isInstanceOf(UnsupportedOperationException.class)
          .hasMessageContaining("CUDA_ERROR_NOT_SUPPORTED");
    }
    assertThat(SimulatedCuda.brokenRules()).isZero();
  }

  /** Copies new contents, checks them, and returns the route taken. */
  private static Route copy(Buffer source, Buffer target, long stamp) {
    Transfer transfer = Stamps.write(source, stamp).copyToAsync(target);
    transfer.await();
    Stamps.assertHolds(target, stamp);
    return transfer.route();
  }

  private static String uuidOf(Device vulkan) {
    try (MemoryStack stack = MemoryStack.stackPush()) {
      var ids = VkPhysicalDeviceIDProperties.calloc(stack).sType$Default();
      VK11.vkGetPhysicalDeviceProperties2(
          vulkan.handle(VkDevice.class).getPhysicalDevice(),
          VkPhysicalDeviceProperties2.calloc(stack).sType$Default().pNext(ids));
      byte[] uuid = new byte[16];
      ids.deviceUUID().get(uuid);
      return HexFormat.of().formatHex(uuid);
    }
  }
}
