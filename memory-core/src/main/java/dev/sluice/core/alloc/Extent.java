package dev.sluice.core.alloc;

import dev.sluice.core.device.CommitMap.Run;
import dev.sluice.core.device.Location;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.heap.Block;

/**
 * Granules of a sparse chunk whose bytes lie in a holder: a pinned block on a device below.
 *
 * @param isAway whether the granules have given up their memory, and so do not count as reserved
 */
public record Extent(ManagedChunk chunk, Run run, Block holder, long holderOffset, boolean isAway) {
  public Extent withAway(boolean away) {
    return new Extent(chunk, run, holder, holderOffset, away);
  }

  public Extent part(long from, long to) {
    return new Extent(chunk, new Run(from, to), holder, holderOffset + from - run.from(), isAway);
  }

  public Location atHome() {
    return new Location(chunk, run.from(), null);
  }

  public Location inHolder() {
    return holder.locationAt(holderOffset);
  }

  boolean isContinuedBy(Extent next) {
    return next.equals(part(run.to(), next.run.to()));
  }
}
