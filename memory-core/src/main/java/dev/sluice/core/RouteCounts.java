package dev.sluice.core;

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
final class RouteCounts {
  /** Reading the clock twice takes as long as a small copy, so one in this many stands for all. */
  static final int SAMPLE = 16;

  private record Key(String target, Route.Kind kind) {}

  private record Sums(Key key, LongAdder copies, LongAdder bytes, LongAdder nanos) {
    Sums(Key key) {
      this(key, new LongAdder(), new LongAdder(), new LongAdder());
    }

    PoolStats.Traffic snapshot() {
      return new PoolStats.Traffic(
          key.target, key.kind, copies.sum(), bytes.sum(), Duration.ofNanos(nanos.sum()));
    }
  }

  private final CoreDevice source;
  private final Map<Key, Sums> all = new ConcurrentHashMap<>();

  /** A racy cache of final fields, which saves a run of small copies the lookup. */
  private @Nullable Sums last;

  RouteCounts(CoreDevice source) {
    this.source = source;
  }

  void count(CoreDevice target, Route.Kind kind, long bytes, long nanos) {
    Sums sums = last;
    if (sums == null || sums.key.kind != kind || !sums.key.target.equals(target.id())) {
      sums = all.computeIfAbsent(new Key(target.id(), kind), Sums::new);
      last = sums;
    }
    sums.copies.increment();
    sums.bytes.add(bytes);
    if (nanos > 0) {
      sums.nanos.add(nanos);
    }
    Recorder.copied(source, target, kind, bytes, nanos);
  }

  List<PoolStats.Traffic> snapshot() {
    return all.values().stream()
        .map(Sums::snapshot)
        .sorted(
            Comparator.comparing(PoolStats.Traffic::target).thenComparing(PoolStats.Traffic::kind))
        .toList();
  }
}
