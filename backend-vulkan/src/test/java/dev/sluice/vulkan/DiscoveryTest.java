package dev.sluice.vulkan;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.lwjgl.system.MemoryUtil.*;
import static org.lwjgl.vulkan.VK13.*;

import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.PoolUnavailableException;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiConsumer;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.lwjgl.vulkan.*;

/** What the backend makes of a driver's answers, which the spy changes to those of other GPUs. */
@Tag("any-mode")
@ExtendWith(Lavapipe.class)
class DiscoveryTest {
  @Test
  void aLogicalDeviceWaitsForItsFirstUseAndAFailureIsNotFinal() {
    Driver driver = Lavapipe.freshDriver();
    assertThat(driver.info().totalBytes()).isGreaterThanOrEqualTo(driver.freeBytes());
    assertThat(Spy.calls("vkCreateDevice")).isZero();

    Spy.fail("vkCreateDevice", VK_ERROR_INITIALIZATION_FAILED);
    assertThatThrownBy(driver::handles)
        .isInstanceOf(DeviceException.class)
        .hasMessage("vkCreateDevice failed with VK_ERROR_INITIALIZATION_FAILED");
    Spy.reset();
    assertThat(driver.handles())
        .hasExactlyElementsOfTypes(
            VkInstance.class,
            VkPhysicalDevice.class,
            VkDevice.class,
            BufferAddresses.class,
            ComputeQueue.class)
        .isEqualTo(driver.handles());
    assertThat(Spy.calls("vkCreateDevice")).isOne();
  }

  @Test
  void discreteGpusComeFirst() {
    int[] types = {VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU};
    editProperties((i, at) -> memPutInt(at + VkPhysicalDeviceProperties.DEVICETYPE, types[i]));
    assertThat(new VulkanBackend().open())
        .extracting(driver -> driver.info().type())
        .containsExactly(Device.Type.DISCRETE_GPU, Device.Type.INTEGRATED_GPU);
  }

  @Test
  void devicesWithoutTimelineSemaphoresAreLeftOut() {
    int[] versions = {VK_API_VERSION_1_1, VK_API_VERSION_1_2};
    editProperties((i, at) -> memPutInt(at + VkPhysicalDeviceProperties.APIVERSION, versions[i]));
    assertThat(new VulkanBackend().open()).hasSize(1);

    versions[1] = VK_API_VERSION_1_1;
    editProperties((i, at) -> memPutInt(at + VkPhysicalDeviceProperties.APIVERSION, versions[i]));
    assertThatThrownBy(new VulkanBackend()::open)
        .isInstanceOf(PoolUnavailableException.class)
        .hasMessageContainingAll("llvmpipe", "timeline semaphores", "update the GPU's driver");
  }

  @Test
  void aDriverWithoutHardwareIsExplained() {
    for (int result : new int[] {VK_SUCCESS, VK_ERROR_INITIALIZATION_FAILED}) {
      Spy.fail("vkEnumeratePhysicalDevices", result);
      assertThatThrownBy(new VulkanBackend()::open)
          .isInstanceOf(PoolUnavailableException.class)
          .hasMessageContainingAll("no Vulkan driver found a device", "install");
    }
  }

  @Test
  void theTightestLimitsWinAndAreUnsigned() {
    assertThat(infoWithLimits(GIB, -1, 16).maxAllocationBytes()).isEqualTo(GIB);
    assertThat(infoWithLimits(-1, GIB - 1, 16).maxAllocationBytes()).isEqualTo(GIB - 256);
    DeviceInfo unlimited = infoWithLimits(-1, -1, 1024);
    assertThat(unlimited.maxAllocationBytes()).isEqualTo(unlimited.totalBytes());
    assertThat(unlimited.alignment()).isEqualTo(1024);
  }

  @Test
  void withoutExtensionsNothingIsImportedAndFreeBytesAreUnknown() {
    offerExtensions(List.of());
    Driver driver = Lavapipe.freshDriver();
    assertThat(driver.freeBytes()).isEqualTo(-1);
    assertThat(driver.info().hostAccess()).isEqualTo(DeviceInfo.HostAccess.NONE);
    driver.allocate(MIB).release();
  }

  @Test
  void theBudgetGivesTheFreeBytesAndBoundsAllocations() {
    offerExtensions(List.of("VK_EXT_memory_budget"));
    Driver driver = Lavapipe.freshDriver();
    long[] usage = {30 * MIB};
    Spy.on(
        "vkGetPhysicalDeviceMemoryProperties2",
        (args, _) -> {
          long budget = VkPhysicalDeviceMemoryProperties2.npNext(args[1]);
          memPutLong(budget + VkPhysicalDeviceMemoryBudgetPropertiesEXT.HEAPBUDGET, 100 * MIB);
          memPutLong(budget + VkPhysicalDeviceMemoryBudgetPropertiesEXT.HEAPUSAGE, usage[0]);
          return 0;
        });
    assertThat(driver.freeBytes()).isEqualTo(70 * MIB);
    Spy.on(
        "vkCreateDevice",
        (args, real) -> {
          VkDeviceCreateInfo.nenabledExtensionCount(args[1], 0); // Older lavapipe has no budget.
          return real.getAsLong();
        });
    driver.allocate(70 * MIB).release();
    assertThatThrownBy(() -> driver.allocate(71 * MIB))
        .isInstanceOf(OutOfPoolMemoryException.class)
        .hasMessageContainingAll("budget", "70 MiB");
    usage[0] = 101 * MIB;
    assertThat(driver.freeBytes()).isZero();
  }

  @Test
  void theLimitOnAllocationsIsKeptAndFailuresDoNotCount() {
    Spy.on(
        "vkGetPhysicalDeviceProperties2",
        (args, real) -> {
          var _ = real.getAsLong();
          long limits = VkPhysicalDeviceProperties2.nproperties(args[1]).limits().address();
          memPutInt(limits + VkPhysicalDeviceLimits.MAXMEMORYALLOCATIONCOUNT, 2);
          return 0;
        });
    QueueDriver driver = Lavapipe.freshDriver();
    assertThatThrownBy(() -> driver.allocate(1L << 50)).hasMessageContaining("largest buffer");
    List<Chunk> chunks = List.of(driver.allocate(256), driver.allocatePinned(256));
    assertThatThrownBy(() -> driver.allocate(256))
        .isInstanceOf(OutOfPoolMemoryException.class)
        .hasMessageContainingAll("2 allocations", "maxMemoryAllocationCount");
    chunks.getFirst().release();
    driver.allocate(256).release();
    chunks.getLast().release();
  }

  private static DeviceInfo infoWithLimits(long allocation, long buffer, long storageAlignment) {
    Spy.on(
        "vkGetPhysicalDeviceProperties2",
        (args, real) -> {
          var _ = real.getAsLong();
          for (var next = VkBaseOutStructure.create(args[1]); next != null; next = next.pNext()) {
            long at = next.address();
            switch (next.sType()) {
              case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES ->
                  memPutLong(
                      at + VkPhysicalDeviceMaintenance3Properties.MAXMEMORYALLOCATIONSIZE,
                      allocation);
              case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES ->
                  memPutLong(at + VkPhysicalDeviceMaintenance4Properties.MAXBUFFERSIZE, buffer);
              default -> {}
            }
          }
          long limits = VkPhysicalDeviceProperties2.nproperties(args[1]).limits().address();
          memPutLong(
              limits + VkPhysicalDeviceLimits.MINSTORAGEBUFFEROFFSETALIGNMENT, storageAlignment);
          return 0;
        });
    return Lavapipe.freshDriver().info();
  }

  /** Calls the editor with a device's position and the address of its properties. */
  private static void editProperties(BiConsumer<Integer, Long> editor) {
    List<Long> seen = new ArrayList<>();
    Spy.Hook hook =
        (args, real) -> {
          var _ = real.getAsLong();
          if (!seen.contains(args[0])) {
            seen.add(args[0]);
          }
          editor.accept(seen.indexOf(args[0]), args[1]);
          return 0;
        };
    Spy.on("vkGetPhysicalDeviceProperties", hook);
  }

  private static void offerExtensions(List<String> names) {
    Spy.on(
        "vkEnumerateDeviceExtensionProperties",
        (args, _) -> {
          memPutInt(args[2], names.size());
          for (int i = 0; args[3] != NULL && i < names.size(); i++) {
            long at = args[3] + (long) i * VkExtensionProperties.SIZEOF;
            memASCII(names.get(i), true, memByteBuffer(at, VK_MAX_EXTENSION_NAME_SIZE));
          }
          return VK_SUCCESS;
        });
  }
}
