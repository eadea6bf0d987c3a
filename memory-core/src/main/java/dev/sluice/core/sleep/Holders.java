package dev.sluice.core.sleep;

import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Allocators;
import dev.sluice.core.alloc.Extent;
import dev.sluice.core.device.CommitMap.Run;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.heap.Block;
import java.util.ArrayList;
import java.util.List;

/**
 * The room below that one sleep needs. All of it is taken before a byte moves, so a full disk costs
 * no copy. Closing gives back what no extent has taken over.
 */
final class Holders implements AutoCloseable {
  /** A holder lasts as long as any part of it is needed, so none is very large. */
  private static final long MAX_BYTES = 256 * MIB;

  final List<Extent> extents = new ArrayList<>();

  private final Allocator allocator;

  Holders(Allocator allocator) {
    this.allocator = allocator;
  }

  /** Takes room in which each byte has its offset in the chunk, modulo an alignment. */
  void add(ManagedChunk chunk, Run run, long alignment) {
    long lead = run.from() % alignment;
    for (long from = run.from(); from < run.to(); ) {
      Run part = chunk.unsplit(new Run(from, Math.min(run.to(), from + MAX_BYTES)));
      from = part.to();
      Block holder = allocator.allocateBelow(lead + part.bytes(), alignment, "asleep");
      extents.add(new Extent(chunk, part, holder, lead, false));
    }
  }

  @Override
  public void close() {
    for (Extent extent : extents) {
      Allocators.of(extent.holder().backing.device.owner).drop(extent.holder(), Block.PIN);
    }
  }
}
