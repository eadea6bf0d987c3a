package dev.sluice.core.heap;

import dev.sluice.core.device.CommitMap;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.SparseChunk;
import org.jspecify.annotations.Nullable;

/** A chunk that is carved into blocks. Its heap's lock guards it. */
public final class HeapChunk extends ManagedChunk {
  /** Which granules have memory behind them, if not all do. */
  public final @Nullable CommitMap commits;

  // Set when a heap adds it.
  @Nullable Heap heap;
  public @Nullable TlsfIndex index;
  public SizeTier tier = SizeTier.LARGE;

  /** Set if it is in a private partition. */
  public @Nullable Partition owner;

  /** The head of the list of its blocks in address order. */
  @Nullable Block lowest;

  private HeapChunk(DeviceContext device, Chunk chunk, long size, @Nullable CommitMap commits) {
    super(device, Origin.POOLED, chunk, size, null);
    this.commits = commits;
  }

  /** Returns one that has memory behind all of it. */
  public static HeapChunk dense(DeviceContext device, Chunk chunk, long size) {
    return new HeapChunk(device, chunk, size, null);
  }

  /** Returns one that has only addresses so far. */
  public static HeapChunk sparse(DeviceContext device, SparseChunk chunk, long size) {
    return new HeapChunk(device, chunk, size, new CommitMap(chunk.granuleBytes()));
  }

  /** Returns whether a block here needs nothing of the driver. */
  boolean isReady(long from, long to) {
    return commits == null
        || (commits.covers(from, to) && granuleSplitAt(from) == null && granuleSplitAt(to) == null);
  }

  @Override
  public long heldBytes() {
    return commits == null ? size : commits.committedBytes();
  }
}
