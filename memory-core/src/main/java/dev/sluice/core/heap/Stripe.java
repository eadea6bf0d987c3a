package dev.sluice.core.heap;

import static dev.sluice.internal.Sizes.MIB;
import static java.util.Objects.requireNonNull;

import java.lang.invoke.VarHandle;
import org.jspecify.annotations.Nullable;

/**
 * A few threads' share of a device's cache of free blocks and of its count of live bytes.
 *
 * <p>Small blocks wait on a stack for each size class. A large block waits only if it was the last
 * one taken, and goes back at any other large request. It is then reused just where best fit would
 * have put it, so caching costs no packing.
 *
 * <p>Guarded by a try-lock, under which nothing blocks. Slots above a stack's top keep their stale
 * reference: a block that comes back to its old slot then costs no write barrier.
 */
public final class Stripe extends StripeFields {
  static final long MAX_SMALL_BYTES = 4 * MIB;
  static final long MAX_LARGE_BYTES = 16 * MIB;
  public static final int DEPTH = 32;

  private static final int LARGE_SLOT = 0;
  private static final int PAD = 64;
  private static final @Nullable Block[] NO_SLOTS = {};

  private static final VarHandle LOCKED = StripeFields.lockHandle();

  @SuppressWarnings("unused") // Keeps the next object off this stripe's cache lines.
  private long after0, after1, after2, after3, after4, after5, after6, after7;

  private final byte[] depths = new byte[PAD + SizeClasses.COUNT + PAD];
  private @Nullable Block[] slots = NO_SLOTS;

  private final int maxDepth;

  final long[] tally = SizeCounts.newTally();

  Stripe(int maxDepth) {
    this.maxDepth = maxDepth;
  }

  private int slotOf(int sizeClass, int depth) {
    return LARGE_SLOT + 1 + sizeClass * maxDepth + depth;
  }

  /** Moves half a stripe's worth of small blocks to another stripe, without touching the blocks. */
  void pass(long size, Stripe other) {
    for (int i = 0; i < DEPTH / 2; i++) {
      Block block = pop(size);
      if (block == null) {
        return;
      }
      if (!other.push(block, size)) {
        push(block, size);
        return;
      }
    }
  }

  boolean tryLock() {
    return LOCKED.compareAndSet((StripeFields) this, 0L, 1L);
  }

  void lock() {
    for (int spins = 0; !tryLock(); spins++) {
      if (spins < 100) {
        Thread.onSpinWait();
      } else {
        Thread.yield();
      }
    }
  }

  void unlock() {
    LOCKED.setRelease((StripeFields) this, 0L);
  }

  @Nullable Block pop(long size) {
    if (size > SizeClasses.LARGEST_SMALL) {
      return popLarge(size);
    }
    int sizeClass = SizeClasses.classOf(size);
    int depth = depths[PAD + sizeClass] - 1;
    if (depth < 0) {
      return null;
    }
    depths[PAD + sizeClass] = (byte) depth;
    smallBytes -= size;
    return slots[slotOf(sizeClass, depth)];
  }

  private @Nullable Block popLarge(long size) {
    if (largeBytes != size) {
      return null;
    }
    largeBytes = 0;
    return slots[LARGE_SLOT];
  }

  /** Keeps a block, unless there is no room for it. */
  boolean push(Block block, long size) {
    if (size > SizeClasses.LARGEST_SMALL) {
      return pushLarge(block, size);
    }
    int sizeClass = SizeClasses.classOf(size);
    int depth = depths[PAD + sizeClass];
    if (depth == maxDepth || smallBytes + size > MAX_SMALL_BYTES) {
      return false;
    }
    store(slotOf(sizeClass, depth), block);
    depths[PAD + sizeClass] = (byte) (depth + 1);
    smallBytes += size;
    return true;
  }

  private boolean pushLarge(Block block, long size) {
    if (!isLargeExpected || slots[LARGE_SLOT] != block || size > MAX_LARGE_BYTES) {
      return false;
    }
    largeBytes = size;
    return true;
  }

  /** Notes the large block that the heap has just given, as the one worth keeping. */
  void expect(Block block) {
    if (largeBytes == 0 && block.size <= MAX_LARGE_BYTES) {
      store(LARGE_SLOT, block);
      isLargeExpected = true;
    }
  }

  private void store(int slot, Block block) {
    if (slots.length == 0) {
      slots = new Block[slotOf(SizeClasses.COUNT, 0)];
    }
    if (slots[slot] != block) {
      slots[slot] = block;
    }
  }

  long largestBytes() {
    for (int sizeClass = SizeClasses.COUNT - 1; largeBytes == 0 && sizeClass >= 0; sizeClass--) {
      if (depths[PAD + sizeClass] > 0) {
        return requireNonNull(slots[slotOf(sizeClass, 0)]).size;
      }
    }
    return largeBytes;
  }

  /** Makes room after a refused {@link #push}, and adds what it removes to a chain. */
  @Nullable Block evictFor(long size, @Nullable Block chain) {
    if (size > SizeClasses.LARGEST_SMALL) {
      return evictLarge(chain);
    }
    int sizeClass = SizeClasses.classOf(size);
    return depths[PAD + sizeClass] == DEPTH
        ? evictClass(sizeClass, DEPTH / 2, chain)
        : evictSmall(chain);
  }

  @Nullable Block evictSmall(@Nullable Block chain) {
    for (int sizeClass = 0; smallBytes > 0; sizeClass++) {
      chain = evictClass(sizeClass, 0, chain);
    }
    return chain;
  }

  private @Nullable Block evictClass(int sizeClass, int keep, @Nullable Block chain) {
    while (depths[PAD + sizeClass] > keep) {
      Block block = requireNonNull(slots[slotOf(sizeClass, --depths[PAD + sizeClass])]);
      smallBytes -= block.size;
      block.nextFree = chain;
      chain = block;
    }
    return chain;
  }

  @Nullable Block evictLarge(@Nullable Block chain) {
    isLargeExpected = false;
    if (largeBytes == 0) {
      return chain;
    }
    Block block = requireNonNull(slots[LARGE_SLOT]);
    largeBytes = 0;
    block.nextFree = chain;
    return block;
  }
}
