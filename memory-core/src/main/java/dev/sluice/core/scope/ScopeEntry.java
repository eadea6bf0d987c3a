package dev.sluice.core.scope;

import dev.sluice.Scope;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.jspecify.annotations.Nullable;

/**
 * One frame of a thread's stack of entered scopes. Confined to that thread.
 *
 * <p>A thread counts itself in first and then looks for a sleep. A sleep announces itself first and
 * then looks at the count. So no scope falls asleep under a thread that believes it awake.
 */
public final class ScopeEntry implements Scope.Entry {
  /** Each runs on a thread whose innermost scope has just changed. */
  public static final List<Runnable> LISTENERS = new CopyOnWriteArrayList<>();

  /** A thread's stack, so that an entry looks its thread up once. */
  private static final class Stack {
    final Thread thread = Thread.currentThread();
    @Nullable ScopeEntry top;
  }

  private static final ThreadLocal<Stack> STACK = ThreadLocal.withInitial(Stack::new);

  private final Stack stack;
  private final @Nullable ScopeEntry outer;
  private final ScopeSleep sleep;

  /** The scope that engines charge. */
  private final @Nullable Scope scope;

  private boolean isClosed;
  private boolean isWaking;

  private ScopeEntry(Stack stack, ScopeSleep sleep, @Nullable Scope scope) {
    this.stack = stack;
    this.outer = stack.top;
    this.sleep = sleep;
    this.scope = scope != null || outer == null ? scope : outer.scope;
  }

  /** Enters a scope for the caller. */
  public static ScopeEntry enter(Scope scope, ScopeSleep sleep) {
    if (Turns.isAnyoneWaiting() && sleep.maySleep() && !isInSleeper()) {
      Turns.letWaitersPass();
    }
    return push(sleep, scope);
  }

  /** Wakes a scope and keeps it awake, and does not change what engines charge. */
  public static ScopeEntry keepAwake(ScopeSleep sleep) {
    return push(sleep, null);
  }

  private static ScopeEntry push(ScopeSleep sleep, @Nullable Scope scope) {
    ScopeEntry entry = new ScopeEntry(STACK.get(), sleep, scope);
    boolean isAwake = sleep.arrive();
    entry.stack.top = entry;
    try {
      entry.announce();
      if (!isAwake) {
        wakeEntered();
      }
      return entry;
    } catch (RuntimeException | Error e) {
      entry.close();
      throw e;
    }
  }

  private void announce() {
    if (!LISTENERS.isEmpty() && scope != (outer == null ? null : outer.scope)) {
      LISTENERS.forEach(Runnable::run);
    }
  }

  public static @Nullable Scope innermostScope() {
    ScopeEntry top = STACK.get().top;
    return top == null ? null : top.scope;
  }

  /** Returns whether this thread is in a scope that has slept, or may. */
  static boolean isInSleeper() {
    ScopeEntry entry = STACK.get().top;
    while (entry != null && !entry.sleep.maySleep()) {
      entry = entry.outer;
    }
    return entry != null;
  }

  /** Returns how many of this thread's entries are in a scope or its children. */
  static int countIn(ScopeSleep scope) {
    int count = 0;
    for (ScopeEntry entry = STACK.get().top; entry != null; entry = entry.outer) {
      count += entry.sleep.isWithin(scope) ? 1 : 0;
    }
    return count;
  }

  /** Runs a wait for room, during which this thread's scopes may be put to sleep. */
  static void asWaiter(Runnable wait) {
    ScopeEntry top = STACK.get().top;
    for (ScopeEntry entry = top; entry != null; entry = entry.outer) {
      entry.sleep.count(ScopeSleep.WAITING - ScopeSleep.RUNNING);
    }
    try {
      wait.run();
    } finally {
      for (ScopeEntry entry = top; entry != null; entry = entry.outer) {
        entry.sleep.count(ScopeSleep.RUNNING - ScopeSleep.WAITING);
      }
    }
    wakeEntered();
  }

  /** Wakes every scope that this thread is in, unless a caller on its stack is doing that. */
  private static void wakeEntered() {
    ScopeEntry top = STACK.get().top;
    if (top == null || top.isWaking) {
      return;
    }
    top.isWaking = true;
    try {
      // One wake may wait, and meanwhile an earlier one may be undone.
      for (ScopeEntry entry = top; entry != null; ) {
        entry = entry.sleep.wakeOne() ? top : entry.outer;
      }
    } finally {
      top.isWaking = false;
    }
  }

  @Override
  public void close() {
    if (stack.thread != Thread.currentThread()) {
      throw new WrongThreadException(
          "only " + stack.thread + ", which entered the " + scope + ", can leave it");
    }
    if (isClosed) {
      return;
    }
    if (stack.top != this) {
      throw new IllegalStateException(
          "leave the " + innermostScope() + " first; it was entered inside the " + scope);
    }
    isClosed = true;
    stack.top = outer;
    sleep.count(-ScopeSleep.RUNNING);
    announce();
  }
}
