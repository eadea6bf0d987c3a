package dev.sluice.core.scope;

import static java.util.Objects.requireNonNull;

import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.BlockExtras;
import dev.sluice.core.reclaim.Spill;
import java.util.LinkedHashMap;
import java.util.SequencedMap;
import org.eclipse.collections.impl.bag.mutable.HashBag;
import org.jspecify.annotations.Nullable;

/**
 * The scopes that own handles on one block. It changes under the block's monitor, and what it says
 * of a scope holds for as long as that scope's lock is held.
 *
 * <p>Most scoped blocks have one handle in one scope. Those of a scope and a device all share one
 * instance, and have a copy of their own only for as long as they differ.
 */
final class BlockOwners implements BlockExtras.Ownership {
  /** A scope's handles, and what the block goes back to if one of them is the last. */
  private record Share(int handles, BlockOwners sole) {}

  final Allocator allocator;

  /** The extras of a block that has no others. */
  private final BlockExtras sharedExtras = new BlockExtras(this, true);

  private final boolean isShared;

  /** The one scope of a shared instance. */
  private final @Nullable ScopeBudget soleScope;

  /** The scope that took the block last comes last, and names it. */
  private final SequencedMap<ScopeBudget, Share> shares = new LinkedHashMap<>(2);

  /** Each scope's handles, with those of its children. A shared instance needs only its parents. */
  private final @Nullable HashBag<ScopeBudget> withChildren;

  private volatile String name = "";

  private BlockOwners(Allocator allocator, @Nullable ScopeBudget soleScope) {
    this.allocator = allocator;
    this.soleScope = soleScope;
    this.isShared = soleScope != null;
    this.withChildren = isShared ? null : new HashBag<>(2);
  }

  /** Returns an instance for all the blocks on which a scope has the only scoped handle. */
  static BlockOwners sole(ScopeBudget budget, Allocator allocator) {
    BlockOwners owners = new BlockOwners(allocator, budget);
    owners.count(budget, owners, 1);
    return owners;
  }

  static @Nullable BlockOwners of(Block block) {
    return (BlockOwners) block.owners();
  }

  @Override
  public String name() {
    return name;
  }

  @Override
  public BlockExtras sharedExtras() {
    return sharedExtras;
  }

  @Override
  public void addSpilled(long bytes) {
    if (withChildren != null) {
      withChildren.forEachWithOccurrences((budget, _) -> budget.spilledBytes.addAndGet(bytes));
    }
    for (ScopeBudget above = soleScope; above != null; above = above.parent) {
      above.spilledBytes.addAndGet(bytes);
    }
  }

  private boolean includes(ScopeBudget budget) {
    ScopeBudget above = soleScope;
    while (above != null && above != budget) {
      above = above.parent;
    }
    return above != null || (withChildren != null && withChildren.contains(budget));
  }

  /** Returns how many handles on any block a scope owns. */
  static int handlesOf(ScopeBudget budget, Block block) {
    synchronized (block) {
      BlockOwners owners = of(block);
      Share share = owners == null ? null : owners.shares.get(budget);
      return share == null ? 0 : share.handles;
    }
  }

  /** Returns whether a scope or one of its children owns a handle on a block. */
  static boolean include(ScopeBudget budget, Block block) {
    if (of(block) == null) {
      return false;
    }
    synchronized (block) {
      BlockOwners owners = of(block);
      return owners != null && owners.includes(budget);
    }
  }

  /** Returns whether a scope that is neither this one nor a child owns a handle on a block. */
  static boolean isSharedOutside(ScopeSleep scope, Block block) {
    synchronized (block) {
      BlockOwners owners = of(block);
      return owners != null
          && owners.shares.keySet().stream().anyMatch(budget -> !budget.sleep.isWithin(scope));
    }
  }

  /** Counts a spilled block in or out of a scope and its parents, up to one that still has it. */
  private static void countSpilled(ScopeBudget budget, Block block, int sign) {
    Spill spill = Spill.of(block);
    for (ScopeBudget above = budget;
        spill != null && above != null && !include(above, block);
        above = above.parent) {
      above.spilledBytes.addAndGet(sign * spill.bytesInScopes);
    }
  }

  /** Adds a handle on a held block, and returns whether it is the scope's first. */
  static boolean add(ScopeBudget budget, BlockOwners sole, Block block) {
    synchronized (block) {
      countSpilled(budget, block, 1);
      BlockOwners before = of(block);
      if (before == null) {
        block.setOwners(sole);
        return true;
      }
      BlockOwners owners = before.isShared ? before.copy() : before;
      int handles = owners.count(budget, sole, 1);
      block.setOwners(owners);
      return handles == 1;
    }
  }

  /** Removes handles that a scope owns, and returns whether they were its last. */
  static boolean remove(ScopeBudget budget, Block block, int handles) {
    synchronized (block) {
      BlockOwners owners = requireNonNull(of(block));
      int left =
          owners.isShared
              ? 0
              : owners.count(budget, requireNonNull(owners.shares.get(budget)).sole, -handles);
      block.setOwners(owners.isShared ? null : owners.simplest());
      countSpilled(budget, block, -1);
      return left == 0;
    }
  }

  private @Nullable BlockOwners simplest() {
    if (shares.isEmpty()) {
      return null;
    }
    Share first = shares.firstEntry().getValue();
    return shares.size() == 1 && first.handles == 1 ? first.sole : this;
  }

  private BlockOwners copy() {
    BlockOwners copy = new BlockOwners(allocator, null);
    shares.forEach((budget, share) -> copy.count(budget, share.sole, share.handles));
    return copy;
  }

  /** Changes a scope's handles, and returns how many it has now. */
  private int count(ScopeBudget budget, BlockOwners sole, int change) {
    Share before = shares.get(budget);
    int handles = change + (before == null ? 0 : before.handles);
    if (handles == 0) {
      shares.remove(budget);
    } else if (change > 0) {
      shares.putLast(budget, new Share(handles, sole));
    } else {
      shares.put(budget, new Share(handles, sole));
    }
    for (ScopeBudget above = budget; withChildren != null && above != null; above = above.parent) {
      withChildren.setOccurrences(above, withChildren.occurrencesOf(above) + change);
    }
    name = shares.isEmpty() ? "" : shares.lastEntry().getKey().name;
    return handles;
  }
}
