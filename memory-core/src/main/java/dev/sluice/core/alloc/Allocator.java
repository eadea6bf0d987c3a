package dev.sluice.core.alloc;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.alignDown;
import static dev.sluice.internal.Sizes.alignUp;
import static java.util.Objects.requireNonNull;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.core.device.Backing;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.BlockCache;
import dev.sluice.core.heap.Heap;
import dev.sluice.core.heap.Notes;
import dev.sluice.core.heap.SizeClasses;
import dev.sluice.core.heap.Stripe;
import dev.sluice.core.sync.Ledger;
import dev.sluice.core.sync.Operation;
import dev.sluice.core.sync.Ordering;
import dev.sluice.core.sync.QueueTimeline;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.NativePool;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Decides where each block of one device goes, and takes it back.
 *
 * <p>An allocation tries, in order: its processor's {@link BlockCache}; the {@link Heap}'s backed
 * memory; the same after flushing every cache; new memory from the {@link Reservoir}; and the same
 * after each step of the {@link ReclaimPolicy}. Caches are flushed before any growth, so what they
 * hold never makes the pool larger.
 *
 * <p>At rest, reserved = live + rounding + pending + free.
 *
 * <p>Locks are taken in this order: spiller, compactor, reservoir, ordering, stripe, heap. Only the
 * first three are ever held across a driver call, and none across a caller's callback.
 */
public final class Allocator {
  /** How many bytes of small blocks a cache miss brings along, to share the cost of the lock. */
  private static final long BATCH_BYTES = 16 * KIB;

  public final DeviceContext device;
  public final long largestBlock;
  public final Heap heap;
  public final BlockCache cache;
  public final Reservoir reservoir;
  public final ForeignMemory foreign;
  public final DeferredFrees deferred;
  public final ReclaimPolicy policy;
  public volatile boolean hasBeenUsed;

  private final long baseAlignment;
  private final @Nullable NativePool nativePool;

  public Allocator(DeviceContext device, Function<Allocator, ReclaimPolicy> policyOf) {
    this.device = device;
    this.baseAlignment = Math.max(64, device.info.alignment());
    this.largestBlock =
        alignDown(Math.min(device.info.maxAllocationBytes(), 1L << 60), baseAlignment);
    this.nativePool = device.driver.nativePool();
    this.heap = new Heap(baseAlignment);
    this.cache = new BlockCache(heap);
    this.deferred = new DeferredFrees(heap);
    ChunkSizing sizing = new ChunkSizing(device.info, heap, this::thresholdBytes);
    this.reservoir = new Reservoir(device, heap, sizing, this::startHousekeeping);
    this.foreign = new ForeignMemory(reservoir, cache);
    this.policy = policyOf.apply(this);
  }

  private long thresholdBytes() {
    return policy.thresholdBytes();
  }

  private void startHousekeeping() {
    policy.startHousekeeping();
  }

  /** Returns a block with one owner. */
  public Block allocate(long bytes, long alignment, Reach reach) {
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

  private Block allocateUnusual(long bytes, long alignment, Reach reach) {
    if (bytes < 0) {
      throw new IllegalArgumentException("a buffer's size cannot be negative: " + bytes);
    }
    if (bytes == 0) {
      return foreign.open(device.none, 0, 0);
    }
    if (bytes > largestBlock) {
      throw tooLarge(bytes, reach);
    }
    if (nativePool != null) {
      long room = heap.roomFor(bytes, Math.max(alignment, baseAlignment));
      Backing backing =
          policy.attempt(bytes, reach, () -> foreign.allocateNative(nativePool, room));
      long base = backing.chunk.address();
      return foreign.open(backing, alignUp(base, alignment) - base, bytes);
    }
    Block block =
        takeFromHeap(bytes, SizeClasses.blockSize(bytes, baseAlignment), alignment, reach);
    block.note().alignmentShift = (byte) Long.numberOfTrailingZeros(alignment);
    block.open(bytes, Block.OWNER | Block.NOTED);
    return block;
  }

  private OutOfPoolMemoryException tooLarge(long bytes, Reach reach) {
    String why = "its largest allocation, with any alignment, is " + Sizes.format(largestBlock);
    return reach == Reach.FULL ? policy.tooLarge(bytes, why) : new OutOfPoolMemoryException(why);
  }

  /** Returns a block with one owner from a queue's shelf, if that has one. */
  public @Nullable Block takeShelved(QueueTimeline queue, long bytes) {
    Block block =
        bytes > 0 && bytes <= largestBlock
            ? deferred.takeShelved(queue, SizeClasses.blockSize(bytes, baseAlignment))
            : null;
    if (block != null) {
      Operation lastUse = queue.unfinished(block.lastMark());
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
  public Block allocateHolder(long bytes) {
    long size = SizeClasses.blockSize(bytes, baseAlignment);
    Block block = takePlace(bytes, size, baseAlignment, Reach.QUIET);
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

  private Block takeFromHeap(long bytes, long size, long alignment, Reach reach) {
    int batch =
        alignment == baseAlignment ? Math.clamp(BATCH_BYTES / size, 1, Stripe.DEPTH / 2) : 1;
    Block block = heap.takeBacked(size, alignment, batch);
    if (block == null) {
      block = takePlace(bytes, size, alignment, reach);
    }
    Block others = block.nextFree;
    block.nextFree = null;
    cache.stock(block, others, bytes);
    policy.startHousekeeping(); // After a shutdown, even if the device has not grown.
    return block;
  }

  /** Takes a block that is not yet live, growing and reclaiming as it must. */
  public Block takePlace(long bytes, long size, long alignment, Reach reach) {
    if (heap.roomFor(size, alignment) > largestBlock) {
      throw tooLarge(bytes, reach);
    }
    try {
      cache.flush();
      return reservoir.take(size, alignment);
    } catch (OutOfPoolMemoryException refusal) {
      return policy.retry(bytes, reach, refusal, () -> reservoir.takeAnywhere(size, alignment));
    }
  }

  /** Returns a block with one owner on memory that the caller brings. */
  public Block wrap(Backing backing) {
    policy.attempt(
        backing.size,
        Reach.FULL,
        () -> {
          foreign.charge(backing.size);
          return backing;
        });
    return adopt(backing, backing.size);
  }

  /** Returns one on the start of memory that is outside the heap, and already charged. */
  public Block adopt(Backing backing, long bytes) {
    noteUse();
    return foreign.open(backing, 0, bytes);
  }

  /** Returns one on a mapped file. */
  public Block map(Backing backing) {
    noteUse();
    return foreign.map(backing);
  }

  /** Called whenever the device gets memory or addresses, and so perhaps after a shutdown. */
  public void noteUse() {
    hasBeenUsed = true;
    policy.startLeakDetection();
  }

  /** Drops an owner or a pin, and releases the block if nothing else holds it. */
  public void drop(Block block, long hold) {
    long state = block.drop(hold);
    if (Block.isBlank(state) && block.isPooled()) {
      giveBack(block);
    } else if (Block.isUnheld(state)) {
      release(block);
    } else if (Block.isSpillableAndUnpinned(state)) {
      Notes.Residency spill = block.spill();
      if (spill != null) {
        spill.noteUnpinned();
      }
    }
  }

  private void giveBack(Block block) {
    long bytes = block.requestedBytes();
    cache.give(block, SizeClasses.blockSize(bytes, baseAlignment), bytes);
  }

  private void release(Block block) {
    Notes notes = block.notes();
    if (notes != null && endNotes(block, notes)) {
      return;
    }
    Notes.Check guard = notes == null ? null : notes.guard;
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
      foreign.release(block.backing);
    }
  }

  /** Ends what the notes speak of, and returns whether that has released the block too. */
  private boolean endNotes(Block block, Notes notes) {
    Recorder.freed(notes);
    Notes.Residency spill = notes.spill;
    Notes.Check guard = notes.guard;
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
    if (part != null && !Ordering.deferRelease(block, () -> deferred.whilePending(0, part))) {
      part.run();
    }
    return isGone || part != null;
  }

  private void countClosed(Block block) {
    if (block.isPooled() || foreign.blocks.remove(block)) {
      cache.countClosed(block.askedBytes(), block.liveBytes());
    }
  }

  /** Makes a closed block pending, and returns what to do when its operations have ended. */
  private @Nullable Runnable defer(Block block, Notes.@Nullable Check guard) {
    countClosed(block);
    QueueTimeline.Mark last = requireNonNull(Ledger.of(block)).lastOnOneQueue();
    if (last != null && last.timeline.device == device && block.isPooled() && guard == null) {
      block.setLedger(null);
      deferred.shelve(block, last);
      return null;
    }
    return deferred.whilePending(
        block.isPooled() ? block.size : block.liveBytes(),
        () -> {
          if (guard != null) {
            guard.retire(true);
          }
          if (block.isPooled()) {
            heap.free(block);
          } else {
            foreign.release(block.backing);
          }
        });
  }

  /** Returns the bytes that no trimming can give back. */
  public long usedBytes() {
    return heap.usedBytes() + foreign.chargedBytes();
  }

  public long nativeIdleBytes() {
    return nativePool == null ? 0 : nativePool.idleBytes();
  }

  /** Brings every closed block back to the heap. */
  public void settle() {
    deferred.await();
    foreign.sweep();
    cache.flush();
  }

  public void trim(long keepBytes) {
    if (usedBytes() > keepBytes) {
      policy.dropSpareCopies();
    }
    settle();
    reservoir.shrinkTo(keepBytes);
    trimNativePool(keepBytes);
  }

  public void trimNativePool(long keepBytes) {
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
