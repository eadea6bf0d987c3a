package dev.sluice.vulkan;

import dev.sluice.internal.Settings;
import java.util.UUID;
import java.util.function.Predicate;

/**
 * The backend's settings.
 *
 * @param discrete hides the CPU's access to device memory, as on a discrete GPU, and treats shared
 *     memory as neither cached nor coherent
 * @param noImport hides {@code VK_EXT_external_memory_host}
 * @param validate turns on the validation layer, with its synchronization checks
 * @param hasImporter whether CUDA imports from the device with some UUID, though it is not NVIDIA's
 */
record Options(boolean discrete, boolean noImport, boolean validate, Predicate<UUID> hasImporter) {
  static Options fromSettings(Predicate<UUID> hasImporter) {
    return new Options(
        Settings.isOn("sluice.vulkan.discrete"),
        Settings.isOn("sluice.vulkan.noimport"),
        Settings.isOn("sluice.vulkan.validate"),
        hasImporter);
  }
}
