package dev.sluice.core.reclaim;

import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Staging;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.ChunkManager;
import dev.sluice.core.device.CommitMap;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.Heap;
import dev.sluice.core.heap.SizeTier;
import dev.sluice.core.transfer.CopyTask;
import dev.sluice.core.util.Handlers;
import dev.sluice.internal.Settings;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.NavigableSet;
import java.util.TreeSet;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.function.LongUnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Moves live blocks together, and gives back the memory that this frees.
 *
 * <p>It lines the chunks up, fullest first, and takes blocks from the far end into the tightest
 * earlier hole. A block never overlaps its new place, so a copy that fails leaves it whole. Only
 * the block being moved is locked; other threads work on.
 */
public final class Compactor {
  private static final long MIN_WASTE = 2 * MIB;
  private static final long MIN_TIGHTENED_WASTE = 4 * MIN_WASTE;

  /** How long a driver is taken to refuse as it did, while no block changes. */
  private static final long REFUSAL_LIFE_NANOS = TimeUnit.SECONDS.toNanos(1);

  /** Up to this many blocks, looking at them all costs no more than a spill does. */
  private static final int FEW_BLOCKS = 256;

  private final Allocator allocator;
  private final Heap heap;
  private final ChunkManager chunkManager;
  private final LongUnaryOperator maxMoved = Settings.amount("sluice.compaction.max", "100%");

  private volatile long freedAtLastPass;

  /** The {@link #fingerprint} at the last defragmentation that changed nothing. */
  private long fruitlessFingerprint;

  private long fruitlessAt;
  private boolean wasFruitlessAtLimit;

  /** How many more bytes one compaction may move. */
  public static final class Budget {
    private long bytes;

    public Budget(long bytes) {
      this.bytes = bytes;
    }

    boolean spend(long cost) {
      boolean affords = cost <= bytes;
      bytes -= affords ? cost : 0;
      return affords;
    }
  }

  Compactor(Allocator allocator) {
    this.allocator = allocator;
    this.heap = allocator.heap;
    this.chunkManager = allocator.chunkManager;
  }

  /** Returns the budget for a compaction that no caller has asked for. */
  Budget ownBudget() {
    return new Budget(maxMoved.applyAsLong(allocator.device.totalBytes()));
  }

  /**
   * Returns whether to compact where spilling would do. A pass looks at every block, so it has to
   * win room for a fixed share of them, and as much must have been freed since the last pass. That
   * keeps the cost for each allocation constant.
   */
  boolean isWorthwhile() {
    long share = heap.usedBytes() / 16;
    return heap.blockCount() <= FEW_BLOCKS
        || (chunkManager.limitBytes() - allocator.usedBytes() >= share
            && freedBytes() - freedAtLastPass >= share);
  }

  private long freedBytes() {
    return heap.carvedBytes() - heap.usedBytes();
  }

  /**
   * Does all that it can to make room, until it is enough: the last resort before a refusal.
   *
   * @param isRepeatable whether it would fail again, as long as no block and no lease has changed
   */
  synchronized void defragment(Budget budget, boolean isRepeatable, BooleanSupplier isEnough) {
    long before = fingerprint();
    boolean isRecent = System.nanoTime() - fruitlessAt < REFUSAL_LIFE_NANOS;
    if (allocator.device.gate.isClosed()
        || (before == fruitlessFingerprint
            && (isRecent || (isRepeatable && wasFruitlessAtLimit)))) {
      return;
    }
    if (compactAndRepack(budget, isEnough)) {
      return;
    }
    List<Block> accessed = new ArrayList<>();
    heap.forEachBlock(
        block -> {
          if (block.isPinned() && !block.isLeased()) {
            accessed.add(block);
          }
        });
    if (!retryOnceDrained(accessed, budget, isEnough)
        && fingerprint() == before
        && !allocator.device.gate.isClosed()) {
      fruitlessFingerprint = before;
      fruitlessAt = System.nanoTime();
      wasFruitlessAtLimit = isRepeatable;
    }
  }

  /** Waits for the accesses to some blocks, bars new ones, and compacts again. */
  private boolean retryOnceDrained(List<Block> accessed, Budget budget, BooleanSupplier isEnough) {
    boolean[] isHeld = new boolean[accessed.size()];
    return Handlers.tryFinally(
        () -> {
          boolean isAnyDrained = false;
          for (int i = 0; i < isHeld.length; i++) {
            isHeld[i] = accessed.get(i).tryHold(Block.OWNER, false);
            isAnyDrained |= isHeld[i] && accessed.get(i).drainPins() == Block.Drain.DONE;
          }
          if (isAnyDrained) {
            compactAndRepack(budget, isEnough);
          }
          return isAnyDrained;
        },
        () -> {
          for (int i = 0; i < isHeld.length; i++) {
            if (isHeld[i]) {
              accessed.get(i).admitPins();
              allocator.drop(accessed.get(i), Block.OWNER);
            }
          }
        });
  }

  private boolean compactAndRepack(Budget budget, BooleanSupplier isEnough) {
    compact(budget);
    if (!isEnough.getAsBoolean()) {
      repack(budget, isEnough);
    }
    return isEnough.getAsBoolean();
  }

  /** Returns a hash of the room, of where the blocks lie, and of which can move. */
  private long fingerprint() {
    long[] hash = {chunkManager.limitBytes() - allocator.usedBytes()};
    heap.forEachEntry(
        entry -> {
          long state = entry.isFree() ? 0 : entry.block().isMovable() ? 1 : 2;
          hash[0] = Long.rotateLeft((hash[0] + entry.size() + state) * 0x9E3779B97F4A7C15L, 29);
        });
    return hash[0];
  }

  public synchronized void compact(Budget budget) {
    if (allocator.device.gate.isClosed()) {
      return; // Nothing could be given back.
    }
    try {
      for (SizeTier tier : SizeTier.values()) {
        List<List<Heap.Entry>> chunks = heap.layout(tier);
        chunks.sort(Comparator.comparingDouble(Compactor::fullness).reversed());
        boolean isInChunks =
            chunks.stream().anyMatch(chunk -> chunk.getFirst().backing().commits == null);
        pack(chunks, budget);
        chunkManager.shrinkTo(0);
        if (isInChunks) {
          replaceSparseChunks(tier, budget);
        }
      }
    } finally {
      freedAtLastPass = freedBytes();
      chunkManager.shrinkTo(0);
    }
  }

  /** A few small blocks can hold on to a huge chunk, with no hole elsewhere to go to. */
  private void replaceSparseChunks(SizeTier tier, Budget budget) {
    for (List<Heap.Entry> chunk : heap.layout(tier)) {
      if (waste(chunk) >= Math.max(MIN_WASTE, usedBytes(chunk)) && isReplaceable(chunk)) {
        tryReplace(chunk, budget);
      }
    }
  }

  /** Replaces chunks by ones with no room to spare, most wasteful first, until it is enough. */
  private void repack(Budget budget, BooleanSupplier isEnough) {
    if (allocator.device.gate.isClosed()) {
      return;
    }
    List<List<Heap.Entry>> chunks = new ArrayList<>(heap.layout(SizeTier.LARGE));
    chunks.addAll(heap.layout(SizeTier.SMALL));
    for (List<Heap.Entry> chunk : mostWastefulFirst(chunks)) {
      CommitMap commits = chunk.getFirst().backing().commits;
      if (commits != null && allocator.device.hasCopyQueues()) {
        if (slide(chunk, budget, isEnough)) {
          return;
        }
      } else if (waste(chunk) > 0 && isReplaceable(chunk)) {
        if (!tryReplace(chunk, budget) && budget.spend(usedBytes(chunk))) {
          replaceThroughHost(chunk);
        }
        if (isEnough.getAsBoolean()) {
          return;
        }
      }
    }
  }

  private List<List<Heap.Entry>> mostWastefulFirst(List<List<Heap.Entry>> chunks) {
    // Blocks can change while they are sorted, so each chunk is weighed once.
    record Weighed(List<Heap.Entry> chunk, long waste) {}
    return chunks.stream()
        .map(chunk -> new Weighed(chunk, waste(chunk)))
        .sorted(Comparator.comparingLong(Weighed::waste).reversed())
        .map(Weighed::chunk)
        .toList();
  }

  /**
   * Replaces wasteful chunks until one for a block can be added. When inputs grow, the chunks of
   * earlier ones are too small, and a block or two keeps each from going back.
   */
  synchronized void tightenFor(long room) {
    if (allocator.device.gate.isClosed()) {
      return;
    }
    Budget budget = ownBudget();
    for (List<Heap.Entry> chunk : mostWastefulFirst(heap.layout(SizeTier.LARGE))) {
      if (waste(chunk) < MIN_TIGHTENED_WASTE || !chunkManager.isWastefulToAdd(room)) {
        return;
      }
      // Both copies exist for a moment, which must not be the higher peak.
      if (usedBytes(chunk) < room && isReplaceable(chunk)) {
        tryReplace(chunk, budget);
      }
    }
  }

  /**
   * In a range of large granules, holes too small for any block also free no granule. So each block
   * steps outside, and comes back at the bottom of the hole that it has joined.
   */
  private boolean slide(List<Heap.Entry> range, Budget budget, BooleanSupplier isEnough) {
    for (Heap.Entry entry : range) {
      Block block = entry.block();
      if (!entry.isFree() && block.isMovable() && block.tryHold(Block.OWNER, false)) {
        try {
          Heap.Entry hole = heap.holeBelow(block);
          if (hole != null && budget.spend(block.size)) {
            Spill spill = Spill.attachTo(allocator, block);
            if (spill.evictFrom(allocator)) {
              bringBack(spill, hole);
            }
            if (isEnough.getAsBoolean()) {
              return true;
            }
          }
        } finally {
          allocator.drop(block, Block.OWNER);
        }
      }
    }
    return false;
  }

  /** Restores a block into a hole, if that is still there, and returns what is left of the hole. */
  private Heap.@Nullable Entry bringBack(Spill spill, Heap.Entry hole) {
    Heap.@Nullable Entry[] rest = {hole};
    boolean isBack =
        Move.run(
            allocator,
            spill.block,
            move -> {
              Block place = heap.takeFrom(hole, spill.block.size, heap.alignmentOf(spill.block));
              if (place == null) {
                return false;
              }
              chunkManager.commitOrFree(place);
              move.place = place;
              rest[0] = heap.holeAbove(place);
              return spill.moveTo(move, place);
            });
    if (isBack) {
      allocator.drop(spill.block, Block.PIN);
    }
    return rest[0];
  }

  private static boolean isReplaceable(List<Heap.Entry> chunk) {
    return chunk.getFirst().backing().commits == null
        && usedBytes(chunk) > 0
        && chunk.stream().allMatch(entry -> entry.isFree() || entry.block().isMovable());
  }

  /** Moves a chunk's blocks to a new one of just their size, if there is room for both. */
  private boolean tryReplace(List<Heap.Entry> chunk, Budget budget) {
    if (usedBytes(chunk) > budget.bytes) {
      return false;
    }
    try {
      // Without the old chunk's holes, or a block could stay in it.
      List<Heap.Entry> live = chunk.stream().filter(entry -> !entry.isFree()).toList();
      pack(List.of(List.of(addChunkFor(chunk)), live), budget);
      return true;
    } catch (OutOfPoolMemoryException e) {
      return false;
    } finally {
      chunkManager.shrinkTo(0);
    }
  }

  private Heap.Entry addChunkFor(List<Heap.Entry> chunk) {
    return chunkManager.addTightChunk(roomFor(chunk), chunk.getFirst().backing().tier);
  }

  /** Returns the size of a chunk that is sure to hold this one's blocks, each aligned. */
  private long roomFor(List<Heap.Entry> chunk) {
    return chunk.stream()
        .filter(entry -> !entry.isFree())
        .mapToLong(entry -> heap.roomFor(entry.size(), heap.alignmentOf(entry.block())))
        .sum();
  }

  /**
   * With no room for both chunks, the blocks wait outside. Any that stay there are just spilled.
   */
  private void replaceThroughHost(List<Heap.Entry> chunk) {
    if (allocator.device.pool() == Pool.DISK) {
      return;
    }
    List<Spill> outside = new ArrayList<>();
    try {
      for (Heap.Entry entry : chunk) {
        if (!entry.isFree() && entry.block().tryHold(Block.OWNER, false)) {
          outside.add(Spill.attachTo(allocator, entry.block()));
          outside.getLast().evictFrom(allocator);
        }
      }
      chunkManager.shrinkTo(0);
      Heap.Entry hole = addChunkFor(chunk);
      for (Spill spill : outside) {
        hole = hole == null ? null : bringBack(spill, hole);
      }
    } finally {
      outside.forEach(spill -> allocator.drop(spill.block, Block.OWNER));
    }
  }

  private long waste(List<Heap.Entry> chunk) {
    return chunk.getFirst().backing().size - roomFor(chunk);
  }

  private static long usedBytes(List<Heap.Entry> chunk) {
    return chunk.stream().filter(entry -> !entry.isFree()).mapToLong(Heap.Entry::size).sum();
  }

  private static double fullness(List<Heap.Entry> chunk) {
    return (double) usedBytes(chunk) / chunk.getFirst().backing().size;
  }

  /** A free block, and its position in the line. */
  private record Hole(Heap.Entry entry, long size, int position) {}

  private void pack(List<List<Heap.Entry>> chunks, Budget budget) {
    List<Heap.Entry> line = chunks.stream().flatMap(List::stream).toList();
    TreeSet<Hole> holes =
        new TreeSet<>(Comparator.comparingLong(Hole::size).thenComparingInt(Hole::position));
    for (int position = 0; position < line.size(); position++) {
      Heap.Entry entry = line.get(position);
      if (entry.isFree()) {
        holes.add(new Hole(entry, entry.size(), position));
      }
    }
    for (int position = line.size() - 1; position >= 0 && !holes.isEmpty(); position--) {
      Heap.Entry entry = line.get(position);
      Block block = entry.block();
      int at = position;
      if (!entry.isFree() && block.isMovable()) {
        Move.run(
            allocator,
            block,
            move ->
                move.tryBegin(false)
                    && block.size <= budget.bytes
                    && !block.isSpilled()
                    && moveDown(move, block, at, holes, budget));
      }
    }
  }

  private boolean moveDown(
      Move move, Block block, int position, NavigableSet<Hole> holes, Budget budget) {
    long alignment = heap.alignmentOf(block);
    Hole smallest = new Hole(Heap.Entry.of(block), heap.roomFor(block.size, alignment), -1);
    for (Hole hole = holes.ceiling(smallest); hole != null; hole = holes.ceiling(smallest)) {
      holes.remove(hole);
      Block destination =
          hole.position < position ? heap.takeFrom(hole.entry, block.size, alignment) : null;
      if (destination != null) {
        budget.spend(block.size);
        try {
          chunkManager.commitOrFree(destination);
        } catch (OutOfPoolMemoryException e) {
          return false;
        }
        move.place = destination;
        Heap.Entry rest = heap.holeAbove(destination);
        new CopyTask(
                block.locationAt(0),
                destination.locationAt(0),
                block.requestedBytes(),
                Staging.AUTO)
            .run();
        heap.relocate(block, destination);
        move.place = null;
        Recorder.moved(block);
        if (rest != null) {
          holes.add(new Hole(rest, rest.size(), hole.position));
        }
        return true;
      }
    }
    return false;
  }
}
