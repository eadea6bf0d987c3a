package dev.sluice.vulkan;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.lwjgl.system.MemoryUtil.*;
import static org.lwjgl.vulkan.VK11.*;
import static org.lwjgl.vulkan.VK11.VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO;
import static org.lwjgl.vulkan.VK12.VK_DRIVER_ID_NVIDIA_PROPRIETARY;
import static org.lwjgl.vulkan.VK12.VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Region;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.MemoryExchange.Exported;
import dev.sluice.spi.QueueDriver;
import java.lang.foreign.MemorySegment;
import java.nio.LongBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.lwjgl.PointerBuffer;
import org.lwjgl.vulkan.*;
import org.lwjgl.vulkan.VkPhysicalDeviceDriverProperties;

@Tag("any-mode")
@ExtendWith(Lavapipe.class)
class ExportTest {
  private static final int BYTES = 4096;

  @Test
  void anImporterSeesTheChunksBytes() {
    QueueDriver driver = Lavapipe.driver(0);
    VulkanChunk chunk = (VulkanChunk) driver.allocate(BYTES);
    Exported exported = driver.exchange().export(chunk);
    CommandQueue queue = driver.createQueue();
    queue.fill(chunk, 0, BYTES, (byte) 9);
    queue.fence().await();
    VkDevice vk = chunk.device().handle;
    try (Scratch scratch = Scratch.open()) {
      var source = VkImportMemoryFdInfoKHR.calloc(scratch).sType$Default();
      source.handleType(ChunkBuilder.OPAQUE_FD).fd(exported.descriptor());
      var info = VkMemoryAllocateInfo.calloc(scratch).sType$Default().pNext(source);
      LongBuffer memory = scratch.mallocLong(1);
      PointerBuffer address = scratch.mallocPointer(1);
      assertThat(vkAllocateMemory(vk, info.allocationSize(exported.bytes()), null, memory))
          .isZero();
      assertThat(vkMapMemory(vk, memory.get(0), 0, BYTES, 0, address)).isZero();
      assertThat(MemorySegment.ofAddress(address.get(0)).reinterpret(BYTES).toArray(JAVA_BYTE))
          .containsOnly(9);
      vkFreeMemory(vk, memory.get(0), null);
    }
    chunk.release();
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aLoanReleasesItsPartsAndAcquiresThemEvenIfTheWorkFails(boolean hasDmaFamily) {
    if (hasDmaFamily) {
      QueueFamiliesTest.offerDmaFamily(new ArrayList<>());
    }
    QueueDriver driver = Lavapipe.freshDriver();
    Chunk chunk = driver.allocate(BYTES);
    List<String> steps = new ArrayList<>();
    Spy.on(
        "vkCmdPipelineBarrier",
        (args, real) -> {
          for (int i = 0; i < (int) args[6]; i++) {
            var part =
                VkBufferMemoryBarrier.create(args[7] + (long) i * VkBufferMemoryBarrier.SIZEOF);
            steps.add(
                step(
                    part.offset(),
                    part.size(),
                    part.srcQueueFamilyIndex(),
                    part.dstQueueFamilyIndex()));
          }
          // Behind the spy the buffer is exclusive, and the validation layer would object.
          return hasDmaFamily && (int) args[6] > 0 ? 0 : real.getAsLong();
        });
    Spy.on(
        "vkWaitSemaphores",
        (_, real) -> {
          int result = (int) real.getAsLong();
          if (result == VK_SUCCESS) {
            steps.add("ended");
          }
          return result;
        });
    Runnable work =
        () -> {
          steps.add("work");
          throw new DeviceException("the importer failed");
        };
    List<Region> parts = List.of(Region.of(3, 0, 5), Region.of(512, 0, 100));
    assertThatThrownBy(() -> driver.exchange().lend(chunk, parts, work))
        .hasMessage("the importer failed");
    int own = hasDmaFamily ? VK_QUEUE_FAMILY_IGNORED : 0;
    assertThat(steps)
        .containsExactly(
            step(3, 5, own, VK_QUEUE_FAMILY_EXTERNAL),
            step(512, 100, own, VK_QUEUE_FAMILY_EXTERNAL),
            "ended",
            "work",
            step(3, 5, VK_QUEUE_FAMILY_EXTERNAL, own),
            step(512, 100, VK_QUEUE_FAMILY_EXTERNAL, own),
            "ended");
    chunk.release();
  }

  private static String step(long offset, long bytes, int fromFamily, int toFamily) {
    return "%d bytes at %d from %d to %d".formatted(bytes, offset, fromFamily, toFamily);
  }

  @Test
  void theUuidKeepsTheDriversByteOrder() {
    Spy.on(
        "vkGetPhysicalDeviceProperties2",
        (args, real) -> {
          var _ = real.getAsLong();
          long ids = Spy.find(args[1], VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES);
          for (byte i = 0; i < VK_UUID_SIZE; i++) {
            memPutByte(ids + VkPhysicalDeviceIDProperties.DEVICEUUID + i, i);
          }
          return 0;
        });
    assertThat(Lavapipe.freshDriver().exchange().gpu())
        .hasToString("00010203-0405-0607-0809-0a0b0c0d0e0f");
  }

  @Test
  void theDriverSaysWhetherMemoryIsExportedAndDedicated() {
    assertThat(driverWithExternalFeatures(0).exchange().exports()).isFalse();

    QueueDriver driver =
        driverWithExternalFeatures(
            VK_EXTERNAL_MEMORY_FEATURE_EXPORTABLE_BIT
                | VK_EXTERNAL_MEMORY_FEATURE_DEDICATED_ONLY_BIT);
    AtomicBoolean dedicated = new AtomicBoolean();
    Spy.on(
        "vkAllocateMemory",
        (args, real) -> {
          dedicated.set(
              Spy.find(args[1], VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO) != NULL);
          return real.getAsLong();
        });
    Chunk chunk = driver.allocate(BYTES);
    Spy.fail("vkGetMemoryFdKHR", VK_SUCCESS); // No descriptor to close.
    assertThat(driver.exchange().export(chunk).isDedicated()).isTrue();
    assertThat(dedicated).isTrue();
    chunk.release();
  }

  @Test
  void whereExportRulesOutTheRightMemoryAChunkIsPlain() {
    Spy.on(
        "vkGetBufferMemoryRequirements",
        (args, real) -> {
          var _ = real.getAsLong();
          if (Spy.calls("vkCreateBuffer") == 1) {
            memPutInt(args[2] + VkMemoryRequirements.MEMORYTYPEBITS, ~1);
          }
          return 0;
        });
    Chunk chunk = Lavapipe.driver(0).allocate(BYTES);
    assertThat(Spy.calls("vkDestroyBuffer")).isOne();
    assertThatThrownBy(() -> Lavapipe.driver(0).exchange().export(chunk))
        .isInstanceOf(UnsupportedOperationException.class)
        .hasMessageContaining("cannot export");
    chunk.release();
  }

  @Test
  void memoryIsExportableOnlyUnderNvidiasDriver() {
    QueueDriver driver = (QueueDriver) new VulkanBackend().open().getFirst();
    AtomicBoolean isExportable = new AtomicBoolean();
    Spy.on(
        "vkAllocateMemory",
        (args, real) -> {
          isExportable.set(
              Spy.find(args[1], VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO) != NULL);
          return real.getAsLong();
        });
    driver.allocate(BYTES).release();
    assertThat(isExportable).isFalse();
    assertThat(driver.exchange().exports()).isFalse();

    Spy.on(
        "vkGetPhysicalDeviceProperties2",
        (args, real) -> {
          var _ = real.getAsLong();
          long properties = Spy.find(args[1], VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
          memPutInt(
              properties + VkPhysicalDeviceDriverProperties.DRIVERID,
              VK_DRIVER_ID_NVIDIA_PROPRIETARY);
          return 0;
        });
    new VulkanBackend().open().getFirst().allocate(BYTES).release();
    assertThat(isExportable).isTrue();
  }

  @Test
  void aLackOfDescriptorsMayPass() {
    Chunk chunk = Lavapipe.driver(0).allocate(BYTES);
    Spy.fail("vkGetMemoryFdKHR", VK_ERROR_TOO_MANY_OBJECTS);
    assertThatThrownBy(() -> Lavapipe.driver(0).exchange().export(chunk))
        .isInstanceOf(OutOfPoolMemoryException.class);
    chunk.release();
  }

  private static QueueDriver driverWithExternalFeatures(int features) {
    Spy.on(
        "vkGetPhysicalDeviceExternalBufferProperties",
        (args, _) -> {
          long properties = args[2] + VkExternalBufferProperties.EXTERNALMEMORYPROPERTIES;
          memPutInt(properties + VkExternalMemoryProperties.EXTERNALMEMORYFEATURES, features);
          return 0;
        });
    return Lavapipe.freshDriver();
  }
}
