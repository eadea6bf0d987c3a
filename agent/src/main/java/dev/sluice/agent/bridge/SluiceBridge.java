package dev.sluice.agent.bridge;

import dev.sluice.Scope;
import dev.sluice.agent.Bridge;
import dev.sluice.engines.OrtHook;
import dev.sluice.engines.TorchHook;
import dev.sluice.internal.Engine;
import dev.sluice.internal.Settings;
import java.util.Collections;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import org.jspecify.annotations.Nullable;

/** The bridge. It is public only for reflection. Thread-safe. */
public final class SluiceBridge implements Bridge {
  private final Set<Scope> ownScopes =
      Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));

  private final boolean allowsSleep;

  /** Starts Sluice, so that a bad setting fails here and not in a model's first call. */
  public SluiceBridge() {
    var _ = Engine.get();
    allowsSleep = Settings.isOn("sluice.agent.sleep");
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
    if (allowsSleep) {
      scope.allowSleeping();
    }
    return new ModelScope() {
      @Override
      public @Nullable AutoCloseable enter() {
        Scope entered = Engine.get().enteredScope();
        Scope budget = entered == null || ownScopes.contains(entered) ? null : entered;
        if (entered == scope || (budget != null && !allowsSleep)) {
          return null;
        }
        try {
          return budget == null ? scope.enter() : enterBoth(scope, budget);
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

  /** Keeps a model awake, while the application's own scope goes on paying. */
  private static Scope.Entry enterBoth(Scope model, Scope budget) {
    Scope.Entry outer = model.enter();
    try {
      Scope.Entry inner = budget.enter();
      return () -> {
        inner.close();
        outer.close();
      };
    } catch (RuntimeException | Error e) {
      outer.close();
      throw e;
    }
  }
}
