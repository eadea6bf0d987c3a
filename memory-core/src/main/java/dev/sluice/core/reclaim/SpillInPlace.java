package dev.sluice.core.reclaim;

import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.heap.Block;
import dev.sluice.core.sleep.Outcome;
import dev.sluice.core.sleep.Slumber;
import dev.sluice.core.sync.HazardTracker;
import java.util.List;

/** One spill of a block that keeps its addresses: one that grows, or that has woken on a file. */
final class SpillInPlace extends Slumber {
  private final Spill spill;

  SpillInPlace(Allocator allocator, Spill spill) {
    super(allocator);
    this.spill = spill;
  }

  /** Returns false if the block, on which the caller holds an owner, was in use. */
  boolean tryEvict() {
    HazardTracker.awaitIdle(spill.block);
    return trySleep(List.of(spill.block), new Terms(() -> true, 0, false), new Outcome(), () -> {});
  }

  @Override
  protected boolean isSpill() {
    return true;
  }

  @Override
  protected void count(Block block, long bytes) {
    Spiller.of(allocator).spilled.add(bytes);
    spill.countInScopes(Math.max(0, bytes));
  }

  @Override
  protected void wakeForAccess() {
    wakeBlocks();
  }
}
