package dev.sluice.agent;

import dev.sluice.agent.Bridge.ModelScope;
import dev.sluice.agent.Hook.Original;
import java.lang.invoke.MethodHandle;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * An engine's model, with its scope. The scope opens at the first use after an engine has been
 * hooked, because DJL begins to load a model before that. Thread-safe.
 */
final class Model {
  /** By the object that stands for each in its engine. Its lock guards every model's fields. */
  private static final Map<Object, Model> OPEN = new WeakHashMap<>();

  private final String wantedName;
  private @Nullable String name;
  private @Nullable ModelScope scope;
  private boolean isClosed;

  private Model(String wantedName) {
    this.wantedName = wantedName;
  }

  static @Nullable Model find(@Nullable Object key) {
    synchronized (OPEN) {
      return OPEN.get(key);
    }
  }

  /** Returns a key's model, which lasts until it is closed or its keys are garbage. */
  static Model of(Object key, Supplier<String> name) {
    Model known = find(key);
    if (known != null) {
      return known;
    }
    Model fresh = new Model(name.get());
    synchronized (OPEN) {
      return OPEN.computeIfAbsent(key, _ -> fresh);
    }
  }

  void addKey(@Nullable Object key) {
    synchronized (OPEN) {
      OPEN.put(key, this);
    }
  }

  /** Calls a method in the scope of a key's model, if it has one. */
  static @Nullable Object run(@Nullable Object key, Original original, MethodHandle failure)
      throws Throwable {
    Model model = find(key);
    return model == null ? original.call() : model.run(original, failure);
  }

  /**
   * @param failure makes the engine's exception from a message, for a model that cannot wake
   */
  @Nullable Object run(Original original, MethodHandle failure) throws Throwable {
    ModelScope opened = scope();
    AutoCloseable entry;
    try {
      entry = opened == null ? null : opened.enter();
    } catch (RuntimeException e) {
      throw (Throwable) failure.invoke("Sluice: " + e.getMessage());
    }
    try (entry) {
      return original.call();
    }
  }

  /** As {@link #run}, but a failure closes the model: its caller may get nothing to close. */
  @Nullable Object load(Original original, MethodHandle failure) throws Throwable {
    try {
      return run(original, failure);
    } catch (Throwable e) {
      close();
      throw e;
    }
  }

  /** Calls the method that closes a key's model, and then closes its scope. */
  static @Nullable Object close(@Nullable Object key, Original original) throws Throwable {
    Model model = find(key);
    try {
      return original.call();
    } finally {
      if (model != null) {
        model.close();
      }
    }
  }

  private void close() {
    ModelScope opened;
    synchronized (OPEN) {
      OPEN.values().removeIf(model -> model == this);
      isClosed = true;
      opened = scope;
      scope = null;
    }
    if (opened != null) {
      opened.close();
    }
  }

  private @Nullable ModelScope scope() {
    Bridge sluice = SluiceLookup.found();
    synchronized (OPEN) {
      if (scope == null && !isClosed && sluice != null) {
        name = unusedName();
        scope = sluice.openScope(name);
      }
      return scope;
    }
  }

  private String unusedName() {
    String candidate = wantedName;
    for (int copy = 2; isUsed(candidate); copy++) {
      candidate = wantedName + "#" + copy;
    }
    return candidate;
  }

  private static boolean isUsed(String name) {
    return OPEN.values().stream().anyMatch(model -> name.equals(model.name));
  }
}
