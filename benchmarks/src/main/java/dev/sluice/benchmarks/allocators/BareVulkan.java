package dev.sluice.benchmarks.allocators;

import static org.lwjgl.vulkan.EXTExternalMemoryHost.VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
import static org.lwjgl.vulkan.EXTExternalMemoryHost.vkGetMemoryHostPointerPropertiesEXT;
import static org.lwjgl.vulkan.VK10.VK_ACCESS_HOST_READ_BIT;
import static org.lwjgl.vulkan.VK10.VK_ACCESS_MEMORY_READ_BIT;
import static org.lwjgl.vulkan.VK10.VK_ACCESS_MEMORY_WRITE_BIT;
import static org.lwjgl.vulkan.VK10.VK_ACCESS_TRANSFER_WRITE_BIT;
import static org.lwjgl.vulkan.VK10.VK_BUFFER_USAGE_TRANSFER_DST_BIT;
import static org.lwjgl.vulkan.VK10.VK_BUFFER_USAGE_TRANSFER_SRC_BIT;
import static org.lwjgl.vulkan.VK10.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT;
import static org.lwjgl.vulkan.VK10.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
import static org.lwjgl.vulkan.VK10.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
import static org.lwjgl.vulkan.VK10.VK_PIPELINE_STAGE_HOST_BIT;
import static org.lwjgl.vulkan.VK10.VK_PIPELINE_STAGE_TRANSFER_BIT;
import static org.lwjgl.vulkan.VK10.VK_SUCCESS;
import static org.lwjgl.vulkan.VK10.vkAllocateCommandBuffers;
import static org.lwjgl.vulkan.VK10.vkAllocateMemory;
import static org.lwjgl.vulkan.VK10.vkBeginCommandBuffer;
import static org.lwjgl.vulkan.VK10.vkBindBufferMemory;
import static org.lwjgl.vulkan.VK10.vkCmdCopyBuffer;
import static org.lwjgl.vulkan.VK10.vkCmdPipelineBarrier;
import static org.lwjgl.vulkan.VK10.vkCreateBuffer;
import static org.lwjgl.vulkan.VK10.vkCreateCommandPool;
import static org.lwjgl.vulkan.VK10.vkCreateFence;
import static org.lwjgl.vulkan.VK10.vkDestroyBuffer;
import static org.lwjgl.vulkan.VK10.vkEndCommandBuffer;
import static org.lwjgl.vulkan.VK10.vkFreeMemory;
import static org.lwjgl.vulkan.VK10.vkGetBufferMemoryRequirements;
import static org.lwjgl.vulkan.VK10.vkGetPhysicalDeviceMemoryProperties;
import static org.lwjgl.vulkan.VK10.vkQueueSubmit;
import static org.lwjgl.vulkan.VK10.vkResetFences;
import static org.lwjgl.vulkan.VK10.vkWaitForFences;

import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.vulkan.ComputeQueue;
import java.lang.foreign.MemorySegment;
import java.nio.LongBuffer;
import java.util.function.LongConsumer;
import java.util.stream.IntStream;
import org.lwjgl.BufferUtils;
import org.lwjgl.PointerBuffer;
import org.lwjgl.system.MemoryStack;
import org.lwjgl.vulkan.VkBufferCopy;
import org.lwjgl.vulkan.VkBufferCreateInfo;
import org.lwjgl.vulkan.VkCommandBuffer;
import org.lwjgl.vulkan.VkCommandBufferAllocateInfo;
import org.lwjgl.vulkan.VkCommandBufferBeginInfo;
import org.lwjgl.vulkan.VkCommandPoolCreateInfo;
import org.lwjgl.vulkan.VkDevice;
import org.lwjgl.vulkan.VkExternalMemoryBufferCreateInfo;
import org.lwjgl.vulkan.VkFenceCreateInfo;
import org.lwjgl.vulkan.VkImportMemoryHostPointerInfoEXT;
import org.lwjgl.vulkan.VkMemoryAllocateInfo;
import org.lwjgl.vulkan.VkMemoryBarrier;
import org.lwjgl.vulkan.VkMemoryHostPointerPropertiesEXT;
import org.lwjgl.vulkan.VkMemoryRequirements;
import org.lwjgl.vulkan.VkPhysicalDeviceMemoryProperties;
import org.lwjgl.vulkan.VkSubmitInfo;

/** Vulkan by hand, through LWJGL, on a device's {@code VkDevice}. */
final class BareVulkan implements Allocator, BareCopier {
  private static final int HOST_POINTER = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;

  private final VkDevice device;
  private final ComputeQueue queue;
  private final VkCommandBuffer commands;
  private final long fence;
  private final VkMemoryAllocateInfo request = VkMemoryAllocateInfo.create().sType$Default();
  private final LongBuffer created = BufferUtils.createLongBuffer(1);

  BareVulkan(Device owner) {
    device = owner.handle(VkDevice.class);
    queue = owner.handle(ComputeQueue.class);
    try (MemoryStack stack = MemoryStack.stackPush()) {
      request.memoryTypeIndex(deviceLocalType(stack));
      var pool =
          VkCommandPoolCreateInfo.calloc(stack)
              .sType$Default()
              .flags(VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT)
              .queueFamilyIndex(queue.familyIndex());
      check(vkCreateCommandPool(device, pool, null, created));
      var buffer =
          VkCommandBufferAllocateInfo.calloc(stack)
              .sType$Default()
              .commandPool(created.get(0))
              .commandBufferCount(1);
      PointerBuffer handle = stack.mallocPointer(1);
      check(vkAllocateCommandBuffers(device, buffer, handle));
      commands = new VkCommandBuffer(handle.get(0), device);
      check(vkCreateFence(device, VkFenceCreateInfo.calloc(stack).sType$Default(), null, created));
      fence = created.get(0);
    }
  }

  /** Vulkan promises that there is one. */
  private int deviceLocalType(MemoryStack stack) {
    var memory = VkPhysicalDeviceMemoryProperties.malloc(stack);
    vkGetPhysicalDeviceMemoryProperties(device.getPhysicalDevice(), memory);
    return IntStream.range(0, memory.memoryTypeCount())
        .filter(
            type ->
                (memory.memoryTypes(type).propertyFlags() & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
                    != 0)
        .findFirst()
        .orElseThrow();
  }

  @Override
  public Object allocate(long bytes) {
    check(vkAllocateMemory(device, request.allocationSize(bytes), null, created));
    return created.get(0);
  }

  @Override
  public void free(Object handle) {
    vkFreeMemory(device, (Long) handle, null);
  }

  @Override
  public void upload(MemorySegment from, Lease to) {
    withImport(from, host -> submit(host, 0, to.handle(Long.class), to.offset(), to.size()));
  }

  @Override
  public void download(Lease from, MemorySegment to) {
    withImport(to, host -> submit(from.handle(Long.class), from.offset(), host, 0, from.size()));
  }

  @Override
  public void copy(Lease from, Lease to) {
    submit(from.handle(Long.class), from.offset(), to.handle(Long.class), to.offset(), from.size());
  }

  /** Lends whole pages of the host to the device, as a buffer. */
  private void withImport(MemorySegment pages, LongConsumer use) {
    try (MemoryStack stack = MemoryStack.stackPush()) {
      var info =
          VkBufferCreateInfo.calloc(stack)
              .sType$Default()
              .pNext(
                  VkExternalMemoryBufferCreateInfo.calloc(stack)
                      .sType$Default()
                      .handleTypes(HOST_POINTER))
              .size(pages.byteSize())
              .usage(VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT);
      check(vkCreateBuffer(device, info, null, created));
      long buffer = created.get(0);
      var needs = VkMemoryRequirements.malloc(stack);
      vkGetBufferMemoryRequirements(device, buffer, needs);
      var allowed = VkMemoryHostPointerPropertiesEXT.calloc(stack).sType$Default();
      check(vkGetMemoryHostPointerPropertiesEXT(device, HOST_POINTER, pages.address(), allowed));
      var source =
          VkImportMemoryHostPointerInfoEXT.calloc(stack)
              .sType$Default()
              .handleType(HOST_POINTER)
              .pHostPointer(pages.address());
      var imported =
          VkMemoryAllocateInfo.calloc(stack)
              .sType$Default()
              .pNext(source)
              .allocationSize(pages.byteSize())
              .memoryTypeIndex(
                  Integer.numberOfTrailingZeros(needs.memoryTypeBits() & allowed.memoryTypeBits()));
      check(vkAllocateMemory(device, imported, null, created));
      long memory = created.get(0);
      check(vkBindBufferMemory(device, buffer, memory, 0));
      use.accept(buffer);
      vkDestroyBuffer(device, buffer, null);
      vkFreeMemory(device, memory, null);
    }
  }

  private void submit(long from, long fromOffset, long to, long toOffset, long bytes) {
    try (MemoryStack stack = MemoryStack.stackPush()) {
      check(vkBeginCommandBuffer(commands, VkCommandBufferBeginInfo.calloc(stack).sType$Default()));
      vkCmdCopyBuffer(
          commands,
          from,
          to,
          VkBufferCopy.calloc(1, stack).srcOffset(fromOffset).dstOffset(toOffset).size(bytes));
      var written =
          VkMemoryBarrier.calloc(1, stack)
              .sType$Default()
              .srcAccessMask(VK_ACCESS_TRANSFER_WRITE_BIT)
              .dstAccessMask(
                  VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT | VK_ACCESS_HOST_READ_BIT);
      vkCmdPipelineBarrier(
          commands,
          VK_PIPELINE_STAGE_TRANSFER_BIT,
          VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT,
          0,
          written,
          null,
          null);
      check(vkEndCommandBuffer(commands));
      var work =
          VkSubmitInfo.calloc(stack).sType$Default().pCommandBuffers(stack.pointers(commands));
      queue.lock().lock();
      try {
        check(vkQueueSubmit(queue.queue(), work, fence));
      } finally {
        queue.lock().unlock();
      }
      check(vkWaitForFences(device, fence, true, Long.MAX_VALUE));
      check(vkResetFences(device, fence));
    }
  }

  static void check(int result) {
    if (result != VK_SUCCESS) {
      throw new IllegalStateException("a Vulkan call returned " + result);
    }
  }
}
