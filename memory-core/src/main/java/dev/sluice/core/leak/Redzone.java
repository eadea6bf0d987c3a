package dev.sluice.core.leak;

import dev.sluice.Overrun;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.ReclaimEffort;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.BlockExtras;
import dev.sluice.core.sync.HazardTracker;
import dev.sluice.core.transfer.MemoryAccess;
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
public final class Redzone implements BlockExtras.Check {
  public static final boolean IS_ON = Settings.isOn("sluice.debug");

  private static final int BYTES = 256;
  private static final byte MARK = (byte) 0xA5;
  private static final byte POISON = (byte) 0xFF;
  private static final int MAX_KEPT = 1000;

  private static final Set<Redzone> OPEN = ConcurrentHashMap.newKeySet();

  /** Guarded by its own monitor. */
  private static final List<Overrun> FOUND = new ArrayList<>();

  private final Allocator allocator;
  public final Block block;

  /** Where the buffer starts in the block. */
  public final long start;

  private final long size;
  private final Throwable site = new Throwable();
  private final AtomicBoolean isReported = new AtomicBoolean();

  private Redzone(Allocator allocator, Block block, long start, long size) {
    this.allocator = allocator;
    this.block = block;
    this.start = start;
    this.size = size;
  }

  /**
   * Allocates at least one byte between two redzones, which count as live. The block has one owner.
   */
  public static Redzone allocate(
      Allocator allocator, long bytes, long alignment, ReclaimEffort effort) {
    long start = Math.max(BYTES, Math.max(alignment, allocator.heap.baseAlignment));
    Block block = allocator.allocate(start + bytes + BYTES, alignment, effort);
    block.tryHold(Block.PIN, false);
    try {
      MemoryAccess.fill(block.locationAt(start - BYTES), BYTES, MARK);
      MemoryAccess.fill(block.locationAt(start), bytes, POISON);
      MemoryAccess.fill(block.locationAt(start + bytes), BYTES, MARK);
      Redzone redzone = new Redzone(allocator, block, start, bytes);
      block.writableExtras().redzone = redzone;
      OPEN.add(redzone);
      return redzone;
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
        MemoryAccess.fill(block.locationAt(start - BYTES), size + 2 * BYTES, POISON);
      }
    } catch (RuntimeException e) {
      Log.warn("checking the guards of a buffer on " + allocator.device + " failed", e);
    }
  }

  @Override
  public void abandon() {
    OPEN.remove(this);
  }

  private void check() {
    byte[] seen = new byte[BYTES];
    for (long side : new long[] {-BYTES, size}) {
      MemoryAccess.read(block.locationAt(start + side), MemorySegment.ofArray(seen));
      for (int i = 0; i < BYTES; i++) {
        if (seen[i] != MARK && !isReported.getAndSet(true)) {
          report(new Overrun(allocator.device.id(), size, side + i, StackSampler.framesOf(site)));
        }
      }
    }
  }

  private static void report(Overrun overrun) {
    synchronized (FOUND) {
      if (FOUND.size() == MAX_KEPT) {
        return;
      }
      FOUND.add(overrun);
    }
    Log.warn("Overrun: " + overrun);
  }

  private void checkIfOpen() {
    if (block.tryHold(Block.PIN, false)) {
      try {
        BlockExtras extras = block.extras();
        BlockExtras.Anchor anchor = block.anchor();
        if (extras != null && extras.redzone == this && (anchor == null || anchor.isReachable())) {
          HazardTracker.awaitIdle(block);
          check();
        }
      } finally {
        allocator.drop(block, Block.PIN);
      }
    }
  }

  public static List<Overrun> findOverruns() {
    OPEN.stream().map(redzone -> redzone.allocator).distinct().forEach(Allocator::settle);
    OPEN.forEach(Redzone::checkIfOpen);
    synchronized (FOUND) {
      List<Overrun> overruns = List.copyOf(FOUND);
      FOUND.clear();
      return overruns;
    }
  }
}
