package dev.sluice.core.alloc;

import dev.sluice.core.device.Backing;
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

  private final Reservoir reservoir;
  private final BlockCache cache;
  private final AtomicLong chargedBytes = new AtomicLong();

  ForeignMemory(Reservoir reservoir, BlockCache cache) {
    this.reservoir = reservoir;
    this.cache = cache;
  }

  long chargedBytes() {
    return chargedBytes.get();
  }

  /** Counts some bytes against the limit, or throws. */
  void charge(long bytes) {
    reservoir.charge(bytes);
    chargedBytes.addAndGet(bytes);
  }

  void refund(long bytes) {
    chargedBytes.addAndGet(-bytes);
    reservoir.refund(bytes);
  }

  /** Takes one block's memory from the driver's own pool, and charges it. */
  Backing allocateNative(NativePool pool, long bytes) {
    Backing backing = reservoir.allocateNative(pool, bytes);
    chargedBytes.addAndGet(bytes);
    return backing;
  }

  /** Returns a block with one owner on memory that is already charged, or is none. */
  Block open(Backing backing, long offset, long size) {
    Block block = opened(backing, offset, size);
    if (size > 0) {
      blocks.add(block);
      cache.countOpened(size, block.liveBytes());
    }
    return block;
  }

  /** Returns a block with one owner on a mapped file. */
  Block map(Backing backing) {
    mappedBytes.addAndGet(backing.size);
    return opened(backing, 0, backing.size);
  }

  private static Block opened(Backing backing, long offset, long size) {
    Block block = new Block(backing, offset, size);
    block.open(0, Block.OWNER);
    return block;
  }

  /** Gives back the memory of a block that has closed, and whose operations have ended. */
  void release(Backing backing) {
    switch (backing.origin) {
      case MAPPED, NONE -> mappedBytes.addAndGet(-backing.size);
      case RESERVED -> {
        reservoir.driverReleases.addAndGet(Long.signum(backing.heldBytes()));
        refund(backing.heldBytes());
      }
      default -> refund(backing.size);
    }
    backing.release();
  }

  /** Tries again to give back what the decommits of growing buffers could not. */
  void sweep() {
    for (Block block : blocks) {
      Growth growth = Growth.of(block);
      if (growth != null) {
        growth.sweepIfStuck(block);
      }
    }
  }
}
