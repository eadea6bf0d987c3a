package dev.sluice.core.leak;

import java.lang.ref.PhantomReference;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.function.Consumer;

/** A phantom reference that notices when a tree of scopes, or a capture, is dropped. */
public final class OwnerWatch extends PhantomReference<Object> {
  /** Keeps the watches reachable. */
  public static final Set<OwnerWatch> OPEN = ConcurrentHashMap.newKeySet();

  /** Ends what the owner has left, and gives the executor whatever may run a caller's code. */
  final Consumer<Executor> reaper;

  private OwnerWatch(Object owner, Consumer<Executor> reaper) {
    super(owner, SafetyNet.DROPPED);
    this.reaper = reaper;
  }

  /** The reaper must not refer to the owner, and may run more than once. */
  public static OwnerWatch start(Object owner, Consumer<Executor> reaper) {
    OwnerWatch watch = new OwnerWatch(owner, reaper);
    OPEN.add(watch);
    SafetyNet.start();
    return watch;
  }

  public void cancel() {
    OPEN.remove(this);
  }
}
