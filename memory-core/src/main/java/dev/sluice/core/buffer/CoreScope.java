package dev.sluice.core.buffer;

import static java.util.Objects.requireNonNull;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Fence;
import dev.sluice.Scope;
import dev.sluice.ScopeStats;
import dev.sluice.SleepResult;
import dev.sluice.SleepStats;
import dev.sluice.WorkQueue;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Allocators;
import dev.sluice.core.alloc.ReclaimEffort;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.Partition;
import dev.sluice.core.leak.OwnerRef;
import dev.sluice.core.leak.Redzone;
import dev.sluice.core.leak.StackSampler;
import dev.sluice.core.reclaim.ReclaimChain;
import dev.sluice.core.scope.ScopeBudget;
import dev.sluice.core.scope.ScopeContents;
import dev.sluice.core.scope.ScopeEntry;
import dev.sluice.core.sleep.Anchor;
import java.lang.ref.Reference;
import java.util.List;
import java.util.Optional;
import java.util.function.BooleanSupplier;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The caller's side of a scope. Its handles and its children keep it reachable, and nothing in
 * Sluice does, so the root of a tree becomes garbage once all of the tree has been dropped.
 */
public final class CoreScope implements Scope {
  /** A handle's place in a scope. Those whose site is not recorded share one. */
  record Membership(CoreScope scope, ScopeContents.@Nullable SampledHandle sample) {
    boolean hasEnded() {
      return scope.contents.isClosed;
    }

    /** Runs a change while the scope cannot close, unless it has. */
    boolean whileOpen(BooleanSupplier change) {
      synchronized (scope.budget.lock) {
        return !hasEnded() && change.getAsBoolean();
      }
    }

    /** Drops the handle's count, unless the scope has closed, and so has dropped it. */
    void end(Handle handle) {
      try {
        scope.contents.dismiss(handle.allocator, handle.block, sample);
      } finally {
        Reference.reachabilityFence(scope);
      }
    }
  }

  /** Keeps the root reachable, until this closes and its stale handles need it no more. */
  @SuppressWarnings("unused")
  private @Nullable CoreScope parent;

  final ScopeBudget budget;
  private final ScopeContents contents;
  private final Membership unsampled = new Membership(this, null);
  private final @Nullable OwnerRef leakRef;

  public CoreScope(String name) {
    this(new ScopeBudget(requireNonNull(name, "name"), null), null);
  }

  private CoreScope(ScopeBudget budget, @Nullable CoreScope parent) {
    this.parent = parent;
    this.budget = budget;
    this.contents = budget.contents;
    this.leakRef = parent == null ? OwnerRef.start(this, contents::reap) : null;
  }

  @Override
  public Scope child(String name) {
    return new CoreScope(contents.openChild(requireNonNull(name, "name")), this);
  }

  @Override
  public String name() {
    return budget.name;
  }

  @Override
  public void setLimit(long bytes) {
    if (bytes < 0) {
      throw new IllegalArgumentException("a limit cannot be negative: " + bytes);
    }
    budget.setLimit(bytes);
  }

  @Override
  public long liveBytes() {
    return budget.liveBytes();
  }

  @Override
  public Entry enter() {
    contents.checkOpen();
    return ScopeEntry.enter(this, budget.sleep);
  }

  @Override
  public SleepResult sleep() {
    try {
      return budget.sleep.sleep();
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  @Override
  public void wake() {
    budget.sleep.wake();
  }

  @Override
  public boolean isAsleep() {
    return !contents.isClosed && budget.sleep.isAsleep();
  }

  @Override
  public Scope allowSleeping() {
    budget.sleep.allow();
    return this;
  }

  @Override
  public SleepStats sleepStats() {
    return budget.sleep.counts.snapshot();
  }

  @Override
  public ScopeStats stats() {
    return budget.stats();
  }

  @Override
  public void resetPeaks() {
    budget.resetPeak();
  }

  @Override
  public Buffer allocate(Device device, long bytes) {
    return allocate(device, bytes, 1);
  }

  @Override
  public Buffer allocate(Device device, long bytes, long alignment) {
    Allocator.checkAlignment(alignment);
    Allocator allocator = Allocators.of(device);
    boolean isUsual = allocator.isUsual(bytes, alignment) && !Redzone.IS_ON && !Recorder.isOn();
    if (isUsual
        && !contents.isClosed
        && !budget.sleep.maySleep()
        && budget.seemsToHaveRoom(bytes)) {
      return allocateUsual(allocator, bytes);
    }
    try (var _ = admit(device, bytes)) {
      return takeOrClose(place(device, bytes, alignment, ReclaimEffort.FULL));
    }
  }

  /** The handle starts in the scope, so it needs no leak reference and no change of custodian. */
  private Buffer allocateUsual(Allocator allocator, long bytes) {
    Throwable site = StackSampler.ifChosen(true);
    Block block = allocator.takeUsual(bytes, ReclaimEffort.FULL);
    boolean isOpen = false;
    try {
      CoreBuffer buffer = CoreBuffer.unwatched(allocator, block, bytes);
      isOpen = site == null && contents.tryOpen(allocator, block, bytes);
      if (!isOpen) {
        block.open(bytes, Block.OWNER);
        isOpen = true;
        return takeOrClose(buffer, site);
      }
      buffer.startWith(unsampled);
      return buffer;
    } finally {
      if (!isOpen) {
        block.open(bytes, 0);
        allocator.giveBack(block);
      }
      Reference.reachabilityFence(this);
    }
  }

  /** Makes a new handle that has no custodian this scope's, or closes it and throws. */
  private Buffer takeOrClose(CoreBuffer fresh, @Nullable Throwable site) {
    try {
      fresh.startWith(admit(fresh, site));
      return fresh;
    } catch (RuntimeException | Error e) {
      fresh.close();
      throw e;
    }
  }

  @Override
  public Buffer allocate(WorkQueue queue, long bytes) {
    try (var _ = admit(queue.device(), bytes)) {
      return takeOrClose(queue.allocate(bytes));
    }
  }

  @Override
  public Buffer allocateZeroed(Device device, long bytes) {
    return CoreBuffer.zeroed(allocate(device, bytes));
  }

  @Override
  public Buffer reserve(Device device, long maxBytes) {
    contents.checkOpen();
    return takeOrClose(device.reserve(maxBytes));
  }

  /** Checks the budget, and keeps the scope from falling asleep to make room for itself. */
  private @Nullable Entry admit(Device device, long bytes) {
    ScopeBudget refuser = refuserOf(bytes);
    if (refuser != null) {
      throw refuser.refusal(Allocators.of(device), bytes);
    }
    return budget.sleep.maySleep() ? ScopeEntry.keepAwake(budget.sleep) : null;
  }

  private Buffer place(Device device, long bytes, long alignment, ReclaimEffort effort) {
    Allocator allocator = Allocators.of(device);
    Partition partition = budget.sleep.partitionOn(allocator);
    return partition == null
        ? CoreBuffer.allocate(allocator, bytes, alignment, effort)
        : CoreBuffer.allocateIn(allocator, partition, bytes, alignment, effort);
  }

  @Override
  public Optional<Buffer> tryAllocate(Device device, long bytes) {
    return refuserOf(bytes) != null
        ? Optional.empty()
        : ReclaimChain.cheaply(() -> takeOrClose(place(device, bytes, 1, ReclaimEffort.CHEAP)));
  }

  /** Asked first, so that a scope at its limit costs the device nothing. */
  @Nullable ScopeBudget refuserOf(long bytes) {
    synchronized (budget.lock) {
      contents.checkOpen();
      return budget.refuserOf(bytes, null);
    }
  }

  private Buffer takeOrClose(Buffer buffer) {
    try {
      return take(buffer);
    } catch (RuntimeException | Error e) {
      buffer.close();
      throw e;
    }
  }

  @Override
  public long evict() {
    List<CoreBuffer> handles = retainAll(CoreBuffer::canSpill);
    try {
      return handles.stream().mapToLong(CoreBuffer::evict).sum();
    } finally {
      handles.forEach(CoreBuffer::close);
    }
  }

  @Override
  public Fence prefetch() {
    return Restore.start(retainAll(Anchor::isSpilled));
  }

  private List<CoreBuffer> retainAll(Predicate<Block> isWanted) {
    try {
      return contents.retainAll(isWanted, CoreBuffer::whole);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  @Override
  public Buffer take(Buffer buffer) {
    CoreBuffer.of(buffer).moveTo(this);
    return buffer;
  }

  @Override
  public Buffer release(Buffer buffer) {
    CoreBuffer.of(buffer).leave(this);
    return buffer;
  }

  /** Takes over a count on a handle's block, unless it throws. */
  Membership admit(CoreBuffer handle) {
    return admit(handle, StackSampler.ifChosen(true));
  }

  private Membership admit(CoreBuffer handle, @Nullable Throwable site) {
    ScopeContents.SampledHandle sample =
        contents.admit(handle.allocator, handle.block, handle.size, site);
    return sample == null ? unsampled : new Membership(this, sample);
  }

  @Override
  public void close() {
    List<ScopeContents.Leftover> leftovers;
    try {
      leftovers = contents.close();
      parent = null;
      if (leakRef != null) {
        leakRef.cancel();
      }
    } finally {
      Reference.reachabilityFence(this);
    }
    leftovers.forEach(ScopeContents.Leftover::close);
  }

  @Override
  public String toString() {
    return "scope " + name();
  }
}
