package dev.sluice.vulkan;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.lwjgl.system.MemoryUtil.*;
import static org.lwjgl.vulkan.KHRVideoDecodeQueue.VK_QUEUE_VIDEO_DECODE_BIT_KHR;
import static org.lwjgl.vulkan.VK10.*;

import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.QueueDriver;
import dev.sluice.vulkan.QueueFamilies.Family;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.ReentrantLock;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.lwjgl.vulkan.*;

@Tag("any-mode")
class QueueFamiliesTest {
  private static final int DMA = VK_QUEUE_TRANSFER_BIT | VK_QUEUE_SPARSE_BINDING_BIT;
  private static final int COMPUTE = DMA | VK_QUEUE_COMPUTE_BIT;
  private static final int ALL = COMPUTE | VK_QUEUE_GRAPHICS_BIT;
  private static final int VIDEO = DMA | VK_QUEUE_VIDEO_DECODE_BIT_KHR;

  @Test
  void nvidiaHasTwoDmaEnginesBesideItsVideoQueues() {
    QueueFamilies chosen = choose(ALL, 16, DMA, 2, COMPUTE, 8, VIDEO, 3);
    assertThat(chosen.all()).containsExactly(new Family(0, ALL, 6), new Family(1, DMA, 2));
    assertThat(chosen.computeQueuesForCopies()).isOne();
  }

  @Test
  void amdComputesBesideItsOneGraphicsQueue() {
    assertThat(choose(ALL, 1, COMPUTE, 4, DMA, 2).all())
        .containsExactly(new Family(1, COMPUTE, 4), new Family(2, DMA, 2));
    QueueFamilies mesa = choose(ALL, 1, COMPUTE, 4, VK_QUEUE_SPARSE_BINDING_BIT, 1);
    assertThat(mesa.transfer()).isNull();
    assertThat(mesa.computeQueuesForCopies()).isEqualTo(2);
  }

  @Test
  void intelAndAppleShareOneQueue() {
    for (QueueFamilies chosen : List.of(choose(ALL, 1, VIDEO, 2), choose(ALL, 1, ALL, 1, ALL, 1))) {
      assertThat(chosen.all()).containsExactly(new Family(0, ALL, 1));
      assertThat(chosen.computeQueuesForCopies()).isZero();
    }
  }

  @Test
  void aDeviceMustCompute() {
    assertThat(QueueFamilies.choose(List.of(new Family(0, DMA, 2)))).isEmpty();
  }

  @Test
  @ExtendWith(Lavapipe.class)
  void onlyCopiesAcrossTheBusTakeTheDmaFamilyAndOrderHolds() {
    List<Integer> pools = new ArrayList<>();
    offerDmaFamily(pools);
    QueueDriver driver = Lavapipe.freshDriver();
    VulkanChunk own = (VulkanChunk) driver.allocate(256);
    Chunk pinned = driver.allocatePinned(256);
    var dmaLock = (ReentrantLock) own.device().queues.transfers().first().lock();
    List<String> batches = new ArrayList<>();
    Spy.on(
        "vkQueueSubmit",
        (args, real) -> {
          boolean waits = VkSubmitInfo.nwaitSemaphoreCount(args[2]) > 0;
          batches.add(
              (dmaLock.isHeldByCurrentThread() ? "dma" : "compute") + (waits ? " waits" : ""));
          return real.getAsLong();
        });

    CommandQueue queue = driver.createQueue();
    queue.fill(own, 0, 64, (byte) 5);
    queue.copy(own, 0, own, 64, 64);
    queue.copy(own, 0, pinned, 0, 128);
    queue.copy(driver.wrap(own.buffer(), 0, 128), 0, pinned, 128, 128);
    queue.fence().await();
    assertThat(batches).containsExactly("compute", "dma waits", "compute waits");
    assertThat(pools).containsExactly(0, 1);
    assertThat(pinned.segment().toArray(JAVA_BYTE)).containsOnly(5);
    List.of(own, pinned).forEach(Chunk::release);
  }

  /** Shows lavapipe's one queue a second time, as a family that only transfers. */
  static void offerDmaFamily(List<Integer> pools) {
    Spy.on(
        "vkGetPhysicalDeviceQueueFamilyProperties",
        (args, real) -> {
          var _ = real.getAsLong();
          memPutInt(args[1], 2);
          if (args[2] != NULL) {
            long second = args[2] + VkQueueFamilyProperties.SIZEOF;
            memPutInt(second + VkQueueFamilyProperties.QUEUEFLAGS, DMA);
            memPutInt(second + VkQueueFamilyProperties.QUEUECOUNT, 1);
          }
          return 0;
        });
    Spy.on(
        "vkCreateDevice",
        (args, real) -> {
          assertThat(VkDeviceCreateInfo.npQueueCreateInfos(args[1]).get(1).queueFamilyIndex())
              .isOne();
          VkDeviceCreateInfo.nqueueCreateInfoCount(args[1], 1);
          return real.getAsLong();
        });
    Spy.on(
        "vkGetDeviceQueue",
        (args, real) -> {
          args[1] = 0;
          return real.getAsLong();
        });
    Spy.on(
        "vkCreateCommandPool",
        (args, real) -> {
          pools.add(VkCommandPoolCreateInfo.nqueueFamilyIndex(args[1]));
          VkCommandPoolCreateInfo.nqueueFamilyIndex(args[1], 0);
          return real.getAsLong();
        });
    Spy.on(
        "vkCreateBuffer",
        (args, real) -> {
          var info = VkBufferCreateInfo.create(args[1]);
          int[] families = new int[info.queueFamilyIndexCount()];
          info.pQueueFamilyIndices().get(families);
          assertThat(families).containsExactly(0, 1);
          assertThat(info.sharingMode()).isEqualTo(VK_SHARING_MODE_CONCURRENT);
          info.sharingMode(VK_SHARING_MODE_EXCLUSIVE);
          return real.getAsLong();
        });
  }

  /** Takes each family's flags, and then its number of queues. */
  private static QueueFamilies choose(int... table) {
    List<Family> families = new ArrayList<>();
    for (int i = 0; i < table.length; i += 2) {
      families.add(new Family(i / 2, table[i], table[i + 1]));
    }
    return QueueFamilies.choose(families).orElseThrow();
  }
}
