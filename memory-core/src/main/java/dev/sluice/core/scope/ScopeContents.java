package dev.sluice.core.scope;

import static java.util.Objects.requireNonNull;

import dev.sluice.Leak;
import dev.sluice.Pool;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.heap.Block;
import dev.sluice.core.leak.FoundLeaks;
import dev.sluice.core.leak.LeakDetector;
import dev.sluice.core.leak.StackSampler;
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
 * handle, so the leak detector may keep it reachable. A handle asks whether its scope is closed.
 */
public final class ScopeContents {
  /** A handle whose place of acquisition was recorded. */
  public static final class SampledHandle {
    private final Supplier<Leak> leak;
    private final StackSampler.@Nullable Tracker tracker = StackSampler.tracker();

    private SampledHandle(Supplier<Leak> leak) {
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
  public record Leftover(
      String scope, Allocator allocator, Block block, int handles, Set<SampledHandle> samples) {
    /** Describes the handles that have a site, or else the block. */
    List<Leak> leaks() {
      return samples.isEmpty()
          ? List.of(leakOf(scope, allocator, block.askedBytes(), null))
          : samples.stream().map(sample -> sample.leak.get()).toList();
    }

    /** Ends the handles, which a tracker goes on listing if they are only dropped. */
    public void close() {
      samples.forEach(SampledHandle::end);
      drop();
    }

    void drop() {
      for (int i = 0; i < handles; i++) {
        allocator.drop(block, Block.OWNER);
      }
    }
  }

  private final ScopeBudget budget;

  // Guarded by the budget's lock.
  private final OwnedBlocks blocks;
  private final SequencedSet<ScopeContents> children = new LinkedHashSet<>();
  private final Map<Block, Set<SampledHandle>> samples = new HashMap<>();

  /** Set under the lock, before any count is dropped. */
  public volatile boolean isClosed;

  ScopeContents(ScopeBudget budget) {
    this.budget = budget;
    this.blocks = new OwnedBlocks(budget);
  }

  public ScopeBudget openChild(String name) {
    synchronized (budget.lock) {
      checkOpen();
      ScopeBudget child = new ScopeBudget(name, budget);
      children.add(child.contents);
      return child;
    }
  }

  /** Takes over a count on a block for a handle of some size, unless it throws. */
  public @Nullable SampledHandle admit(
      Allocator allocator, Block block, long bytes, @Nullable Throwable site) {
    synchronized (budget.lock) {
      checkOpen();
      String before = block.scopeName();
      if (budget.join(allocator, block)) {
        blocks.add(block);
      }
      recordName(block, before);
      if (site == null) {
        return null;
      }
      SampledHandle sample = new SampledHandle(() -> leakOf(budget.name, allocator, bytes, site));
      samples.computeIfAbsent(block, _ -> new LinkedHashSet<>()).add(sample);
      return sample;
    }
  }

  /** Opens a block that was just taken with one handle here, unless it is closed or at a limit. */
  public boolean tryOpen(Allocator allocator, Block block, long bytes) {
    synchronized (budget.lock) {
      if (isClosed) {
        return false;
      }
      blocks.makeRoom();
      boolean isOpen = budget.tryOpen(allocator, block, bytes);
      if (isOpen) {
        blocks.add(block);
      }
      return isOpen;
    }
  }

  private static Leak leakOf(
      String scope, Allocator allocator, long bytes, @Nullable Throwable site) {
    return new Leak(
        allocator.device.id(), bytes, false, Optional.of(scope), StackSampler.framesOf(site));
  }

  /** Drops a handle's count, unless the scope has closed, and so has dropped it. */
  public void dismiss(Allocator allocator, Block block, @Nullable SampledHandle sample) {
    boolean isUnheld;
    synchronized (budget.lock) {
      if (isClosed) {
        return;
      }
      isUnheld = budget.tryClose(allocator, block);
      if (isUnheld || leave(allocator, block, 1)) {
        blocks.remove(block);
      }
      if (sample != null) {
        sample.end();
        samples.computeIfPresent(
            block, (_, all) -> all.remove(sample) && all.isEmpty() ? null : all);
      }
    }
    if (isUnheld) {
      allocator.giveBack(block);
    } else {
      allocator.drop(block, Block.OWNER);
    }
  }

  private boolean leave(Allocator allocator, Block block, int handles) {
    String before = block.scopeName();
    boolean wereLast = budget.leave(allocator, block, handles);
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

  /** Retains each wanted block here and below, while the scope cannot release it. */
  public <T> List<T> retainAll(Predicate<Block> isWanted, BiFunction<Allocator, Block, T> retain) {
    synchronized (budget.lock) {
      checkOpen();
      return blocksWithChildren().stream()
          .filter(isWanted)
          .map(block -> retain.apply(requireNonNull(BlockOwners.of(block)).allocator, block))
          .toList();
    }
  }

  /** Returns this open scope and all below it, parents first. */
  List<ScopeSleep> withChildren() {
    synchronized (budget.lock) {
      checkOpen();
      List<ScopeSleep> all = new ArrayList<>(List.of(budget.sleep));
      children.forEach(child -> all.addAll(child.withChildren()));
      return all;
    }
  }

  /** Holds an owner on each wanted block of a device that sleeps when this scope does. */
  void retainSleepers(Allocator allocator, Predicate<Block> isWanted, List<Block> held) {
    synchronized (budget.lock) {
      Set<Block> all = new LinkedHashSet<>();
      addSleepersTo(all);
      for (Block block : all) {
        if (requireNonNull(BlockOwners.of(block)).allocator == allocator && isWanted.test(block)) {
          held.add(block);
          block.tryHold(Block.OWNER, false);
        }
      }
    }
  }

  private void addSleepersTo(Set<Block> all) {
    all.addAll(blocks.list());
    for (ScopeContents child : children) {
      if (!child.budget.sleep.isAllowed) {
        child.addSleepersTo(all);
      }
    }
  }

  /** Returns the bytes of this scope and its children that are neither asleep nor on the disk. */
  long residentBytes() {
    synchronized (budget.lock) {
      long bytes = budget.liveBytes();
      for (Block block : blocksWithChildren()) {
        boolean isOut =
            block.isSpilled()
                || requireNonNull(BlockOwners.of(block)).allocator.device.pool() == Pool.DISK;
        bytes -= block.liveBytes() - (isOut ? 0 : block.residentBytes());
      }
      return bytes;
    }
  }

  /** Closes this scope and its children at one moment, and returns what they had, newest first. */
  public List<Leftover> close() {
    List<Leftover> leftovers = new ArrayList<>();
    synchronized (budget.lock) {
      if (!isClosed) {
        if (budget.parent != null) {
          budget.parent.contents.children.remove(this);
        }
        closeInto(leftovers);
      }
    }
    return leftovers;
  }

  /** Closes a tree of scopes that was dropped, and reports what it had as leaks. */
  public void reap(Executor later) {
    for (Leftover leftover : close()) {
      leftover.leaks().forEach(leak -> FoundLeaks.add(leftover.allocator, leak, later));
      LeakDetector.reclaim(leftover.block, leftover::drop, later);
    }
  }

  private void closeInto(List<Leftover> leftovers) {
    budget.refundBytes(Long.MAX_VALUE);
    isClosed = true;
    if (budget.sleep.isAllowed) {
      Turns.remove(budget.sleep);
    }
    children.reversed().forEach(child -> child.closeInto(leftovers));
    children.clear();
    for (Block block : blocks.list().reversed()) {
      Allocator allocator = requireNonNull(BlockOwners.of(block)).allocator;
      int handles = BlockOwners.handlesOf(budget, block);
      Set<SampledHandle> seen = samples.getOrDefault(block, Set.of());
      leave(allocator, block, handles);
      leftovers.add(new Leftover(budget.name, allocator, block, handles, seen));
    }
    blocks.clear();
    samples.clear();
  }

  public void checkOpen() {
    if (isClosed) {
      throw new IllegalStateException("the scope " + Names.quoted(budget.name) + " is closed");
    }
  }
}
