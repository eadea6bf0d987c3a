package dev.sluice.engines;

import dev.sluice.Scope;
import dev.sluice.internal.Engine;
import dev.sluice.internal.NativeAllocator;
import dev.sluice.internal.NativeAllocator.Allocation;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;

/** What the engines hold of the host pool, by address, and under which scope. Thread-safe. */
final class EngineMemory implements NativeAllocator.Cache {
  private static final long TENSOR_ALIGNMENT = 64;

  /** A slab shares no entry of the shim's page map. */
  private static final long SLAB_ALIGNMENT = 4096;

  private static final List<Owner> OWNERS = List.of(Owner.values());

  private final List<Scope> ownScopes =
      Stream.of(Owner.values()).map(owner -> Scope.open(owner.label)).toList();
  private final Map<Long, Allocation> allocations = new ConcurrentHashMap<>();

  private final NativeAllocator pool = Engine.get().nativeAllocator();
  private final MallocTrimmer malloc = new MallocTrimmer();

  final Accounts accounts = new Accounts(pool);

  /** Lets core call this from now on. */
  void register() {
    pool.addCache(this);
  }

  @Override
  public void trim() {
    Shim.trim();
    malloc.onTrim();
  }

  @Override
  public void refundCredit() {
    accounts.refundAllCredit();
  }

  @Override
  public void onScopeChange() {
    accounts.closeCurrent();
  }

  long allocate(int ordinal, long bytes) {
    Owner owner = OWNERS.get(ordinal);
    boolean isSlab = owner == Owner.SLABS;
    Scope entered = isSlab ? null : Engine.get().enteredScope();
    Allocation allocation =
        pool.allocate(
            entered != null ? entered : ownScopes.get(ordinal),
            bytes,
            isSlab ? SLAB_ALIGNMENT : TENSOR_ALIGNMENT,
            entered != null ? owner.label : "");
    long address = allocation.address();
    try {
      malloc.onAllocation(pool.liveBytes());
      allocations.put(address, allocation);
      return address;
    } catch (OutOfMemoryError | StackOverflowError e) {
      allocation.free();
      throw e;
    }
  }

  void free(long address) {
    Allocation allocation = allocations.remove(address);
    if (allocation != null) { // The shim repeats a call that an Error has cut short.
      allocation.free();
    }
  }
}
