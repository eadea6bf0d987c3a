package dev.sluice.core;

import static java.util.Objects.requireNonNull;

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
 * instance, in one {@link Notes}, and get a copy of their own when they come to differ.
 */
final class Owners {
  final Allocator allocator;
  private final boolean isShared;

  /** Each scope's handles. The scope that took the block last comes last, and names it. */
  private final SequencedMap<Account, Integer> own = new LinkedHashMap<>(2);

  /** Each scope's handles, with those of its children. */
  private final Map<Account, Integer> withChildren = new HashMap<>(4);

  private volatile String name = "";

  private Owners(Allocator allocator, boolean isShared) {
    this.allocator = allocator;
    this.isShared = isShared;
  }

  /** Returns the notes that all blocks share which have one handle in a scope, and nothing else. */
  static Notes ofOneHandle(Account account, Allocator allocator) {
    Owners owners = new Owners(allocator, true);
    owners.count(account, 1);
    return new Notes(owners, true);
  }

  static @Nullable Owners of(Block block) {
    Notes notes = block.notes();
    return notes == null ? null : notes.owners;
  }

  String name() {
    return name;
  }

  /** Returns how many handles on any block a scope owns. */
  static int handlesOf(Account account, Block block) {
    synchronized (block) {
      Owners owners = of(block);
      return owners == null ? 0 : owners.own.getOrDefault(account, 0);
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

  /** Adds a handle on a held block, and returns whether it is the scope's first. */
  static boolean add(Account account, Block block, Notes ofOneHandle) {
    synchronized (block) {
      Owners before = of(block);
      if (block.notes() == null) {
        block.setNotes(ofOneHandle);
      } else if (before == null) {
        block.note().owners = ofOneHandle.owners;
      } else {
        Owners owners = before.isShared ? before.copy() : before;
        block.note().owners = owners;
        return owners.count(account, 1) == 1;
      }
      return true;
    }
  }

  /** Removes handles that a scope owns, and returns whether they were its last. */
  static boolean remove(Account account, Block block, int handles) {
    synchronized (block) {
      Notes notes = requireNonNull(block.notes());
      Owners owners = requireNonNull(notes.owners);
      if (notes.isShared) {
        block.clearNotes();
        return true;
      }
      boolean wereLast = owners.isShared || owners.count(account, -handles) == 0;
      if (owners.isShared || owners.own.isEmpty()) {
        notes.owners = null;
      }
      return wereLast;
    }
  }

  private Owners copy() {
    Owners copy = new Owners(allocator, false);
    own.forEach(copy::count);
    return copy;
  }

  /** Changes a scope's handles, and returns how many it has now. */
  private int count(Account account, int change) {
    int handles = own.getOrDefault(account, 0) + change;
    if (handles == 0) {
      own.remove(account);
    } else if (change > 0) {
      own.putLast(account, handles);
    } else {
      own.put(account, handles);
    }
    for (Account above = account; above != null; above = above.parent) {
      withChildren.merge(above, change, (a, b) -> a + b == 0 ? null : a + b);
    }
    name = own.isEmpty() ? "" : own.lastEntry().getKey().name;
    return handles;
  }
}
