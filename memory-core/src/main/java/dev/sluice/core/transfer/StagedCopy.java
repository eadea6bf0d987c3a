package dev.sluice.core.transfer;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.alignDown;

import dev.sluice.Region;
import dev.sluice.core.device.Location;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.device.StagingRing;
import dev.sluice.core.device.Submission;
import dev.sluice.core.util.ParallelRange;
import dev.sluice.core.util.Regions;
import dev.sluice.core.util.Workers;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A copy through a staging ring, piece by piece, with both legs overlapped. */
final class StagedCopy {
  private static final long MIN_PIECE_BYTES = 256 * KIB;

  /** Moves one piece into or out of a slot. It returns null if it has finished. */
  private interface Leg {
    @Nullable Submission start(Location slot, long offset, long bytes, boolean mayBlock);
  }

  private final StagingRing ring;
  private final ParallelRange range;
  private final Leg in;
  private final Leg out;
  private final boolean outIsQueued;

  private StagedCopy(StagingRing ring, ParallelRange range, Leg in, Leg out, boolean outIsQueued) {
    this.ring = ring;
    this.range = range;
    this.in = in;
    this.out = out;
    this.outIsQueued = outIsQueued;
  }

  static void copy(
      StagingRing ring, Location from, Location to, List<Region> regions, boolean overlaps) {
    // Overlapping ranges need one lane that goes away from the bytes it overwrites.
    ParallelRange range = pieces(Regions.bytesOf(regions), overlaps && from.distanceTo(to) > 0);
    new StagedCopy(ring, range, outOf(from, regions), into(to, regions), to.backing().isOpaque())
        .run(!overlaps);
  }

  /** Reads opaque memory. The device never sees the segment, which may move or be closed. */
  static void read(Location from, MemorySegment into) {
    Leg out =
        (slot, offset, bytes, _) -> {
          MemorySegment.copy(slot.memory(bytes), 0, into, offset, bytes);
          return null;
        };
    StagingRing ring = from.backing().device.copyQueues().device.ring;
    new StagedCopy(ring, pieces(into.byteSize(), false), outOf(from, whole(into)), out, false)
        .run(CpuCopy.isShared(into));
  }

  /** Writes opaque memory, likewise. */
  static void write(MemorySegment from, Location to) {
    Leg in =
        (slot, offset, bytes, _) -> {
          MemorySegment.copy(from, offset, slot.memory(bytes), 0, bytes);
          return null;
        };
    StagingRing ring = to.backing().device.copyQueues().device.ring;
    new StagedCopy(ring, pieces(from.byteSize(), false), in, into(to, whole(from)), true)
        .run(CpuCopy.isShared(from));
  }

  private static List<Region> whole(MemorySegment segment) {
    return List.of(Region.of(0, 0, segment.byteSize()));
  }

  /** Packs the regions' rows end to end in the slots. */
  private static Leg outOf(Location from, List<Region> regions) {
    List<Region> packed = Regions.fromPacked(Regions.reversed(regions));
    return (slot, offset, bytes, mayBlock) ->
        new CopyTask(
                from, slot, Regions.reversed(Regions.clipPacked(packed, offset, offset + bytes)))
            .start(mayBlock);
  }

  private static Leg into(Location to, List<Region> regions) {
    List<Region> packed = Regions.fromPacked(regions);
    return (slot, offset, bytes, mayBlock) ->
        new CopyTask(slot, to, Regions.clipPacked(packed, offset, offset + bytes)).start(mayBlock);
  }

  private static ParallelRange pieces(long bytes, boolean backwards) {
    long piece = Math.clamp(bytes / 4, MIN_PIECE_BYTES, StagingRing.HALF_BYTES);
    return new ParallelRange(bytes, alignDown(piece, MIN_PIECE_BYTES), backwards);
  }

  private void run(boolean inParallel) {
    range.inLanes(inParallel ? Math.min(StagingRing.SLOTS, Workers.MAX_LANES) : 1, this::lane);
  }

  private void lane() {
    long incoming = range.next();
    if (incoming == ParallelRange.NONE) {
      return;
    }
    ManagedChunk slot = ring.take();
    try {
      Location empty = new Location(slot, 0, null);
      Location full = empty.plus(StagingRing.HALF_BYTES);
      long outgoing = ParallelRange.NONE;
      while (incoming != ParallelRange.NONE || outgoing != ParallelRange.NONE) {
        // The leg that a device runs starts first, so that the CPU's leg overlaps it.
        try (Submission _ = outIsQueued ? start(out, full, outgoing) : start(in, empty, incoming);
            Submission _ = outIsQueued ? start(in, empty, incoming) : start(out, full, outgoing)) {
          outgoing = incoming;
          incoming = range.next();
        }
        Location filled = empty;
        empty = full;
        full = filled;
      }
    } finally {
      ring.give(slot);
    }
  }

  private @Nullable Submission start(Leg leg, Location half, long offset) {
    return offset == ParallelRange.NONE
        ? null
        : leg.start(half, offset, range.sizeAt(offset), range.isOnePiece());
  }
}
