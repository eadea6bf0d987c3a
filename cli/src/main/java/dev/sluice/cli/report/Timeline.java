package dev.sluice.cli.report;

import org.eclipse.collections.api.list.primitive.MutableIntList;
import org.eclipse.collections.api.list.primitive.MutableLongList;
import org.eclipse.collections.api.map.primitive.MutableLongIntMap;
import org.eclipse.collections.impl.list.mutable.primitive.IntArrayList;
import org.eclipse.collections.impl.list.mutable.primitive.LongArrayList;
import org.eclipse.collections.impl.map.mutable.primitive.LongIntHashMap;

/**
 * What happened on one device, in columns. An event is a change of its blocks or its counts. A span
 * is a block in one place under one label, from one event up to, not including, another; spans are
 * in the order of their starts. As objects, a million events would not fit a small heap.
 */
public final class Timeline {
  public static final int NONE = -1;

  public final String id;
  final long capacityBytes;

  // By event: its time, the counts after it, and the spans that it opens and closes.
  final MutableLongList nanos = new LongArrayList();
  public final MutableLongList live = new LongArrayList();
  final MutableLongList reserved = new LongArrayList();
  final MutableLongList limit = new LongArrayList();
  final MutableLongList spilled = new LongArrayList();
  final MutableIntList opened = new IntArrayList();
  final MutableIntList closed = new IntArrayList();

  // By span. One that never ends has the end NONE.
  public final MutableIntList start = new IntArrayList();
  final MutableIntList end = new IntArrayList();
  final MutableIntList chunk = new IntArrayList();
  final MutableLongList offset = new LongArrayList();
  public final MutableLongList bytes = new LongArrayList();
  public final MutableIntList label = new IntArrayList();

  // By refusal.
  final MutableIntList refusalEvent = new IntArrayList();
  final MutableLongList refusalBytes = new LongArrayList();
  final MutableLongList refusalLimit = new LongArrayList();

  /** The number of each one's {@link History.Reason}, or NONE if that was not recorded. */
  final MutableIntList refusalReason = new IntArrayList();

  private final MutableLongIntMap chunkNumbers = new LongIntHashMap();
  private long liveBytes;
  private long reservedBytes;
  private long limitBytes;
  private long spilledBytes;

  public Timeline(String id, long capacityBytes) {
    this.id = id;
    this.capacityBytes = capacityBytes;
    limitBytes = capacityBytes;
    event(0, NONE, NONE); // So that every moment has an event at or before it.
  }

  int events() {
    return nanos.size();
  }

  public int spans() {
    return start.size();
  }

  int chunks() {
    return chunkNumbers.size();
  }

  /** Returns the event that ends a span, or the number of events if none does. */
  public int endOf(int span) {
    return end.get(span) == NONE ? events() : end.get(span);
  }

  /** Puts a block in a place, taking it from its old span if it has one. Returns the new span. */
  public int place(long time, int old, long size, long chunkName, long at, int labelNumber) {
    close(old);
    int span = NONE;
    if (size > 0) {
      span = open(chunkNumbers.getIfAbsentPut(chunkName, chunks()), at, size, labelNumber);
    }
    event(time, span, old);
    return span;
  }

  public void remove(long time, int span) {
    close(span);
    event(time, NONE, span);
  }

  /** Gives a block another label from the next event on. Returns the new span. */
  int relabel(int span, int labelNumber) {
    close(span);
    return open(chunk.get(span), offset.get(span), bytes.get(span), labelNumber);
  }

  void reserve(long time, long nowReserved, long nowLimit) {
    reservedBytes = nowReserved;
    limitBytes = Math.min(nowLimit, capacityBytes);
    event(time, NONE, NONE);
  }

  /** Changes the reserved bytes as a part of the next event. */
  void reserveWithNext(long nowReserved) {
    reservedBytes = nowReserved;
  }

  void refuse(long time, long size) {
    refusalEvent.add(events());
    refusalBytes.add(size);
    refusalLimit.add(limitBytes);
    refusalReason.add(NONE);
    event(time, NONE, NONE);
  }

  /** Says which limit the last refusal met, which need not be the device's. */
  void explainRefusal(int reason, long metLimit) {
    refusalLimit.set(refusalLimit.size() - 1, metLimit);
    refusalReason.set(refusalReason.size() - 1, reason);
  }

  /** Changes the bytes that are away from the device as a part of the next event. */
  void spillWithNext(long change) {
    spilledBytes += change;
  }

  private int open(int chunkNumber, long at, long size, int labelNumber) {
    start.add(events());
    end.add(NONE);
    chunk.add(chunkNumber);
    offset.add(at);
    bytes.add(size);
    label.add(labelNumber);
    liveBytes += size;
    return spans() - 1;
  }

  private void close(int span) {
    if (span != NONE) {
      end.set(span, events());
      liveBytes -= bytes.get(span);
    }
  }

  private void event(long time, int opens, int closes) {
    nanos.add(time);
    live.add(liveBytes);
    reserved.add(reservedBytes);
    limit.add(limitBytes);
    spilled.add(spilledBytes);
    opened.add(opens);
    closed.add(closes);
  }
}
