package dev.sluice.core.alloc;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;
import static dev.sluice.internal.Sizes.alignDown;
import static dev.sluice.internal.Sizes.alignUp;

import dev.sluice.core.device.CommitMap.Run;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.Heap;
import dev.sluice.core.heap.Partition;
import dev.sluice.core.heap.SizeTier;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.SparseChunk;
import java.util.function.LongSupplier;

/**
 * How much memory a heap takes beyond what it needs, and how much idle memory it gives back in
 * exchange. Guarded by the monitor of its {@link ChunkManager}.
 */
final class ChunkSizing {
  /** A huge page, and the unit in which GPU drivers hand out memory. */
  static final long STEP = 2 * MIB;

  /** PyTorch's size, for the same balance of driver calls and waste. */
  static final long SHARED_CHUNK_BYTES = 20 * MIB;

  private static final long LARGEST_RANGE = 1024 * GIB;
  private static final long MAX_SPARE_BYTES = 256 * MIB;

  /** Moving a page costs about this many times less than a fault that clears a new one. */
  private static final long RECYCLING_DISCOUNT = 16;

  private final DeviceInfo info;
  private final Heap heap;
  private final LongSupplier thresholdBytes;

  private long tradedBytes;

  ChunkSizing(DeviceInfo info, Heap heap, LongSupplier thresholdBytes) {
    this.info = info;
    this.heap = heap;
    this.thresholdBytes = thresholdBytes;
  }

  /** Addresses cost nothing, and a range far larger than the device cannot fragment for good. */
  long rangeBytes() {
    return alignUp(4 * Math.min(info.totalBytes(), LARGEST_RANGE / 4), STEP);
  }

  /** There may be thousands of private partitions, so their addresses double as they fill. */
  long privateRangeBytes(Partition owner) {
    return Math.max(MAX_SPARE_BYTES, heap.bytesOf(owner));
  }

  /** Returns how far a block needs memory, so that small ones share a call and a huge page. */
  static long commitEnd(Block block) {
    return Math.min(
        block.backing.size, alignUp(block.end(), block.end() < STEP / 2 ? STEP / 8 : STEP));
  }

  /** A call to a GPU's driver is dear, so there a commit goes on as far as the budget allows. */
  long spareBytes(Block block, long reservedBytes) {
    long spare = Math.min(block.end() / 24, budgetBytes() - reservedBytes);
    return info.cpuAddressable() ? 0 : alignDown(Math.clamp(spare, 0, MAX_SPARE_BYTES), STEP);
  }

  /** Returns what ranges may hold: a little more than the most that has been in use. */
  private long budgetBytes() {
    long peak = heap.peakBytes();
    return peak + Math.max(peak / 22, 2 * STEP);
  }

  /** Returns the part of a run that large granules can back, all of which lie inside a block. */
  static Run largeGranulesIn(Run run, Block block, SparseChunk chunk) {
    long large = chunk.largeGranuleBytes();
    long from = Math.max(run.from(), alignUp(block.offset, chunk.granuleBytes()));
    long to = Math.min(run.to(), alignDown(block.end(), chunk.granuleBytes()));
    return new Run(from, large == 0 || to < from ? from : from + (to - from) / large * large);
  }

  /** Blocks share a chunk that grows with the pool, which keeps driver calls few. */
  long chunkBytes(SizeTier tier, long room, long reservedBytes) {
    long shared =
        tier == SizeTier.SMALL
            ? Math.clamp(heap.bytesOf(tier) / 8, STEP, MAX_SPARE_BYTES)
            : Math.clamp(heap.bytesOf(tier) / 48, SHARED_CHUNK_BYTES, MAX_SPARE_BYTES);
    long wanted = alignUp(Math.max(shared, room), STEP);
    // Near the limit, room to spare is room that others lack.
    return reservedBytes + wanted > thresholdBytes.getAsLong() ? Math.max(room, STEP) : wanted;
  }

  /**
   * Returns how much idle memory to give back in exchange for new memory, to stay within the
   * budget. That costs page faults or a driver call if it is needed again, so the total traded is
   * held to a small share of the bytes allocated; past that, the pool grows and the trading stops.
   */
  long bytesToTrade(long newBytes, long reservedBytes) {
    long wanted = Math.min(newBytes, reservedBytes + newBytes - budgetBytes());
    long allowance = 4 * heap.peakBytes() + heap.carvedBytes() / 128 - tradedBytes;
    return wanted > 0 && wanted <= allowance ? wanted : 0;
  }

  void noteTraded(long bytes, long recycledBytes) {
    tradedBytes += bytes - recycledBytes + recycledBytes / RECYCLING_DISCOUNT;
  }

  /** What was trimmed is no measure for the work that comes next. */
  void noteTrimmed(long reservedBytes) {
    heap.forgetPeakAbove(reservedBytes);
    tradedBytes = Math.min(tradedBytes, heap.carvedBytes() / 128 + reservedBytes);
  }
}
