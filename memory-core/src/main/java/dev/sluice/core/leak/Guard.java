package dev.sluice.core.leak;

import dev.sluice.Overrun;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Reach;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.Notes;
import dev.sluice.core.sync.Ordering;
import dev.sluice.core.transfer.Bytes;
import dev.sluice.core.util.Log;
import dev.sluice.internal.Settings;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * The debug mode's marked bytes on both sides of a buffer. New and freed memory is poisoned with
 * ones, which is NaN in every float format that has one.
 */
public final class Guard implements Notes.Check {
  public static final boolean IS_ON = Settings.isOn("sluice.debug");

  private static final int BYTES = 256;
  private static final byte MARK = (byte) 0xA5;
  private static final byte POISON = (byte) 0xFF;
  private static final int MOST_KEPT = 1000;

  private static final Set<Guard> OPEN = ConcurrentHashMap.newKeySet();

  /** Guarded by its own monitor. */
  private static final List<Overrun> FOUND = new ArrayList<>();

  private final Allocator allocator;
  public final Block block;

  /** Where the buffer starts in the block. */
  public final long start;

  private final long size;
  private final Throwable site = new Throwable();
  private final AtomicBoolean isReported = new AtomicBoolean();

  private Guard(Allocator allocator, Block block, long start, long size) {
    this.allocator = allocator;
    this.block = block;
    this.start = start;
    this.size = size;
  }

  /**
   * Allocates at least one byte between two guards, which count as live. The block has one owner.
   */
  public static Guard allocate(Allocator allocator, long bytes, long alignment, Reach reach) {
    long start = Math.max(BYTES, Math.max(alignment, allocator.heap.baseAlignment));
    Block block = allocator.allocate(start + bytes + BYTES, alignment, reach);
    block.tryHold(Block.PIN, false);
    try {
      Bytes.fill(block.placeAt(start - BYTES), BYTES, MARK);
      Bytes.fill(block.placeAt(start), bytes, POISON);
      Bytes.fill(block.placeAt(start + bytes), BYTES, MARK);
      Guard guard = new Guard(allocator, block, start, bytes);
      block.note().guard = guard;
      OPEN.add(guard);
      return guard;
    } catch (RuntimeException | Error e) {
      allocator.drop(block, Block.OWNER);
      throw e;
    } finally {
      allocator.drop(block, Block.PIN);
    }
  }

  @Override
  public void retire(boolean poisons) {
    OPEN.remove(this);
    try {
      check();
      if (poisons) {
        Bytes.fill(block.placeAt(start - BYTES), size + 2 * BYTES, POISON);
      }
    } catch (RuntimeException e) {
      Log.warn("checking the guards of a buffer on " + allocator.device + " failed", e);
    }
  }

  private void check() {
    byte[] seen = new byte[BYTES];
    for (long side : new long[] {-BYTES, size}) {
      Bytes.read(block.placeAt(start + side), MemorySegment.ofArray(seen));
      for (int i = 0; i < BYTES; i++) {
        if (seen[i] != MARK && !isReported.getAndSet(true)) {
          report(new Overrun(allocator.device.id(), size, side + i, Sites.framesOf(site)));
        }
      }
    }
  }

  private static void report(Overrun overrun) {
    synchronized (FOUND) {
      if (FOUND.size() == MOST_KEPT) {
        return;
      }
      FOUND.add(overrun);
    }
    Log.warn("Overrun: " + overrun);
  }

  private void checkIfOpen() {
    if (block.tryHold(Block.PIN, false)) {
      try {
        Notes notes = block.notes();
        if (notes != null && notes.guard == this) {
          Ordering.awaitIdle(block);
          check();
        }
      } finally {
        allocator.drop(block, Block.PIN);
      }
    }
  }

  public static List<Overrun> findOverruns() {
    OPEN.stream().map(guard -> guard.allocator).distinct().forEach(Allocator::settle);
    OPEN.forEach(Guard::checkIfOpen);
    synchronized (FOUND) {
      List<Overrun> overruns = List.copyOf(FOUND);
      FOUND.clear();
      return overruns;
    }
  }
}
