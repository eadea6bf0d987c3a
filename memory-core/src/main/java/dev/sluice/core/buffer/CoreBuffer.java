package dev.sluice.core.buffer;

import static java.util.Objects.requireNonNull;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Fence;
import dev.sluice.Lease;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;
import dev.sluice.Region;
import dev.sluice.Route;
import dev.sluice.Staging;
import dev.sluice.Transfer;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.ReclaimEffort;
import dev.sluice.core.alloc.SparseReservation;
import dev.sluice.core.device.CommitMap;
import dev.sluice.core.device.HostRegistrationCache;
import dev.sluice.core.device.Location;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.Partition;
import dev.sluice.core.leak.LeakDetector;
import dev.sluice.core.leak.Redzone;
import dev.sluice.core.reclaim.Access;
import dev.sluice.core.reclaim.Spill;
import dev.sluice.core.sleep.Anchor;
import dev.sluice.core.sync.HazardTracker;
import dev.sluice.core.sync.Operation;
import dev.sluice.core.transfer.MemoryAccess;
import dev.sluice.core.transfer.Prefetch;
import dev.sluice.spi.FileChunk;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.function.ObjLongConsumer;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * A handle on a block. Every access pins the block, waits for conflicts, and then finds the
 * address.
 */
public final class CoreBuffer extends Handle implements Buffer {
  final long start;
  final long size;

  private CoreBuffer(Allocator allocator, Block block, long start, long size) {
    super(allocator, block);
    this.start = start;
    this.size = size;
  }

  /** Allocates a block, with redzones in the debug mode, and returns its first handle. */
  public static CoreBuffer allocate(
      Allocator allocator, long bytes, long alignment, ReclaimEffort effort) {
    if (Redzone.IS_ON && bytes > 0 && bytes <= allocator.largestBlock) {
      Redzone redzone = Redzone.allocate(allocator, bytes, alignment, effort);
      return allocated(allocator, redzone.block, redzone.start, bytes);
    }
    return allocated(allocator, allocator.allocate(bytes, alignment, effort), 0, bytes);
  }

  /** Allocates likewise, in a private partition unless it is the debug mode. */
  static CoreBuffer allocateIn(
      Allocator allocator, Partition owner, long bytes, long alignment, ReclaimEffort effort) {
    return Redzone.IS_ON
        ? allocate(allocator, bytes, alignment, effort)
        : allocated(allocator, allocator.allocateIn(owner, bytes, alignment, effort), 0, bytes);
  }

  /** Returns the first handle on all of a new block that lies outside the heap. */
  public static CoreBuffer over(Allocator allocator, Block block) {
    return allocated(allocator, block, 0, block.size);
  }

  /** Records a new block that counts as live, and returns its first handle. */
  public static CoreBuffer allocated(Allocator allocator, Block block, long start, long bytes) {
    try {
      Recorder.allocated(allocator.device, block);
      return first(allocator, block, start, bytes);
    } catch (OutOfMemoryError e) {
      // The caller still owns what it wanted wrapped, so that must not be released.
      if (block.backing.origin != ManagedChunk.Origin.WRAPPED) {
        allocator.drop(block, Block.OWNER);
      }
      throw e;
    }
  }

  /** Returns the handle that takes over a new block's one owner. */
  public static CoreBuffer first(Allocator allocator, Block block, long start, long size) {
    CoreBuffer buffer = new CoreBuffer(allocator, block, start, size);
    buffer.startWith(LeakDetector.watchFirst(buffer, allocator, block, size));
    return buffer;
  }

  /** Returns the first handle on a new block of the heap, to which the caller gives a custodian. */
  static CoreBuffer unwatched(Allocator allocator, Block block, long size) {
    return new CoreBuffer(allocator, block, 0, size);
  }

  /** Returns a handle, for core's own brief use, on a block that has an owner. */
  static CoreBuffer whole(Allocator allocator, Block block) {
    block.tryHold(Block.OWNER, false);
    return new CoreBuffer(allocator, block, 0, block.askedBytes());
  }

  /** Fills a new buffer with zeros, or closes it and throws. */
  public static Buffer zeroed(Buffer buffer) {
    try {
      buffer.fill((byte) 0);
      return buffer;
    } catch (RuntimeException | Error e) {
      buffer.close();
      throw e;
    }
  }

  public static CoreBuffer of(Buffer buffer) {
    if (requireNonNull(buffer, "buffer") instanceof CoreBuffer own) {
      return own;
    }
    throw new IllegalArgumentException("not a buffer from Sluice: " + buffer.getClass().getName());
  }

  @Override
  public long size() {
    return size;
  }

  @Override
  public Device device() {
    return allocator.device.owner;
  }

  @Override
  public boolean isReadOnly() {
    // A spilled block may lie in a read-only file, and is brought back for a write.
    return !block.isPooled() && block.backing.isReadOnly();
  }

  @Override
  public Buffer retain() {
    return slice(0, size);
  }

  @Override
  public Buffer slice(long offset, long length) {
    checkRange(offset, length);
    CoreScope scope = scope();
    CoreBuffer slice = new CoreBuffer(allocator, block, start + offset, length);
    hold(Block.OWNER, false);
    try {
      slice.startWith(
          scope != null ? scope.admit(slice) : LeakDetector.watch(slice, allocator, block, length));
      return slice;
    } catch (RuntimeException | Error e) {
      allocator.drop(block, Block.OWNER);
      throw e;
    }
  }

  /** Wakes a block that changes hands, since entering its next scope would not. */
  private void wakeIfAsleep() {
    checkOpen();
    Anchor anchor = Anchor.of(block);
    if (anchor != null) {
      anchor.wakeScope();
    }
  }

  void moveTo(CoreScope scope) {
    wakeIfAsleep();
    changeCustodian(before -> scopeOf(before) == scope ? before : scope.admit(this));
  }

  void leave(CoreScope scope) {
    wakeIfAsleep();
    changeCustodian(
        before -> {
          if (scopeOf(before) != scope) {
            throw new IllegalArgumentException("the " + scope + " does not own the " + this);
          }
          return LeakDetector.watch(this, allocator, block, size);
        });
    Recorder.labelled(block);
  }

  @Override
  public void write(long offset, MemorySegment from) {
    long bytes = from.byteSize();
    checkRange(offset, bytes);
    checkWritable();
    pin(Access.WRITE);
    try (var _ = claim(offset, bytes)) {
      if (bytes > 0) {
        MemoryAccess.write(from, awaitTurn(offset, bytes, HazardTracker.Mode.OVERWRITE));
      }
    } finally {
      unpin();
    }
  }

  @Override
  public void read(long offset, MemorySegment into) {
    long bytes = into.byteSize();
    checkRange(offset, bytes);
    if (into.isReadOnly()) {
      throw new IllegalArgumentException("cannot read into a read-only segment");
    }
    pin(Access.READ);
    try (var _ = claim(offset, bytes)) {
      if (bytes > 0) {
        MemoryAccess.read(awaitTurn(offset, bytes, HazardTracker.Mode.READ), into);
      }
    } finally {
      unpin();
    }
  }

  @Override
  public void fill(byte value) {
    checkWritable();
    pin(Access.WRITE);
    try (var _ = claim(0, size)) {
      if (size > 0) {
        MemoryAccess.fill(awaitTurn(0, size, HazardTracker.Mode.OVERWRITE), size, value);
      }
    } finally {
      unpin();
    }
  }

  @Override
  public void copyTo(Buffer target, Staging staging) {
    BufferCopies.run(this, of(target), staging);
  }

  @Override
  public Transfer copyToAsync(Buffer target, Staging staging) {
    return BufferCopies.start(this, of(target), staging, null);
  }

  @Override
  public Transfer copyAfter(List<? extends Fence> fences, Buffer target) {
    Set<Operation> earlier = fences.stream().map(Operation::of).collect(Collectors.toSet());
    // A restore waits for its block's operations, so none of those may wait for it.
    earlier.stream().filter(Restore.class::isInstance).forEach(Operation::awaitEnd);
    return BufferCopies.start(this, of(target), Staging.AUTO, earlier);
  }

  @Override
  public void copyRegionsTo(Buffer target, List<Region> regions) {
    BufferCopies.run(this, of(target), regions);
  }

  @Override
  public Transfer copyRegionsToAsync(Buffer target, List<Region> regions) {
    return BufferCopies.start(this, of(target), regions);
  }

  @Override
  public Route routeTo(Buffer target) {
    return BufferCopies.route(this, of(target));
  }

  HazardTracker.Use use(long from, long to, HazardTracker.Mode mode) {
    return new HazardTracker.Use(block, start + from, start + to, mode);
  }

  @Override
  public Buffer allowSpilling() {
    pin(Access.READ);
    try {
      if (canSpill(block) && allocator.device.pool() != Pool.DISK) {
        Spill.attachTo(allocator, block).allow();
      }
      return this;
    } finally {
      unpin();
    }
  }

  static boolean canSpill(Block block) {
    return block.isPooled() || SparseReservation.of(block) != null;
  }

  /** Spills the block of a handle that stays open, and returns the bytes that have left. */
  long evict() {
    if (allocator.device.pool() == Pool.DISK) {
      return 0;
    }
    Spill spill = Spill.attachTo(allocator, block);
    if (Anchor.isSpilled(block) || !spill.evictFrom(allocator)) {
      return 0;
    }
    Anchor inPlace = Anchor.of(block);
    return inPlace != null ? inPlace.awayBytes() : spill.size();
  }

  @Override
  public Buffer tag(String tag) {
    requireNonNull(tag, "tag");
    hold(Block.OWNER, false);
    try {
      block.writableExtras().tag = tag;
      Recorder.labelled(block);
      return this;
    } finally {
      allocator.drop(block, Block.OWNER);
    }
  }

  @Override
  public void commit(long offset, long length) {
    changeReservation(
        offset,
        length,
        Anchor.Need.MEMORY,
        (reservation, range) -> reservation.commit(block, range));
  }

  @Override
  public void decommit(long offset, long length) {
    changeReservation(
        offset,
        length,
        Anchor.Need.NOTHING,
        (reservation, range) -> {
          reservation.decommit(block, range);
          Anchor.recount(allocator, block);
        });
  }

  private void changeReservation(
      long offset,
      long length,
      Anchor.Need need,
      BiConsumer<SparseReservation, CommitMap.Run> change) {
    checkRange(offset, length);
    // Its own attempts to make room pass a lease by, and would wait for a pin.
    long hold = block.isPooled() ? Block.PIN : Block.LEASE;
    hold(hold, false);
    try {
      SparseReservation reservation = SparseReservation.of(block);
      if (reservation == null) {
        throw new UnsupportedOperationException(
            "the " + this + " does not come from Device.reserve");
      }
      if (length > 0) {
        Anchor.beginAccess(allocator, block, need);
        try {
          change.accept(reservation, new CommitMap.Run(start + offset, start + offset + length));
        } finally {
          unpin();
        }
      }
    } finally {
      allocator.drop(block, hold);
    }
  }

  /** Keeps a range of the pinned block committed, if it is one that grows. */
  public SparseReservation.@Nullable Claim claim(long offset, long bytes) {
    SparseReservation reservation = SparseReservation.of(block);
    return reservation == null || bytes == 0
        ? null
        : reservation.claim(List.of(Region.of(start + offset, 0, bytes)));
  }

  @Override
  public boolean isSpilled() {
    checkOpen();
    return Anchor.isSpilled(block);
  }

  /** Returns whether its bytes are where no work on its device can be using them. */
  public boolean isOffDevice() {
    checkOpen();
    Anchor anchor = Anchor.of(block);
    return block.isSpilled() || (anchor != null && anchor.awayBytes() > 0 && !anchor.isReachable());
  }

  @Override
  public Fence prefetch() {
    if (isSpilled()) {
      hold(Block.OWNER, false);
      return Restore.start(List.of(new CoreBuffer(allocator, block, start, size)));
    }
    pin(Access.LEASE_FOR_READING);
    try {
      if (size == 0 || allocator.device.kind() != MemoryKind.SHARED) {
        return Operation.ended();
      }
      Prefetch prefetch = new Prefetch(block.locationAt(start), size);
      Operation operation = new Operation(prefetch.gpu());
      operation.start(prefetch, List.of(use(0, size, HazardTracker.Mode.READ)), null);
      return operation;
    } finally {
      unlease();
    }
  }

  @Override
  public Buffer copyToNew(Device target) {
    checkOpen();
    Buffer copy = target.allocate(size);
    try {
      copyTo(copy);
      return copy;
    } catch (RuntimeException | Error e) {
      copy.close();
      throw e;
    }
  }

  @Override
  public CoreLease lease() {
    return lease(isReadOnly() ? HazardTracker.Mode.READ : HazardTracker.Mode.UPDATE);
  }

  @Override
  public Lease leaseForReading() {
    return lease(HazardTracker.Mode.READ);
  }

  private CoreLease lease(HazardTracker.Mode mode) {
    CoreLease lease = leaseNow(mode);
    try {
      HazardTracker.await(block, start, size, mode);
      HostRegistrationCache.clearEdges(block.backing, block.offset + start, size, block.isPooled());
      return lease;
    } catch (RuntimeException | Error e) {
      lease.close();
      throw e;
    }
  }

  /** Leases without waiting for operations, as a launch does, whose queue does the waiting. */
  public CoreLease leaseNow(HazardTracker.Mode mode) {
    if (mode != HazardTracker.Mode.READ) {
      checkWritable();
    }
    pin(mode == HazardTracker.Mode.READ ? Access.LEASE_FOR_READING : Access.LEASE);
    try {
      return new CoreLease(allocator, block, start, size, mode);
    } catch (OutOfMemoryError e) {
      unlease();
      throw e;
    }
  }

  @Override
  public void force() {
    pin(Access.READ);
    try {
      Location place = awaitTurn(0, size, HazardTracker.Mode.READ);
      if (size > 0 && !isReadOnly() && place.backing().chunk instanceof FileChunk file) {
        file.force(place.offset(), size);
      }
    } finally {
      unpin();
    }
  }

  private Location awaitTurn(long offset, long bytes, HazardTracker.Mode mode) {
    HazardTracker.await(block, start + offset, bytes, mode);
    return block.locationAt(start + offset);
  }

  @Override
  public void preloadPages() {
    advise((file, offset) -> file.preloadPages(offset, size));
  }

  @Override
  public void dropPages() {
    advise((file, offset) -> file.dropPages(offset, size));
  }

  private void advise(ObjLongConsumer<FileChunk> advice) {
    pin(Access.READ);
    try {
      if (size > 0 && !block.isPooled() && block.backing.chunk instanceof FileChunk file) {
        advice.accept(file, block.offset + start);
      }
    } finally {
      unpin();
    }
  }

  void checkRange(long offset, long length) {
    checkOpen();
    if ((offset | length) < 0 || length > size - offset) {
      throw new IndexOutOfBoundsException(
          "%d bytes at offset %d are outside the %s".formatted(length, offset, this));
    }
  }

  void checkWritable() {
    checkOpen();
    if (isReadOnly()) {
      throw new IllegalArgumentException(
          block.backing.chunk instanceof FileChunk file
              ? file.path()
                  + " is mapped read-only; map it with MapOption.WRITABLE or PRIVATE to write"
              : "the " + this + " wraps a read-only segment");
    }
  }

  @Override
  public String toString() {
    return "buffer of " + size + " bytes on " + allocator.device.id();
  }
}
