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
import java.util.function.LongUnaryOperator;

/**
 * How much memory a heap takes beyond what it needs, and how much idle memory it gives back in
 * exchange. Guarded by the monitor of its {@link ChunkManager}.
 */
final class ChunkSizing {
  /** A huge page, and the unit in which GPU drivers hand out memory. */
  static final long STEP = 2 * MIB;

  private static final long LARGEST_RANGE = 1024 * GIB;
  private static final long MAX_SPARE_BYTES = 256 * MIB;

  private final DeviceInfo info;
  private final Heap heap;
  private final LongSupplier thresholdBytes;
  private long peakUsedBytes;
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

  /** Returns how far to commit for a block, so that small ones share a call and a huge page. */
  long commitEnd(Block block) {
    long step = block.end() < STEP / 2 ? STEP / 8 : STEP;
    // A call to a GPU's driver is dear, so there the steps grow with the pool.
    long spare = info.cpuAddressable() ? 0 : Math.min(block.end() / 24, MAX_SPARE_BYTES);
    return Math.min(block.backing.size, alignUp(block.end() + spare, step));
  }

  /** Returns the part of a run that large granules can back, all of which lie inside a block. */
  static Run largeGranulesIn(Run run, Block block, SparseChunk chunk) {
    long large = chunk.largeGranuleBytes();
    long from = Math.max(run.from(), alignUp(block.offset, chunk.granuleBytes()));
    long to = Math.min(run.to(), alignDown(block.end(), chunk.granuleBytes()));
    return new Run(from, large == 0 || to < from ? from : from + (to - from) / large * large);
  }

  /**
   * Blocks share a chunk that grows with the pool, which keeps driver calls few. A large one gets
   * an eighth to spare, since the next batch or sequence is often a little longer.
   */
  long chunkBytes(SizeTier tier, long room, long reservedBytes) {
    long shared =
        tier == SizeTier.SMALL
            ? Math.clamp(heap.bytesOf(tier) / 8, STEP, MAX_SPARE_BYTES)
            : Math.clamp(heap.bytesOf(tier) / 24, 4 * STEP, MAX_SPARE_BYTES);
    long wanted = alignUp(Math.max(shared, room + Math.min(room / 8, MAX_SPARE_BYTES)), STEP);
    // Near the limit, room to spare is room that others lack.
    return reservedBytes + wanted > thresholdBytes.getAsLong() ? Math.max(room, STEP) : wanted;
  }

  /**
   * When the pool would grow a tenth past the most that was ever in use, gives back idle memory
   * that cannot serve the request in exchange. It costs page faults or a driver call if it is
   * needed again, so the total traded is held to a small share of the bytes allocated; past that,
   * the pool grows and the trading stops.
   */
  void tradeIdleFor(long newBytes, long reservedBytes, LongUnaryOperator giveBack) {
    peakUsedBytes = Math.max(peakUsedBytes, heap.usedBytes());
    long excess =
        reservedBytes + newBytes - (peakUsedBytes + Math.max(peakUsedBytes / 10, 4 * STEP));
    long allowance = peakUsedBytes + heap.carvedBytes() / 128 - tradedBytes;
    long wanted = Math.min(newBytes, excess);
    if (wanted > 0 && wanted <= allowance) {
      tradedBytes += giveBack.applyAsLong(wanted);
    }
  }
}
