package dev.sluice.core.util;

import dev.sluice.Region;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Arithmetic on lists of regions. */
public final class Regions {
  /** How many rows the search for an overlap may look at one by one. */
  private static final long MAX_INTERLEAVED_ROWS = 1 << 22;

  private Regions() {}

  static Region shifted(Region region, long sourceBy, long targetBy) {
    return new Region(
        region.sourceOffset() + sourceBy,
        region.targetOffset() + targetBy,
        region.rowBytes(),
        region.rows(),
        region.sourceStride(),
        region.targetStride());
  }

  public static List<Region> shifted(List<Region> regions, long sourceBy, long targetBy) {
    return regions.stream().map(region -> shifted(region, sourceBy, targetBy)).toList();
  }

  /** Returns the region with its source and target swapped. */
  static Region reversed(Region region) {
    return new Region(
        region.targetOffset(),
        region.sourceOffset(),
        region.rowBytes(),
        region.rows(),
        region.targetStride(),
        region.sourceStride());
  }

  public static List<Region> reversed(List<Region> regions) {
    return regions.stream().map(Regions::reversed).toList();
  }

  public static long bytesOf(List<Region> regions) {
    return regions.stream().mapToLong(region -> region.rows() * region.rowBytes()).sum();
  }

  /** Drops the empty regions, and makes one run of rows that touch at both ends. */
  public static List<Region> simplified(List<Region> regions) {
    return regions.stream()
        .filter(region -> region.rows() > 0 && region.rowBytes() > 0)
        .map(
            region ->
                region.rows() == 1
                        || Math.max(region.sourceStride(), region.targetStride())
                            == region.rowBytes()
                    ? Region.of(
                        region.sourceOffset(),
                        region.targetOffset(),
                        region.rows() * region.rowBytes())
                    : region)
        .toList();
  }

  /** Returns regions whose sources are the given ones' rows laid end to end. */
  public static List<Region> fromPacked(List<Region> regions) {
    List<Region> packed = new ArrayList<>();
    long at = 0;
    for (Region region : regions) {
      long row = region.rowBytes();
      packed.add(
          new Region(at, region.targetOffset(), row, region.rows(), row, region.targetStride()));
      at += row * region.rows();
    }
    return packed;
  }

  /** As {@link #clipSources}, in logarithmic time, for regions from {@link #fromPacked}. */
  public static List<Region> clipPacked(List<Region> packed, long from, long to) {
    return clipSources(
        packed.subList(indexAt(packed, from), indexAt(packed, to - 1) + 1), from, to);
  }

  private static int indexAt(List<Region> packed, long offset) {
    int found =
        Collections.binarySearch(
            packed, Region.of(offset, 0, 0), Comparator.comparingLong(Region::sourceOffset));
    return found >= 0 ? found : -found - 2;
  }

  /** Returns the parts whose source lies in a range, with source offsets counted from its start. */
  public static List<Region> clipSources(List<Region> regions, long from, long to) {
    List<Region> parts = new ArrayList<>();
    for (Region region : regions) {
      long stride = region.sourceStride();
      long start = region.sourceOffset();
      long row = Math.max(0, Math.floorDiv(from - start - region.rowBytes(), stride) + 1);
      long endRow = Math.min(region.rows(), Math.ceilDiv(to - start, stride));
      while (row < endRow) {
        long source = start + row * stride;
        long target = region.targetOffset() + row * region.targetStride();
        long cut = Math.max(0, from - source);
        long bytes = Math.min(region.rowBytes(), to - source) - cut;
        long rows =
            bytes < region.rowBytes()
                ? 1
                : Math.min(endRow - row, (to - source - bytes) / stride + 1);
        parts.add(
            new Region(
                source + cut - from, target + cut, bytes, rows, stride, region.targetStride()));
        row += rows;
      }
    }
    return parts;
  }

  /** Returns the fewest runs whose sources cover all that the regions' sources span. */
  public static List<Region> sourceSpans(List<Region> regions) {
    List<Region> spans = new ArrayList<>();
    for (Region region :
        regions.stream().sorted(Comparator.comparingLong(Region::sourceOffset)).toList()) {
      long from = region.sourceOffset();
      long to = region.sourceEnd();
      if (!spans.isEmpty() && spans.getLast().sourceEnd() >= from) {
        Region last = spans.removeLast();
        from = last.sourceOffset();
        to = Math.max(to, last.sourceEnd());
      }
      spans.add(Region.of(from, 0, to - from));
    }
    return spans;
  }

  public interface RowAction {
    void run(long sourceOffset, long targetOffset, long bytes);
  }

  public static void forEachRow(List<Region> regions, RowAction action) {
    for (Region region : regions) {
      for (long row = 0; row < region.rows(); row++) {
        action.run(
            region.sourceOffset() + row * region.sourceStride(),
            region.targetOffset() + row * region.targetStride(),
            region.rowBytes());
      }
    }
  }

  private record Extent(long from, long to, boolean isWritten) {}

  /**
   * Refuses regions that write a byte twice, or write one that they read.
   *
   * @param distance how far above the source the target starts, or {@code Long.MAX_VALUE}
   */
  public static void checkDisjoint(List<Region> regions, long distance) {
    List<Extent> extents = new ArrayList<>();
    boolean shareMemory = distance != Long.MAX_VALUE;
    for (Region region : regions) {
      extents.add(new Extent(region.targetOffset(), region.targetEnd(), true));
      if (shareMemory) {
        extents.add(
            new Extent(region.sourceOffset() - distance, region.sourceEnd() - distance, false));
      }
    }
    if (firstClash(extents) == null) {
      return;
    }
    // Strided regions can interleave without touching.
    if (regions.stream().mapToDouble(Region::rows).sum() > MAX_INTERLEAVED_ROWS) {
      throw new IllegalArgumentException(
          "regions that interleave may have " + MAX_INTERLEAVED_ROWS + " rows in one call at most");
    }
    extents.clear();
    forEachRow(
        regions,
        (source, target, bytes) -> {
          extents.add(new Extent(target, target + bytes, true));
          if (shareMemory) {
            extents.add(new Extent(source - distance, source - distance + bytes, false));
          }
        });
    Extent clash = firstClash(extents);
    if (clash != null) {
      throw new IllegalArgumentException(
          "the regions write the target's byte " + clash.from + " twice, or read and write it");
    }
  }

  private static @Nullable Extent firstClash(List<Extent> extents) {
    extents.sort(Comparator.comparingLong(Extent::from));
    long touchedTo = Long.MIN_VALUE;
    long writtenTo = Long.MIN_VALUE;
    for (Extent extent : extents) {
      if (extent.from < (extent.isWritten ? touchedTo : writtenTo)) {
        return extent;
      }
      touchedTo = Math.max(touchedTo, extent.to);
      writtenTo = extent.isWritten ? extent.to : writtenTo;
    }
    return null;
  }
}
