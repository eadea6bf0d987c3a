package dev.sluice.benchmarks.checks;

import static dev.sluice.internal.Sizes.GIB;

import dev.sluice.Device;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;

/** CUDA grants more managed memory than a card has free, and paging it can stall the machine. */
final class ManagedMemory {
  private ManagedMemory() {}

  /**
   * Sets limits under which Sluice refuses such a request before the driver sees it. The card's
   * limit covers its own and its managed memory together; the other holds if a case lifts that.
   */
  static void confine(Device device) {
    if (device.pool() == Pool.CUDA && device.supports(MemoryKind.SHARED)) {
      Device card = device.memory(MemoryKind.DEVICE);
      long free = card.freeBytes();
      card.setLimit(card.stats().reservedBytes() + free / 4 * 3);
      card.memory(MemoryKind.SHARED).setLimit(Math.min(GIB, free / 4));
    }
  }
}
