package dev.sluice.internal;

import dev.sluice.PoolUnavailableException;
import java.util.ServiceConfigurationError;
import java.util.ServiceLoader;
import org.jspecify.annotations.Nullable;

/**
 * Finds core on first use, through the class loader that loaded the API. Every way into core leads
 * through here and no failure is kept, so a bad setting can be corrected.
 */
final class EngineLookup {
  private static volatile @Nullable Engine found;

  private EngineLookup() {}

  static Engine engine() {
    Engine engine = found;
    return engine != null ? engine : find();
  }

  private static synchronized Engine find() {
    Engine engine = found;
    if (engine == null) {
      Settings.checkCommon();
      NativeAccess.check();
      try {
        engine =
            ServiceLoader.load(Engine.class, Engine.class.getClassLoader())
                .findFirst()
                .orElseThrow(() -> missing("is missing", null));
      } catch (ServiceConfigurationError | LinkageError e) {
        throw missing("failed to load (" + e + ")", e);
      }
      found = engine;
    }
    return engine;
  }

  private static PoolUnavailableException missing(String what, @Nullable Throwable cause) {
    return new PoolUnavailableException(
        "Sluice", "its core " + what + "; add the dependency dev.sluice:sluice-memory-core", cause);
  }
}
