package dev.sluice.vulkan;

import static org.lwjgl.vulkan.EXTExternalMemoryHost.*;
import static org.lwjgl.vulkan.VK12.*;

import dev.sluice.DeviceException;
import dev.sluice.MemoryKind;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.internal.Sizes;
import java.lang.foreign.MemorySegment;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.util.Optional;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.lwjgl.PointerBuffer;
import org.lwjgl.system.MemoryUtil;
import org.lwjgl.vulkan.VkBufferCreateInfo;
import org.lwjgl.vulkan.VkBufferDeviceAddressInfo;
import org.lwjgl.vulkan.VkExportMemoryAllocateInfo;
import org.lwjgl.vulkan.VkExternalMemoryBufferCreateInfo;
import org.lwjgl.vulkan.VkImportMemoryHostPointerInfoEXT;
import org.lwjgl.vulkan.VkMemoryAllocateFlagsInfo;
import org.lwjgl.vulkan.VkMemoryAllocateInfo;
import org.lwjgl.vulkan.VkMemoryDedicatedAllocateInfo;
import org.lwjgl.vulkan.VkMemoryHostPointerPropertiesEXT;
import org.lwjgl.vulkan.VkMemoryRequirements;

/** Makes one chunk, and destroys the parts made so far if a step fails. */
final class ChunkBuilder {
  static final int TRANSFER_USAGE =
      VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  static final int HOST_POINTER = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
  static final int OPAQUE_FD = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT;

  private final LogicalDevice device;
  private final PhysicalDevice physical;
  private final MemoryTypes types;
  private final Scratch scratch;
  private final VkMemoryAllocateInfo allocation;
  private long buffer = VK_NULL_HANDLE;
  private long memory = VK_NULL_HANDLE;
  private boolean isHost = true;
  private boolean isCoherent = true;
  private boolean isExportable;

  private ChunkBuilder(LogicalDevice device, Scratch scratch) {
    this.device = device;
    this.physical = device.physical;
    this.types = physical.memoryTypes;
    this.scratch = scratch;
    this.allocation = VkMemoryAllocateInfo.calloc(scratch).sType$Default();
  }

  /** Returns the usage of the buffers that callers lease. */
  static int usage(boolean addresses) {
    return TRANSFER_USAGE
        | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
        | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
        | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT
        | (addresses ? VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT : 0);
  }

  static VulkanChunk allocate(LogicalDevice device, Placement placement, long bytes) {
    return make(device, builder -> builder.placed(placement, bytes));
  }

  static VulkanChunk allocateStaging(LogicalDevice device, long bytes) {
    return make(device, builder -> builder.staging(bytes));
  }

  /**
   * Only the driver's answer about the pointer is final. The import itself fails with {@code
   * VK_ERROR_INVALID_EXTERNAL_HANDLE} also when a pin finds no memory, or while another import has
   * the same pages; and whether pages fit the driver's units depends on the range.
   */
  static VulkanChunk importHost(LogicalDevice device, MemorySegment host) {
    return make(device, builder -> builder.imported(host));
  }

  private static VulkanChunk make(LogicalDevice device, Function<ChunkBuilder, VulkanChunk> steps) {
    try (Scratch scratch = Scratch.open()) {
      ChunkBuilder builder = new ChunkBuilder(device, scratch);
      device.countAllocation();
      try {
        return steps.apply(builder);
      } catch (RuntimeException | Error e) {
        builder.chunk(0, null).release(); // Vulkan ignores null handles.
        throw e;
      }
    }
  }

  private VulkanChunk placed(Placement placement, long bytes) {
    isHost = placement.kind() == MemoryKind.PINNED;
    isCoherent = placement.isCoherent();
    isExportable = placement.kind() == MemoryKind.DEVICE && physical.features.exports();
    boolean addresses = physical.features.addresses();
    VkMemoryRequirements needs =
        createBuffer(bytes, usage(addresses), isExportable ? OPAQUE_FD : 0);
    if (isExportable && types.main(needs.memoryTypeBits()).filter(placement::isLike).isEmpty()) {
      // Being in the right memory matters more than being exportable.
      vkDestroyBuffer(device.handle, buffer, null);
      buffer = VK_NULL_HANDLE;
      isExportable = false;
      needs = createBuffer(bytes, usage(addresses), 0);
    }
    if (isExportable) {
      allocation.pNext(
          VkExportMemoryAllocateInfo.calloc(scratch).sType$Default().handleTypes(OPAQUE_FD));
      if (physical.exportsDedicatedOnly) {
        allocation.pNext(
            VkMemoryDedicatedAllocateInfo.calloc(scratch).sType$Default().buffer(buffer));
      }
    }
    if (addresses) {
      allocation.pNext(
          VkMemoryAllocateFlagsInfo.calloc(scratch)
              .sType$Default()
              .flags(VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT));
    }
    bindNewMemory(
        needs, types.of(placement.kind(), needs.memoryTypeBits()).filter(placement::accepts));
    if (addresses) {
      var info = VkBufferDeviceAddressInfo.calloc(scratch).sType$Default().buffer(buffer);
      device.addresses.add(buffer, vkGetBufferDeviceAddress(device.handle, info));
    }
    return chunk(0, placement.isMapped() ? map(bytes) : null);
  }

  private VulkanChunk staging(long bytes) {
    VkMemoryRequirements needs = createBuffer(bytes, TRANSFER_USAGE, 0);
    bindNewMemory(needs, types.host(needs.memoryTypeBits()));
    return chunk(0, map(bytes));
  }

  private VulkanChunk imported(MemorySegment host) {
    PageRange pages =
        PageRange.enclosing(
            host.address(), host.byteSize(), physical.importAlignment, MemoryUtil.PAGE_SIZE);
    var pointer = VkMemoryHostPointerPropertiesEXT.calloc(scratch).sType$Default();
    String query = "vkGetMemoryHostPointerPropertiesEXT";
    int result =
        vkGetMemoryHostPointerPropertiesEXT(device.handle, HOST_POINTER, pages.address(), pointer);
    if (result == VK_ERROR_INVALID_EXTERNAL_HANDLE) {
      throw new UnsupportedOperationException(Results.describe(result, query));
    }
    device.check(result, query);
    VkMemoryRequirements needs = createBuffer(pages.bytes(), TRANSFER_USAGE, HOST_POINTER);
    if (needs.size() != pages.bytes()) {
      throw new DeviceException("the driver pads this buffer beyond the host memory's pages");
    }
    Optional<MemoryTypes.Type> type = types.host(needs.memoryTypeBits() & pointer.memoryTypeBits());
    if (type.isEmpty()) {
      throw new UnsupportedOperationException(
          "the driver allows no suitable memory type for this host memory");
    }
    PageProtection.requireWritable(pages);
    allocation.pNext(
        VkImportMemoryHostPointerInfoEXT.calloc(scratch)
            .sType$Default()
            .handleType(HOST_POINTER)
            .pHostPointer(pages.address()));
    bindMemory(needs, type.get());
    return chunk(host.address() - pages.address(), host);
  }

  private VkMemoryRequirements createBuffer(long bytes, int usage, int externalTypes) {
    requireAtMost(bytes, physical.maxBufferBytes, "the driver's largest buffer");
    var info = VkBufferCreateInfo.calloc(scratch).sType$Default().size(bytes).usage(usage);
    if (externalTypes != 0) {
      info.pNext(
          VkExternalMemoryBufferCreateInfo.calloc(scratch)
              .sType$Default()
              .handleTypes(externalTypes));
    }
    Queues.Rota transfers = device.queues.transfers();
    if (transfers != null) {
      // Unlike an image, a buffer loses nothing by this, and it never has to change owners.
      IntBuffer families =
          scratch.ints(device.queues.work().first().familyIndex(), transfers.first().familyIndex());
      info.sharingMode(VK_SHARING_MODE_CONCURRENT)
          .queueFamilyIndexCount(families.remaining())
          .pQueueFamilyIndices(families);
    }
    LongBuffer handle = scratch.mallocLong(1);
    device.check(vkCreateBuffer(device.handle, info, null, handle), "vkCreateBuffer");
    buffer = handle.get(0);
    VkMemoryRequirements needs = VkMemoryRequirements.malloc(scratch);
    vkGetBufferMemoryRequirements(device.handle, buffer, needs);
    return needs;
  }

  /** Past its budget a driver may not fail but page to RAM, and core would never make room. */
  private void bindNewMemory(VkMemoryRequirements needs, Optional<MemoryTypes.Type> choice) {
    MemoryTypes.Type type =
        choice.orElseThrow(
            () -> new DeviceException("the driver allows no suitable memory type for a buffer"));
    long budget = physical.freeBytes(type.heap());
    if (budget >= 0) {
      requireAtMost(needs.size(), budget, "what is left of the driver's memory budget");
    }
    bindMemory(needs, type);
  }

  private void bindMemory(VkMemoryRequirements needs, MemoryTypes.Type type) {
    requireAtMost(needs.size(), type.heapBytes(), "the memory heap");
    allocation.allocationSize(needs.size()).memoryTypeIndex(type.index());
    LongBuffer handle = scratch.mallocLong(1);
    device.check(vkAllocateMemory(device.handle, allocation, null, handle), "vkAllocateMemory");
    memory = handle.get(0);
    device.check(vkBindBufferMemory(device.handle, buffer, memory, 0), "vkBindBufferMemory");
  }

  /** Vulkan leaves these checks to the caller. */
  private static void requireAtMost(long bytes, long limit, String what) {
    if (bytes > limit) {
      throw new OutOfPoolMemoryException(
          "%d bytes exceed %s, %s".formatted(bytes, what, Sizes.format(limit)));
    }
  }

  private MemorySegment map(long bytes) {
    PointerBuffer address = scratch.mallocPointer(1);
    device.check(vkMapMemory(device.handle, memory, 0, VK_WHOLE_SIZE, 0, address), "vkMapMemory");
    return MemorySegment.ofAddress(address.get(0)).reinterpret(bytes);
  }

  private VulkanChunk chunk(long start, @Nullable MemorySegment segment) {
    return new VulkanChunk(
        device,
        buffer,
        memory,
        allocation.allocationSize(),
        start,
        segment,
        isHost,
        isCoherent,
        isExportable);
  }
}
