package dev.sluice.core.queue;

import static dev.sluice.internal.Sizes.alignUp;

import dev.sluice.Buffer;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.ReclaimEffort;
import dev.sluice.core.buffer.CoreBuffer;
import dev.sluice.core.buffer.CoreLease;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.HeapChunk;
import dev.sluice.core.heap.TlsfIndex;
import dev.sluice.core.sync.HazardTracker;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * One pinned block, carved up for the allocations of a capture. Nothing runs during a capture and a
 * replay is in queue order, so a part is reusable as soon as it is closed. Each part pins the
 * whole.
 */
public final class CaptureRegion {
  final CoreLease lease;

  private final Allocator allocator;
  private final Block whole;
  private final long start;

  // Guarded by this object's monitor.
  private final TlsfIndex index = new TlsfIndex();
  private final Set<Block> parts = new HashSet<>();
  private long peakBytes;

  CaptureRegion(Allocator allocator, long bytes) {
    this.allocator = allocator;
    long size =
        bytes <= 0 || bytes > allocator.largestBlock
            ? bytes
            : alignUp(bytes, allocator.heap.baseAlignment);
    try (Buffer buffer =
        CoreBuffer.allocate(allocator, size, 1, ReclaimEffort.FULL).tag("capture")) {
      this.lease = CoreBuffer.of(buffer).lease();
    }
    this.whole = lease.use().block();
    this.start = whole.offset + lease.use().from();
    if (size > 0) {
      index.add(HeapChunk.dense(allocator.device, allocator.device.none.chunk, size));
    }
  }

  /** Returns a block with one owner, or null if there is no room. */
  synchronized @Nullable Block take(long bytes) {
    long size = alignUp(Math.min(bytes, 1L << 60), allocator.heap.baseAlignment);
    Block hole = index.find(size, Integer.MAX_VALUE);
    if (hole == null) {
      return null;
    }
    Block range = index.carve(hole, hole.offset, size);
    peakBytes = Math.max(peakBytes, range.end());
    Block part = new Block(whole.backing, start + range.offset, bytes);
    part.open(0, Block.OWNER);
    part.writableExtras().releasePart = () -> giveBack(part, range);
    whole.add(Block.LEASE);
    parts.add(part);
    return part;
  }

  private void giveBack(Block part, Block range) {
    synchronized (this) {
      parts.remove(part);
      index.free(range);
    }
    allocator.drop(whole, Block.LEASE);
  }

  synchronized boolean contains(Block block) {
    return parts.contains(block);
  }

  /** Leases the parts that are still open. */
  synchronized List<CoreLease> leaseParts() {
    List<CoreLease> leases = new ArrayList<>();
    for (Block part : parts) {
      if (part.tryHold(Block.LEASE, true)) {
        leases.add(new CoreLease(allocator, part, 0, part.size, HazardTracker.Mode.UPDATE));
      }
    }
    return leases;
  }

  synchronized long peakBytes() {
    return peakBytes;
  }
}
