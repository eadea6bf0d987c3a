package dev.sluice.core.sync;

import dev.sluice.core.heap.Block;
import java.util.HashSet;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import org.eclipse.collections.impl.map.mutable.primitive.ObjectBooleanHashMap;
import org.jspecify.annotations.Nullable;

/**
 * A block's record of its operations: for each range of bytes, the last writer and the readers
 * since. So disjoint slices, and two readers, never wait for each other. A writer that failed stays
 * until its failure is reported or its bytes are overwritten. Guarded by the lock of {@link
 * HazardTracker}.
 */
public final class AccessLog implements Block.History {
  private static final int MIN_ROOM = 4;

  /** An immutable list, so that the two halves of a split range can share it. */
  private record Readers(Operation first, @Nullable Readers rest) {}

  private record Range(long end, @Nullable Operation writer, @Nullable Readers readers) {}

  /** Disjoint ranges, by their start. */
  private final TreeMap<Long, Range> ranges = new TreeMap<>();

  /** Each unfinished operation, and whether a later one in this access log waits for it. */
  private ObjectBooleanHashMap<Operation> unfinished = new ObjectBooleanHashMap<>(MIN_ROOM);

  /** How many more operations that map takes before it would rehash itself. */
  private int room = MIN_ROOM;

  /** The unfinished readers that other readers wait for. */
  private final Set<Operation> borrowers = new HashSet<>();

  final Block block;
  private int entriesUntilSweep = 64;
  private boolean hasFailedWriter;

  /** Releases the block, if it has been closed and waits only for these operations. */
  @Nullable Runnable whenIdle;

  /** The last work on this memory before the block was reused in queue order. */
  public @Nullable Operation previousTenant;

  AccessLog(Block block) {
    this.block = block;
  }

  public static @Nullable AccessLog of(Block block) {
    return (AccessLog) block.accessLog();
  }

  boolean isBusy() {
    return !unfinished.isEmpty();
  }

  List<Operation> unfinished() {
    return List.copyOf(unfinished.keySet());
  }

  boolean isUnfinished(Operation operation) {
    return unfinished.containsKey(operation);
  }

  /** Counts a new operation as unfinished. */
  void admit(Operation operation, Set<Operation> waitedFor) {
    if (room == 0) {
      renew();
    }
    room--;
    unfinished.put(operation, false);
    for (Operation earlier : waitedFor) {
      if (unfinished.containsKey(earlier)) {
        unfinished.put(earlier, true);
      }
    }
  }

  /**
   * The map's own rehash loses its entries if the Java heap is full, and doubles the table however
   * few are left in it.
   */
  private void renew() {
    int capacity = 2 * unfinished.size() + MIN_ROOM;
    ObjectBooleanHashMap<Operation> larger = new ObjectBooleanHashMap<>(capacity);
    larger.putAll(unfinished);
    unfinished = larger;
    room = capacity - larger.size();
  }

  /** Returns the point on a caller's queue that is after all unfinished work, if there is one. */
  public QueueTimeline.@Nullable TimelinePoint lastOnOneQueue() {
    QueueTimeline.TimelinePoint last = null;
    for (Operation operation : unfinished.keySet()) {
      if (unfinished.get(operation)) {
        continue;
      }
      if (!(operation instanceof QueueTimeline.TimelinePoint point)
          || (last != null && last.timeline != point.timeline)) {
        return null;
      }
      last = last == null || point.number > last.number ? point : last;
    }
    return last;
  }

  /** Returns whether there is nothing left to remember. */
  boolean isBlank() {
    return unfinished.isEmpty() && (!hasFailedWriter || ranges.isEmpty());
  }

  /** Adds the writers of a range whose result a reader must wait for, or must not trust. */
  void addWriters(long from, long to, Set<Operation> found) {
    for (Range range : overlapping(from, to)) {
      if (range.writer != null && range.writer.stillMatters()) {
        found.add(range.writer);
      }
    }
  }

  /** Adds the unfinished transfers that touch a range. */
  void addUsers(long from, long to, Set<Operation> found) {
    for (Range range : overlapping(from, to)) {
      if (range.writer != null && !range.writer.hasEnded()) {
        found.add(range.writer);
      }
      for (Readers readers = range.readers; readers != null; readers = readers.rest) {
        if (!readers.first.hasEnded()) {
          found.add(readers.first);
        }
      }
    }
  }

  void addBorrowers(long from, long to, Set<Operation> found) {
    if (!borrowers.isEmpty()) {
      Set<Operation> users = new HashSet<>();
      addUsers(from, to, users);
      users.stream().filter(borrowers::contains).forEach(found::add);
    }
  }

  private List<Range> overlapping(long from, long to) {
    Map.Entry<Long, Range> below = ranges.lowerEntry(from);
    long start = below != null && below.getValue().end > from ? below.getKey() : from;
    return List.copyOf(ranges.subMap(start, to).values());
  }

  void recordRead(long from, long to, Operation reader, boolean borrows) {
    if (borrows) {
      borrowers.add(reader);
    }
    splitAt(from);
    splitAt(to);
    for (long at = from; at < to; ) {
      Range range = ranges.get(at);
      if (range == null) {
        long next = Objects.requireNonNullElse(ranges.ceilingKey(at), to);
        range = new Range(Math.min(next, to), null, null);
      }
      ranges.put(at, new Range(range.end, range.writer, new Readers(reader, range.readers)));
      entriesUntilSweep--;
      at = range.end;
    }
    sweepIfDue();
  }

  /** The writer waits for all that it replaces here, so later transfers need only wait for it. */
  void recordWrite(long from, long to, Operation writer) {
    splitAt(from);
    splitAt(to);
    // Here and below, additions come first, so that a full heap loses no entry.
    ranges.put(from, new Range(to, writer, null));
    ranges.subMap(from, false, to, false).clear();
    entriesUntilSweep--;
    sweepIfDue();
  }

  /** Forgets the finished writers of a range that is about to be overwritten. */
  void overwrite(long from, long to) {
    if (hasFailedWriter) {
      splitAt(from);
      splitAt(to);
      ranges
          .subMap(from, to)
          .replaceAll(
              (_, range) ->
                  range.writer != null && range.writer.hasEnded()
                      ? new Range(range.end, null, range.readers)
                      : range);
    }
  }

  private void sweepIfDue() {
    if (entriesUntilSweep <= 0) {
      sweep();
    }
  }

  void end(Operation operation, boolean hasFailed) {
    unfinished.remove(operation);
    borrowers.remove(operation);
    hasFailedWriter |= hasFailed;
  }

  private void splitAt(long at) {
    Map.Entry<Long, Range> below = ranges.lowerEntry(at);
    if (below != null && below.getValue().end > at) {
      Range range = below.getValue();
      Range lower = new Range(at, range.writer, range.readers);
      ranges.put(at, range);
      ranges.put(below.getKey(), lower);
    }
  }

  /** Drops what no longer matters if the block is idle, which may make this blank. */
  void tidy() {
    if (unfinished.isEmpty() && hasFailedWriter) {
      sweep();
    }
  }

  /** Runs when the entries have doubled, so a block that is never idle stays bounded. */
  private void sweep() {
    entriesUntilSweep = 64;
    for (Iterator<Map.Entry<Long, Range>> all = ranges.entrySet().iterator(); all.hasNext(); ) {
      Map.Entry<Long, Range> entry = all.next();
      Range range = entry.getValue();
      Operation writer = range.writer != null && range.writer.stillMatters() ? range.writer : null;
      Readers kept = null;
      for (Readers readers = range.readers; readers != null; readers = readers.rest) {
        if (!readers.first.hasEnded()) {
          kept = new Readers(readers.first, kept);
          entriesUntilSweep++;
        }
      }
      if (writer == null && kept == null) {
        all.remove();
      } else {
        entry.setValue(new Range(range.end, writer, kept));
        entriesUntilSweep++;
      }
    }
  }
}
