package dev.sluice.core.alloc;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.alignDown;
import static dev.sluice.internal.Sizes.alignUp;
import static java.util.Objects.requireNonNull;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.BlockCache;
import dev.sluice.core.heap.BlockExtras;
import dev.sluice.core.heap.Heap;
import dev.sluice.core.heap.Partition;
import dev.sluice.core.heap.SizeClasses;
import dev.sluice.core.heap.Stripe;
import dev.sluice.core.sync.AccessLog;
import dev.sluice.core.sync.HazardTracker;
import dev.sluice.core.sync.Operation;
import dev.sluice.core.sync.QueueTimeline;
import dev.sluice.internal.NativeAllocator;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.NativePool;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Decides where each block of one device goes, and takes it back.
 *
 * <p>An allocation tries, in order: the thread's stripe of the {@link BlockCache}; the {@link
 * Heap}'s backed memory; the same after flushing every cache; new memory from the {@link
 * ChunkManager}; and the same after each step of the {@link ReclaimPolicy}. Caches are flushed
 * before any growth, so what they hold never makes the pool larger.
 *
 * <p>At rest, reserved = live + rounding + pending + free.
 *
 * <p>Locks are taken in this order: spiller, compactor, swap map, chunk manager, hazard tracker,
 * stripe, heap. Only the first four are ever held across a driver call, and none across a caller's
 * callback but a log handler.
 */
public final class Allocator {
  /** How many bytes of small blocks a cache miss brings along, to share the cost of the lock. */
  private static final long BATCH_BYTES = 16 * KIB;

  public final DeviceContext device;
  public final long largestBlock;
  public final Heap heap;
  public final BlockCache cache;
  public final ChunkManager chunkManager;
  public final ForeignMemory foreign;
  public final DeferredFrees deferred;
  public final SwapMap swap;
  public final ReclaimPolicy policy;

  /** The caches that native code keeps in front of this device. */
  public final List<NativeAllocator.Cache> nativeCaches = new CopyOnWriteArrayList<>();

  public volatile boolean hasBeenUsed;

  /** The other kind of this GPU's memory, if the two share the GPU's limit. */
  public volatile @Nullable Allocator sibling;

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
    this.chunkManager = new ChunkManager(device, heap, sizing, this::startHousekeeping);
    this.foreign = new ForeignMemory(chunkManager, cache);
    this.swap = new SwapMap(this);
    this.policy = policyOf.apply(this);
  }

  private long thresholdBytes() {
    return policy.thresholdBytes();
  }

  private void startHousekeeping() {
    policy.startHousekeeping();
  }

  /** Makes this device's limit cover another kind of its memory too. */
  public void shareLimitWith(Allocator otherKind) {
    sibling = otherKind;
    otherKind.sibling = this;
    chunkManager.cover(otherKind.chunkManager);
  }

  public static void checkAlignment(long alignment) {
    if (alignment <= 0 || alignment > GIB || Long.bitCount(alignment) != 1) {
      throw new IllegalArgumentException(
          "an alignment must be a power of two up to 1 GiB, not " + alignment);
    }
  }

  /** Returns a block with one owner. */
  public Block allocate(long bytes, long alignment, ReclaimEffort effort) {
    if (!isUsual(bytes, alignment)) {
      return allocateUnusual(bytes, alignment, effort);
    }
    Block block = takeUsual(bytes, effort);
    block.open(bytes, Block.OWNER);
    return block;
  }

  public boolean isUsual(long bytes, long alignment) {
    return bytes > 0 && bytes <= largestBlock && alignment <= baseAlignment && nativePool == null;
  }

  /** Returns a block for a usual request, which counts as live and is the caller's to open. */
  public Block takeUsual(long bytes, ReclaimEffort effort) {
    long size = SizeClasses.blockSize(bytes, baseAlignment);
    Block block = cache.take(size, bytes);
    return block != null ? block : takeFromHeap(bytes, size, baseAlignment, effort);
  }

  private Block allocateUnusual(long bytes, long alignment, ReclaimEffort effort) {
    if (bytes < 0) {
      throw new IllegalArgumentException("a buffer's size cannot be negative: " + bytes);
    }
    if (bytes == 0) {
      return foreign.open(device.none, 0, 0);
    }
    if (bytes > largestBlock) {
      throw tooLarge(bytes, effort);
    }
    if (nativePool != null) {
      long room = heap.roomFor(bytes, Math.max(alignment, baseAlignment));
      ManagedChunk backing =
          policy.attempt(bytes, effort, () -> foreign.allocateNative(nativePool, room));
      long base = backing.chunk.address();
      return foreign.open(backing, alignUp(base, alignment) - base, bytes);
    }
    long size = SizeClasses.blockSize(bytes, baseAlignment);
    return openAligned(takeFromHeap(bytes, size, alignment, effort), bytes, alignment);
  }

  /** Returns a block with one owner from a private partition, where the device can have any. */
  public Block allocateIn(Partition owner, long bytes, long alignment, ReclaimEffort effort) {
    if (bytes <= 0 || bytes > largestBlock - alignment || nativePool != null) {
      return allocate(bytes, alignment, effort);
    }
    long size = SizeClasses.blockSize(bytes, baseAlignment);
    long aligned = Math.max(alignment, baseAlignment);
    Block block = policy.attempt(bytes, effort, () -> chunkManager.take(owner, size, aligned));
    cache.countOpened(bytes, bytes);
    return openAligned(block, bytes, aligned);
  }

  private static Block openAligned(Block block, long bytes, long alignment) {
    block.writableExtras().alignmentShift = (byte) Long.numberOfTrailingZeros(alignment);
    block.open(bytes, Block.OWNER | Block.HAS_EXTRAS);
    return block;
  }

  private OutOfPoolMemoryException tooLarge(long bytes, ReclaimEffort effort) {
    String why = "its largest allocation, with any alignment, is " + Sizes.format(largestBlock);
    return effort == ReclaimEffort.FULL || effort == ReclaimEffort.RECLAIMERS
        ? policy.tooLarge(bytes, why)
        : new OutOfPoolMemoryException(why);
  }

  /** Returns a block with one owner from a queue's free list, if that has one. */
  public @Nullable Block takeInQueueOrder(QueueTimeline queue, long bytes) {
    Block block =
        bytes > 0 && bytes <= largestBlock
            ? deferred.takeInQueueOrder(queue, SizeClasses.blockSize(bytes, baseAlignment))
            : null;
    if (block != null) {
      Operation lastUse = queue.unfinished(block.lastUse());
      cache.countOpened(bytes, bytes);
      block.open(bytes, Block.OWNER + Block.PIN);
      if (lastUse != null) {
        HazardTracker.inherit(block, block.size, lastUse);
      }
      drop(block, Block.PIN);
    }
    return block;
  }

  /**
   * Returns a pinned block with no owner on the next device down, for bytes that leave this one: on
   * the host if that has room, and else on the disk.
   */
  public Block allocateBelow(long bytes, long alignment, String tag) {
    if (device.pool() != Pool.HOST) {
      try {
        return Allocators.of(Pool.HOST.device(0)).allocateHolder(bytes, alignment, tag);
      } catch (OutOfPoolMemoryException hostIsFull) {
        // The disk is next.
      }
    }
    return Allocators.of(Pool.DISK.device(0)).allocateHolder(bytes, alignment, tag);
  }

  private Block allocateHolder(long bytes, long alignment, String tag) {
    long size = SizeClasses.blockSize(bytes, baseAlignment);
    Block block = takeSpace(bytes, size, Math.max(alignment, baseAlignment), ReclaimEffort.QUIET);
    cache.countOpened(bytes, bytes);
    block.open(bytes, Block.PIN);
    try {
      block.writableExtras().tag = tag;
      Recorder.allocated(device, block);
      Recorder.labelled(block);
    } catch (OutOfMemoryError e) {
      drop(block, Block.PIN);
      throw e;
    }
    return block;
  }

  private Block takeFromHeap(long bytes, long size, long alignment, ReclaimEffort effort) {
    int batch =
        alignment == baseAlignment ? Math.clamp(BATCH_BYTES / size, 1, Stripe.DEPTH / 2) : 1;
    Block block = heap.takeBacked(size, alignment, batch);
    if (block == null) {
      block = takeSpace(bytes, size, alignment, effort);
    }
    Block others = block.nextFree;
    block.nextFree = null;
    cache.refill(block, others, bytes);
    policy.startHousekeeping(); // After a shutdown, even if the device has not grown.
    return block;
  }

  /** Takes a block that is not yet live, growing and reclaiming as it must. */
  public Block takeSpace(long bytes, long size, long alignment, ReclaimEffort effort) {
    if (heap.roomFor(size, alignment) > largestBlock) {
      throw tooLarge(bytes, effort);
    }
    try {
      cache.flush();
      Block block = chunkManager.takeUnlessWasteful(size, alignment, mayMoveBlocks(effort));
      if (block != null) {
        return block;
      }
      policy.tightenChunksFor(heap.roomFor(size, alignment));
      return chunkManager.take(size, alignment);
    } catch (OutOfPoolMemoryException refusal) {
      return policy.retry(bytes, effort, refusal, () -> chunkManager.takeAnywhere(size, alignment));
    }
  }

  /** A copy may queue behind a caller's kernels, and only a lack of memory is worth that wait. */
  private boolean mayMoveBlocks(ReclaimEffort effort) {
    return effort == ReclaimEffort.FULL
        && !(device.hasCopyQueues() && device.copyQueues().workQueues.get() > 0);
  }

  /** Returns a block with one owner on memory that the caller brings. */
  public Block wrap(ManagedChunk backing) {
    policy.attempt(
        backing.size,
        ReclaimEffort.FULL,
        () -> {
          foreign.charge(backing.size);
          return backing;
        });
    return adopt(backing, backing.size);
  }

  /** Returns one on the start of memory that is outside the heap, and already charged. */
  public Block adopt(ManagedChunk backing, long bytes) {
    noteUse();
    return foreign.open(backing, 0, bytes);
  }

  /** Returns one on a mapped file. */
  public Block map(ManagedChunk backing) {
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
      BlockExtras.Residency spill = block.spill();
      if (spill != null) {
        spill.noteUnpinned();
      }
    }
  }

  /**
   * Takes back a block of the shared heap that nothing holds, and whose release has nothing to end.
   */
  public void giveBack(Block block) {
    long bytes = block.requestedBytes();
    cache.give(block, SizeClasses.blockSize(bytes, baseAlignment), bytes);
  }

  private void release(Block block) {
    BlockExtras extras = block.extras();
    BlockExtras.Anchor anchor = extras == null ? null : extras.anchor;
    if (extras != null && releaseExtras(block, extras)) {
      return;
    }
    BlockExtras.Check redzone = extras == null ? null : extras.redzone;
    if (anchor != null) {
      releaseAnchored(block, anchor, redzone);
      return;
    }
    if (block.hasAccessLog() && HazardTracker.deferRelease(block, () -> defer(block, redzone))) {
      return;
    }
    if (redzone != null) {
      redzone.retire(true);
    }
    if (block.isPooled() && block.home().owner == null) {
      giveBack(block);
    } else {
      countClosed(block, block.liveBytes());
      freeUncached(block);
    }
  }

  private void freeUncached(Block block) {
    if (block.isPooled()) {
      heap.free(block);
    } else {
      foreign.release(block.backing);
    }
  }

  private void releaseAnchored(
      Block block, BlockExtras.Anchor anchor, BlockExtras.@Nullable Check redzone) {
    Runnable release =
        () -> {
          if (redzone != null && anchor.isReachable()) {
            redzone.retire(false);
          } else if (redzone != null) {
            redzone.abandon();
          }
          swap.release(block, anchor);
        };
    if (!HazardTracker.deferRelease(block, () -> deferred.whilePending(0, release))) {
      release.run();
    }
  }

  /** Releases the block's spill, redzone and capture state. Returns whether the block went too. */
  private boolean releaseExtras(Block block, BlockExtras extras) {
    Recorder.freed(extras);
    BlockExtras.Residency spill = extras.spill;
    BlockExtras.Check redzone = extras.redzone;
    if (redzone != null && spill != null && spill.isSpilled()) {
      redzone.retire(false);
    }
    long bytes = block.askedBytes();
    boolean isGone = spill != null && spill.retire();
    block.clearExtras();
    if (isGone) {
      cache.countClosed(bytes, 0);
    }
    Runnable part = extras.releasePart;
    if (part != null && !HazardTracker.deferRelease(block, () -> deferred.whilePending(0, part))) {
      part.run();
    }
    return isGone || part != null;
  }

  void countClosed(Block block, long liveBytes) {
    if (block.isPooled() || foreign.blocks.remove(block)) {
      cache.countClosed(block.askedBytes(), liveBytes);
    }
  }

  /** Makes a closed block pending, and returns what to do when its operations have ended. */
  private @Nullable Runnable defer(Block block, BlockExtras.@Nullable Check redzone) {
    countClosed(block, block.liveBytes());
    QueueTimeline.TimelinePoint last = requireNonNull(AccessLog.of(block)).lastOnOneQueue();
    boolean isShared = block.isPooled() && block.home().owner == null;
    if (last != null && last.timeline.device == device && isShared && redzone == null) {
      block.setAccessLog(null);
      deferred.addToFreeList(block, last);
      return null;
    }
    return deferred.whilePending(
        block.isPooled() ? block.size : block.liveBytes(),
        () -> {
          if (redzone != null) {
            redzone.retire(true);
          }
          freeUncached(block);
        });
  }

  /** Returns the bytes that no trimming can give back. */
  public long usedBytes() {
    return heap.usedBytes() + foreign.chargedBytes() - swap.awayBytes();
  }

  public long nativeIdleBytes() {
    return nativePool == null ? 0 : nativePool.idleBytes();
  }

  /** Brings every closed block back to the heap. */
  public void settle() {
    deferred.await();
    swap.settle();
    foreign.sweep();
    flushAllCaches();
  }

  public void flushAllCaches() {
    nativeCaches.forEach(NativeAllocator.Cache::trim);
    cache.flush();
  }

  public void trim(long keepBytes) {
    if (usedBytes() > keepBytes) {
      policy.dropSpareCopies();
    }
    settle();
    chunkManager.shrinkTo(keepBytes);
    chunkManager.noteTrimmed();
    trimNativePool(keepBytes);
  }

  public void trimNativePool(long keepBytes) {
    if (nativePool != null
        && chunkManager.reserved.get() + nativePool.idleBytes() > keepBytes
        && device.gate.tryEnter()) {
      try {
        nativePool.trim();
        chunkManager.driverReleases.incrementAndGet();
      } finally {
        device.gate.leave();
      }
    }
  }
}
