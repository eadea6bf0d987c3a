package dev.sluice.core.alloc;

import static java.util.Objects.requireNonNullElse;

import dev.sluice.core.device.CommitMap.Run;
import dev.sluice.core.heap.Block;
import dev.sluice.internal.Mappings;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicLong;

/**
 * The extents of one chunk. Each owns a pin on its holder. Guarded by the lock of the {@link
 * SwapMap}.
 */
final class ChunkExtents {
  /** A file in the middle of anonymous memory adds two mappings. */
  static final int MAPPINGS_EACH = 2;

  private final TreeMap<Long, Extent> byOffset = new TreeMap<>();
  private final AtomicLong awayBytes;

  /** Keeps a count of the bytes that are away, which other chunks may share. */
  ChunkExtents(AtomicLong awayBytes) {
    this.awayBytes = awayBytes;
  }

  boolean isEmpty() {
    return byOffset.isEmpty();
  }

  /** Returns the parts of extents that lie in a range, in order. */
  List<Extent> within(Run range) {
    List<Extent> parts = new ArrayList<>();
    for (Extent extent : overlapping(range)) {
      Run run = extent.run();
      parts.add(extent.part(Math.max(run.from(), range.from()), Math.min(run.to(), range.to())));
    }
    return parts;
  }

  private List<Extent> overlapping(Run range) {
    if (range.bytes() <= 0) {
      return List.of();
    }
    long first = requireNonNullElse(byOffset.floorKey(range.from()), range.from());
    return byOffset.subMap(first, range.to()).values().stream()
        .filter(extent -> extent.run().overlaps(range))
        .toList();
  }

  /** Adds an extent in place of what it overlaps, and joins it to the neighbours it continues. */
  void put(Extent extent) {
    Run run = extent.run();
    Map.Entry<Long, Extent> below = byOffset.lowerEntry(run.from());
    Extent above = byOffset.get(run.to());
    long from =
        below != null && below.getValue().isContinuedBy(extent) ? below.getKey() : run.from();
    long to = above != null && extent.isContinuedBy(above) ? above.run().to() : run.to();
    replace(new Run(from, to), List.of(extent.part(from, to)));
  }

  void remove(Run range) {
    replace(range, List.of());
  }

  private void replace(Run range, List<Extent> fresh) {
    List<Extent> old = overlapping(range);
    List<Extent> successors = new ArrayList<>(fresh);
    for (Extent extent : old) {
      if (extent.run().from() < range.from()) {
        successors.add(extent.part(extent.run().from(), range.from()));
      }
      if (extent.run().to() > range.to()) {
        successors.add(extent.part(range.to(), extent.run().to()));
      }
    }
    old.forEach(extent -> byOffset.remove(extent.run().from()));
    for (Extent extent : successors) {
      byOffset.put(extent.run().from(), extent);
      extent.holder().add(Block.PIN);
    }
    awayBytes.addAndGet(awayBytesOf(successors) - awayBytesOf(old));
    for (Extent extent : successors) {
      countMappings(extent, 1);
    }
    for (Extent extent : old) {
      countMappings(extent, -1);
      Allocators.of(extent.holder().backing.device.owner).drop(extent.holder(), Block.PIN);
    }
  }

  private static long awayBytesOf(List<Extent> extents) {
    return extents.stream().filter(Extent::isAway).mapToLong(it -> it.run().bytes()).sum();
  }

  private static void countMappings(Extent extent, int sign) {
    if (!extent.chunk().isOpaque()) {
      Mappings.change(sign * MAPPINGS_EACH);
    }
  }
}
