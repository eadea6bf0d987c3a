package dev.sluice.benchmarks.allocators;

import static org.lwjgl.util.vma.Vma.vmaAllocateMemory;
import static org.lwjgl.util.vma.Vma.vmaCreateAllocator;
import static org.lwjgl.util.vma.Vma.vmaCreateVirtualBlock;
import static org.lwjgl.util.vma.Vma.vmaFreeMemory;
import static org.lwjgl.util.vma.Vma.vmaVirtualAllocate;
import static org.lwjgl.util.vma.Vma.vmaVirtualFree;
import static org.lwjgl.vulkan.VK10.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;

import dev.sluice.Device;
import dev.sluice.internal.Sizes;
import java.util.List;
import org.lwjgl.PointerBuffer;
import org.lwjgl.system.MemoryStack;
import org.lwjgl.system.MemoryUtil;
import org.lwjgl.util.vma.VmaAllocationCreateInfo;
import org.lwjgl.util.vma.VmaAllocatorCreateInfo;
import org.lwjgl.util.vma.VmaVirtualAllocationCreateInfo;
import org.lwjgl.util.vma.VmaVirtualBlockCreateInfo;
import org.lwjgl.util.vma.VmaVulkanFunctions;
import org.lwjgl.vulkan.VkDevice;
import org.lwjgl.vulkan.VkInstance;
import org.lwjgl.vulkan.VkMemoryRequirements;

/** Vulkan Memory Allocator, through LWJGL. Its requests are built once and reused. */
final class VmaPeers {
  /** LWJGL's advice for a release build. */
  static final List<String> FLAGS = List.of("-Dorg.lwjgl.util.NoChecks=true");

  private static final long ALIGNMENT = 256;

  private VmaPeers() {}

  /** Device memory with no {@code VkBuffer} of its own, which is VMA's cheapest call. */
  static final class Real implements Allocator {
    private final PointerBuffer created = PointerBuffer.allocateDirect(1);
    private final VkMemoryRequirements needs = VkMemoryRequirements.create();
    private final VmaAllocationCreateInfo request =
        VmaAllocationCreateInfo.create().requiredFlags(VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    private final long allocator;

    Real(Device owner) {
      VkDevice device = owner.handle(VkDevice.class);
      VkInstance instance = owner.handle(VkInstance.class);
      try (MemoryStack stack = MemoryStack.stackPush()) {
        var info =
            VmaAllocatorCreateInfo.calloc(stack)
                .instance(instance)
                .physicalDevice(device.getPhysicalDevice())
                .device(device)
                .pVulkanFunctions(VmaVulkanFunctions.calloc(stack).set(instance, device));
        BareVulkan.check(vmaCreateAllocator(info, created));
      }
      allocator = created.get(0);
      // LWJGL gives this structure no setters, as drivers usually fill it.
      MemoryUtil.memPutLong(needs.address() + VkMemoryRequirements.ALIGNMENT, ALIGNMENT);
      MemoryUtil.memPutInt(needs.address() + VkMemoryRequirements.MEMORYTYPEBITS, -1);
    }

    @Override
    public Object allocate(long bytes) {
      MemoryUtil.memPutLong(needs.address() + VkMemoryRequirements.SIZE, bytes);
      BareVulkan.check(vmaAllocateMemory(allocator, needs, request, created, null));
      return created.get(0);
    }

    @Override
    public void free(Object handle) {
      vmaFreeMemory(allocator, (Long) handle);
    }
  }

  /** VMA's placement alone: offsets with no memory behind them, and no lock. */
  static final class Virtual implements Allocator {
    private final PointerBuffer created = PointerBuffer.allocateDirect(1);
    private final VmaVirtualAllocationCreateInfo request =
        VmaVirtualAllocationCreateInfo.create().alignment(ALIGNMENT);
    private final long block;

    Virtual() {
      BareVulkan.check(
          vmaCreateVirtualBlock(VmaVirtualBlockCreateInfo.create().size(Sizes.GIB), created));
      block = created.get(0);
    }

    @Override
    public Object allocate(long bytes) {
      BareVulkan.check(vmaVirtualAllocate(block, request.size(bytes), created, null));
      return created.get(0);
    }

    @Override
    public void free(Object handle) {
      vmaVirtualFree(block, (Long) handle);
    }
  }
}
