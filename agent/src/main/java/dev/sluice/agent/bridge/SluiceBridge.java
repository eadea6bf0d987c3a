package dev.sluice.agent.bridge;

import dev.sluice.Scope;
import dev.sluice.agent.Bridge;
import dev.sluice.engines.OrtHook;
import dev.sluice.engines.TorchHook;
import dev.sluice.internal.Engine;
import java.util.Collections;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import org.jspecify.annotations.Nullable;

/** The bridge. It is public only for reflection. Thread-safe. */
public final class SluiceBridge implements Bridge {
  private final Set<Scope> ownScopes =
      Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));

  /** Starts Sluice, so that a bad setting fails here and not in a model's first call. */
  public SluiceBridge() {
    var _ = Engine.get();
  }

  @Override
  public Map<String, String> installOrt() {
    OrtHook.install();
    return OrtHook.SESSION_CONFIG;
  }

  @Override
  public void installTorch(String version) {
    TorchHook.install(version);
  }

  @Override
  public ModelScope openScope(String name) {
    Scope scope = Scope.open(name);
    ownScopes.add(scope);
    return new ModelScope() {
      @Override
      public @Nullable AutoCloseable enter() {
        Scope entered = Engine.get().enteredScope();
        if (entered == scope || (entered != null && !ownScopes.contains(entered))) {
          return null;
        }
        try {
          return scope.enter();
        } catch (IllegalStateException closedMeanwhile) {
          return null;
        }
      }

      @Override
      public void close() {
        scope.close();
      }
    };
  }
}
