package dev.sluice.core.device;

import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.QueueDriver;
import java.lang.foreign.Arena;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/** A device's small fixed set of pinned slots, allocated as they are first needed. */
public final class StagingRing {
  public static final int SLOTS = 4;

  /** A slot has two halves: one is filled while the other is emptied. */
  public static final long HALF_BYTES = 4 * MIB;

  private final DeviceContext device;
  private final Semaphore available = new Semaphore(SLOTS, true);

  /** Guarded by this object's monitor. It never grows, so giving a slot back cannot fail. */
  private final Deque<ManagedChunk> idle = new ArrayDeque<>(SLOTS);

  private final AtomicInteger allocated = new AtomicInteger();

  StagingRing(DeviceContext device) {
    this.device = device;
  }

  /** Takes a slot, and waits for one if all are in use. */
  public ManagedChunk take() {
    available.acquireUninterruptibly();
    try {
      ManagedChunk slot = takeIdle();
      return slot != null ? slot : allocate();
    } catch (RuntimeException | Error e) {
      available.release();
      throw e;
    }
  }

  private ManagedChunk allocate() {
    long bytes = 2 * HALF_BYTES;
    ManagedChunk slot =
        device.driver instanceof QueueDriver driver
            ? allocateFor(driver, bytes)
            : slotOf(device.driver.allocate(bytes), bytes);
    allocated.incrementAndGet();
    return slot;
  }

  /**
   * Pinning has a limit, which registrations and other programs use too. Plain pages are slower.
   */
  @SuppressWarnings("MustBeClosedChecker") // With its slot.
  private ManagedChunk allocateFor(QueueDriver driver, long bytes) {
    try {
      return slotOf(driver.allocatePinned(bytes), bytes);
    } catch (OutOfPoolMemoryException refusal) {
      if (device.info.hostAccess() != DeviceInfo.HostAccess.PAGEABLE) {
        throw refusal;
      }
      Arena arena = Arena.ofShared();
      try {
        ManagedChunk slot = slotOf(driver.attach(arena.allocate(bytes)), bytes);
        slot.afterRelease = arena::close;
        return slot;
      } catch (RuntimeException | Error e) {
        arena.close();
        throw e;
      }
    }
  }

  private ManagedChunk slotOf(Chunk chunk, long bytes) {
    return ManagedChunk.of(device, ManagedChunk.Origin.STAGING, chunk, bytes);
  }

  private synchronized @Nullable ManagedChunk takeIdle() {
    return idle.poll();
  }

  public synchronized void give(ManagedChunk slot) {
    idle.push(slot);
    available.release();
  }

  /** Releases the slots that are not in use. */
  public void trim() {
    for (int i = 0; i < SLOTS && available.tryAcquire(); i++) {
      ManagedChunk slot = takeIdle();
      available.release();
      if (slot != null) {
        allocated.decrementAndGet();
        slot.release();
      }
    }
  }

  public long bytes() {
    return allocated.get() * 2L * HALF_BYTES;
  }
}
