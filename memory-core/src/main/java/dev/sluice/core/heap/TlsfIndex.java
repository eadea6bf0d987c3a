package dev.sluice.core.heap;

import static java.util.Objects.requireNonNull;

import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The sub-allocator: two-level segregated fit over offsets, in constant time, with its metadata
 * outside the memory that it manages.
 *
 * <p>The blocks of a chunk form a list in address order, and no two blocks in it that are free in
 * one index touch. Each free block is also on the list of its size class, of which there are 32 to
 * a doubling. Two levels of bitmaps find the next class that has a block. A search looks in the
 * request's own class before it rounds up, since tensor programs free and ask for the very same
 * sizes again and again.
 *
 * <p>A new hole goes to the head of its list, and holes are trimmed from the other end. So those
 * that may still have idle memory are a prefix, and a trim never looks at the others.
 *
 * <p>Not thread-safe. Sizes are multiples of 64.
 */
public final class TlsfIndex {
  private static final int CLASS_BITS = 5;
  private static final int CLASSES_PER_LEVEL = 1 << CLASS_BITS;

  private final BlockPool blockPool;
  private final @Nullable Block[] heads = new Block[Long.SIZE * CLASSES_PER_LEVEL];
  private final @Nullable Block[] oldestUntrimmed = new Block[heads.length];
  private final int[] classesInUse = new int[Long.SIZE];
  private long levelsInUse;

  public TlsfIndex() {
    this.blockPool = new BlockPool();
  }

  /** Makes a second index over another's chunks, under the same lock. */
  TlsfIndex(TlsfIndex first) {
    this.blockPool = first.blockPool;
  }

  /** Adds a new chunk, and returns the one free block that covers it. */
  public Block add(HeapChunk backing) {
    Block whole = blockPool.take(backing, 0, backing.size);
    backing.lowest = whole;
    insert(whole);
    return whole;
  }

  /** Removes a chunk if it is all free, and returns whether it was. */
  boolean removeIfEmpty(HeapChunk backing) {
    Block whole = requireNonNull(backing.lowest);
    if (whole.freeIn != this || whole.above != null) {
      return false;
    }
    remove(whole);
    blockPool.forgetOne();
    return true;
  }

  /** Returns how many blocks there are, free or not. */
  long blockCount() {
    return blockPool.inUse();
  }

  /** Returns a free block if any is large enough. */
  @Nullable Block findAny(long size) {
    Block found = find(size, Heap.QUICK);
    Block block = found != null ? found : heads[classOf(size)];
    while (block != null && block.size < size) {
      block = block.nextFree;
    }
    return block;
  }

  /** Returns a free block that fits well, looking at a bounded number in each of two classes. */
  public @Nullable Block find(long size, int maxProbes) {
    int own = classOf(size);
    Block best = tightest(heads[own], size, maxProbes);
    if (best != null) {
      return best;
    }
    int level = own >>> CLASS_BITS;
    int larger = classesInUse[level] & (-2 << (own & (CLASSES_PER_LEVEL - 1)));
    if (larger == 0) {
      long levels = levelsInUse & (-2L << level);
      if (levels == 0) {
        return null;
      }
      level = Long.numberOfTrailingZeros(levels);
      larger = classesInUse[level];
    }
    return tightest(
        heads[level << CLASS_BITS | Integer.numberOfTrailingZeros(larger)], size, maxProbes);
  }

  private static @Nullable Block tightest(@Nullable Block head, long size, int maxProbes) {
    Block best = null;
    for (Block block = head; block != null && maxProbes-- > 0; block = block.nextFree) {
      if (block.size == size) {
        return block;
      }
      if (block.size > size && (best == null || block.size < best.size)) {
        best = block;
      }
    }
    return best;
  }

  /** Visits the free blocks of at least a size, largest class first, until the visitor declines. */
  void visitLargest(long minSize, Predicate<Block> visitor) {
    for (int sizeClass = inUseBelow(heads.length);
        sizeClass >= classOf(minSize);
        sizeClass = inUseBelow(sizeClass)) {
      for (Block block = heads[sizeClass]; block != null; block = block.nextFree) {
        if (!visitor.test(block)) {
          return;
        }
      }
    }
  }

  /** Visits likewise those that have not been trimmed, oldest first within a class. */
  void visitUntrimmed(long minSize, Predicate<Block> visitor) {
    for (int sizeClass = inUseBelow(heads.length);
        sizeClass >= classOf(minSize);
        sizeClass = inUseBelow(sizeClass)) {
      for (Block block = oldestUntrimmed[sizeClass]; block != null; block = block.previousFree) {
        if (!visitor.test(block)) {
          return;
        }
      }
    }
  }

  /** Returns the highest class below another that has a block, or -1. */
  private int inUseBelow(int sizeClass) {
    int level = (sizeClass - 1) >>> CLASS_BITS;
    int classes = classesInUse[level] & (-1 >>> -sizeClass);
    if (classes == 0) {
      level = Long.SIZE - 1 - Long.numberOfLeadingZeros(levelsInUse & ((1L << level) - 1));
      if (level < 0) {
        return -1;
      }
      classes = classesInUse[level];
    }
    return level << CLASS_BITS | (Integer.SIZE - 1 - Integer.numberOfLeadingZeros(classes));
  }

  /** Notes that a hole has no idle memory, or returns false if an older one still may have. */
  boolean markTrimmed(Block hole) {
    int sizeClass = classOf(hole.size);
    boolean isOldest = oldestUntrimmed[sizeClass] == hole;
    if (isOldest) {
      oldestUntrimmed[sizeClass] = hole.previousFree;
    }
    return isOldest;
  }

  /** Notes that a block, if it is free here, may have idle memory again. */
  void markUntrimmed(Block block) {
    if (block.freeIn == this) {
      remove(block);
      insert(block);
    }
  }

  /** Takes a range out of a free block. What lies on either side of it stays free. */
  public Block carve(Block hole, long offset, long size) {
    remove(hole);
    Block block = hole;
    try {
      if (offset > hole.offset) {
        block = split(hole, offset - hole.offset);
        insert(hole);
      }
      if (block.size > size) {
        insert(split(block, size));
      }
    } catch (OutOfMemoryError noNode) {
      free(block);
      throw noNode;
    }
    return block;
  }

  /** Cuts a block that is not in the index down to a size, and returns the rest. */
  Block split(Block block, long size) {
    Block rest = blockPool.take(block.backing, block.offset + size, block.size - size);
    block.size = size;
    rest.setLastUse(block.lastUse());
    link(rest, block.above);
    link(block, rest);
    return rest;
  }

  /** Frees a block, merges it with its free neighbours, and returns the result. */
  public Block free(Block block) {
    Block above = block.above;
    if (above != null && above.freeIn == this) {
      remove(above);
      absorb(block, above);
    }
    Block below = block.below;
    if (below != null && below.freeIn == this) {
      remove(below);
      absorb(below, block);
      block = below;
    }
    insert(block);
    return block;
  }

  /** Swaps the places of two blocks of one size that are not free. */
  static void swap(Block a, Block b) {
    Block standIn = new Block(a.backing, 0, a.size);
    replace(a, standIn);
    replace(b, a);
    replace(standIn, b);
  }

  /** Puts a block in the place of another, which leaves the chunk. */
  static void replace(Block old, Block successor) {
    successor.backing = old.backing;
    successor.offset = old.offset;
    link(successor, old.above);
    if (old.below == null) {
      successor.below = null;
      old.home().lowest = successor;
    } else {
      link(old.below, successor);
    }
  }

  private static void link(Block lower, @Nullable Block upper) {
    lower.above = upper;
    if (upper != null) {
      upper.below = lower;
    }
  }

  private void absorb(Block lower, Block upper) {
    lower.size += upper.size;
    lower.setLastUse(Math.max(lower.lastUse(), upper.lastUse()));
    link(lower, upper.above);
    blockPool.giveBack(upper);
  }

  private void insert(Block block) {
    int sizeClass = classOf(block.size);
    Block head = heads[sizeClass];
    block.freeIn = this;
    block.nextFree = head;
    heads[sizeClass] = block;
    if (oldestUntrimmed[sizeClass] == null) {
      oldestUntrimmed[sizeClass] = block;
    }
    if (head != null) {
      head.previousFree = block;
    } else {
      classesInUse[sizeClass >>> CLASS_BITS] |= 1 << (sizeClass & (CLASSES_PER_LEVEL - 1));
      levelsInUse |= 1L << (sizeClass >>> CLASS_BITS);
    }
  }

  /** Takes a whole free block. */
  void remove(Block block) {
    Block previous = block.previousFree;
    Block next = block.nextFree;
    markTrimmed(block);
    block.freeIn = null;
    block.previousFree = null;
    block.nextFree = null;
    if (next != null) {
      next.previousFree = previous;
    }
    if (previous != null) {
      previous.nextFree = next;
      return;
    }
    int sizeClass = classOf(block.size);
    heads[sizeClass] = next;
    if (next == null) {
      int level = sizeClass >>> CLASS_BITS;
      classesInUse[level] &= ~(1 << (sizeClass & (CLASSES_PER_LEVEL - 1)));
      if (classesInUse[level] == 0) {
        levelsInUse &= ~(1L << level);
      }
    }
  }

  private static int classOf(long size) {
    int level = Long.SIZE - 1 - Long.numberOfLeadingZeros(size);
    return level << CLASS_BITS | ((int) (size >>> (level - CLASS_BITS)) & (CLASSES_PER_LEVEL - 1));
  }
}
