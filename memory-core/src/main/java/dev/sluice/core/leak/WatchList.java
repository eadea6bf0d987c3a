package dev.sluice.core.leak;

import java.util.Arrays;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Keeps watches reachable: linked through the watches themselves, on one list for a few threads.
 */
final class WatchList {
  private static final WatchList[] ALL = new WatchList[64];

  static {
    Arrays.setAll(ALL, _ -> new WatchList());
  }

  @SuppressWarnings("unused") // Keeps the next list off this one's cache line.
  private long pad0, pad1, pad2, pad3, pad4, pad5, pad6;

  /** Guarded by this object's monitor, as are the links. */
  private Watch.@Nullable Listed first;

  private WatchList() {}

  static WatchList ofThisThread() {
    return ALL[(int) Thread.currentThread().threadId() & (ALL.length - 1)];
  }

  synchronized void add(Watch.Listed watch) {
    watch.next = first;
    if (first != null) {
      first.previous = watch;
    }
    first = watch;
  }

  synchronized void remove(Watch.Listed watch) {
    if (watch.previous != null) {
      watch.previous.next = watch.next;
    } else if (first == watch) {
      first = watch.next;
    }
    if (watch.next != null) {
      watch.next.previous = watch.previous;
    }
    watch.previous = null;
    watch.next = null;
  }

  static void forEach(Consumer<? super Watch> visitor) {
    for (WatchList list : ALL) {
      synchronized (list) {
        for (Watch.Listed watch = list.first; watch != null; watch = watch.next) {
          visitor.accept(watch);
        }
      }
    }
  }
}
