package dev.sluice.core.buffer;

import static java.util.Objects.requireNonNull;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Scope;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.ReclaimEffort;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.heap.Block;
import dev.sluice.core.reclaim.Stats;
import dev.sluice.core.scope.ScopeBudget;
import dev.sluice.core.scope.ScopeEntry;
import dev.sluice.internal.NativeAllocator;
import dev.sluice.internal.NativeAllocator.Allocation;
import java.util.concurrent.atomic.LongAdder;

/** Hands native code host blocks with no handle: one count is the scope's, and one pin its own. */
public final class CoreNativeAllocator implements NativeAllocator {
  private final Allocator allocator;
  private final LongAdder liveBytes = new LongAdder();

  public CoreNativeAllocator(Allocator allocator) {
    this.allocator = allocator;
  }

  @Override
  public void addCache(Cache cache) {
    allocator.nativeCaches.add(cache);
    ScopeEntry.LISTENERS.add(cache::onScopeChange);
  }

  @Override
  public Allocation allocate(Scope scope, long bytes, long alignment, String tag) {
    CoreScope owner = (CoreScope) scope;
    makeRoom(owner, bytes);
    Block block = take(bytes, alignment);
    liveBytes.add(bytes);
    block.tryHold(Block.LEASE, false);
    try {
      Leased leased = new Leased(owner, block);
      Recorder.allocated(allocator.device, block);
      block.writableExtras().tag = tag;
      owner.budget.contents.admit(allocator, block, bytes, null);
      return leased;
    } catch (RuntimeException | Error e) {
      allocator.drop(block, Block.OWNER + Block.LEASE);
      liveBytes.add(-bytes);
      throw e;
    }
  }

  private void makeRoom(CoreScope scope, long bytes) {
    if (scope.refuserOf(bytes) != null) {
      allocator.nativeCaches.forEach(Cache::refundCredit);
      ScopeBudget refuser = scope.refuserOf(bytes);
      if (refuser != null) {
        throw refuser.refusal(allocator, bytes);
      }
    }
  }

  private Block take(long bytes, long alignment) {
    try {
      return allocator.allocate(bytes, alignment, ReclaimEffort.CHEAP);
    } catch (OutOfPoolMemoryException refusal) {
      // Other threads allocate and free meanwhile, so its own share is read on both sides.
      long ownBytes = liveBytes.sum();
      Stats stats = Stats.of(allocator);
      long allBytes = stats.liveBytes() + stats.sleepStats().sleepingBytes();
      boolean hasBuffers = allBytes > Math.max(ownBytes, liveBytes.sum());
      return allocator.allocate(
          bytes, alignment, hasBuffers ? ReclaimEffort.FULL : ReclaimEffort.RECLAIMERS);
    }
  }

  @Override
  public boolean maySleep(Scope scope) {
    return ((CoreScope) scope).budget.sleep.sleeper() != null;
  }

  @Override
  public long liveBytes() {
    return liveBytes.sum();
  }

  @Override
  public long charge(Scope scope, long neededBytes, long wantedBytes) {
    CoreScope owner = (CoreScope) scope;
    while (!owner.budget.tryChargeBytes(allocator, wantedBytes)) {
      makeRoom(owner, neededBytes);
      wantedBytes = neededBytes;
    }
    return wantedBytes;
  }

  @Override
  public void refund(Scope scope, long bytes) {
    ((CoreScope) scope).budget.refundBytes(bytes);
  }

  private final class Leased implements Allocation {
    private final CoreScope scope;
    private final Block block;

    Leased(CoreScope scope, Block block) {
      this.scope = scope;
      this.block = block;
    }

    @Override
    public long address() {
      return requireNonNull(block.backing.chunk.segment()).address() + block.offset;
    }

    @Override
    public void free() {
      long bytes = block.askedBytes();
      scope.budget.contents.dismiss(allocator, block, null);
      allocator.drop(block, Block.LEASE);
      liveBytes.add(-bytes);
    }
  }
}
