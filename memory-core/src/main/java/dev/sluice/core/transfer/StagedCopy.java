package dev.sluice.core.transfer;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.alignDown;

import dev.sluice.Region;
import dev.sluice.core.device.Backing;
import dev.sluice.core.device.Place;
import dev.sluice.core.device.StagingRing;
import dev.sluice.core.device.Submission;
import dev.sluice.core.util.Pieces;
import dev.sluice.core.util.Regions;
import dev.sluice.core.util.Workers;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A copy through a staging ring, piece by piece, with both legs overlapped. */
final class StagedCopy {
  private static final long LEAST_PIECE_BYTES = 256 * KIB;

  /** Moves one piece into or out of a slot. It returns null if it has finished. */
  private interface Leg {
    @Nullable Submission start(Place slot, long offset, long bytes);
  }

  private final StagingRing ring;
  private final Pieces pieces;
  private final Leg in;
  private final Leg out;
  private final boolean outIsQueued;

  private StagedCopy(StagingRing ring, Pieces pieces, Leg in, Leg out, boolean outIsQueued) {
    this.ring = ring;
    this.pieces = pieces;
    this.in = in;
    this.out = out;
    this.outIsQueued = outIsQueued;
  }

  static void copy(StagingRing ring, Place from, Place to, List<Region> regions, boolean overlaps) {
    // Overlapping ranges need one lane that goes away from the bytes it overwrites.
    Pieces pieces = pieces(Regions.bytesOf(regions), overlaps && from.distanceTo(to) > 0);
    new StagedCopy(ring, pieces, outOf(from, regions), into(to, regions), to.backing().isOpaque())
        .run(!overlaps);
  }

  /** Reads opaque memory. The device never sees the segment, which may move or be closed. */
  static void read(Place from, MemorySegment into) {
    Leg out =
        (slot, offset, bytes) -> {
          MemorySegment.copy(slot.memory(bytes), 0, into, offset, bytes);
          return null;
        };
    StagingRing ring = from.backing().device.engines().device.ring;
    new StagedCopy(ring, pieces(into.byteSize(), false), outOf(from, whole(into)), out, false)
        .run(CpuCopy.isShared(into));
  }

  /** Writes opaque memory, likewise. */
  static void write(MemorySegment from, Place to) {
    Leg in =
        (slot, offset, bytes) -> {
          MemorySegment.copy(from, offset, slot.memory(bytes), 0, bytes);
          return null;
        };
    StagingRing ring = to.backing().device.engines().device.ring;
    new StagedCopy(ring, pieces(from.byteSize(), false), in, into(to, whole(from)), true)
        .run(CpuCopy.isShared(from));
  }

  private static List<Region> whole(MemorySegment segment) {
    return List.of(Region.of(0, 0, segment.byteSize()));
  }

  /** Packs the regions' rows end to end in the slots. */
  private static Leg outOf(Place from, List<Region> regions) {
    List<Region> packed = Regions.fromPacked(Regions.reversed(regions));
    return (slot, offset, bytes) ->
        new Copy(from, slot, Regions.reversed(Regions.clipPacked(packed, offset, offset + bytes)))
            .start();
  }

  private static Leg into(Place to, List<Region> regions) {
    List<Region> packed = Regions.fromPacked(regions);
    return (slot, offset, bytes) ->
        new Copy(slot, to, Regions.clipPacked(packed, offset, offset + bytes)).start();
  }

  private static Pieces pieces(long bytes, boolean backwards) {
    long piece = Math.clamp(bytes / 4, LEAST_PIECE_BYTES, StagingRing.HALF_BYTES);
    return new Pieces(bytes, alignDown(piece, LEAST_PIECE_BYTES), backwards);
  }

  private void run(boolean inParallel) {
    pieces.inLanes(inParallel ? Math.min(StagingRing.SLOTS, Workers.MOST_LANES) : 1, this::lane);
  }

  private void lane() {
    long incoming = pieces.next();
    if (incoming == Pieces.NONE) {
      return;
    }
    Backing slot = ring.take();
    try {
      Place empty = new Place(slot, 0, null);
      Place full = empty.plus(StagingRing.HALF_BYTES);
      long outgoing = Pieces.NONE;
      while (incoming != Pieces.NONE || outgoing != Pieces.NONE) {
        // The leg that a device runs starts first, so that the CPU's leg overlaps it.
        try (Submission _ = outIsQueued ? start(out, full, outgoing) : start(in, empty, incoming);
            Submission _ = outIsQueued ? start(in, empty, incoming) : start(out, full, outgoing)) {
          outgoing = incoming;
          incoming = pieces.next();
        }
        Place filled = empty;
        empty = full;
        full = filled;
      }
    } finally {
      ring.give(slot);
    }
  }

  private @Nullable Submission start(Leg leg, Place half, long offset) {
    return offset == Pieces.NONE ? null : leg.start(half, offset, pieces.sizeAt(offset));
  }
}
