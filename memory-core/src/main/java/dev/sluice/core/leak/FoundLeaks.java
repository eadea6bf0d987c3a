package dev.sluice.core.leak;

import dev.sluice.Leak;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.event.JfrEvents;
import dev.sluice.core.util.Log;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Executor;

/** Counts, keeps and logs what the {@link LeakDetector} finds. */
public final class FoundLeaks {
  private static final int MAX_KEPT = 1000;
  private static final int MAX_LOGGED_SITES = 100;

  // Guarded by the class's monitor.
  private static final List<Leak> KEPT = new ArrayList<>();
  private static final Set<List<StackTraceElement>> LOGGED_SITES = new HashSet<>();
  private static long total;

  private FoundLeaks() {}

  /** Adds a leak, and logs it later if its site is new or the total has doubled. */
  public static synchronized void add(Allocator allocator, Leak leak, Executor later) {
    allocator.device.leaks.found.incrementAndGet();
    if (leak.site().isEmpty()) {
      StackSampler.startRun();
    }
    if (JfrEvents.isOn()) {
      JfrEvents.Dropped.emit(leak);
    }
    if (KEPT.size() < MAX_KEPT) {
      KEPT.add(leak);
    }
    long number = ++total;
    boolean isNewSite = LOGGED_SITES.size() < MAX_LOGGED_SITES && LOGGED_SITES.add(leak.site());
    if (isNewSite || Long.bitCount(number) == 1) {
      later.execute(() -> log(leak, number));
    }
  }

  private static void log(Leak leak, long number) {
    Log.warn(
        "Leak %d was dropped without close, and its memory is %s: %s"
            .formatted(
                number,
                leak.isLease() ? "lost, since a kernel may still use it" : "reclaimed",
                Leak.report(List.of(leak))));
  }

  /** Returns those that were found since the last call. */
  static synchronized List<Leak> take() {
    List<Leak> leaks = List.copyOf(KEPT);
    KEPT.clear();
    return leaks;
  }
}
