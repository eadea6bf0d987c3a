package dev.sluice.internal;

import dev.sluice.PoolUnavailableException;
import java.lang.foreign.MemorySegment;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * Names the whole JVM flag that Sluice needs. Left alone, the JVM names one module at a time, and
 * refuses from inside a class initializer, where the cause is lost after the first attempt.
 */
final class NativeAccess {
  /** A class from each other jar that calls native code. */
  private static final List<String> CALLERS =
      List.of(
          "dev.sluice.core.CoreEngine",
          "dev.sluice.cuda.CudaBackend",
          "jcuda.Pointer",
          "dev.sluice.opencl.OpenClBackend",
          "org.jocl.Pointer",
          "dev.sluice.vulkan.VulkanBackend",
          "org.lwjgl.Version",
          "dev.sluice.dlpack.DLPack",
          "dev.sluice.engines.OrtHook");

  private NativeAccess() {}

  /** Throws if the JVM denies native access, and logs a warning if it only tolerates it. */
  static void check() {
    Module api = NativeAccess.class.getModule();
    Set<Module> callers = callers(api);
    if (callers.stream().allMatch(Module::isNativeAccessEnabled)) {
      return;
    }
    String cure =
        callers.stream()
            .map(module -> module.isNamed() ? module.getName() : "ALL-UNNAMED")
            .distinct()
            .collect(Collectors.joining(",", "start java with --enable-native-access=", ""));
    try {
      var _ = MemorySegment.NULL.reinterpret(0);
    } catch (IllegalCallerException e) {
      throw new PoolUnavailableException("Sluice", "the JVM denies it native access; " + cure, e);
    }
    // A JVM that has warned enables the module. One that was told to allow everything does neither.
    if (api.isNativeAccessEnabled()) {
      System.getLogger("dev.sluice")
          .log(System.Logger.Level.WARNING, "Sluice needs native access; " + cure);
    }
  }

  private static Set<Module> callers(Module api) {
    Set<Module> modules = new LinkedHashSet<>();
    modules.add(api);
    if (api.isNamed()) {
      for (String name : CALLERS) {
        try {
          modules.add(Class.forName(name, false, api.getClassLoader()).getModule());
        } catch (ClassNotFoundException | LinkageError _) {
          // The application does without that jar.
        }
      }
    }
    return modules;
  }
}
