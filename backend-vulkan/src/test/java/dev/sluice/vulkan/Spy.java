package dev.sluice.vulkan;

import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.lwjgl.system.MemoryUtil.memASCII;
import static org.lwjgl.vulkan.EXTExternalMemoryHost.VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT;
import static org.lwjgl.vulkan.VK11.VK_ERROR_INVALID_EXTERNAL_HANDLE;

import dev.sluice.internal.Libc;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.Collections;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongSupplier;
import org.lwjgl.vulkan.VK;
import org.lwjgl.vulkan.VkBaseOutStructure;
import org.lwjgl.vulkan.VkImportMemoryHostPointerInfoEXT;
import org.lwjgl.vulkan.VkMemoryAllocateInfo;

/**
 * Sits between LWJGL and the loader to count calls, to change their answers, and to check what
 * lavapipe does not. One signature fits all watched functions, whose arguments are all integers.
 */
final class Spy {
  interface Hook {
    long call(long[] args, LongSupplier real);
  }

  /** Faults pages in as a driver's pin for writing does, and fails where that would. */
  private static final int MADV_POPULATE_WRITE = 23;

  /** Since Linux 5.14. */
  private static final boolean CAN_POPULATE = Libc.madvise(MemorySegment.NULL, MADV_POPULATE_WRITE);

  private static final int MAX_ARGS = 10;
  private static final long IMPORT_ALIGNMENT = 4096;
  private static final FunctionDescriptor SIGNATURE =
      FunctionDescriptor.of(
          JAVA_LONG, Collections.nCopies(MAX_ARGS, JAVA_LONG).toArray(MemoryLayout[]::new));
  private static final MethodHandle DOWNCALL =
      Linker.nativeLinker().downcallHandle(SIGNATURE).asSpreader(long[].class, MAX_ARGS);
  private static final Set<String> WATCHED =
      Set.of(
          "vkGetInstanceProcAddr",
          "vkGetDeviceProcAddr",
          "vkEnumeratePhysicalDevices",
          "vkEnumerateDeviceExtensionProperties",
          "vkGetPhysicalDeviceProperties",
          "vkGetPhysicalDeviceProperties2",
          "vkGetPhysicalDeviceMemoryProperties2",
          "vkGetPhysicalDeviceQueueFamilyProperties",
          "vkGetMemoryHostPointerPropertiesEXT",
          "vkGetPhysicalDeviceExternalBufferProperties",
          "vkGetMemoryFdKHR",
          "vkCreateDevice",
          "vkGetDeviceQueue",
          "vkGetBufferMemoryRequirements",
          "vkFlushMappedMemoryRanges",
          "vkInvalidateMappedMemoryRanges",
          "vkCmdCopyBuffer",
          "vkQueueWaitIdle",
          "vkDeviceWaitIdle",
          "vkCreateBuffer",
          "vkDestroyBuffer",
          "vkAllocateMemory",
          "vkFreeMemory",
          "vkBindBufferMemory",
          "vkMapMemory",
          "vkCreateSemaphore",
          "vkCreateFence",
          "vkCreateCommandPool",
          "vkAllocateCommandBuffers",
          "vkFreeCommandBuffers",
          "vkBeginCommandBuffer",
          "vkEndCommandBuffer",
          "vkCmdPipelineBarrier",
          "vkQueueSubmit",
          "vkWaitSemaphores");

  private static final Map<Long, Long> STUBS = new ConcurrentHashMap<>();
  private static final Map<String, Hook> HOOKS = new ConcurrentHashMap<>();
  private static final Map<String, Integer> CALLS = new ConcurrentHashMap<>();

  private Spy() {}

  /** Takes effect for the instances created from now on. */
  static void install() {
    long real = VK.getFunctionProvider().getFunctionAddress("vkGetInstanceProcAddr");
    VK.destroy();
    VK.create(_ -> wrap("vkGetInstanceProcAddr", real));
  }

  static void on(String function, Hook hook) {
    HOOKS.put(watched(function), hook);
  }

  static void fail(String function, int result) {
    on(function, (_, _) -> result);
  }

  static int calls(String function) {
    return CALLS.getOrDefault(watched(function), 0);
  }

  /** Returns the address of a structure in a chain, or 0. */
  static long find(long chain, int type) {
    for (var next = VkBaseOutStructure.create(chain); next != null; next = next.pNext()) {
      if (next.sType() == type) {
        return next.address();
      }
    }
    return 0;
  }

  static void reset() {
    HOOKS.clear();
    CALLS.clear();
  }

  private static String watched(String function) {
    if (!WATCHED.contains(function)) {
      throw new IllegalArgumentException(function + " is not watched");
    }
    return function;
  }

  private static long wrap(String function, long real) {
    return real == 0 || !WATCHED.contains(function)
        ? real
        : STUBS.computeIfAbsent(real, _ -> stub(function, real));
  }

  private static long stub(String function, long real) {
    try {
      MethodType type = MethodType.methodType(long.class, String.class, long.class, long[].class);
      MethodHandle intercept = MethodHandles.lookup().findStatic(Spy.class, "intercept", type);
      MethodHandle target =
          MethodHandles.insertArguments(intercept, 0, function, real)
              .asCollector(long[].class, MAX_ARGS);
      return Linker.nativeLinker().upcallStub(target, SIGNATURE, Arena.global()).address();
    } catch (ReflectiveOperationException e) {
      throw new LinkageError(function, e);
    }
  }

  static long intercept(String function, long real, long[] args) {
    try {
      if (function.endsWith("ProcAddr")) {
        return wrap(memASCII(args[1]), call(real, args));
      }
      CALLS.merge(function, 1, Integer::sum);
      if (function.equals("vkAllocateMemory") && !checkImport(args[1])) {
        return VK_ERROR_INVALID_EXTERNAL_HANDLE;
      }
      Hook hook = HOOKS.get(function);
      return hook == null ? call(real, args) : hook.call(args, () -> call(real, args));
    } catch (RuntimeException | Error e) {
      Lavapipe.complain(function + ": " + e); // Throwing into native code would end the JVM.
      return -1;
    }
  }

  /** Complains, and returns false, if an allocation imports what would harm a real driver. */
  private static boolean checkImport(long allocateInfo) {
    long source = find(allocateInfo, VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT);
    if (source == 0) {
      return true;
    }
    MemorySegment pages =
        MemorySegment.ofAddress(VkImportMemoryHostPointerInfoEXT.npHostPointer(source))
            .reinterpret(VkMemoryAllocateInfo.nallocationSize(allocateInfo));
    if ((pages.address() | pages.byteSize()) % IMPORT_ALIGNMENT != 0) {
      Lavapipe.complain("an import is not aligned to minImportedHostPointerAlignment");
      return false;
    }
    if (CAN_POPULATE && !Libc.madvise(pages, MADV_POPULATE_WRITE)) {
      Lavapipe.complain("an import has pages that cannot be pinned for writing");
      return false;
    }
    return true;
  }

  private static long call(long function, long[] args) {
    try {
      return (long) DOWNCALL.invokeExact(MemorySegment.ofAddress(function), args);
    } catch (Throwable e) {
      throw new IllegalStateException(e);
    }
  }
}
