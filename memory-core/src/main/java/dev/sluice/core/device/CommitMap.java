package dev.sluice.core.device;

import static dev.sluice.internal.Sizes.alignDown;
import static dev.sluice.internal.Sizes.alignUp;
import static java.util.Objects.requireNonNull;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

/**
 * Which parts of a sparse chunk have memory behind them. Guarded by the heap's lock, or by its
 * reservation.
 */
public final class CommitMap {
  /** A range of whole granules. */
  public record Run(long from, long to) {
    public long bytes() {
      return to - from;
    }

    public boolean overlaps(Run other) {
      return from < other.to && other.from < to;
    }

    public static long bytesOf(List<Run> runs) {
      return runs.stream().mapToLong(Run::bytes).sum();
    }
  }

  public final long granule;

  /** The start and end of each committed run; no two touch. */
  private final TreeMap<Long, Long> runs = new TreeMap<>();

  /** The end of the run that starts at 0, which is the only one until something is given back. */
  private long solidBytes;

  private long committedBytes;

  public CommitMap(long granule) {
    this.granule = granule;
  }

  public boolean covers(long from, long to) {
    if (to <= solidBytes) {
      return true;
    }
    Map.Entry<Long, Long> run = runs.floorEntry(from);
    return run != null && to <= run.getValue();
  }

  /** Returns the committed granules that lie wholly inside a range. */
  public List<Run> committedWithin(long from, long to) {
    long start = alignUp(from, granule);
    long end = alignDown(to, granule);
    List<Run> found = new ArrayList<>();
    if (start < end) {
      Long first = Objects.requireNonNullElse(runs.floorKey(start), start);
      for (Map.Entry<Long, Long> run : runs.subMap(first, end).entrySet()) {
        if (run.getValue() > start) {
          found.add(new Run(Math.max(start, run.getKey()), Math.min(end, run.getValue())));
        }
      }
    }
    return found;
  }

  /** Returns the longest committed part of a range. */
  public long longestRunIn(long from, long to) {
    return committedWithin(alignDown(from, granule), alignUp(to, granule)).stream()
        .mapToLong(run -> Math.min(to, run.to) - Math.max(from, run.from))
        .max()
        .orElse(0);
  }

  /** Returns the granules that a range touches and that are not committed. */
  public List<Run> missingFor(long from, long to) {
    long start = alignDown(from, granule);
    long end = alignUp(to, granule);
    List<Run> missing = new ArrayList<>();
    for (Run committed : committedWithin(start, end)) {
      if (committed.from > start) {
        missing.add(new Run(start, committed.from));
      }
      start = committed.to;
    }
    if (start < end) {
      missing.add(new Run(start, end));
    }
    return missing;
  }

  /** Marks a run that was not committed. If this throws, nothing has changed. */
  public void add(Run run) {
    Map.Entry<Long, Long> below = runs.floorEntry(run.from);
    Long start = below != null && below.getValue() == run.from ? below.getKey() : run.from;
    Long end = run.to;
    runs.put(start, runs.getOrDefault(end, end));
    runs.remove(end);
    recount(run.bytes());
  }

  /** Unmarks a run that was committed, likewise. */
  public void remove(Run run) {
    Long cut = run.from;
    Long start = requireNonNull(runs.floorKey(cut));
    Long end = requireNonNull(runs.get(start));
    if (run.to < end) {
      runs.put(run.to, end);
    }
    if (start < run.from) {
      runs.put(start, cut);
    } else {
      runs.remove(start);
    }
    recount(-run.bytes());
  }

  private void recount(long change) {
    committedBytes += change;
    solidBytes = runs.getOrDefault(0L, 0L);
  }

  public long committedBytes() {
    return committedBytes;
  }
}
