package dev.sluice.core;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static dev.sluice.internal.Sizes.alignUp;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceFence;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import dev.sluice.spi.SparseChunk;
import java.lang.foreign.MemorySegment;
import java.util.BitSet;
import java.util.NavigableSet;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.atomic.AtomicLong;

/** A driver with addresses and books but no memory, for testing placement alone. */
public final class PaperDriver implements QueueDriver {
  static final long GRANULE = 64 * KIB;
  private static final long CAPACITY = 8 * GIB;

  private final boolean canReserve;
  private final AtomicLong nextAddress = new AtomicLong(1L << 40);
  final AtomicLong heldBytes = new AtomicLong();
  final AtomicLong calls = new AtomicLong();
  final AtomicLong releases = new AtomicLong();
  volatile boolean isInContainer;
  volatile boolean refusesDecommit;
  volatile long largeGranuleBytes;

  /** What another process has left. */
  volatile long availableBytes = CAPACITY;

  public PaperDriver(boolean canReserve) {
    this.canReserve = canReserve;
  }

  public Device open() {
    return Driver.open(Pool.CUDA, "paper:0", this);
  }

  /** Returns a buffer's address, having checked that there is memory behind all of it. */
  static long addressOf(Buffer buffer) {
    try (Lease lease = buffer.lease()) {
      Paper paper = lease.handle(Paper.class);
      long end = lease.offset() + buffer.size();
      assertThat(end).isLessThanOrEqualTo(paper.size);
      assertThat(paper.isBacked(lease.offset(), end)).as("backed").isTrue();
      return paper.address + lease.offset();
    }
  }

  private void hold(long bytes) {
    calls.incrementAndGet();
    if (heldBytes.get() + bytes > availableBytes) {
      throw new OutOfPoolMemoryException("DRIVER_OUT_OF_MEMORY");
    }
    heldBytes.addAndGet(bytes);
  }

  private final class Paper implements SparseChunk {
    private final long size;
    private final long address;
    private final BitSet committed;
    private final NavigableSet<Long> largeGranules = new ConcurrentSkipListSet<>();

    Paper(long size, BitSet committed) {
      this.size = size;
      this.committed = committed;
      this.address =
          nextAddress.getAndAdd(alignUp(size, 2 * MIB) + 2 * MIB) + (committed == null ? 256 : 0);
    }

    synchronized boolean isBacked(long from, long to) {
      return committed == null || committed.nextClearBit((int) (from / GRANULE)) * GRANULE >= to;
    }

    @Override
    public long granuleBytes() {
      return GRANULE;
    }

    @Override
    public synchronized void commit(long offset, long bytes) {
      assertThat(granules(offset, bytes).isEmpty()).as("committed twice").isTrue();
      hold(bytes);
      committed.set((int) (offset / GRANULE), (int) ((offset + bytes) / GRANULE));
    }

    @Override
    public void commit(long offset, long bytes, long largeOffset, long largeBytes) {
      commit(offset, bytes);
      for (long at = largeOffset; at < largeOffset + largeBytes; at += largeGranuleBytes) {
        largeGranules.add(at);
      }
    }

    @Override
    public long largeGranuleBytes() {
      return largeGranuleBytes;
    }

    @Override
    public long largeGranuleAt(long offset) {
      Long start = largeGranules.floor(offset);
      return start != null && offset < start + largeGranuleBytes ? start : -1;
    }

    @Override
    public synchronized boolean decommit(long offset, long bytes) {
      assertThat(largeGranuleAt(offset)).as("a split granule").isIn(-1L, offset);
      assertThat(largeGranuleAt(offset + bytes)).as("a split granule").isIn(-1L, offset + bytes);
      assertThat(granules(offset, bytes).cardinality() * GRANULE).isEqualTo(bytes);
      if (refusesDecommit) {
        return false;
      }
      committed.clear((int) (offset / GRANULE), (int) ((offset + bytes) / GRANULE));
      largeGranules.subSet(offset, offset + bytes).clear();
      heldBytes.addAndGet(-bytes);
      releases.incrementAndGet();
      return true;
    }

    private BitSet granules(long offset, long bytes) {
      assertThat((offset | bytes) % GRANULE).isZero();
      assertThat(offset + bytes).isLessThanOrEqualTo(size);
      return committed.get((int) (offset / GRANULE), (int) ((offset + bytes) / GRANULE));
    }

    @Override
    public MemorySegment segment() {
      return null;
    }

    @Override
    public long address() {
      return address;
    }

    @Override
    public Handle handle(long offset) {
      return new Handle(this, offset);
    }

    @Override
    public synchronized void release() {
      releases.incrementAndGet();
      heldBytes.addAndGet(committed == null ? -size : -committed.cardinality() * GRANULE);
    }
  }

  @Override
  public DeviceInfo info() {
    return new DeviceInfo(
        "paper",
        Device.Type.CPU,
        CAPACITY,
        CAPACITY / 2,
        256,
        false,
        DeviceInfo.HostAccess.NONE,
        "none");
  }

  @Override
  public long freeBytes() {
    return availableBytes - heldBytes.get();
  }

  @Override
  public Chunk allocate(long bytes) {
    hold(bytes);
    return new Paper(bytes, null);
  }

  @Override
  public SparseChunk reserve(long bytes) {
    return canReserve ? new Paper(bytes, new BitSet()) : null;
  }

  @Override
  public SparseChunk reserveForCaller(long bytes) {
    return reserve(bytes);
  }

  @Override
  public boolean isLimitedByContainer() {
    return isInContainer;
  }

  @Override
  public Chunk allocatePinned(long bytes) {
    throw new DeviceException("paper holds no bytes");
  }

  @Override
  public Chunk attach(MemorySegment hostMemory) {
    throw new DeviceException("paper holds no bytes");
  }

  @Override
  public CommandQueue createQueue() {
    return new IdleQueue();
  }

  /** Lets compaction run: with no bytes, there is nothing to copy. */
  private static final class IdleQueue implements CommandQueue, DeviceFence {
    @Override
    public void copy(Chunk source, long from, Chunk target, long to, long bytes) {
      assertThat(((Paper) source).isBacked(from, from + bytes)).isTrue();
      assertThat(((Paper) target).isBacked(to, to + bytes)).isTrue();
    }

    @Override
    public void fill(Chunk target, long offset, long bytes, byte value) {}

    @Override
    public void waitFor(DeviceFence fence) {}

    @Override
    public DeviceFence fence() {
      return this;
    }

    @Override
    public void drain() {}

    @Override
    public void await() {}

    @Override
    public void release() {}
  }
}
