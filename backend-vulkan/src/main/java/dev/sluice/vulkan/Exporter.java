package dev.sluice.vulkan;

import static org.lwjgl.vulkan.KHRExternalMemoryFd.vkGetMemoryFdKHR;
import static org.lwjgl.vulkan.VK10.VK_QUEUE_FAMILY_IGNORED;
import static org.lwjgl.vulkan.VK11.VK_QUEUE_FAMILY_EXTERNAL;

import dev.sluice.Region;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.MemoryExchange;
import java.nio.IntBuffer;
import java.util.List;
import java.util.UUID;
import org.jspecify.annotations.Nullable;
import org.lwjgl.vulkan.VkMemoryGetFdInfoKHR;

/** Hands device memory to another API on the same GPU. Thread-safe. */
final class Exporter implements MemoryExchange {
  private final PhysicalDevice physical;
  private @Nullable VulkanQueue loans; // Guarded by this.

  Exporter(PhysicalDevice physical) {
    this.physical = physical;
  }

  @Override
  public UUID gpu() {
    return physical.uuid;
  }

  @Override
  public boolean exports() {
    return physical.features.exports();
  }

  @Override
  public Exported export(Chunk chunk) {
    if (!(chunk instanceof VulkanChunk own && own.isExportable())) {
      throw new UnsupportedOperationException("the driver cannot export memory of this type");
    }
    try (Scratch scratch = Scratch.open()) {
      var info =
          VkMemoryGetFdInfoKHR.calloc(scratch)
              .sType$Default()
              .memory(own.memory())
              .handleType(ChunkBuilder.OPAQUE_FD);
      IntBuffer descriptor = scratch.mallocInt(1);
      own.device()
          .check(vkGetMemoryFdKHR(own.device().handle, info, descriptor), "vkGetMemoryFdKHR");
      return new Exported(descriptor.get(0), own.memoryBytes(), physical.exportsDedicatedOnly);
    }
  }

  /**
   * Vulkan defines shared memory's contents only for its owner, whatever the sharing mode. Loans
   * take turns, so that two readers of one range never release it twice.
   */
  @Override
  public synchronized void lend(Chunk chunk, List<Region> parts, Runnable work) {
    VulkanChunk own = (VulkanChunk) chunk;
    LogicalDevice device = own.device();
    // Buffers that two families share belong to neither.
    int family =
        device.queues.transfers() == null
            ? device.queues.copies().first().familyIndex()
            : VK_QUEUE_FAMILY_IGNORED;
    pass(own, parts, family, VK_QUEUE_FAMILY_EXTERNAL);
    try {
      work.run();
    } finally {
      pass(own, parts, VK_QUEUE_FAMILY_EXTERNAL, family);
    }
  }

  synchronized void close() {
    if (loans != null) {
      loans.close();
    }
  }

  private void pass(VulkanChunk chunk, List<Region> parts, int fromFamily, int toFamily) {
    if (loans == null) {
      loans = VulkanQueue.forCopies(chunk.device());
    }
    try {
      loans.passOwnership(chunk, parts, fromFamily, toFamily);
      loans.fence().await();
    } catch (RuntimeException | Error e) {
      while (!tryDrain(loans)) {}
      throw e;
    }
  }

  /** Core does not know this queue, so nobody else would try again once the Java heap has room. */
  private static boolean tryDrain(VulkanQueue queue) {
    try {
      queue.drain();
      return true;
    } catch (OutOfMemoryError e) {
      return false;
    }
  }
}
