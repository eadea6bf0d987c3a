package dev.sluice.core.buffer;

import dev.sluice.Scope;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.jspecify.annotations.Nullable;

/** One frame of a thread's stack of entered scopes. Confined to that thread. */
public final class ScopeEntry implements Scope.Entry {
  /** Each runs on a thread whose innermost scope has just changed. */
  static final List<Runnable> LISTENERS = new CopyOnWriteArrayList<>();

  private static final ThreadLocal<@Nullable ScopeEntry> INNERMOST = new ThreadLocal<>();

  private final Scope scope;
  private final Thread thread = Thread.currentThread();
  private final @Nullable ScopeEntry outer = INNERMOST.get();
  private boolean isClosed;

  private ScopeEntry(Scope scope) {
    this.scope = scope;
  }

  static ScopeEntry enter(Scope scope) {
    ScopeEntry entry = new ScopeEntry(scope);
    switchTo(entry);
    return entry;
  }

  public static @Nullable Scope innermostScope() {
    ScopeEntry entry = INNERMOST.get();
    return entry == null ? null : entry.scope;
  }

  private static void switchTo(@Nullable ScopeEntry entry) {
    INNERMOST.set(entry);
    LISTENERS.forEach(Runnable::run);
  }

  @Override
  public void close() {
    if (thread != Thread.currentThread()) {
      throw new WrongThreadException(
          "only " + thread + ", which entered the " + scope + ", can leave it");
    }
    if (isClosed) {
      return;
    }
    if (INNERMOST.get() != this) {
      throw new IllegalStateException(
          "leave the " + innermostScope() + " first; it was entered inside the " + scope);
    }
    isClosed = true;
    switchTo(outer);
  }
}
