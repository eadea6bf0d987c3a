package dev.sluice.core.leak;

import java.lang.ref.PhantomReference;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.function.Consumer;

/** A phantom reference that notices when a tree of scopes, or a capture, is dropped. */
public final class OwnerRef extends PhantomReference<Object> {
  /** Keeps the references reachable. */
  public static final Set<OwnerRef> OPEN = ConcurrentHashMap.newKeySet();

  /** Ends what the owner has left, and gives the executor whatever may run a caller's code. */
  final Consumer<Executor> reaper;

  private OwnerRef(Object owner, Consumer<Executor> reaper) {
    super(owner, LeakDetector.DROPPED);
    this.reaper = reaper;
  }

  /** The reaper must not refer to the owner, and may run more than once. */
  public static OwnerRef start(Object owner, Consumer<Executor> reaper) {
    OwnerRef leakRef = new OwnerRef(owner, reaper);
    OPEN.add(leakRef);
    LeakDetector.start();
    return leakRef;
  }

  public void cancel() {
    OPEN.remove(this);
  }
}
