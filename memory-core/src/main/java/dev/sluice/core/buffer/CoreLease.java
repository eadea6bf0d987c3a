package dev.sluice.core.buffer;

import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.heap.Block;
import dev.sluice.core.leak.LeakDetector;
import dev.sluice.core.leak.LeakRef;
import dev.sluice.core.sleep.Anchor;
import dev.sluice.core.sync.HazardTracker;
import dev.sluice.core.util.Failures;
import dev.sluice.core.util.VarHandles;
import dev.sluice.spi.Chunk;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.Reference;
import java.util.Collection;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A pin on a block, held until it is closed, and the addresses that it makes safe. */
public final class CoreLease implements Lease {
  private static final VarHandle STATE = VarHandles.of(MethodHandles.lookup(), "state", int.class);

  private static final int OPEN = 0;

  /** Open, but closing takes the monitor: it has an arena, or a call is in the driver. */
  private static final int GUARDED = 1;

  private static final int CLOSED = 2;

  private final Allocator allocator;
  private final Block block;
  private final ManagedChunk backing;
  private final long start;
  private final long size;
  private final HazardTracker.Mode mode;
  private final @Nullable LeakRef leakRef;

  /** Taking an address and closing need no monitor, which would double their cost. */
  private volatile int state;

  // Guarded by this object's monitor, and changed only while the state is GUARDED.
  private boolean needsFlush;
  private long holds = Block.LEASE;
  private @Nullable Arena arena;
  private @Nullable MemorySegment segment;

  /** Takes over a {@link Block#LEASE} on the block. */
  public CoreLease(
      Allocator allocator, Block block, long start, long size, HazardTracker.Mode mode) {
    this.allocator = allocator;
    this.block = block;
    this.backing = block.backing;
    this.start = start;
    this.size = size;
    this.mode = mode;
    this.leakRef = LeakDetector.watch(this, allocator, block, size);
  }

  @Override
  @SuppressWarnings("MustBeClosedChecker") // Closing the lease closes the arena.
  public synchronized MemorySegment segment() {
    guard();
    if (segment == null) {
      Arena confined = Arena.ofConfined();
      segment = segmentIn(confined);
      arena = confined;
    }
    return segment;
  }

  @Override
  public long address() {
    long offset = block.offset + start; // Before the check, after which the block may move.
    VarHandle.loadLoadFence();
    checkOpen();
    boolean isCudaOnly = backing.chunk.segment() == null && backing.device.pool() == Pool.CUDA;
    return (isCudaOnly ? backing.chunk.address() : expose().address()) + offset;
  }

  /** Returns the bytes as a segment that dies with an arena, and keeps this lease reachable. */
  @SuppressWarnings("ReachabilityFenceUsage") // The action exists only to refer to this lease.
  MemorySegment segmentIn(Arena lifetime) {
    MemorySegment part =
        expose()
            .asSlice(block.offset + start, size)
            .reinterpret(lifetime, _ -> Reference.reachabilityFence(this));
    return mode == HazardTracker.Mode.READ ? part.asReadOnly() : part;
  }

  /** Makes the leased bytes ready for the CPU, and returns their whole chunk. */
  private MemorySegment expose() {
    MemorySegment whole = backing.chunk.segment();
    if (whole == null) {
      throw new UnsupportedOperationException(
          "the CPU cannot address the memory of "
              + backing.device.id()
              + "; use Lease.handle, or Buffer.read and Buffer.write");
    }
    if (!whole.scope().isAlive()) {
      throw new IllegalStateException("the wrapped memory was freed before its release action ran");
    }
    if (!backing.chunk.isCoherent()) {
      synchronized (this) {
        synchronize();
        needsFlush = true;
      }
    }
    return whole;
  }

  /** Returns a second lease on the bytes of this open one. */
  public CoreLease again() {
    block.add(Block.LEASE);
    return new CoreLease(allocator, block, start, size, mode);
  }

  /** Wakes the block if need be, and keeps it awake until this closes, as a launch must. */
  public void keepAwake() {
    Anchor.beginAccess(allocator, block, Anchor.Need.ADDRESS);
    synchronized (this) {
      guard();
      holds += Block.PIN;
    }
  }

  /** Closes them all, even if one throws. */
  public static void closeAll(Collection<CoreLease> leases) {
    RuntimeException first = null;
    for (CoreLease lease : leases) {
      try {
        lease.close();
      } catch (RuntimeException e) {
        first = first == null ? e : first;
      }
    }
    Failures.rethrow(first);
  }

  public HazardTracker.Use use() {
    return new HazardTracker.Use(block, start, start + size, mode);
  }

  @Override
  public synchronized void synchronize() {
    guard();
    synchronizeChunk();
  }

  private void synchronizeChunk() {
    Chunk chunk = backing.chunk;
    if (size > 0 && !chunk.isCoherent()) {
      chunk.synchronize(block.offset + start, size);
    }
  }

  @Override
  public <T> T handle(Class<T> type) {
    Chunk.Handle handle = chunkHandle();
    if (handle == null) {
      throw new UnsupportedOperationException(
          "%d bytes on %s have no driver handle".formatted(size, backing.device.id()));
    }
    return backing.device.pick(type, List.of(handle.value()));
  }

  @Override
  public long offset() {
    Chunk.Handle handle = chunkHandle();
    return handle == null ? 0 : handle.offset();
  }

  private synchronized Chunk.@Nullable Handle chunkHandle() {
    guard();
    return size == 0 ? null : backing.chunk.handle(block.offset + start);
  }

  @Override
  public long size() {
    return size;
  }

  @Override
  public void close() {
    if (!STATE.compareAndSet(this, OPEN, CLOSED) && !tryCloseGuarded()) {
      return;
    }
    try {
      if (leakRef != null) {
        leakRef.cancel();
      }
      if (needsFlush) {
        synchronizeChunk();
      }
    } finally {
      allocator.drop(block, holds);
      Reference.reachabilityFence(this);
    }
  }

  private synchronized boolean tryCloseGuarded() {
    if (state == CLOSED) {
      return false;
    }
    if (arena != null) {
      arena.close(); // Throws on the wrong thread, and the lease stays open.
    }
    state = CLOSED;
    return true;
  }

  /** Keeps this open for as long as the caller holds the monitor. */
  private void guard() {
    if (state == OPEN) {
      STATE.compareAndSet(this, OPEN, GUARDED);
    }
    checkOpen();
  }

  private void checkOpen() {
    if (state == CLOSED) {
      throw new IllegalStateException("the lease is closed");
    }
  }
}
