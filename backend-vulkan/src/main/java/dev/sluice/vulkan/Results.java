package dev.sluice.vulkan;

import static org.lwjgl.vulkan.VK12.*;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;

/** Turns a {@code VkResult} into an exception. */
final class Results {
  private Results() {}

  static void check(int result, String call) {
    if (result >= VK_SUCCESS) {
      return;
    }
    String message = describe(result, call);
    throw switch (result) {
      case VK_ERROR_OUT_OF_HOST_MEMORY, VK_ERROR_OUT_OF_DEVICE_MEMORY, VK_ERROR_TOO_MANY_OBJECTS ->
          new OutOfPoolMemoryException(message);
      default -> new DeviceException(message);
    };
  }

  static String describe(int result, String call) {
    return call + " failed with " + name(result);
  }

  static String name(int result) {
    return switch (result) {
      case VK_ERROR_OUT_OF_HOST_MEMORY -> "VK_ERROR_OUT_OF_HOST_MEMORY";
      case VK_ERROR_OUT_OF_DEVICE_MEMORY -> "VK_ERROR_OUT_OF_DEVICE_MEMORY";
      case VK_ERROR_INITIALIZATION_FAILED -> "VK_ERROR_INITIALIZATION_FAILED";
      case VK_ERROR_DEVICE_LOST -> "VK_ERROR_DEVICE_LOST";
      case VK_ERROR_MEMORY_MAP_FAILED -> "VK_ERROR_MEMORY_MAP_FAILED";
      case VK_ERROR_LAYER_NOT_PRESENT -> "VK_ERROR_LAYER_NOT_PRESENT";
      case VK_ERROR_EXTENSION_NOT_PRESENT -> "VK_ERROR_EXTENSION_NOT_PRESENT";
      case VK_ERROR_FEATURE_NOT_PRESENT -> "VK_ERROR_FEATURE_NOT_PRESENT";
      case VK_ERROR_INCOMPATIBLE_DRIVER -> "VK_ERROR_INCOMPATIBLE_DRIVER";
      case VK_ERROR_TOO_MANY_OBJECTS -> "VK_ERROR_TOO_MANY_OBJECTS";
      case VK_ERROR_INVALID_EXTERNAL_HANDLE -> "VK_ERROR_INVALID_EXTERNAL_HANDLE";
      case VK_ERROR_UNKNOWN -> "VK_ERROR_UNKNOWN";
      default -> "VkResult " + result;
    };
  }
}
