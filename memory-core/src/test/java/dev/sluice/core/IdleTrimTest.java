package dev.sluice.core;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Allocators;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The housekeeper's trim keeps at least what it is asked to; a caller's keeps at most that. */
class IdleTrimTest {
  private final PaperDriver driver = new PaperDriver(true);
  private final Device device = driver.open();

  private long trimIdleTo(long keepBytes) {
    Allocator allocator = Allocators.of(device);
    allocator.flushAllCaches();
    allocator.chunkManager.trimTo(keepBytes);
    assertThat(device.stats().reservedBytes()).isEqualTo(driver.heldBytes.get());
    return driver.heldBytes.get();
  }

  @ParameterizedTest(name = "asked to keep {0} MiB")
  @CsvSource({"126, 128", "97, 128", "96, 96", "70, 96", "2, 32", "0, 0"})
  void aLargeGranuleStaysIfAPartOfItIsToBeKept(long asked, long kept) {
    driver.largeGranuleBytes = 32 * MIB;
    device.allocate(128 * MIB).close();
    device.trim(128 * MIB);
    assertThat(trimIdleTo(asked * MIB)).isEqualTo(kept * MIB);
  }

  @Test
  void aCallersTrimTakesThatGranuleToo() {
    driver.largeGranuleBytes = 32 * MIB;
    device.allocate(128 * MIB).close();
    device.trim(70 * MIB);
    assertThat(driver.heldBytes).hasValue(64 * MIB);
  }

  @Test
  void anExcessOfPartOfAStepDoesNotTakeAWholeOne() {
    try (Buffer _ = device.allocate(KIB)) {
      device.allocate(16 * MIB).close();
      assertThat(driver.heldBytes.get() % (2 * MIB)).isPositive();
      assertThat(trimIdleTo(8 * MIB)).isBetween(8 * MIB, 10 * MIB);
    }
  }
}
