package dev.sluice.core.heap;

import static dev.sluice.internal.Sizes.alignDown;
import static dev.sluice.internal.Sizes.alignUp;
import static java.util.Objects.requireNonNull;

import dev.sluice.core.device.CommitMap;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The chunks of one device and the blocks in them, behind one lock, which is this object's monitor.
 * Nothing here calls a driver: the chunk manager brings memory and takes it away. Nor does the lock
 * cover work that grows with the number of blocks: walks and trims go in slices.
 */
public final class Heap {
  /** How many blocks of a size class an ordinary search looks at. */
  static final int QUICK = 8;

  private static final int MAX_SURVEYED = 128;
  private static final long HUGE_CHUNK_BYTES = 32 << 20;

  /** How many blocks are visited for each time that the lock is taken. */
  private static final int SLICE = 256;

  /** Committed granules that no block uses. */
  public record Idle(Block hole, HeapChunk backing, CommitMap commits, CommitMap.Run run) {}

  /** A block as it was at one moment. */
  public record Entry(Block block, HeapChunk backing, long offset, long size, boolean isFree) {
    public static Entry of(Block block) {
      return new Entry(
          block, block.home(), block.offset, block.size, block.freeIn == block.home().index);
    }
  }

  public final long baseAlignment;
  private final Partition small = new Partition();
  private final Partition large = new Partition();

  /** Those two, and the private ones that have chunks. */
  private final Set<Partition> partitions = new LinkedHashSet<>(List.of(large, small));

  private final List<HeapChunk> backings = new ArrayList<>();

  /** Written under the lock, and read without it. */
  private final AtomicLong usedBytes = new AtomicLong();

  private long carvedBytes;
  private long recentPeakBytes;
  private long earlierPeakBytes;

  public Heap(long baseAlignment) {
    this.baseAlignment = baseAlignment;
  }

  /** Returns the size of a free block that is sure to hold an aligned one. */
  public long roomFor(long size, long alignment) {
    return size + alignment - baseAlignment;
  }

  /**
   * Takes a block that has memory behind it, if the best fit does.
   *
   * @param maxBlocks how many of that size to take at once, chained through {@code nextFree}
   */
  public synchronized @Nullable Block takeBacked(long size, long alignment, int maxBlocks) {
    TlsfIndex index = indexOf(SizeTier.of(size));
    Block hole = index.find(roomFor(size, alignment), QUICK);
    if (hole == null || isHugeEmptyChunk(hole, size)) {
      return null;
    }
    long offset = alignment == baseAlignment ? hole.offset : alignedOffset(hole, alignment);
    long bytes = maxBlocks == 1 ? size : size * Math.min(maxBlocks, (hole.end() - offset) / size);
    if (!hole.home().isReady(offset, offset + bytes)) {
      if (!hole.home().isReady(offset, offset + size)) {
        return null;
      }
      bytes = size;
    }
    Block first = carve(hole, offset, bytes);
    try {
      for (Block block = first; block.size > size; block = block.nextFree) {
        block.nextFree = index.split(block, size);
      }
    } catch (OutOfMemoryError noNode) {
      freeAll(first);
      throw noNode;
    }
    return first;
  }

  /** One small block that lingers in such a chunk keeps all of it. */
  private static boolean isHugeEmptyChunk(Block hole, long size) {
    return hole.size == hole.backing.size
        && hole.size >= HUGE_CHUNK_BYTES
        && size <= hole.size / 8
        && hole.home().tier == SizeTier.LARGE
        && hole.home().commits == null;
  }

  /** Returns the size of the empty chunk that is the best fit for a far smaller block, or 0. */
  public synchronized long hugeChunkFor(long size, long alignment) {
    Block hole = indexOf(SizeTier.of(size)).find(roomFor(size, alignment), QUICK);
    return hole != null && isHugeEmptyChunk(hole, size) ? hole.size : 0;
  }

  /**
   * Takes the best fit, whether or not it has memory behind it.
   *
   * @param isThorough whether to search on if the first few holes of the size's class are too small
   */
  public synchronized @Nullable Block take(
      SizeTier tier, long size, long alignment, boolean isThorough) {
    long room = roomFor(size, alignment);
    Block hole = isThorough ? indexOf(tier).findAny(room) : indexOf(tier).find(room, QUICK);
    return hole == null ? null : carve(hole, alignedOffset(hole, alignment), size);
  }

  /** Takes the best fit of a private partition likewise. */
  public synchronized @Nullable Block take(Partition owner, long size, long alignment) {
    Block hole = owner.index.findAny(roomFor(size, alignment));
    return hole == null ? null : carve(hole, alignedOffset(hole, alignment), size);
  }

  /** Takes what is free just below a block, down to the edge of its granule. */
  public synchronized @Nullable Block takeBelow(Block block, long granule) {
    Entry hole = block.offset % granule == 0 ? null : holeBelow(block);
    if (hole == null) {
      return null;
    }
    long from = Math.max(hole.offset, alignDown(block.offset, granule));
    return carve(hole.block, from, block.offset - from);
  }

  /** Takes what is free just above a block, up to the edge of its granule. */
  public synchronized @Nullable Block takeAbove(Block block, long granule) {
    Entry hole = block.end() % granule == 0 ? null : holeAbove(block);
    return hole == null
        ? null
        : carve(hole.block, hole.offset, Math.min(hole.size, granule - block.end() % granule));
  }

  /** Cuts a block that nothing holds down to a size, and returns the rest. Neither is free. */
  public synchronized Block split(Block block, long size) {
    return indexOf(block.home()).split(block, size);
  }

  /** Takes a block from a hole, unless the hole has changed since the entry was made. */
  public synchronized @Nullable Block takeFrom(Entry hole, long size, long alignment) {
    Block block = hole.block;
    boolean fits =
        block.backing == hole.backing
            && block.freeIn == hole.backing.index
            && block.offset == hole.offset
            && block.size >= roomFor(size, alignment);
    return fits ? carve(block, alignedOffset(block, alignment), size) : null;
  }

  /** Adds a chunk, and returns its one hole. */
  public synchronized Entry add(HeapChunk backing, SizeTier tier) {
    backing.tier = backing.owner == null ? tier : SizeTier.LARGE;
    Partition partition = partitionOf(backing);
    partitions.add(partition);
    backings.add(backing);
    Block whole;
    try {
      whole = partition.index.add(backing);
    } catch (OutOfMemoryError noNode) {
      backings.removeLast();
      throw noNode;
    }
    backing.heap = this;
    backing.index = partition.index;
    partition.bytes += backing.size;
    partitionOf(backing.tier).mayHaveEmptyChunk = true;
    return Entry.of(whole);
  }

  /**
   * Adds a chunk and takes its first block in one step, so that no other thread gets there first.
   */
  public synchronized Block addAndTake(HeapChunk backing, long size, long alignment) {
    Block whole = add(backing, SizeTier.of(size)).block;
    return carve(whole, alignedOffset(whole, alignment), size);
  }

  private Partition partitionOf(SizeTier tier) {
    return tier == SizeTier.SMALL ? small : large;
  }

  private Partition partitionOf(HeapChunk backing) {
    return backing.owner != null ? backing.owner : partitionOf(backing.tier);
  }

  private TlsfIndex indexOf(HeapChunk backing) {
    return partitionOf(backing).index;
  }

  private TlsfIndex indexOf(SizeTier tier) {
    return partitionOf(tier).index;
  }

  private Block carve(Block hole, long offset, long size) {
    Block block = indexOf(hole.home()).carve(hole, offset, size);
    addUsed(size);
    recentPeakBytes = Math.max(recentPeakBytes, usedBytes.getPlain());
    carvedBytes += size;
    return block;
  }

  private static long alignedOffset(Block hole, long alignment) {
    long base = hole.backing.chunk.address();
    return alignUp(base + hole.offset, alignment) - base;
  }

  /** Frees a block that is on no chain. */
  public synchronized void free(Block block) {
    freeOne(block);
  }

  private void freeOne(Block block) {
    addUsed(-block.size);
    HeapChunk backing = block.home();
    if (indexOf(backing).free(block).size == backing.size) {
      partitionOf(backing.tier).mayHaveEmptyChunk = true;
    }
  }

  /** Frees blocks that are chained through {@code nextFree}. */
  synchronized void freeAll(Block chain) {
    Block block = chain;
    while (block != null) {
      Block next = block.nextFree;
      freeOne(block);
      block = next;
    }
  }

  /** Takes a live block out of its chunk, and frees the place that it leaves. */
  public synchronized void detach(Block block) {
    Block standIn = new Block(block.backing, 0, block.size);
    TlsfIndex.replace(block, standIn);
    block.below = null;
    block.above = null;
    free(standIn);
  }

  /** Puts a detached block in a place that was taken for it. */
  public synchronized void attach(Block block, Block place) {
    TlsfIndex.replace(place, block);
  }

  public long alignmentOf(Block block) {
    BlockExtras extras = block.extras();
    return extras == null ? baseAlignment : Math.max(baseAlignment, 1L << extras.alignmentShift);
  }

  /** Puts a block in the place of another of its size, and frees the place that it leaves. */
  public synchronized void relocate(Block block, Block destination) {
    TlsfIndex.swap(block, destination);
    free(destination);
  }

  /**
   * Takes out one of a tier's chunks that is all free, for the caller to release. A range that has
   * more than the bytes wanted stays, to be decommitted in part.
   *
   * @param mayOvershoot whether a chunk may go that is larger than what is wanted
   */
  public synchronized @Nullable HeapChunk removeEmpty(
      SizeTier tier, long wantedBytes, boolean mayOvershoot) {
    if (wantedBytes <= 0 || !partitionOf(tier).mayHaveEmptyChunk) {
      return null;
    }
    boolean isAnyLeft = false;
    for (HeapChunk backing : backings) {
      if (backing.tier == tier && requireNonNull(backing.lowest).size == backing.size) {
        boolean fits =
            backing.heldBytes() <= wantedBytes || (mayOvershoot && backing.commits == null);
        if (fits && indexOf(backing).removeIfEmpty(backing)) {
          backings.remove(backing);
          partitionOf(backing).bytes -= backing.size;
          if (backing.owner != null && backing.owner.bytes == 0) {
            partitions.remove(backing.owner);
          }
          return backing;
        }
        isAnyLeft |= backing.lowest.freeIn == backing.index;
      }
    }
    partitionOf(tier).mayHaveEmptyChunk = isAnyLeft;
    return null;
  }

  /**
   * Unmarks idle granules until they add up to the bytes wanted, starting with those that best fit
   * reaches last: the tops of the largest holes. No block gets them until the caller has
   * decommitted them, or marked them again.
   *
   * @param unit a multiple of the granule; smaller pieces stay
   * @param mayOvershoot whether a large granule may go of which only a part is wanted
   * @param taken gets the granules
   * @return whether it has stopped at the end of a slice, so that another call may find more
   */
  public synchronized boolean removeIdle(
      long wantedBytes, long unit, boolean mayOvershoot, List<Idle> taken) {
    long[] wanted = {wantedBytes};
    int[] trimmed = {0};
    BooleanSupplier goesOn = () -> wanted[0] > 0 && Math.max(trimmed[0], 4 * taken.size()) < SLICE;
    for (Partition partition : partitions) {
      TlsfIndex index = partition.index;
      index.visitUntrimmed(
          unit,
          hole -> {
            if (goesOn.getAsBoolean()) {
              wanted[0] -= removeIdle(hole, wanted[0], unit, mayOvershoot, taken);
              CommitMap commits = hole.home().commits;
              if (commits == null || commits.committedWithin(hole.offset, hole.end()).isEmpty()) {
                trimmed[0] += index.markTrimmed(hole) ? 1 : 0;
              }
            }
            return goesOn.getAsBoolean();
          });
    }
    return wanted[0] > 0 && !goesOn.getAsBoolean();
  }

  private static long removeIdle(
      Block hole, long wantedBytes, long unit, boolean mayOvershoot, List<Idle> taken) {
    CommitMap commits = hole.home().commits;
    if (commits == null) {
      return 0;
    }
    long removed = 0;
    long step = Math.max(unit, commits.granule);
    for (CommitMap.Run committed : commits.committedWithin(hole.offset, hole.end()).reversed()) {
      CommitMap.Run run = hole.backing.unsplit(committed);
      long top = alignDown(run.to(), step);
      long bytes = alignUp(Math.min(wantedBytes - removed, top - alignUp(run.from(), step)), step);
      CommitMap.Run large = bytes > 0 ? hole.backing.granuleSplitAt(top - bytes) : null;
      if (large != null) {
        bytes = top - (mayOvershoot ? large.from() : large.to());
      }
      if (bytes > 0) {
        taken.add(new Idle(hole, hole.home(), commits, new CommitMap.Run(top - bytes, top)));
        try {
          commits.remove(taken.getLast().run);
        } catch (OutOfMemoryError e) {
          taken.removeLast();
          throw e;
        }
        removed += bytes;
      }
    }
    return removed;
  }

  /**
   * Unmarks a committed run, likewise, if all of it lies in a block that was just taken and in the
   * holes beside that.
   */
  public synchronized boolean removeIfUnused(Block taken, CommitMap.Run run) {
    Entry below = holeBelow(taken);
    Entry above = holeAbove(taken);
    CommitMap commits = requireNonNull(taken.home().commits);
    boolean isUnused =
        run.from() >= (below == null ? taken.offset : below.offset)
            && run.to() <= (above == null ? taken.end() : above.offset + above.size)
            && commits.covers(run.from(), run.to());
    if (isUnused) {
      commits.remove(run);
    }
    return isUnused;
  }

  /** Has later trims look at a hole again. */
  public synchronized void markUntrimmed(Block hole) {
    if (hole.backing instanceof HeapChunk chunk) { // By now it may be live, and spilled to a file.
      indexOf(chunk).markUntrimmed(hole);
    }
  }

  /** Does so for the holes above a block that start below an offset. */
  public synchronized void markUntrimmedAbove(Block block, long end) {
    for (Block next = block.above; next != null && next.offset < end; next = next.above) {
      markUntrimmed(next);
    }
  }

  public synchronized List<CommitMap.Run> missingFor(CommitMap commits, long from, long to) {
    return commits.missingFor(from, to);
  }

  public synchronized void markCommitted(CommitMap commits, CommitMap.Run run) {
    commits.add(run);
  }

  public synchronized void markUncommitted(CommitMap commits, CommitMap.Run run) {
    commits.remove(run);
  }

  /** Returns the size of a tier's chunks. */
  public synchronized long bytesOf(SizeTier tier) {
    return partitionOf(tier).bytes;
  }

  public synchronized long bytesOf(Partition partition) {
    return partition.bytes;
  }

  private synchronized List<HeapChunk> chunksOf(SizeTier tier) {
    return backings.stream().filter(backing -> backing.tier == tier).toList();
  }

  /** Returns the blocks of each of a tier's shared chunks, as {@link #walk} finds them. */
  public List<List<Entry>> layout(SizeTier tier) {
    List<List<Entry>> chunks = new ArrayList<>();
    for (HeapChunk backing : chunksOf(tier)) {
      if (backing.owner == null) {
        List<Entry> entries = new ArrayList<>();
        walk(backing, entries::add);
        chunks.add(entries);
      }
    }
    return chunks;
  }

  /** Visits every block, free ones too, as {@link #walk} does. */
  public void forEachEntry(Consumer<Entry> visitor) {
    for (SizeTier tier : SizeTier.values()) {
      chunksOf(tier).forEach(backing -> walk(backing, visitor));
    }
  }

  public void forEachBlock(Consumer<Block> visitor) {
    forEachEntry(entry -> visitor.accept(entry.block));
  }

  /**
   * Visits a chunk's blocks in address order, with no lock held. One that stays in place meanwhile
   * is visited once; others may be missed.
   */
  private void walk(HeapChunk backing, Consumer<Entry> visitor) {
    List<Entry> slice = List.of();
    for (long at = 0; at < backing.size; ) {
      slice = sliceAfter(slice, backing, at);
      for (Entry entry : slice) {
        if (entry.offset >= at) {
          visitor.accept(entry);
        }
        at = Math.max(at, entry.offset + entry.size);
      }
    }
  }

  /** Goes on from the last block of a slice that is still in the chunk, at or below an offset. */
  private synchronized List<Entry> sliceAfter(
      List<Entry> previous, HeapChunk backing, long offset) {
    Block block = backing.lowest;
    for (Entry entry : previous.reversed()) {
      if (entry.block.backing == backing && entry.block.offset <= offset && isLinked(entry.block)) {
        block = entry.block;
        break;
      }
    }
    List<Entry> slice = new ArrayList<>();
    for (; block != null && slice.size() < SLICE; block = block.above) {
      slice.add(Entry.of(block));
    }
    return slice;
  }

  private static boolean isLinked(Block block) {
    return block.below == null ? block.home().lowest == block : block.below.above == block;
  }

  /**
   * Widens a range of addresses that overlaps a block, in whole pages, until it holds all of each
   * leased block that it touches. Returns null if there are too many blocks to look at.
   */
  synchronized CommitMap.@Nullable Run widenOverLeases(
      Block block, CommitMap.Run pages, long page) {
    if (!isLinked(block)) {
      return null;
    }
    long base = requireNonNull(block.backing.memory).address();
    long from = pages.from();
    long to = pages.to();
    int left = 4 * SLICE;
    for (Block next = block;
        next != null && base + next.end() > from && left-- > 0;
        next = next.below) {
      from = next.isLeased() ? Math.min(from, alignDown(base + next.offset, page)) : from;
    }
    for (Block next = block;
        next != null && base + next.offset < to && left-- > 0;
        next = next.above) {
      to = next.isLeased() ? Math.max(to, alignUp(base + next.end(), page)) : to;
    }
    return left < 0 ? null : new CommitMap.Run(from, to);
  }

  /** Returns about how many blocks there are, free or not. */
  public synchronized long blockCount() {
    long count = 0;
    for (Partition partition : partitions) {
      count += partition.index.blockCount();
    }
    return count;
  }

  /** Returns the free block just below another, if there is one. */
  public synchronized @Nullable Entry holeBelow(Block block) {
    Block below = block.below;
    return below != null && below.freeIn == below.home().index ? Entry.of(below) : null;
  }

  /** Returns the free block just above another, if there is one. */
  public synchronized @Nullable Entry holeAbove(Block block) {
    Block above = block.above;
    return above != null && above.freeIn == above.home().index ? Entry.of(above) : null;
  }

  /** Returns the size of all blocks that were ever taken. */
  public synchronized long carvedBytes() {
    return carvedBytes;
  }

  /** Returns the size of all blocks that are live, pending or cached. */
  public long usedBytes() {
    return usedBytes.get();
  }

  private void addUsed(long change) {
    usedBytes.setRelease(usedBytes.getPlain() + change);
  }

  /** Returns the most that was used since the last call. */
  public synchronized long takePeak() {
    long peak = recentPeakBytes;
    earlierPeakBytes = Math.max(earlierPeakBytes, peak);
    recentPeakBytes = usedBytes.getPlain();
    return peak;
  }

  /** Returns the most that was used, as far as no trim has made it forget. */
  public synchronized long peakBytes() {
    return Math.max(earlierPeakBytes, recentPeakBytes);
  }

  public synchronized void forgetPeakAbove(long bytes) {
    earlierPeakBytes = Math.min(earlierPeakBytes, bytes);
    recentPeakBytes = Math.min(recentPeakBytes, bytes);
  }

  /**
   * Returns the largest free run that has memory behind it, to within a size class. After a trim no
   * hole has much, so only each tier's largest few are looked at.
   */
  public synchronized long largestFreeBytes() {
    long[] largest = {0};
    for (TlsfIndex index : List.of(large.index, small.index)) {
      int[] visited = {0};
      index.visitLargest(
          baseAlignment,
          hole -> {
            CommitMap commits = hole.home().commits;
            largest[0] =
                Math.max(
                    largest[0],
                    commits == null ? hole.size : commits.longestRunIn(hole.offset, hole.end()));
            return hole.size > largest[0] && ++visited[0] < MAX_SURVEYED;
          });
    }
    return largest[0];
  }
}
