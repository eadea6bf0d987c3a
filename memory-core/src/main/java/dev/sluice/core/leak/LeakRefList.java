package dev.sluice.core.leak;

import dev.sluice.core.util.VarHandles;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.Arrays;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Keeps leak references reachable: an intrusive list that a few threads share. */
final class LeakRefList {
  private static final VarHandle BRIEF =
      VarHandles.of(MethodHandles.lookup(), "brief", LeakRef.Listed.class);
  private static final LeakRefList[] ALL = new LeakRefList[64];

  static {
    Arrays.setAll(ALL, _ -> new LeakRefList());
  }

  @SuppressWarnings("unused") // Keeps the next list off this one's cache line.
  private long pad0, pad1, pad2, pad3, pad4, pad5, pad6;

  /** Guarded by this object's monitor, as are the links. */
  private LeakRef.@Nullable Listed first;

  /** Holds one outside the list, with no lock. Most leases are closed before the next is taken. */
  private volatile LeakRef.@Nullable Listed brief;

  private LeakRefList() {}

  static LeakRefList ofThisThread() {
    return ALL[(int) Thread.currentThread().threadId() & (ALL.length - 1)];
  }

  void add(LeakRef.Listed leakRef) {
    if (brief != null || !BRIEF.compareAndSet(this, (LeakRef.Listed) null, leakRef)) {
      link(leakRef);
    }
  }

  void remove(LeakRef.Listed leakRef) {
    if (brief == leakRef) {
      BRIEF.setRelease(this, (LeakRef.Listed) null);
    } else {
      unlink(leakRef);
    }
  }

  private synchronized void link(LeakRef.Listed leakRef) {
    leakRef.next = first;
    if (first != null) {
      first.previous = leakRef;
    }
    first = leakRef;
  }

  private synchronized void unlink(LeakRef.Listed leakRef) {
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
      LeakRef brief = list.brief;
      if (brief != null) {
        visitor.accept(brief);
      }
      synchronized (list) {
        for (LeakRef.Listed leakRef = list.first; leakRef != null; leakRef = leakRef.next) {
          visitor.accept(leakRef);
        }
      }
    }
  }
}
