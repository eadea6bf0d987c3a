package dev.sluice.core.scope;

import static java.util.Objects.requireNonNull;

import dev.sluice.Leak;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.heap.Block;
import dev.sluice.core.leak.FoundLeaks;
import dev.sluice.core.leak.SafetyNet;
import dev.sluice.core.leak.Sites;
import dev.sluice.internal.Names;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.SequencedSet;
import java.util.Set;
import java.util.concurrent.Executor;
import java.util.function.BiFunction;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * What a scope owns: child scopes, and a count on a block for each of its handles. It refers to no
 * handle, so the safety net may keep it reachable. A handle asks whether its scope is closed.
 */
public final class Holdings {
  /** A handle whose place of acquisition was recorded. */
  public static final class Sighting {
    private final Supplier<Leak> leak;
    private final Sites.@Nullable Tracker tracker = Sites.tracker();

    private Sighting(Supplier<Leak> leak) {
      this.leak = leak;
      if (tracker != null) {
        tracker.unclosed.put(this, leak);
      }
    }

    private void end() {
      if (tracker != null) {
        tracker.unclosed.remove(this);
      }
    }
  }

  /** The counts that a scope had on a block when it closed, which the closer has to drop. */
  public record Remnant(
      String scope, Allocator allocator, Block block, int handles, Set<Sighting> sightings) {
    /** Describes the handles that have a site, or else the block. */
    List<Leak> leaks() {
      return sightings.isEmpty()
          ? List.of(leakOf(scope, allocator, block.askedBytes(), null))
          : sightings.stream().map(sighting -> sighting.leak.get()).toList();
    }

    /** Ends the handles, which a tracker goes on listing if they are only dropped. */
    public void close() {
      sightings.forEach(Sighting::end);
      drop();
    }

    void drop() {
      for (int i = 0; i < handles; i++) {
        allocator.drop(block, Block.OWNER);
      }
    }
  }

  private final Account account;

  // Guarded by the account's lock.
  private final OwnedBlocks blocks;
  private final SequencedSet<Holdings> children = new LinkedHashSet<>();
  private final Map<Block, Set<Sighting>> sightings = new HashMap<>();

  /** Set under the lock, before any count is dropped. */
  public volatile boolean isClosed;

  Holdings(Account account) {
    this.account = account;
    this.blocks = new OwnedBlocks(account);
  }

  public Account openChild(String name) {
    synchronized (account.lock) {
      checkOpen();
      Account child = new Account(name, account);
      children.add(child.holdings);
      return child;
    }
  }

  /** Takes over a count on a block for a handle of some size, unless it throws. */
  public @Nullable Sighting admit(Allocator allocator, Block block, long bytes) {
    Throwable site = Sites.ifChosen(true);
    synchronized (account.lock) {
      checkOpen();
      String before = block.scopeName();
      if (account.join(allocator, block)) {
        blocks.add(block);
      }
      recordName(block, before);
      if (site == null) {
        return null;
      }
      Sighting sighting = new Sighting(() -> leakOf(account.name, allocator, bytes, site));
      sightings.computeIfAbsent(block, _ -> new LinkedHashSet<>()).add(sighting);
      return sighting;
    }
  }

  private static Leak leakOf(
      String scope, Allocator allocator, long bytes, @Nullable Throwable site) {
    return new Leak(allocator.device.id(), bytes, false, Optional.of(scope), Sites.framesOf(site));
  }

  /** Hands a handle's count back. Returns false if the scope has closed, and so has dropped it. */
  public boolean dismiss(Allocator allocator, Block block, @Nullable Sighting sighting) {
    synchronized (account.lock) {
      if (isClosed) {
        return false;
      }
      if (leave(allocator, block, 1)) {
        blocks.remove(block);
      }
      if (sighting != null) {
        sighting.end();
        sightings.computeIfPresent(
            block, (_, all) -> all.remove(sighting) && all.isEmpty() ? null : all);
      }
      return true;
    }
  }

  private boolean leave(Allocator allocator, Block block, int handles) {
    String before = block.scopeName();
    boolean wereLast = account.leave(allocator, block, handles);
    recordName(block, before);
    return wereLast;
  }

  /** A block that is left with no scope is mostly about to be freed, and so keeps its label. */
  private static void recordName(Block block, String before) {
    String name = block.scopeName();
    if (!name.isEmpty() && !name.equals(before)) {
      Recorder.labelled(block);
    }
  }

  /** Returns the blocks of this scope and then of its children. The caller holds the lock. */
  Set<Block> blocksWithChildren() {
    Set<Block> all = new LinkedHashSet<>();
    addBlocksTo(all);
    return all;
  }

  private void addBlocksTo(Set<Block> all) {
    all.addAll(blocks.list());
    children.forEach(child -> child.addBlocksTo(all));
  }

  /** Retains each wanted block here and below, while the scope cannot let go of it. */
  public <T> List<T> retainAll(Predicate<Block> isWanted, BiFunction<Allocator, Block, T> retain) {
    synchronized (account.lock) {
      checkOpen();
      return blocksWithChildren().stream()
          .filter(isWanted)
          .map(block -> retain.apply(requireNonNull(Owners.of(block)).allocator, block))
          .toList();
    }
  }

  /** Closes this scope and its children at one moment, and returns what they had, newest first. */
  public List<Remnant> close() {
    List<Remnant> remnants = new ArrayList<>();
    synchronized (account.lock) {
      if (!isClosed) {
        if (account.parent != null) {
          account.parent.holdings.children.remove(this);
        }
        closeInto(remnants);
      }
    }
    return remnants;
  }

  /** Closes a tree of scopes that was dropped, and reports what it had as leaks. */
  public void reap(Executor later) {
    for (Remnant remnant : close()) {
      remnant.leaks().forEach(leak -> FoundLeaks.add(remnant.allocator, leak, later));
      SafetyNet.reclaim(remnant.block, remnant::drop, later);
    }
  }

  private void closeInto(List<Remnant> remnants) {
    isClosed = true;
    children.reversed().forEach(child -> child.closeInto(remnants));
    children.clear();
    for (Block block : blocks.list().reversed()) {
      Allocator allocator = requireNonNull(Owners.of(block)).allocator;
      int handles = Owners.handlesOf(account, block);
      Set<Sighting> seen = sightings.getOrDefault(block, Set.of());
      leave(allocator, block, handles);
      remnants.add(new Remnant(account.name, allocator, block, handles, seen));
    }
    blocks.clear();
    sightings.clear();
  }

  public void checkOpen() {
    if (isClosed) {
      throw new IllegalStateException("the scope " + Names.quoted(account.name) + " is closed");
    }
  }
}
