package dev.sluice.tests;

import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;
import static org.lwjgl.vulkan.VK10.VK_BUFFER_USAGE_TRANSFER_SRC_BIT;
import static org.lwjgl.vulkan.VK10.vkCreateBuffer;
import static org.lwjgl.vulkan.VK10.vkDestroyBuffer;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.testsupport.TestDrivers;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.JCudaDriver;
import org.junit.jupiter.api.Test;
import org.lwjgl.vulkan.VkBufferCreateInfo;
import org.lwjgl.vulkan.VkDevice;

/** The other tests' silence means something only if a real misuse is heard. */
class DriverComplaintsTest {
  @Test
  void aValidationMessageFailsTheTest() {
    TestDrivers.require(Pool.VULKAN);
    VkDevice device = Pool.VULKAN.device(0).handle(VkDevice.class);

    assertFails(
        "VUID-VkBufferCreateInfo-size",
        () -> {
          try (var empty = VkBufferCreateInfo.calloc()) {
            empty.sType$Default().usage(VK_BUFFER_USAGE_TRANSFER_SRC_BIT);
            long[] buffer = {0};
            vkCreateBuffer(device, empty, null, buffer);
            vkDestroyBuffer(device, buffer[0], null);
          }
        });
  }

  @Test
  void aCudaCallWithNoContextFailsTheTest() {
    TestDrivers.require(Pool.CUDA);
    assumeTrue(Pool.CUDA.device(0).type() == Device.Type.CPU, "needs the simulated CUDA driver");

    assertFails("broke a rule", () -> JCudaDriver.cuMemAlloc(new CUdeviceptr(), 1));
  }

  private static void assertFails(String complaint, Runnable misuse) {
    assertThatThrownBy(
            () ->
                DriverComplaints.watch(
                    () -> {
                      misuse.run();
                      return null;
                    },
                    "misuse"))
        .isInstanceOf(AssertionError.class)
        .hasMessageContaining(complaint);
  }
}
