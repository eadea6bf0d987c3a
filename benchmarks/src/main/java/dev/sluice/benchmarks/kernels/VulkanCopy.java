package dev.sluice.benchmarks.kernels;

import static org.lwjgl.vulkan.VK10.*;

import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.WorkQueue;
import dev.sluice.testkit.QueueConformance;
import dev.sluice.vulkan.ComputeQueue;
import java.nio.LongBuffer;
import org.lwjgl.PointerBuffer;
import org.lwjgl.system.MemoryStack;
import org.lwjgl.vulkan.*;

/** A copy on the compute queue. Its command buffers last until the JVM ends. Thread-safe. */
public final class VulkanCopy implements QueueConformance.Kernel {
  private final VkDevice vk;
  private final long pool;

  public VulkanCopy(Device device) {
    vk = device.handle(VkDevice.class);
    try (MemoryStack stack = MemoryStack.stackPush()) {
      var info = VkCommandPoolCreateInfo.calloc(stack).sType$Default();
      info.queueFamilyIndex(device.handle(ComputeQueue.class).familyIndex());
      LongBuffer handle = stack.mallocLong(1);
      check(vkCreateCommandPool(vk, info, null, handle));
      pool = handle.get(0);
    }
  }

  @Override
  public synchronized void copy(WorkQueue queue, Lease from, Lease to) {
    ComputeQueue compute = queue.handle(ComputeQueue.class);
    try (MemoryStack stack = MemoryStack.stackPush()) {
      var submit = VkSubmitInfo.calloc(stack).sType$Default();
      submit.pCommandBuffers(stack.pointers(record(from, to, stack)));
      compute.lock().lock();
      try {
        check(vkQueueSubmit(compute.queue(), submit, VK_NULL_HANDLE));
      } finally {
        compute.lock().unlock();
      }
    }
  }

  private VkCommandBuffer record(Lease from, Lease to, MemoryStack stack) {
    var info = VkCommandBufferAllocateInfo.calloc(stack).sType$Default();
    PointerBuffer handle = stack.mallocPointer(1);
    check(vkAllocateCommandBuffers(vk, info.commandPool(pool).commandBufferCount(1), handle));
    VkCommandBuffer commands = new VkCommandBuffer(handle.get(0), vk);
    check(vkBeginCommandBuffer(commands, VkCommandBufferBeginInfo.calloc(stack).sType$Default()));
    // The suite's kernels run in order even within one launch.
    var inOrder =
        VkMemoryBarrier.calloc(1, stack)
            .sType$Default()
            .srcAccessMask(VK_ACCESS_TRANSFER_WRITE_BIT)
            .dstAccessMask(VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
    int stage = VK_PIPELINE_STAGE_TRANSFER_BIT;
    vkCmdPipelineBarrier(commands, stage, stage, 0, inOrder, null, null);
    var region = VkBufferCopy.calloc(1, stack);
    region.srcOffset(from.offset()).dstOffset(to.offset()).size(to.size());
    vkCmdCopyBuffer(commands, from.handle(Long.class), to.handle(Long.class), region);
    check(vkEndCommandBuffer(commands));
    return commands;
  }

  private static void check(int result) {
    if (result != VK_SUCCESS) {
      throw new IllegalStateException("VkResult " + result);
    }
  }
}
