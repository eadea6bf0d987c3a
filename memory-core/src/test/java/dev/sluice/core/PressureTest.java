package dev.sluice.core;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.core.heap.Stripe;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Limits, refusals, trimming and compaction, on one growing range and on chunks. */
class PressureTest {
  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aWarmAllocationMakesNoDriverCall(boolean oneRange) {
    PaperDriver driver = new PaperDriver(oneRange);
    Device device = driver.open();
    Runnable round =
        () -> {
          for (long size = 1; size <= 64 * MIB; size *= 4) {
            device.allocate(size).close();
          }
        };
    for (int warmUp = 0; warmUp < 4; warmUp++) {
      round.run();
    }
    long calls = driver.calls.get();
    for (int i = 0; i < 1000; i++) {
      round.run();
    }
    assertThat(driver.calls).hasValue(calls);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void theLimitCanBeFilledExactlyAndItsErrorSaysWhatToDo(boolean oneRange) {
    Device device = new PaperDriver(oneRange).open();
    device.setLimit(MIB);
    device.allocate(100).close();
    try (Buffer _ = device.allocate(MIB)) {
      assertThatThrownBy(() -> device.allocate(1000))
          .isInstanceOf(OutOfPoolMemoryException.class)
          .hasMessageContainingAll(
              "paper:0", "1000 bytes", "Live 1 MiB", "limit 1 MiB", "setLimit");
      assertThat(device.stats().peakReservedBytes()).isEqualTo(MIB);
      device.setLimit(2 * MIB);
      device.allocate(1000).close();
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aDriversRefusalLeavesTheBooksAsTheyWere(boolean oneRange) {
    PaperDriver driver = new PaperDriver(oneRange);
    Device device = driver.open();
    driver.availableBytes = 9 * MIB;
    try (Buffer _ = device.allocate(4 * MIB)) {
      assertThatThrownBy(() -> device.allocate(6 * MIB))
          .isInstanceOf(OutOfPoolMemoryException.class)
          .hasMessageContainingAll("DRIVER_OUT_OF_MEMORY", "6 MiB");
      assertThat(device.stats().liveBytes()).isEqualTo(4 * MIB);
      assertThat(device.stats().reservedBytes()).isEqualTo(driver.heldBytes.get());
      device.allocate(4 * MIB).close();
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void smallSurvivorsDoNotBlockALargeRequest(boolean oneRange) {
    Device device = new PaperDriver(oneRange).open();
    device.setLimit(100 * MIB);
    Scope survivors = Scope.open("survivors");
    for (int round = 0; round < 20; round++) {
      device.allocate(60 * MIB).close();
      for (int i = 0; i < 3; i++) {
        survivors.allocate(device, 100_000);
      }
    }
    assertThat(device.stats().liveBytes()).isEqualTo(6_000_000);
    assertThat(device.stats().peakReservedBytes()).isLessThanOrEqualTo(100 * MIB);
    survivors.close();
  }

  @Test
  void loweringTheLimitGivesIdleMemoryBack() {
    PaperDriver driver = new PaperDriver(true);
    Device device = driver.open();
    try (Buffer _ = device.allocate(MIB)) {
      device.allocate(100 * MIB).close();
      device.setLimit(10 * MIB);
      assertThat(driver.heldBytes).hasValue(10 * MIB);
    }
  }

  @Test
  void compactionKeepsEveryByteAndLeavesLeasedBlocksInPlace() {
    Device host = Pool.HOST.device(0);
    for (Device device : List.of(host, new LateDriver().open())) {
      List<Buffer> all = new ArrayList<>();
      for (int i = 0; i < 2000; i++) {
        all.add(Contents.holding(device, Contents.random(i, 16 * KIB)));
      }
      for (int i = 0; i < all.size(); i++) {
        if (i % 4 != 3) {
          all.get(i).close();
        }
      }
      try (Lease lease = all.getLast().lease()) {
        long address = device == host ? lease.segment().address() : 0;
        device.compact();
        if (device == host) {
          try (Lease again = all.getLast().lease()) {
            assertThat(again.segment().address()).isEqualTo(address);
          }
        }
      }
      assertThat(device.stats().reservedBytes()).isLessThan(14 * MIB);
      for (int i = 3; i < all.size(); i += 4) {
        Contents.assertHolds(all.get(i), Contents.random(i, 16 * KIB));
        all.get(i).close();
      }
    }
  }

  @Test
  void aFailedMoveLeavesTheBlockWhole() {
    LateDriver driver = new LateDriver();
    Device device = driver.open();
    byte[] bytes = Contents.random(1, 100_000);
    Buffer hole = device.allocate(bytes.length);
    try (Buffer survivor = Contents.holding(device, bytes)) {
      hole.close();
      driver.copiesUntilFailure.set(0);
      assertThatThrownBy(device::compact).hasMessageContaining("COPY_FAILED");
      Contents.assertHolds(survivor, bytes);
    }
    device.trim();
    assertThat(driver.openChunks).hasValue(0);
  }

  @Test
  void cachesStayBoundedAsThreadsComeAndGo() throws InterruptedException {
    Device device = new PaperDriver(true).open();
    for (int i = 0; i < 2000; i++) {
      long size = 1000L * (1 + i);
      Thread.ofVirtual().start(() -> device.allocate(size).close()).join();
    }
    assertThat(device.stats().peakLiveBytes()).isEqualTo(2_000_000);
    assertThat(device.stats().peakReservedBytes()).isLessThanOrEqualTo(4 * MIB);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void idleMemoryGoesBackWhenTheDriverRefuses(boolean oneRange) {
    PaperDriver driver = new PaperDriver(oneRange);
    Device device = driver.open();
    Buffer large = device.allocate(4 * MIB);
    try (Buffer _ = device.allocate(MIB)) {
      try (Scope small = Scope.open("small")) {
        IntStream.range(0, 32).forEach(_ -> small.allocate(device, 64 * KIB));
      }
      driver.availableBytes = driver.heldBytes.get() + 3 * MIB;
      device.tryAllocate(4 * MIB).orElseThrow().close();
    }
    large.close();
    Books.assertEmpty(device);
  }

  @Test
  void memoryThatTheDriverWillNotTakeBackStaysInUse() {
    PaperDriver driver = new PaperDriver(true);
    Device device = driver.open();
    try (Buffer _ = device.allocate(MIB)) {
      device.allocate(20 * MIB).close();
      driver.refusesDecommit = true;
      device.trim();
      long calls = driver.calls.get();
      device.allocate(20 * MIB).close();
      assertThat(driver.calls).hasValue(calls);
      assertThat(device.stats().reservedBytes()).isEqualTo(driver.heldBytes.get());
    }
  }

  @Test
  void theCachesServeALargeBlockAgainAndMoreSmallOnesThanAStripeHolds() {
    Device device = new PaperDriver(true).open();
    Runnable round =
        () -> {
          device.allocate(MIB).close();
          Stream.generate(() -> device.allocate(16 * KIB))
              .limit(2 * Stripe.DEPTH)
              .toList()
              .forEach(Buffer::close);
        };
    round.run();
    round.run();
    long misses = device.stats().cacheMisses();
    round.run();
    assertThat(device.stats().cacheMisses()).isEqualTo(misses);
  }
}
