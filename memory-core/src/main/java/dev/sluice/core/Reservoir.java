package dev.sluice.core;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static dev.sluice.internal.Sizes.alignDown;
import static dev.sluice.internal.Sizes.alignUp;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.internal.Settings;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.Driver;
import dev.sluice.spi.NativePool;
import dev.sluice.spi.SparseChunk;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongUnaryOperator;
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
final class Reservoir {
  /** A refusal that is not the driver's. A full device meets many, so it has no stack trace. */
  static final class OverLimit extends OutOfPoolMemoryException {
    private static final long serialVersionUID = 1;

    OverLimit() {
      super("it would pass the limit");
    }

    @Override
    public synchronized Throwable fillInStackTrace() {
      return this;
    }
  }

  /** A huge page, and the unit in which GPU drivers hand out memory. */
  private static final long STEP = 2 * MIB;

  private static final long ALL = Long.MAX_VALUE;
  private static final long LEAST_GRANULE = 4 * KIB;
  private static final long LARGEST_RANGE = 1024 * GIB;
  private static final long MOST_SPARE_BYTES = 256 * MIB;

  private final CoreDevice device;
  private final Driver driver;
  private final DeviceInfo info;
  private final Heap heap;
  private final PressureWatch pressure;

  // Guarded by the monitor.
  private long peakUsedBytes;
  private long tradedBytes;

  /** What the release under way has given back so far. */
  private long releasedBytes;

  // Written under the monitor; read without it, so that statistics never wait for a driver.
  private volatile long limitBytes;
  private volatile boolean isShut;

  final Gauge reserved = new Gauge();
  final AtomicLong driverAllocations = new AtomicLong();
  final AtomicLong driverReleases = new AtomicLong();

  Reservoir(CoreDevice device, Heap heap, PressureWatch pressure) {
    this.pressure = pressure;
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
    Tier tier = Tier.of(size);
    Block block = heap.take(tier, size, alignment, false);
    if (block == null) {
      checkNotShut();
      long room = heap.roomFor(size, alignment);
      releaseEmptyChunks(tier, ALL, true);
      makeRoom(size); // Or a full device would map and unmap a range at each attempt.
      Backing range = reserveRange(room);
      Backing fresh = range != null ? range : allocateChunk(tier, room);
      try {
        block = heap.addAndTake(fresh, size, alignment);
      } catch (OutOfMemoryError e) {
        discardUnlessAdded(fresh);
        throw e;
      }
    }
    commitOrFree(block);
    return block;
  }

  /** Takes a block when growth has been refused: any hole will do, in either tier. */
  synchronized Block takeAnywhere(long size, long alignment) {
    for (Tier tier : List.of(Tier.of(size), Tier.of(size).other())) {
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
  synchronized Heap.Entry addTightChunk(long bytes, Tier tier) {
    Backing fresh = allocateExactly(bytes);
    try {
      return heap.add(fresh, tier);
    } catch (OutOfMemoryError e) {
      discardUnlessAdded(fresh);
      throw e;
    }
  }

  private void discardUnlessAdded(Backing fresh) {
    if (fresh.index == null) {
      refund(fresh.heldBytes());
      fresh.release();
    }
  }

  /** Puts memory behind a block that was just taken, or frees the block and throws. */
  synchronized void commitOrFree(Block block) {
    CommitMap commits = block.backing.commits;
    if (commits == null) {
      return;
    }
    try {
      if (!heap.missingFor(commits, block.offset, block.end()).isEmpty()
          && !tryCommitAhead(commits, block)) {
        commit(commits, heap.missingFor(commits, block.offset, block.end()));
      }
    } catch (RuntimeException | Error e) {
      heap.free(block);
      throw e;
    }
  }

  /** Commits up to the next step, so that small blocks share a call and a huge page. */
  private boolean tryCommitAhead(CommitMap commits, Block block) {
    long step = block.end() < STEP / 2 ? STEP / 8 : STEP;
    // A call to a GPU's driver is dear, so there the steps grow with the pool.
    long spare = info.cpuAddressable() ? 0 : Math.min(block.end() / 24, MOST_SPARE_BYTES);
    long end = Math.min(block.backing.size, alignUp(block.end() + spare, step));
    List<CommitMap.Run> ahead = heap.missingFor(commits, block.offset, end);
    tradeIdleFor(CommitMap.Run.bytesOf(ahead), wanted -> decommit(wanted, STEP));
    if (CommitMap.Run.bytesOf(ahead) > headroom()) {
      return false;
    }
    try {
      commit(commits, ahead);
      return true;
    } catch (OutOfPoolMemoryException e) {
      heap.markUntrimmedAbove(block, end);
      release(ALL, true);
      return false;
    } finally {
      heap.markUntrimmedAbove(block, end);
    }
  }

  /**
   * When the pool would grow a tenth past the most that was ever in use, gives back idle memory
   * that cannot serve the request in exchange. It costs page faults or a driver call if it is
   * needed again, so the total traded is held to a small share of the bytes allocated; past that,
   * the pool grows and the trading stops.
   */
  private void tradeIdleFor(long newBytes, LongUnaryOperator giveBack) {
    peakUsedBytes = Math.max(peakUsedBytes, heap.usedBytes());
    long excess =
        reserved.get() + newBytes - (peakUsedBytes + Math.max(peakUsedBytes / 10, 4 * STEP));
    long allowance = peakUsedBytes + heap.carvedBytes() / 128 - tradedBytes;
    long wanted = Math.min(newBytes, excess);
    if (wanted > 0 && wanted <= allowance) {
      tradedBytes += giveBack.applyAsLong(wanted);
    }
  }

  private void commit(CommitMap commits, List<CommitMap.Run> runs) {
    makeRoom(CommitMap.Run.bytesOf(runs));
    for (CommitMap.Run run : runs) {
      commit(commits.chunk, run);
      heap.markCommitted(commits, run);
      count(run.bytes());
    }
  }

  /** Has the driver back some granules. The caller counts their bytes. */
  void commit(SparseChunk chunk, CommitMap.Run run) {
    fromDriver(
        run.bytes(),
        () -> {
          try {
            chunk.commit(run.from(), run.bytes());
            return chunk;
          } catch (RuntimeException | Error e) {
            device.gate.runOutside(chunk::undoFailedCommits);
            throw e;
          }
        });
  }

  private Chunk fromDriver(long bytes, Supplier<Chunk> call) {
    Flight.ChunkGrowth event = Flight.isOn() ? Flight.ChunkGrowth.start() : null;
    Chunk chunk = call.get();
    driverAllocations.incrementAndGet();
    if (event != null) {
      event.finish(device, bytes);
    }
    return chunk;
  }

  /** Addresses cost nothing, and a range far larger than the device cannot fragment for good. */
  private @Nullable Backing reserveRange(long room) {
    long least = alignUp(room, STEP);
    long bytes = Math.max(least, alignUp(4 * Math.min(info.totalBytes(), LARGEST_RANGE / 4), STEP));
    while (true) {
      SparseChunk chunk = driver.reserve(bytes);
      if (chunk != null) {
        return Backing.sparse(device, chunk, bytes);
      }
      if (bytes == least) {
        return null;
      }
      bytes = Math.max(least, alignUp(bytes / 16, STEP));
    }
  }

  private Backing allocateChunk(Tier tier, long room) {
    long wanted = alignUp(chunkBytesFor(tier, room), STEP);
    if (reserved.get() + wanted > pressure.thresholdBytes()) {
      wanted = Math.max(room, STEP); // Near the limit, room to spare is room that others lack.
    }
    tradeIdleFor(wanted, bytes -> releaseEmptyChunks(tier.other(), bytes, true));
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

  /**
   * Blocks share a chunk that grows with the pool, which keeps driver calls few. A large one gets
   * an eighth to spare, since the next batch or sequence is often a little longer.
   */
  private long chunkBytesFor(Tier tier, long room) {
    long shared =
        tier == Tier.SMALL
            ? Math.clamp(heap.bytesOf(tier) / 8, STEP, MOST_SPARE_BYTES)
            : Math.clamp(heap.bytesOf(tier) / 24, 4 * STEP, MOST_SPARE_BYTES);
    return Math.max(shared, room + Math.min(room / 8, MOST_SPARE_BYTES));
  }

  private Backing allocateExactly(long bytes) {
    makeRoom(bytes);
    Chunk chunk = fromDriver(bytes, () -> driver.allocate(bytes));
    Backing backing = Backing.of(device, Backing.Origin.POOLED, chunk, bytes);
    count(bytes);
    return backing;
  }

  /** Takes one block's memory from the driver's own pool, with no lock held across the call. */
  Backing allocateNative(NativePool pool, long bytes) {
    charge(bytes);
    try {
      boolean grows = pool.idleBytes() < bytes;
      Chunk chunk = driver.allocate(bytes);
      driverAllocations.addAndGet(grows ? 1 : 0);
      return Backing.of(device, Backing.Origin.NATIVE, chunk, bytes);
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
      Recorder.reserved(device);
    }
  }

  private void count(long bytes) {
    reserved.add(bytes);
    Recorder.reserved(device);
    pressure.wake();
  }

  private long headroom() {
    return limitBytes - reserved.get();
  }

  /** Refuses all growth from now on. */
  void shut() {
    isShut = true;
  }

  boolean isShut() {
    return isShut;
  }

  void checkNotShut() {
    if (isShut) {
      throw new IllegalStateException(device.id() + " is closed");
    }
  }

  private void makeRoom(long bytes) {
    checkNotShut();
    if (bytes > headroom()) {
      release(bytes - headroom(), true);
    }
    if (bytes > 0 && bytes > headroom()) {
      throw new OverLimit();
    }
  }

  /** Gives back idle memory until at most the given bytes are reserved, if blocks allow. */
  void shrinkTo(long bytes) {
    release(bytes == 0 ? ALL : reserved.get() - bytes, true);
  }

  /** Gives back idle memory, but keeps at least the given bytes. */
  void shed(long keepBytes) {
    release(alignDown(reserved.get() - alignUp(keepBytes, STEP), LEAST_GRANULE), false);
  }

  private void release(long wantedBytes, boolean mayOvershoot) {
    for (Tier tier : List.of(Tier.LARGE, Tier.SMALL)) {
      wantedBytes -= releaseEmptyChunks(tier, wantedBytes, mayOvershoot);
    }
    if (wantedBytes > 0) {
      decommit(wantedBytes, mayOvershoot ? LEAST_GRANULE : STEP);
    }
  }

  /** Decommits a slice at a time, so that a trim of many holes holds no allocation up for long. */
  private long decommit(long wantedBytes, long unit) {
    List<Block> refused = new ArrayList<>();
    boolean[] hasMore = {true};
    long released = 0;
    // Other threads may free blocks as fast as their holes are trimmed.
    for (long slices = 2 + heap.blockCount() / 16; hasMore[0] && slices > 0; slices--) {
      hasMore[0] = false;
      long wanted = wantedBytes - released;
      released += giveBack(() -> hasMore[0] = decommitSlice(wanted, unit, refused));
      if (hasMore[0] && !Thread.holdsLock(this)) {
        Waits.pause(20_000); // A monitor is unfair to those who wait for it.
      }
    }
    refused.forEach(heap::markUntrimmed);
    return released;
  }

  private boolean decommitSlice(long wantedBytes, long unit, List<Block> refused) {
    List<Heap.Idle> taken = new ArrayList<>();
    long kept = 0;
    try {
      boolean hasMore = heap.removeIdle(wantedBytes, unit, taken);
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
      // The count follows the heap's marks, even if the Java heap is too full to finish.
      for (int i = 0; i < taken.size(); i++) {
        releasedBytes += taken.get(i).run().bytes();
      }
      releasedBytes -= kept;
    }
  }

  private long releaseEmptyChunks(Tier tier, long wantedBytes, boolean mayOvershoot) {
    return giveBack(
        () -> {
          for (Backing backing;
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

  void setLimit(long bytes) {
    synchronized (this) {
      limitBytes = Math.min(bytes, info.totalBytes());
    }
    if (headroom() < 0) {
      release(-headroom(), true);
    }
  }

  long limitBytes() {
    return limitBytes;
  }
}
