package dev.sluice.core.scope;

import dev.sluice.core.heap.Block;
import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/**
 * The blocks on which one scope owns handles, at one reference each. Guarded by the scope's lock.
 *
 * <p>A block has no room to remember its position here, so a pooled one that leaves stays listed
 * until half the list is stale. {@link BlockOwners} has the truth.
 */
final class OwnedBlocks {
  private final ScopeBudget budget;
  private ArrayList<Block> pooled = new ArrayList<>();
  private int stale;

  /** These go at once, since they may keep a caller's memory reachable. */
  private final Set<Block> foreign = new LinkedHashSet<>();

  OwnedBlocks(ScopeBudget budget) {
    this.budget = budget;
  }

  /** Sees to it that adding a pooled block needs no room on the Java heap. */
  void makeRoom() {
    pooled.ensureCapacity(pooled.size() + 1);
  }

  void add(Block block) {
    (block.isPooled() ? pooled : foreign).add(block);
  }

  /**
   * Removes a block that has no new tenant yet, after its {@link BlockOwners} have forgotten the
   * scope.
   */
  void remove(Block block) {
    if (!block.isPooled()) {
      foreign.remove(block);
    } else if (pooled.getLast() == block) {
      pooled.removeLast();
    } else {
      stale++;
    }
    if (2L * stale > pooled.size()) {
      sweep();
    }
  }

  private void sweep() {
    // A block that has left and come back is listed twice, and its later place counts.
    Set<Block> seen = Collections.newSetFromMap(new IdentityHashMap<>());
    ArrayList<Block> kept = new ArrayList<>(pooled.size() - stale);
    for (Block block : pooled.reversed()) {
      if (BlockOwners.handlesOf(budget, block) > 0 && seen.add(block)) {
        kept.add(block);
      }
    }
    Collections.reverse(kept);
    pooled = kept;
    stale = 0;
  }

  /** Returns the pooled blocks and then the others, each oldest first. */
  List<Block> list() {
    if (stale > 0) {
      sweep();
    }
    List<Block> all = new ArrayList<>(pooled);
    all.addAll(foreign);
    return all;
  }

  void clear() {
    pooled = new ArrayList<>();
    foreign.clear();
  }
}
