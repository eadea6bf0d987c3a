package dev.sluice.core.device;

import dev.sluice.PoolStats;
import dev.sluice.Route;
import java.time.Duration;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/** The finished copies from one device, by target and kind of route. Thread-safe. */
public final class RouteCounts {
  /** Reading the clock twice takes as long as a small copy, so one in this many stands for all. */
  public static final int SAMPLE = 16;

  private record Sums(
      String target, Route.Kind kind, LongAdder copies, LongAdder bytes, LongAdder nanos) {
    Sums(String target, Route.Kind kind) {
      this(target, kind, new LongAdder(), new LongAdder(), new LongAdder());
    }

    PoolStats.Traffic snapshot() {
      return new PoolStats.Traffic(
          target, kind, copies.sum(), bytes.sum(), Duration.ofNanos(nanos.sum()));
    }
  }

  /** The key is no record, whose generated {@code equals} would softly hold the class loader. */
  private final Map<Map.Entry<String, Route.Kind>, Sums> all = new ConcurrentHashMap<>();

  /** A racy cache of final fields, which saves a run of small copies the lookup. */
  private @Nullable Sums last;

  public void count(DeviceContext target, Route.Kind kind, long bytes, long nanos) {
    Sums sums = last;
    if (sums == null || sums.kind != kind || !sums.target.equals(target.id())) {
      sums = all.computeIfAbsent(Map.entry(target.id(), kind), key -> new Sums(key.getKey(), kind));
      last = sums;
    }
    sums.copies.increment();
    sums.bytes.add(bytes);
    if (nanos > 0) {
      sums.nanos.add(nanos);
    }
  }

  /** Drops the counts of copies to a device that has closed. */
  public void forget(String target) {
    all.values().removeIf(sums -> sums.target.equals(target));
    last = null;
  }

  public List<PoolStats.Traffic> snapshot() {
    return all.values().stream()
        .map(Sums::snapshot)
        .sorted(
            Comparator.comparing(PoolStats.Traffic::target).thenComparing(PoolStats.Traffic::kind))
        .toList();
  }
}
