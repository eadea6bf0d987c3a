package dev.sluice.core.alloc;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.alignDown;
import static dev.sluice.internal.Sizes.alignUp;
import static java.util.Objects.requireNonNull;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.core.device.CommitMap;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.event.JfrEvents;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.Heap;
import dev.sluice.core.heap.HeapChunk;
import dev.sluice.core.heap.Partition;
import dev.sluice.core.heap.SizeTier;
import dev.sluice.core.util.Gauge;
import dev.sluice.core.util.Uninterruptibles;
import dev.sluice.internal.Settings;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.Driver;
import dev.sluice.spi.NativePool;
import dev.sluice.spi.SparseChunk;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Takes memory for a {@link Heap} from the driver, gives it back, and holds the total to the limit.
 *
 * <p>Where the driver can, the heap is one address range whose granules are committed as blocks
 * need them, which packs best. Elsewhere it is a set of chunks, and empty ones go back before
 * another is taken. Driver calls happen under this object's monitor, which only an allocation that
 * must grow needs, and never under the heap's.
 */
public final class ChunkManager implements Recorder.Levels {
  /** A refusal that is not the driver's. A full device meets many, so it has no stack trace. */
  public static final class OverLimit extends OutOfPoolMemoryException {
    private static final long serialVersionUID = 1;

    OverLimit() {
      super("it would pass the limit");
    }

    @Override
    public synchronized Throwable fillInStackTrace() {
      return this;
    }
  }

  private static final long STEP = ChunkSizing.STEP;
  private static final long ALL = Long.MAX_VALUE;
  private static final long MIN_GRANULE = 4 * KIB;

  private final DeviceContext device;
  private final Driver driver;
  private final DeviceInfo info;
  private final Heap heap;
  private final ChunkSizing sizing;
  private final Runnable onGrowth;

  /** What the release under way has given back so far. Guarded by the monitor. */
  private long releasedBytes;

  // Written under the monitor; read without it, so that statistics never wait for a driver.
  private volatile long limitBytes;
  private volatile long peakChunkBytes;

  /** This, or the one whose limit covers this too. Its monitor comes after this object's. */
  private volatile ChunkManager card = this;

  private volatile @Nullable ChunkManager covered;

  public final Gauge reserved = new Gauge();
  public final AtomicLong driverAllocations = new AtomicLong();
  public final AtomicLong driverReleases = new AtomicLong();

  ChunkManager(DeviceContext device, Heap heap, ChunkSizing sizing, Runnable onGrowth) {
    this.sizing = sizing;
    this.onGrowth = onGrowth;
    this.device = device;
    this.driver = device.driver;
    this.info = device.info;
    this.heap = heap;
    long capacity = info.totalBytes();
    this.limitBytes =
        device
            .limitSetting()
            .map(key -> Math.min(capacity, Settings.amount(key, "100%").applyAsLong(capacity)))
            .orElse(capacity);
  }

  /**
   * Takes a block, with new memory if it needs any.
   *
   * @throws OutOfPoolMemoryException whose message is only the cause
   */
  synchronized Block take(long size, long alignment) {
    return requireNonNull(takeUnlessWasteful(size, alignment, false));
  }

  /** Does so, but may return null instead of growing past all peaks while chunks lie half empty. */
  synchronized @Nullable Block takeUnlessWasteful(long size, long alignment, boolean mayDecline) {
    SizeTier tier = SizeTier.of(size);
    if (heap.hugeChunkFor(size, alignment) > headroom()) {
      releaseEmptyChunks(tier, ALL, true); // A lease could pin it, with no room for another.
    }
    Block block = heap.take(tier, size, alignment, false);
    if (block == null) {
      device.checkOpen();
      long room = heap.roomFor(size, alignment);
      releaseEmptyChunks(tier, ALL, true);
      if (mayDecline && tier == SizeTier.LARGE && isWastefulToAdd(room)) {
        return null;
      }
      makeRoom(size); // Or a full device would map and unmap a range at each attempt.
      HeapChunk range = reserveRange(room, sizing.rangeBytes());
      block = addAndTake(range != null ? range : allocateChunk(tier, room), size, alignment);
    }
    commitOrFree(block);
    return block;
  }

  /** Returns whether a chunk for a block would be a new peak, and well above what is needed. */
  public boolean isWastefulToAdd(long room) {
    long needed = Math.max(heap.peakBytes(), heap.usedBytes() + room);
    long chunks = heap.bytesOf(SizeTier.LARGE);
    long after = chunks + Math.max(room, ChunkSizing.SHARED_CHUNK_BYTES);
    return peakChunkBytes > 0 && after > Math.max(peakChunkBytes, needed + needed / 16);
  }

  /** Takes a block likewise from a private partition, or else if the driver has no ranges. */
  synchronized Block take(Partition owner, long size, long alignment) {
    Block block = heap.take(owner, size, alignment);
    if (block == null) {
      makeRoom(size);
      HeapChunk range =
          reserveRange(heap.roomFor(size, alignment), sizing.privateRangeBytes(owner));
      if (range == null) {
        return takeAnywhere(size, alignment);
      }
      range.owner = owner;
      block = addAndTake(range, size, alignment);
    }
    commitOrFree(block);
    return block;
  }

  private Block addAndTake(HeapChunk fresh, long size, long alignment) {
    try {
      return heap.addAndTake(fresh, size, alignment);
    } catch (OutOfMemoryError e) {
      discardUnlessAdded(fresh);
      throw e;
    }
  }

  /** Takes a block when growth has been refused: any hole will do, in either tier. */
  synchronized Block takeAnywhere(long size, long alignment) {
    for (SizeTier tier : List.of(SizeTier.of(size), SizeTier.of(size).other())) {
      Block block = heap.take(tier, size, alignment, true);
      try {
        if (block != null) {
          commitOrFree(block);
          return block;
        }
      } catch (OutOfPoolMemoryException e) {
        // The last attempt below meets the same refusal, and reports it.
      }
    }
    return take(size, alignment);
  }

  /** Adds a chunk of just this size, and returns its one hole. */
  public synchronized Heap.Entry addTightChunk(long bytes, SizeTier tier) {
    HeapChunk fresh = allocateExactly(bytes);
    try {
      return heap.add(fresh, tier);
    } catch (OutOfMemoryError e) {
      discardUnlessAdded(fresh);
      throw e;
    }
  }

  private void discardUnlessAdded(HeapChunk fresh) {
    if (fresh.index == null) {
      refund(fresh.heldBytes());
      fresh.release();
    }
  }

  /** Puts memory behind a block that was just taken, or frees the block and throws. */
  public synchronized void commitOrFree(Block block) {
    CommitMap commits = block.home().commits;
    if (commits == null) {
      return;
    }
    try {
      decommitGranuleSplitAt(block.offset, block, commits);
      decommitGranuleSplitAt(block.end(), block, commits);
      if (!heap.missingFor(commits, block.offset, block.end()).isEmpty()
          && !tryCommitAhead(commits, block)) {
        commit(block, commits, heap.missingFor(commits, block.offset, block.end()));
      }
    } catch (RuntimeException | Error e) {
      heap.free(block);
      throw e;
    }
  }

  /**
   * A large granule lies in one block, or is free. So one that a new block would split goes back
   * first, and small ones take its place: no block keeps more memory than it would without them.
   */
  private void decommitGranuleSplitAt(long edge, Block block, CommitMap commits) {
    CommitMap.Run large = block.backing.granuleSplitAt(edge);
    if (large != null) {
      giveBack(
          () -> {
            if (heap.removeIfUnused(block, large)) {
              if (block.backing.tryDecommit(large)) {
                releasedBytes += large.bytes();
                driverReleases.incrementAndGet();
              } else {
                heap.markCommitted(commits, large);
              }
            }
          });
    }
  }

  private boolean tryCommitAhead(CommitMap commits, Block block) {
    long end = ChunkSizing.commitEnd(block);
    long missing = CommitMap.Run.bytesOf(heap.missingFor(commits, block.offset, end));
    long trade = sizing.bytesToTrade(missing, reserved.get());
    if (trade == 0) {
      long spare = sizing.spareBytes(block, reserved.get() + missing);
      return tryCommitUpTo(Math.min(block.backing.size, end + spare), commits, block);
    }
    long[] traded = {0};
    boolean[] isDone = {false};
    long recycled =
        driver.recycling(
            () -> {
              traded[0] = decommit(trade, STEP, true);
              isDone[0] = tryCommitUpTo(end, commits, block);
            });
    sizing.noteTraded(traded[0], recycled);
    return isDone[0];
  }

  private boolean tryCommitUpTo(long end, CommitMap commits, Block block) {
    List<CommitMap.Run> ahead = heap.missingFor(commits, block.offset, end);
    if (CommitMap.Run.bytesOf(ahead) > headroom()) {
      return false;
    }
    try {
      commit(block, commits, ahead);
      return true;
    } catch (OutOfPoolMemoryException e) {
      heap.markUntrimmedAbove(block, end);
      release(ALL, true);
      return false;
    } finally {
      heap.markUntrimmedAbove(block, end);
    }
  }

  private void commit(Block block, CommitMap commits, List<CommitMap.Run> runs) {
    makeRoom(CommitMap.Run.bytesOf(runs));
    for (CommitMap.Run run : runs) {
      commitFor(block, run);
      heap.markCommitted(commits, run);
      count(run.bytes());
    }
  }

  private void commitFor(Block block, CommitMap.Run run) {
    SparseChunk chunk = (SparseChunk) block.backing.chunk;
    CommitMap.Run large = ChunkSizing.largeGranulesIn(run, block, chunk);
    if (large.bytes() > 0 && device.gate.tryEnter()) {
      try {
        commit(
            chunk, run, () -> chunk.commit(run.from(), run.bytes(), large.from(), large.bytes()));
      } finally {
        device.gate.leave();
      }
    } else {
      commit(chunk, run);
    }
  }

  /** Has the driver back some granules. The caller counts their bytes. */
  void commit(SparseChunk chunk, CommitMap.Run run) {
    commit(chunk, run, () -> chunk.commit(run.from(), run.bytes()));
  }

  private void commit(SparseChunk chunk, CommitMap.Run run, Runnable call) {
    fromDriver(
        run.bytes(),
        () -> {
          try {
            call.run();
            return chunk;
          } catch (RuntimeException | Error e) {
            device.gate.runOutside(chunk::undoFailedCommits);
            throw e;
          }
        });
  }

  private Chunk fromDriver(long bytes, Supplier<Chunk> call) {
    JfrEvents.ChunkGrowth event = JfrEvents.isOn() ? JfrEvents.ChunkGrowth.start() : null;
    Chunk chunk = call.get();
    driverAllocations.incrementAndGet();
    if (event != null) {
      event.finish(device, bytes);
    }
    return chunk;
  }

  private @Nullable HeapChunk reserveRange(long room, long wantedBytes) {
    long smallest = alignUp(room, STEP);
    long bytes = Math.max(smallest, wantedBytes);
    while (true) {
      SparseChunk chunk = driver.reserve(bytes);
      if (chunk != null) {
        return HeapChunk.sparse(device, chunk, bytes);
      }
      if (bytes == smallest) {
        return null;
      }
      bytes = Math.max(smallest, alignUp(bytes / 16, STEP));
    }
  }

  private HeapChunk allocateChunk(SizeTier tier, long room) {
    long wanted = sizing.chunkBytes(tier, room, reserved.get());
    long trade = sizing.bytesToTrade(wanted, reserved.get());
    sizing.noteTraded(releaseEmptyChunks(tier.other(), trade, true), 0);
    makeRoom(room);
    long allowed = alignDown(Math.min(headroom(), info.maxAllocationBytes()), info.alignment());
    long bytes = Math.max(room, Math.min(wanted, allowed));
    try {
      return allocateExactly(bytes);
    } catch (OutOfPoolMemoryException e) {
      release(ALL, true);
      return allocateExactly(room);
    }
  }

  private HeapChunk allocateExactly(long bytes) {
    makeRoom(bytes);
    ChunkManager outer = card;
    synchronized (outer) {
      outer.makeRoom(bytes);
      Chunk chunk = fromDriver(bytes, () -> driver.allocate(bytes));
      HeapChunk backing = HeapChunk.dense(device, chunk, bytes);
      peakChunkBytes = Math.max(peakChunkBytes, heap.bytesOf(SizeTier.LARGE) + bytes);
      count(bytes);
      return backing;
    }
  }

  /** Makes this limit cover the chunks of another kind of memory too. */
  void cover(ChunkManager otherKind) {
    otherKind.card = this;
    covered = otherKind;
  }

  /** Returns what another kind of memory holds under this limit. */
  public long coveredBytes() {
    ChunkManager other = covered;
    return other == null ? 0 : other.reserved.get();
  }

  /** Takes one block's memory from the driver's own pool, with no lock held across the call. */
  ManagedChunk allocateNative(NativePool pool, long bytes) {
    charge(bytes);
    try {
      boolean grows = pool.idleBytes() < bytes;
      Chunk chunk = driver.allocate(bytes);
      driverAllocations.addAndGet(grows ? 1 : 0);
      return ManagedChunk.of(device, ManagedChunk.Origin.NATIVE, chunk, bytes);
    } catch (RuntimeException | Error e) {
      refund(bytes);
      throw e;
    }
  }

  /** Counts memory that the caller brings, if the limit has room for it. */
  synchronized void charge(long bytes) {
    makeRoom(bytes);
    count(bytes);
  }

  /** Takes back a {@link #charge}. */
  void refund(long bytes) {
    if (bytes > 0) {
      reserved.add(-bytes);
      Recorder.reserved(device, this);
    }
  }

  private void count(long bytes) {
    reserved.add(bytes);
    Recorder.reserved(device, this);
    onGrowth.run();
  }

  private long headroom() {
    return limitBytes - reserved.get() - coveredBytes();
  }

  private void makeRoom(long bytes) {
    device.checkOpen();
    if (bytes > headroom()) {
      release(bytes - headroom(), true);
    }
    if (bytes > 0 && bytes > headroom()) {
      throw new OverLimit();
    }
  }

  /** Gives back idle memory until at most the given bytes are reserved, if blocks allow. */
  public void shrinkTo(long bytes) {
    release(bytes == 0 ? ALL : reserved.get() - bytes, true);
  }

  /** Gives back idle memory, but keeps at least the given bytes. */
  public void trimTo(long keepBytes) {
    long before = reserved.get();
    release(alignDown(before - alignUp(keepBytes, STEP), MIN_GRANULE), false);
    if (reserved.get() < before) {
      noteTrimmed();
    }
  }

  synchronized void noteTrimmed() {
    sizing.noteTrimmed(reserved.get());
    peakChunkBytes = Math.min(peakChunkBytes, reserved.get());
  }

  private void release(long wantedBytes, boolean mayOvershoot) {
    for (SizeTier tier : List.of(SizeTier.LARGE, SizeTier.SMALL)) {
      wantedBytes -= releaseEmptyChunks(tier, wantedBytes, mayOvershoot);
    }
    if (mayOvershoot && wantedBytes > 0) {
      decommit(wantedBytes, MIN_GRANULE, true);
    } else if (wantedBytes >= STEP) {
      decommit(alignDown(wantedBytes, STEP), STEP, false);
    }
  }

  /** Decommits a slice at a time, so that a trim of many holes holds no allocation up for long. */
  private long decommit(long wantedBytes, long unit, boolean mayOvershoot) {
    List<Block> refused = new ArrayList<>();
    boolean[] hasMore = {true};
    long released = 0;
    // Other threads may free blocks as fast as their holes are trimmed.
    for (long slices = 2 + heap.blockCount() / 16; hasMore[0] && slices > 0; slices--) {
      hasMore[0] = false;
      long wanted = wantedBytes - released;
      released += giveBack(() -> hasMore[0] = decommitSlice(wanted, unit, mayOvershoot, refused));
      if (hasMore[0] && !Thread.holdsLock(this)) {
        Uninterruptibles.pause(20_000); // A monitor is unfair to those who wait for it.
      }
    }
    refused.forEach(heap::markUntrimmed);
    return released;
  }

  private boolean decommitSlice(
      long wantedBytes, long unit, boolean mayOvershoot, List<Block> refused) {
    List<Heap.Idle> taken = new ArrayList<>();
    long kept = 0;
    try {
      boolean hasMore = heap.removeIdle(wantedBytes, unit, mayOvershoot, taken);
      for (Heap.Idle idle : taken) {
        if (idle.backing().tryDecommit(idle.run())) {
          driverReleases.incrementAndGet();
        } else {
          heap.markCommitted(idle.commits(), idle.run());
          kept += idle.run().bytes();
          refused.add(idle.hole());
        }
      }
      return hasMore;
    } finally {
      // The count follows the commit maps, even if the Java heap is too full to finish.
      for (int i = 0; i < taken.size(); i++) {
        releasedBytes += taken.get(i).run().bytes();
      }
      releasedBytes -= kept;
    }
  }

  private long releaseEmptyChunks(SizeTier tier, long wantedBytes, boolean mayOvershoot) {
    return giveBack(
        () -> {
          for (HeapChunk backing;
              (backing = heap.removeEmpty(tier, wantedBytes - releasedBytes, mayOvershoot))
                  != null; ) {
            releasedBytes += backing.heldBytes();
            driverReleases.incrementAndGet();
            backing.release();
          }
        });
  }

  /** Returns the bytes that a release gave back: none during a capture. */
  private synchronized long giveBack(Runnable release) {
    if (!device.gate.tryEnter()) {
      return 0;
    }
    releasedBytes = 0;
    try {
      release.run();
      return releasedBytes;
    } finally {
      device.gate.leave();
      refund(releasedBytes);
    }
  }

  public void setLimit(long bytes) {
    synchronized (this) {
      limitBytes = Math.min(bytes, info.totalBytes());
    }
    if (headroom() < 0) {
      release(-headroom(), true);
    }
  }

  @Override
  public long reservedBytes() {
    return reserved.get();
  }

  @Override
  public long limitBytes() {
    return limitBytes;
  }
}
