package dev.sluice.core.leak;

import java.util.Arrays;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Keeps leak references reachable: an intrusive list that a few threads share. */
final class LeakRefList {
  private static final LeakRefList[] ALL = new LeakRefList[64];

  static {
    Arrays.setAll(ALL, _ -> new LeakRefList());
  }

  @SuppressWarnings("unused") // Keeps the next list off this one's cache line.
  private long pad0, pad1, pad2, pad3, pad4, pad5, pad6;

  /** Guarded by this object's monitor, as are the links. */
  private LeakRef.@Nullable Listed first;

  private LeakRefList() {}

  static LeakRefList ofThisThread() {
    return ALL[(int) Thread.currentThread().threadId() & (ALL.length - 1)];
  }

  synchronized void add(LeakRef.Listed leakRef) {
    leakRef.next = first;
    if (first != null) {
      first.previous = leakRef;
    }
    first = leakRef;
  }

  synchronized void remove(LeakRef.Listed leakRef) {
    if (leakRef.previous != null) {
      leakRef.previous.next = leakRef.next;
    } else if (first == leakRef) {
      first = leakRef.next;
    }
    if (leakRef.next != null) {
      leakRef.next.previous = leakRef.previous;
    }
    leakRef.previous = null;
    leakRef.next = null;
  }

  static void forEach(Consumer<? super LeakRef> visitor) {
    for (LeakRefList list : ALL) {
      synchronized (list) {
        for (LeakRef.Listed leakRef = list.first; leakRef != null; leakRef = leakRef.next) {
          visitor.accept(leakRef);
        }
      }
    }
  }
}
