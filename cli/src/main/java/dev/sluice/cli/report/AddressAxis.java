package dev.sluice.cli.report;

import java.util.Comparator;
import java.util.Map;
import java.util.PriorityQueue;
import java.util.TreeMap;
import java.util.TreeSet;
import org.eclipse.collections.api.list.primitive.MutableIntList;
import org.eclipse.collections.api.list.primitive.MutableLongList;
import org.eclipse.collections.impl.list.mutable.primitive.IntArrayList;
import org.eclipse.collections.impl.list.mutable.primitive.LongArrayList;

/**
 * Puts a device's chunks on one axis of addresses. Each is as large as the part that its blocks
 * ever use, and is there from its first block to its last. Later chunks take the room of those that
 * have ended: where every block has a chunk of its own, a plain stack would be all gaps.
 */
public final class AddressAxis {
  private record Gap(long base, long bytes) {}

  // By chunk.
  final MutableIntList start = new IntArrayList();
  final MutableIntList end = new IntArrayList();
  final MutableLongList base = new LongArrayList();
  final MutableLongList bytes = new LongArrayList();
  final MutableLongList lowestOffset = new LongArrayList();

  private final Timeline timeline;
  private final TreeMap<Long, Gap> gapsByBase = new TreeMap<>();
  private final TreeSet<Gap> gapsBySize =
      new TreeSet<>(Comparator.comparingLong(Gap::bytes).thenComparingLong(Gap::base));

  public AddressAxis(Timeline timeline) {
    this.timeline = timeline;
    measureChunks();
    add(new Gap(0, Long.MAX_VALUE));
    PriorityQueue<Integer> present = new PriorityQueue<>(Comparator.comparingInt(end::get));
    for (int chunk = 0; chunk < timeline.chunks(); chunk++) {
      while (!present.isEmpty() && end.get(present.element()) <= start.get(chunk)) {
        release(present.remove());
      }
      base.add(take(bytes.get(chunk)));
      present.add(chunk);
    }
  }

  public long addressOf(int span) {
    int chunk = timeline.chunk.get(span);
    return base.get(chunk) + timeline.offset.get(span) - lowestOffset.get(chunk);
  }

  private void measureChunks() {
    long[] top = new long[timeline.chunks()];
    for (int span = 0; span < timeline.spans(); span++) {
      int chunk = timeline.chunk.get(span);
      long offset = timeline.offset.get(span);
      if (chunk == start.size()) { // Chunks are numbered in the order of their first blocks.
        start.add(timeline.start.get(span));
        end.add(0);
        lowestOffset.add(offset);
      }
      end.set(chunk, Math.max(end.get(chunk), timeline.endOf(span)));
      lowestOffset.set(chunk, Math.min(lowestOffset.get(chunk), offset));
      top[chunk] = Math.max(top[chunk], offset + timeline.bytes.get(span));
    }
    for (int chunk = 0; chunk < top.length; chunk++) {
      bytes.add(top[chunk] - lowestOffset.get(chunk));
    }
  }

  private long take(long size) {
    Gap gap = gapsBySize.ceiling(new Gap(0, size));
    if (gap == null) {
      throw new IllegalArgumentException("the chunks of " + timeline.id + " exceed 2^63 bytes");
    }
    remove(gap);
    if (gap.bytes() > size) {
      add(new Gap(gap.base() + size, gap.bytes() - size));
    }
    return gap.base();
  }

  private void release(int chunk) {
    long from = base.get(chunk);
    long to = from + bytes.get(chunk);
    Map.Entry<Long, Gap> below = gapsByBase.lowerEntry(from);
    if (below != null && below.getKey() + below.getValue().bytes() == from) {
      from = below.getKey();
      remove(below.getValue());
    }
    Gap above = gapsByBase.get(to);
    if (above != null) {
      to += above.bytes();
      remove(above);
    }
    add(new Gap(from, to - from));
  }

  private void add(Gap gap) {
    gapsByBase.put(gap.base(), gap);
    gapsBySize.add(gap);
  }

  private void remove(Gap gap) {
    gapsByBase.remove(gap.base());
    gapsBySize.remove(gap);
  }
}
