package dev.sluice.engines;

import java.util.Map;

/** Registers the host pool with the ONNX Runtime that the process has loaded. Thread-safe. */
public final class OrtHook {
  /** The configuration entries with which a session uses the registered allocator. */
  public static final Map<String, String> SESSION_CONFIG =
      Map.of("session.use_env_allocators", "1");

  static final Versions VERSIONS = new Versions("ONNX Runtime", 1, 17, 29);

  private static boolean isInstalled;

  private OrtHook() {}

  /**
   * Registers the allocator, for good. A second call does nothing. It creates the native
   * environment if there is none, and the log level and thread pools of a later one are then
   * ignored.
   *
   * @throws UnsupportedOperationException if it cannot, and then nothing has changed
   */
  public static synchronized void install() {
    if (isInstalled) {
      return;
    }
    Shim.load(VERSIONS.engine());
    String version = Shim.ortVersion();
    if (version == null) {
      throw Shim.unsupported(VERSIONS.engine(), "libonnxruntime.so is not loaded");
    }
    VERSIONS.check(version);
    String failure = Shim.hookOrt();
    if (failure != null) {
      throw Shim.unsupported(VERSIONS.engine(), failure);
    }
    isInstalled = true;
  }
}
