package dev.sluice.engines;

/**
 * Makes the host pool the CPU allocator of the PyTorch that the process has loaded. Thread-safe.
 */
public final class TorchHook {
  static final Versions VERSIONS = new Versions("PyTorch", 2, 5, 7);

  private static boolean isInstalled;

  private TorchHook() {}

  /**
   * Sets the allocator, for good. A second call does nothing. Some class on the stack should be
   * DJL's, or have a loader that sees DJL.
   *
   * @param version PyTorch's, as in {@code 2.7.1}
   * @throws UnsupportedOperationException if it cannot, and then nothing has changed
   */
  public static synchronized void install(String version) {
    if (isInstalled) {
      return;
    }
    VERSIONS.check(version);
    Shim.load(VERSIONS.engine());
    String failure = Shim.hookTorch();
    if (failure != null) {
      throw Shim.unsupported(VERSIONS.engine(), failure);
    }
    isInstalled = true;
    FailedRuns.watch();
  }
}
