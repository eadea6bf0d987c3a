package dev.sluice.core;

import dev.sluice.Scope;
import java.lang.ref.PhantomReference;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** A phantom reference that notices when a tree of scopes is dropped without being closed. */
final class ScopeWatch extends PhantomReference<Object> {
  /** Keeps the watches reachable. */
  static final Set<ScopeWatch> OPEN = ConcurrentHashMap.newKeySet();

  final Holdings holdings;

  private ScopeWatch(Scope root, Holdings holdings) {
    super(root, SafetyNet.DROPPED);
    this.holdings = holdings;
  }

  static ScopeWatch start(Scope root, Holdings holdings) {
    ScopeWatch watch = new ScopeWatch(root, holdings);
    OPEN.add(watch);
    SafetyNet.start();
    return watch;
  }

  void cancel() {
    OPEN.remove(this);
  }
}
