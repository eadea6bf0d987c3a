package dev.sluice.vulkan;

import static org.lwjgl.vulkan.EXTExternalMemoryHost.*;
import static org.lwjgl.vulkan.EXTMemoryBudget.VK_EXT_MEMORY_BUDGET_EXTENSION_NAME;
import static org.lwjgl.vulkan.KHRExternalMemoryFd.VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME;
import static org.lwjgl.vulkan.KHRMaintenance4.VK_KHR_MAINTENANCE_4_EXTENSION_NAME;
import static org.lwjgl.vulkan.KHRPortabilitySubset.VK_KHR_PORTABILITY_SUBSET_EXTENSION_NAME;
import static org.lwjgl.vulkan.VK12.VK_DRIVER_ID_NVIDIA_PROPRIETARY;
import static org.lwjgl.vulkan.VK13.*;

import dev.sluice.Device;
import dev.sluice.MemoryKind;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.DeviceInfo.HostAccess;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.stream.IntStream;
import org.lwjgl.vulkan.VkExternalBufferProperties;
import org.lwjgl.vulkan.VkPhysicalDevice;
import org.lwjgl.vulkan.VkPhysicalDeviceDriverProperties;
import org.lwjgl.vulkan.VkPhysicalDeviceExternalBufferInfo;
import org.lwjgl.vulkan.VkPhysicalDeviceExternalMemoryHostPropertiesEXT;
import org.lwjgl.vulkan.VkPhysicalDeviceFeatures2;
import org.lwjgl.vulkan.VkPhysicalDeviceIDProperties;
import org.lwjgl.vulkan.VkPhysicalDeviceLimits;
import org.lwjgl.vulkan.VkPhysicalDeviceMaintenance3Properties;
import org.lwjgl.vulkan.VkPhysicalDeviceMaintenance4Properties;
import org.lwjgl.vulkan.VkPhysicalDeviceMemoryBudgetPropertiesEXT;
import org.lwjgl.vulkan.VkPhysicalDeviceMemoryProperties;
import org.lwjgl.vulkan.VkPhysicalDeviceMemoryProperties2;
import org.lwjgl.vulkan.VkPhysicalDeviceProperties;
import org.lwjgl.vulkan.VkPhysicalDeviceProperties2;
import org.lwjgl.vulkan.VkPhysicalDeviceVulkan12Features;
import org.lwjgl.vulkan.VkQueueFamilyProperties;

/** What can be known of a device without creating a logical one. Immutable. */
final class PhysicalDevice {
  /** A device lacks something that Sluice needs. */
  static final class UnusableException extends Exception {
    private static final long serialVersionUID = 1;

    UnusableException(String device, String lack) {
      super(device + " has no " + lack);
    }
  }

  private static final long MIN_ALIGNMENT = 256;

  final VkPhysicalDevice handle;
  final String name;
  final String driverVersion;
  final UUID uuid;
  final Features features;
  final MemoryTypes memoryTypes;
  final Placement main;
  final List<QueueFamilies.Family> offeredFamilies;
  final QueueFamilies families;

  /** The extensions to enable. */
  final List<String> extensions;

  /** The driver's limit on one buffer with its memory, whatever the heap. */
  final long maxBufferBytes;

  final long maxAllocations;

  /** The unit of imported addresses and sizes, if the device imports. */
  final long importAlignment;

  /** The unit of flushes. */
  final long atomBytes;

  final boolean exportsDedicatedOnly;

  private final Device.Type type;
  private final long alignment;
  private final boolean actsDiscrete;

  /** Describes a device that uses those of the allowed features that it has. */
  PhysicalDevice(VkPhysicalDevice handle, Options options, Features allowed)
      throws UnusableException {
    this.handle = handle;
    actsDiscrete = options.discrete();
    try (Scratch scratch =
        Scratch.open(
            VkPhysicalDeviceProperties2.SIZEOF + VkPhysicalDeviceDriverProperties.SIZEOF)) {
      var query = VkPhysicalDeviceProperties2.calloc(scratch).sType$Default();
      VkPhysicalDeviceProperties properties = query.properties();
      vkGetPhysicalDeviceProperties(handle, properties);
      name = properties.deviceNameString();
      type = type(properties.deviceType());
      int version = Math.min(properties.apiVersion(), handle.getCapabilities().apiVersion);
      if (version < VK_API_VERSION_1_2) {
        throw new UnusableException(name, "Vulkan 1.2, which brings timeline semaphores");
      }
      offeredFamilies = readFamilies(handle);
      families =
          QueueFamilies.choose(offeredFamilies)
              .orElseThrow(() -> new UnusableException(name, "compute queue"));
      memoryTypes = readMemoryTypes(handle);

      var ids = VkPhysicalDeviceIDProperties.calloc(scratch).sType$Default();
      var driver = VkPhysicalDeviceDriverProperties.calloc(scratch).sType$Default();
      vkGetPhysicalDeviceProperties2(handle, query.pNext(ids).pNext(driver));
      driverVersion = driver.driverNameString() + " " + driver.driverInfoString();
      ByteBuffer id = ids.deviceUUID().order(ByteOrder.BIG_ENDIAN);
      uuid = new UUID(id.getLong(0), id.getLong(Long.BYTES));

      Set<String> offered = Extensions.of(handle);
      boolean addresses = allowed.addresses() && hasAddresses(handle);
      int importing =
          allowed.imports()
                  && !options.noImport()
                  && offered.contains(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME)
              ? externalFeatures(handle, ChunkBuilder.TRANSFER_USAGE, ChunkBuilder.HOST_POINTER)
              : 0;
      // Export has a price: on Intel's integrated GPUs it makes mapped memory uncached.
      boolean isCudas =
          driver.driverID() == VK_DRIVER_ID_NVIDIA_PROPRIETARY || options.hasImporter().test(uuid);
      int exporting =
          allowed.exports() && offered.contains(VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME) && isCudas
              ? externalFeatures(handle, ChunkBuilder.usage(addresses), ChunkBuilder.OPAQUE_FD)
              : 0;
      features =
          new Features(
              (importing & VK_EXTERNAL_MEMORY_FEATURE_IMPORTABLE_BIT) != 0,
              (exporting & VK_EXTERNAL_MEMORY_FEATURE_EXPORTABLE_BIT) != 0,
              addresses);
      exportsDedicatedOnly = (exporting & VK_EXTERNAL_MEMORY_FEATURE_DEDICATED_ONLY_BIT) != 0;
      extensions = chooseExtensions(offered, features);

      var allocation = VkPhysicalDeviceMaintenance3Properties.calloc(scratch).sType$Default();
      var buffer = VkPhysicalDeviceMaintenance4Properties.calloc(scratch).sType$Default();
      var host = VkPhysicalDeviceExternalMemoryHostPropertiesEXT.calloc(scratch).sType$Default();
      query.pNext(allocation);
      if (version >= VK_API_VERSION_1_3 || offered.contains(VK_KHR_MAINTENANCE_4_EXTENSION_NAME)) {
        query.pNext(buffer);
      }
      if (features.imports()) {
        query.pNext(host);
      }
      vkGetPhysicalDeviceProperties2(handle, query);
      importAlignment = host.minImportedHostPointerAlignment();
      maxBufferBytes =
          Math.min(limit(allocation.maxMemoryAllocationSize()), limit(buffer.maxBufferSize()));
      maxAllocations = Integer.toUnsignedLong(properties.limits().maxMemoryAllocationCount());
      atomBytes = properties.limits().nonCoherentAtomSize();
      alignment = alignment(properties.limits());
    }
    main =
        place(MemoryKind.DEVICE)
            .orElseThrow(() -> new UnusableException(name, "device-local memory"));
  }

  /** Returns where a kind of memory lies, if the device has it. */
  Optional<Placement> place(MemoryKind kind) {
    return memoryTypes.of(kind, MemoryTypes.ANY).map(memory -> place(kind, memory));
  }

  private Placement place(MemoryKind kind, MemoryTypes.Type memory) {
    boolean isHidden = actsDiscrete && kind != MemoryKind.PINNED;
    DeviceInfo info =
        new DeviceInfo(
            name,
            type,
            memory.heapBytes(),
            Sizes.alignDown(Math.min(maxBufferBytes, memory.heapBytes()), alignment),
            alignment,
            memory.isCpuAddressable() && !isHidden,
            features.imports() ? HostAccess.IMPORTED : HostAccess.NONE,
            "vkCmdCopyBuffer");
    boolean isMapped = kind != MemoryKind.DEVICE || info.cpuAddressable();
    boolean isCoherent = !isMapped || (memory.has(MemoryTypes.COHERENT) && !isHidden);
    return new Placement(kind, memory, info, isMapped, isCoherent);
  }

  /** Returns what is left of a heap's budget, or -1 if the driver keeps none. */
  long freeBytes(int heap) {
    if (!extensions.contains(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME)) {
      return -1;
    }
    try (Scratch scratch = Scratch.open(VkPhysicalDeviceMemoryProperties2.SIZEOF)) {
      var budget = VkPhysicalDeviceMemoryBudgetPropertiesEXT.calloc(scratch).sType$Default();
      vkGetPhysicalDeviceMemoryProperties2(
          handle, VkPhysicalDeviceMemoryProperties2.calloc(scratch).sType$Default().pNext(budget));
      return Math.max(0, budget.heapBudget(heap) - budget.heapUsage(heap));
    }
  }

  /** Reads an unsigned limit, where 0 means that the driver was not asked. */
  private static long limit(long bytes) {
    return bytes > 0 ? bytes : Long.MAX_VALUE;
  }

  private static long alignment(VkPhysicalDeviceLimits limits) {
    return Math.max(
        Math.max(MIN_ALIGNMENT, limits.optimalBufferCopyOffsetAlignment()),
        Math.max(
            limits.minStorageBufferOffsetAlignment(), limits.minUniformBufferOffsetAlignment()));
  }

  private static Device.Type type(int deviceType) {
    return switch (deviceType) {
      case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU -> Device.Type.DISCRETE_GPU;
      case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU ->
          Device.Type.INTEGRATED_GPU;
      default -> Device.Type.CPU;
    };
  }

  private static List<String> chooseExtensions(Set<String> offered, Features features) {
    List<String> names = new ArrayList<>();
    names.add(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    names.add(VK_KHR_PORTABILITY_SUBSET_EXTENSION_NAME); // Obligatory where it is offered.
    if (features.imports()) {
      names.add(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME);
    }
    if (features.exports()) {
      names.add(VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME);
    }
    return names.stream().filter(offered::contains).toList();
  }

  private static boolean hasAddresses(VkPhysicalDevice handle) {
    try (Scratch scratch = Scratch.open()) {
      var has = VkPhysicalDeviceVulkan12Features.calloc(scratch).sType$Default();
      vkGetPhysicalDeviceFeatures2(
          handle, VkPhysicalDeviceFeatures2.calloc(scratch).sType$Default().pNext(has));
      return has.bufferDeviceAddress();
    }
  }

  private static int externalFeatures(VkPhysicalDevice handle, int usage, int handleType) {
    try (Scratch scratch = Scratch.open()) {
      var buffer =
          VkPhysicalDeviceExternalBufferInfo.calloc(scratch)
              .sType$Default()
              .usage(usage)
              .handleType(handleType);
      var support = VkExternalBufferProperties.calloc(scratch).sType$Default();
      vkGetPhysicalDeviceExternalBufferProperties(handle, buffer, support);
      return support.externalMemoryProperties().externalMemoryFeatures();
    }
  }

  private static List<QueueFamilies.Family> readFamilies(VkPhysicalDevice handle) {
    try (Scratch scratch = Scratch.open()) {
      IntBuffer count = scratch.callocInt(1);
      vkGetPhysicalDeviceQueueFamilyProperties(handle, count, null);
      try (var found = VkQueueFamilyProperties.malloc(count.get(0))) {
        vkGetPhysicalDeviceQueueFamilyProperties(handle, count, found);
        return IntStream.range(0, count.get(0))
            .mapToObj(
                i ->
                    new QueueFamilies.Family(
                        i, found.get(i).queueFlags(), found.get(i).queueCount()))
            .toList();
      }
    }
  }

  private static MemoryTypes readMemoryTypes(VkPhysicalDevice handle) {
    try (var memory = VkPhysicalDeviceMemoryProperties.malloc()) {
      vkGetPhysicalDeviceMemoryProperties(handle, memory);
      List<MemoryTypes.Type> types = new ArrayList<>();
      for (int i = 0; i < memory.memoryTypeCount(); i++) {
        int heap = memory.memoryTypes(i).heapIndex();
        int flags = memory.memoryTypes(i).propertyFlags();
        types.add(new MemoryTypes.Type(i, flags, heap, memory.memoryHeaps(heap).size()));
      }
      return new MemoryTypes(List.copyOf(types));
    }
  }
}
