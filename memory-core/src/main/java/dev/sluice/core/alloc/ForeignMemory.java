package dev.sluice.core.alloc;

import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.BlockCache;
import dev.sluice.spi.NativePool;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/**
 * The memory of one device that lies outside its heap: wrapped, mapped, reserved for a buffer that
 * grows, or from the driver's own pool. All but mapped files count against the limit.
 */
public final class ForeignMemory {
  /** The live blocks that count. */
  public final Set<Block> blocks = ConcurrentHashMap.newKeySet();

  public final AtomicLong mappedBytes = new AtomicLong();

  private final ChunkManager chunkManager;
  private final BlockCache cache;
  private final AtomicLong chargedBytes = new AtomicLong();

  ForeignMemory(ChunkManager chunkManager, BlockCache cache) {
    this.chunkManager = chunkManager;
    this.cache = cache;
  }

  long chargedBytes() {
    return chargedBytes.get();
  }

  /** Counts some bytes against the limit, or throws. */
  void charge(long bytes) {
    chunkManager.charge(bytes);
    chargedBytes.addAndGet(bytes);
  }

  void refund(long bytes) {
    chargedBytes.addAndGet(-bytes);
    chunkManager.refund(bytes);
  }

  /** Takes back a charge whose bytes the caller counts out of the reserved ones. */
  void forget(long bytes) {
    chargedBytes.addAndGet(-bytes);
  }

  /** Takes one block's memory from the driver's own pool, and charges it. */
  ManagedChunk allocateNative(NativePool pool, long bytes) {
    ManagedChunk backing = chunkManager.allocateNative(pool, bytes);
    chargedBytes.addAndGet(bytes);
    return backing;
  }

  /** Returns a block with one owner on memory that is already charged, or is none. */
  Block open(ManagedChunk backing, long offset, long size) {
    Block block = opened(backing, offset, size);
    if (size > 0) {
      blocks.add(block);
      cache.countOpened(size, block.liveBytes());
    }
    return block;
  }

  /** Returns a block with one owner on a mapped file. */
  Block map(ManagedChunk backing) {
    mappedBytes.addAndGet(backing.size);
    return opened(backing, 0, backing.size);
  }

  private static Block opened(ManagedChunk backing, long offset, long size) {
    Block block = new Block(backing, offset, size);
    block.open(0, Block.OWNER);
    return block;
  }

  /** Gives back the memory of a block that has closed, and whose operations have ended. */
  void release(ManagedChunk backing) {
    switch (backing.origin) {
      case MAPPED, NONE -> mappedBytes.addAndGet(-backing.size);
      case RESERVED -> {
        chunkManager.driverReleases.addAndGet(Long.signum(backing.heldBytes()));
        refund(backing.heldBytes());
        if (backing.reservation instanceof SparseReservation reservation) {
          reservation.forgetIslands();
        }
      }
      default -> refund(backing.size);
    }
    backing.release();
  }

  /** Tries again to give back what the decommits of growing buffers could not. */
  void sweep() {
    for (Block block : blocks) {
      SparseReservation reservation = SparseReservation.of(block);
      if (reservation != null) {
        reservation.sweepIfStuck(block);
      }
    }
  }
}
