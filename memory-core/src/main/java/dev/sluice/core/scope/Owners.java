package dev.sluice.core.scope;

import static java.util.Objects.requireNonNull;

import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.Notes;
import dev.sluice.core.reclaim.Spill;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.SequencedMap;
import org.jspecify.annotations.Nullable;

/**
 * The scopes that own handles on one block. It changes under the block's monitor, and what it says
 * of a scope holds for as long as that scope's lock is held.
 *
 * <p>Most scoped blocks have one handle in one scope. Those of a scope and a device all share one
 * instance, and have a copy of their own only for as long as they differ.
 */
final class Owners implements Notes.Ownership {
  /** A scope's handles, and what the block goes back to if one of them is the last. */
  private record Stake(int handles, Owners sole) {}

  final Allocator allocator;

  /** The notes of a block that has nothing else to note. */
  private final Notes bareNotes = new Notes(this, true);

  private final boolean isShared;

  /** The scope that took the block last comes last, and names it. */
  private final SequencedMap<Account, Stake> stakes = new LinkedHashMap<>(2);

  /** Each scope's handles, with those of its children. */
  private final Map<Account, Integer> withChildren = new HashMap<>(4);

  private volatile String name = "";

  private Owners(Allocator allocator, boolean isShared) {
    this.allocator = allocator;
    this.isShared = isShared;
  }

  /** Returns an instance for all the blocks on which a scope has the only scoped handle. */
  static Owners sole(Account account, Allocator allocator) {
    Owners owners = new Owners(allocator, true);
    owners.count(account, owners, 1);
    return owners;
  }

  static @Nullable Owners of(Block block) {
    return (Owners) block.owners();
  }

  @Override
  public String name() {
    return name;
  }

  @Override
  public Notes bareNotes() {
    return bareNotes;
  }

  @Override
  public void addSpilled(long bytes) {
    withChildren.forEach((account, _) -> account.spilledBytes.addAndGet(bytes));
  }

  /** Returns how many handles on any block a scope owns. */
  static int handlesOf(Account account, Block block) {
    synchronized (block) {
      Owners owners = of(block);
      Stake stake = owners == null ? null : owners.stakes.get(account);
      return stake == null ? 0 : stake.handles;
    }
  }

  /** Returns whether a scope or one of its children owns a handle on a block. */
  static boolean include(Account account, Block block) {
    if (of(block) == null) {
      return false;
    }
    synchronized (block) {
      Owners owners = of(block);
      return owners != null && owners.withChildren.containsKey(account);
    }
  }

  /** Counts a spilled block in or out of a scope and its parents, up to one that still has it. */
  private static void countSpilled(Account account, Block block, int sign) {
    Spill spill = Spill.of(block);
    for (Account above = account;
        spill != null && above != null && !include(above, block);
        above = above.parent) {
      above.spilledBytes.addAndGet(sign * spill.bytesInScopes);
    }
  }

  /** Adds a handle on a held block, and returns whether it is the scope's first. */
  static boolean add(Account account, Owners sole, Block block) {
    synchronized (block) {
      countSpilled(account, block, 1);
      Owners before = of(block);
      if (before == null) {
        block.setOwners(sole);
        return true;
      }
      Owners owners = before.isShared ? before.copy() : before;
      int handles = owners.count(account, sole, 1);
      block.setOwners(owners);
      return handles == 1;
    }
  }

  /** Removes handles that a scope owns, and returns whether they were its last. */
  static boolean remove(Account account, Block block, int handles) {
    synchronized (block) {
      Owners owners = requireNonNull(of(block));
      int left =
          owners.isShared
              ? 0
              : owners.count(account, requireNonNull(owners.stakes.get(account)).sole, -handles);
      block.setOwners(owners.isShared ? null : owners.simplest());
      countSpilled(account, block, -1);
      return left == 0;
    }
  }

  private @Nullable Owners simplest() {
    if (stakes.isEmpty()) {
      return null;
    }
    Stake first = stakes.firstEntry().getValue();
    return stakes.size() == 1 && first.handles == 1 ? first.sole : this;
  }

  private Owners copy() {
    Owners copy = new Owners(allocator, false);
    stakes.forEach((account, stake) -> copy.count(account, stake.sole, stake.handles));
    return copy;
  }

  /** Changes a scope's handles, and returns how many it has now. */
  private int count(Account account, Owners sole, int change) {
    Stake before = stakes.get(account);
    int handles = change + (before == null ? 0 : before.handles);
    if (handles == 0) {
      stakes.remove(account);
    } else if (change > 0) {
      stakes.putLast(account, new Stake(handles, sole));
    } else {
      stakes.put(account, new Stake(handles, sole));
    }
    for (Account above = account; above != null; above = above.parent) {
      withChildren.merge(above, change, (a, b) -> a + b == 0 ? null : a + b);
    }
    name = stakes.isEmpty() ? "" : stakes.lastEntry().getKey().name;
    return handles;
  }
}
