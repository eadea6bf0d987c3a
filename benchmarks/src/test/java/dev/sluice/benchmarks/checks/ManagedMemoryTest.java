package dev.sluice.benchmarks.checks;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.MemoryKind;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.benchmarks.allocators.BareCuda;
import dev.sluice.testsupport.TestDrivers;
import org.junit.jupiter.api.Test;

class ManagedMemoryTest {
  @Test
  void aCaseCannotAskForMoreThanAnotherProgramHasLeftFree() {
    TestDrivers.require(Pool.CUDA);
    Device card = Pool.CUDA.device(0);
    Device shared = card.memory(MemoryKind.SHARED);
    BareCuda other = new BareCuda(card);
    Object taken = other.allocate(card.freeBytes() - 400 * MIB);
    try {
      ManagedMemory.confine(shared);
      shared.allocate(64 * MIB).close();
      shared.trim();
      try (Buffer _ = card.allocate(280 * MIB)) {
        assertRefuses(shared, 64 * MIB);
      }
      card.setLimit(Long.MAX_VALUE);
      assertRefuses(shared, 200 * MIB);
    } finally {
      other.free(taken);
      card.setLimit(Long.MAX_VALUE);
      shared.setLimit(Long.MAX_VALUE);
    }
  }

  private static void assertRefuses(Device device, long bytes) {
    assertThatThrownBy(() -> device.allocate(bytes).close())
        .isInstanceOf(OutOfPoolMemoryException.class);
  }
}
