package dev.sluice.core;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.alignDown;
import static dev.sluice.internal.Sizes.alignUp;
import static java.util.Objects.requireNonNull;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.NativePool;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * Decides where each block of one device goes, and takes it back.
 *
 * <p>An allocation tries, in order: its processor's {@link BlockCache}; the {@link Heap}'s backed
 * memory; the same after flushing every cache; new memory from the {@link Reservoir}; and the same
 * after each step of the {@link Ladder}. Caches are flushed before any growth, so what they hold
 * never makes the pool larger.
 *
 * <p>At rest, reserved = live + rounding + pending + free.
 *
 * <p>Locks are taken in this order: spiller, compactor, reservoir, ordering, stripe, heap. Only the
 * first three are ever held across a driver call, and none across a caller's callback.
 */
final class Allocator {
  /** How many bytes of small blocks a cache miss brings along, to share the cost of the lock. */
  private static final long BATCH_BYTES = 16 * KIB;

  final CoreDevice device;
  final long largestBlock;
  final Heap heap;
  final BlockCache cache;
  final Reservoir reservoir;
  final Compactor compactor;
  final Spiller spiller;
  final Ladder ladder;
  final PressureWatch pressure;

  final Census.Recent recentCensus = new Census.Recent();
  final Gauge pending = new Gauge();
  final AtomicLong mappedBytes = new AtomicLong();

  /**
   * The live blocks that are outside the heap: wrapped, reserved, or from the driver's own pool.
   */
  final Set<Block> foreignBlocks = ConcurrentHashMap.newKeySet();

  // What the safety net has found: all leaks, and from a sample, about how many bytes were dropped
  // in buffers too small to be watched.
  final AtomicLong leaks = new AtomicLong();
  final AtomicLong unwatchedLeakBytes = new AtomicLong();

  volatile boolean hasBeenUsed;

  private final long baseAlignment;
  private final @Nullable NativePool nativePool;

  /** For each closed block that waits for operations, a latch that opens once it is free. */
  private final Set<CountDownLatch> releases = ConcurrentHashMap.newKeySet();

  private final AtomicLong foreignBytes = new AtomicLong();

  Allocator(CoreDevice device) {
    this.device = device;
    this.baseAlignment = Math.max(64, device.info.alignment());
    this.largestBlock =
        alignDown(Math.min(device.info.maxAllocationBytes(), 1L << 60), baseAlignment);
    this.nativePool = device.driver.nativePool();
    this.heap = new Heap(baseAlignment, pending);
    this.cache = new BlockCache(heap);
    this.pressure = new PressureWatch(this);
    this.reservoir = new Reservoir(device, heap, pressure);
    this.compactor = new Compactor(this);
    this.spiller = new Spiller(this);
    this.ladder = new Ladder(this);
  }

  /** Returns the handle that takes over the one owner of a new block that counts as live. */
  CoreBuffer handleOn(Block block, long start, long bytes) {
    try {
      Recorder.allocated(this, block);
      return CoreBuffer.first(this, block, start, bytes);
    } catch (OutOfMemoryError e) {
      // The caller still owns what it wanted wrapped, so that must not be released.
      if (block.backing.origin != Backing.Origin.WRAPPED) {
        drop(block, Block.OWNER);
      }
      throw e;
    }
  }

  /** Returns a block with one owner. */
  Block allocate(long bytes, long alignment, Ladder.Reach reach) {
    if (bytes <= 0 || bytes > largestBlock || alignment > baseAlignment || nativePool != null) {
      return allocateUnusual(bytes, alignment, reach);
    }
    long size = SizeClasses.blockSize(bytes, baseAlignment);
    Block block = cache.take(size, bytes);
    if (block == null) {
      block = takeFromHeap(bytes, size, baseAlignment, reach);
    }
    block.open(bytes, Block.OWNER);
    return block;
  }

  private Block allocateUnusual(long bytes, long alignment, Ladder.Reach reach) {
    if (bytes < 0) {
      throw new IllegalArgumentException("a buffer's size cannot be negative: " + bytes);
    }
    if (bytes == 0) {
      return opened(device.none, 0, 0);
    }
    if (bytes > largestBlock) {
      throw tooLarge(bytes, reach);
    }
    if (nativePool != null) {
      long room = heap.roomFor(bytes, Math.max(alignment, baseAlignment));
      Backing backing =
          ladder.attempt(bytes, reach, () -> reservoir.allocateNative(nativePool, room));
      foreignBytes.addAndGet(room);
      long base = backing.chunk.address();
      return counted(opened(backing, alignUp(base, alignment) - base, bytes));
    }
    Block block =
        takeFromHeap(bytes, SizeClasses.blockSize(bytes, baseAlignment), alignment, reach);
    block.note().alignmentShift = (byte) Long.numberOfTrailingZeros(alignment);
    block.open(bytes, Block.OWNER | Block.NOTED);
    return block;
  }

  private OutOfPoolMemoryException tooLarge(long bytes, Ladder.Reach reach) {
    String why = "its largest allocation, with any alignment, is " + Sizes.format(largestBlock);
    return reach == Ladder.Reach.FULL
        ? Diagnoses.ofSize(this, bytes, why)
        : new OutOfPoolMemoryException(why);
  }

  /** Returns a block with one owner from a queue's shelf, if that has one. */
  @Nullable Block takeShelved(CoreQueue queue, long bytes) {
    Block block =
        bytes > 0 && bytes <= largestBlock
            ? heap.takeShelved(queue, SizeClasses.blockSize(bytes, baseAlignment))
            : null;
    if (block != null) {
      Operation lastUse = queue.unfinished(block.requestedBytes);
      cache.countOpened(bytes, bytes);
      block.open(bytes, Block.OWNER + Block.PIN);
      if (lastUse != null) {
        Ordering.inherit(block, block.size, lastUse);
      }
      drop(block, Block.PIN);
    }
    return block;
  }

  /** Returns a pinned block with no owner, for the bytes of another device's spilled one. */
  Block allocateHolder(long bytes) {
    long size = SizeClasses.blockSize(bytes, baseAlignment);
    Block block = takePlace(bytes, size, baseAlignment, Ladder.Reach.QUIET);
    cache.countOpened(bytes, bytes);
    block.open(bytes, Block.PIN);
    try {
      block.note().tag = "spilled";
    } catch (OutOfMemoryError e) {
      drop(block, Block.PIN);
      throw e;
    }
    return block;
  }

  private Block takeFromHeap(long bytes, long size, long alignment, Ladder.Reach reach) {
    int batch =
        alignment == baseAlignment ? Math.clamp(BATCH_BYTES / size, 1, Stripe.DEPTH / 2) : 1;
    Block block = heap.takeBacked(size, alignment, batch);
    if (block == null) {
      block = takePlace(bytes, size, alignment, reach);
    }
    Block others = block.nextFree;
    block.nextFree = null;
    cache.stock(block, others, bytes);
    pressure.wake(); // After a shutdown, even if the device has not grown.
    return block;
  }

  /** Takes a block that is not yet live, growing and reclaiming as it must. */
  Block takePlace(long bytes, long size, long alignment, Ladder.Reach reach) {
    if (heap.roomFor(size, alignment) > largestBlock) {
      throw tooLarge(bytes, reach);
    }
    try {
      cache.flush();
      return reservoir.take(size, alignment);
    } catch (OutOfPoolMemoryException refusal) {
      return ladder.climb(bytes, reach, refusal, () -> reservoir.takeAnywhere(size, alignment));
    }
  }

  /** Returns a handle on memory that the caller brings. */
  CoreBuffer wrap(Backing backing) {
    ladder.attempt(
        backing.size,
        Ladder.Reach.FULL,
        () -> {
          chargeForeign(backing.size);
          return backing;
        });
    return adopt(backing, backing.size);
  }

  /** Returns a handle on the start of memory that is outside the heap, and already charged. */
  CoreBuffer adopt(Backing backing, long bytes) {
    noteUse();
    return handleOn(counted(opened(backing, 0, bytes)), 0, bytes);
  }

  /** Returns a handle on a mapped file. */
  CoreBuffer map(Backing backing) {
    noteUse();
    mappedBytes.addAndGet(backing.size);
    return CoreBuffer.first(this, opened(backing, 0, backing.size), 0, backing.size);
  }

  /** Called whenever the device gets memory or addresses, and so perhaps after a shutdown. */
  void noteUse() {
    hasBeenUsed = true;
    SafetyNet.start();
  }

  void chargeForeign(long bytes) {
    reservoir.charge(bytes);
    foreignBytes.addAndGet(bytes);
  }

  void refundForeign(long bytes) {
    foreignBytes.addAndGet(-bytes);
    reservoir.refund(bytes);
  }

  private static Block opened(Backing backing, long offset, long size) {
    Block block = new Block(backing, offset, size);
    block.open(0, Block.OWNER);
    return block;
  }

  private Block counted(Block foreign) {
    if (foreign.size > 0) {
      foreignBlocks.add(foreign);
      cache.countOpened(foreign.size, foreign.liveBytes());
    }
    return foreign;
  }

  /** Drops an owner or a pin, and releases the block if nothing else holds it. */
  void drop(Block block, long hold) {
    long state = block.drop(hold);
    if (Block.isBlank(state) && block.isPooled()) {
      giveBack(block);
    } else if (Block.isUnheld(state)) {
      release(block);
    } else if (Block.isSpillableAndUnpinned(state)) {
      Spill.noteUnpinned(block);
    }
  }

  private void giveBack(Block block) {
    long bytes = block.requestedBytes;
    cache.give(block, SizeClasses.blockSize(bytes, baseAlignment), bytes);
  }

  private void release(Block block) {
    Notes notes = block.notes();
    if (notes != null && endNotes(block, notes)) {
      return;
    }
    Guard guard = notes == null ? null : notes.guard;
    if (block.hasLedger() && Ordering.deferRelease(block, () -> defer(block, guard))) {
      return;
    }
    if (guard != null) {
      guard.retire(true);
    }
    if (block.isPooled()) {
      giveBack(block);
    } else {
      countClosed(block);
      releaseForeign(block.backing);
    }
  }

  /** Ends what the notes speak of, and returns whether that has released the block too. */
  private boolean endNotes(Block block, Notes notes) {
    Recorder.freed(notes);
    Spill spill = notes.spill;
    Guard guard = notes.guard;
    if (guard != null && spill != null && spill.isSpilled()) {
      guard.retire(false);
    }
    long bytes = block.askedBytes();
    boolean isGone = spill != null && spill.retire();
    block.clearNotes();
    if (isGone) {
      cache.countClosed(bytes, 0);
    }
    Runnable part = notes.releasePart;
    if (part != null && !Ordering.deferRelease(block, () -> whilePending(0, part))) {
      part.run();
    }
    return isGone || part != null;
  }

  private void countClosed(Block block) {
    if (block.isPooled() || foreignBlocks.remove(block)) {
      cache.countClosed(block.askedBytes(), block.liveBytes());
    }
  }

  /** Makes a closed block pending, and returns what to do when its operations have ended. */
  private @Nullable Runnable defer(Block block, @Nullable Guard guard) {
    countClosed(block);
    CoreQueue.Mark last = requireNonNull(block.ledger()).lastOnOneQueue();
    if (last != null && last.owner.device() == device && block.isPooled() && guard == null) {
      block.setLedger(null);
      heap.shelve(block, last.owner, last.number);
      return null;
    }
    return whilePending(
        block.isPooled() ? block.size : block.liveBytes(),
        () -> {
          if (guard != null) {
            guard.retire(true);
          }
          if (block.isPooled()) {
            heap.free(block);
          } else {
            releaseForeign(block.backing);
          }
        });
  }

  /** Counts some bytes as pending until the result, which does the release, has run. */
  Runnable whilePending(long bytes, Runnable release) {
    CountDownLatch freed = new CountDownLatch(1);
    Runnable end =
        () -> {
          try {
            pending.add(-bytes);
            release.run();
          } finally {
            releases.remove(freed);
            freed.countDown();
          }
        };
    releases.add(freed); // Last of what can fail, or a trim would wait for it for ever.
    pending.add(bytes);
    return end;
  }

  private void releaseForeign(Backing backing) {
    switch (backing.origin) {
      case MAPPED, NONE -> mappedBytes.addAndGet(-backing.size);
      case RESERVED -> {
        reservoir.driverReleases.addAndGet(Long.signum(backing.heldBytes()));
        refundForeign(backing.heldBytes());
      }
      default -> refundForeign(backing.size);
    }
    backing.release();
  }

  /** Returns the bytes that no trimming can give back. */
  long usedBytes() {
    return heap.usedBytes() + foreignBytes.get();
  }

  long nativeIdleBytes() {
    return nativePool == null ? 0 : nativePool.idleBytes();
  }

  /** Brings every closed block back to the heap. */
  void settle() {
    List.copyOf(releases).forEach(Waits::await);
    if (pending.get() > 0) {
      heap.queuesWithShelves().forEach(CoreQueue::awaitMarks);
    }
    for (Block block : foreignBlocks) {
      Growth growth = block.backing.growth;
      if (growth != null) {
        growth.sweepIfStuck(block);
      }
    }
    cache.flush();
  }

  void trim(long keepBytes) {
    if (usedBytes() > keepBytes) {
      spiller.dropSpareCopies();
    }
    settle();
    reservoir.shrinkTo(keepBytes);
    trimNativePool(keepBytes);
  }

  void trimNativePool(long keepBytes) {
    if (nativePool != null
        && reservoir.reserved.get() + nativePool.idleBytes() > keepBytes
        && device.gate.tryEnter()) {
      try {
        nativePool.trim();
        reservoir.driverReleases.incrementAndGet();
      } finally {
        device.gate.leave();
      }
    }
  }
}
