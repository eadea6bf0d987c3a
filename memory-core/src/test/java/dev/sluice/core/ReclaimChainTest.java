package dev.sluice.core;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Pressure;
import dev.sluice.Scope;
import dev.sluice.Sluice;
import dev.sluice.Subscription;
import dev.sluice.WorkQueue;
import dev.sluice.testkit.FakeGpu;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** What happens between a refusal and an exception, and ahead of either. */
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class ReclaimChainTest {
  private static void eventually(BooleanSupplier condition) {
    while (!condition.getAsBoolean()) {
      LockSupport.parkNanos(5_000_000);
    }
  }

  @Test
  void reclaimersAreAskedWhenTheDriverRefusesAndMayThrowOrAllocate() {
    PaperDriver driver = new PaperDriver(true);
    Device device = driver.open();
    driver.availableBytes = 10 * MIB;
    Buffer cached = device.allocate(8 * MIB);
    AtomicLong wanted = new AtomicLong();
    try (Subscription _ = device.addReclaimer(_ -> device.allocate(9 * MIB).close());
        Subscription _ =
            device.addReclaimer(
                bytes -> {
                  wanted.set(bytes);
                  cached.close();
                })) {
      device.allocate(6 * MIB).close();
    }
    assertThat(wanted).hasValue(6 * MIB);
    assertThatThrownBy(() -> device.allocate(11 * MIB)).message().doesNotContain("reclaimers");
  }

  @Test
  void chunksAreRepackedThroughTheHostWhenThereIsNoRoomBesideThem() {
    Device device = new LateDriver().open();
    byte[] bytes = Contents.random(1, 5 * MIB);
    try (Buffer survivor = Contents.holding(device, bytes)) {
      assertThat(device.stats().reservedBytes()).isEqualTo(20 * MIB);
      device.setLimit(21 * MIB);
      try (Buffer _ = device.allocate(16 * MIB)) {
        assertThat(survivor.isSpilled()).isFalse();
        Contents.assertHolds(survivor, bytes);
      }
    }
    Books.assertEmpty(device);
  }

  @Test
  void compactionAndTrimmingStopAtTheirBounds() {
    LateDriver driver = new LateDriver();
    Device device = driver.open();
    List<Buffer> all = Stream.generate(() -> device.allocate(MIB)).limit(64).toList();
    IntStream.range(0, 32).forEach(i -> all.get(2 * i).close());
    int copies = driver.copiesUntilFailure.get();
    device.compact(4 * MIB);
    assertThat(copies - driver.copiesUntilFailure.get()).isEqualTo(4);
    all.forEach(Buffer::close);
    device.trim(30 * MIB);
    assertThat(device.stats().reservedBytes()).isEqualTo(20 * MIB);
  }

  @Test
  void trimReturnsThePagesBetweenLiveBlocksOnTheHost() {
    Device host = Pool.HOST.device(0);
    host.trim();
    long before = host.stats().reservedBytes();
    List<Buffer> all = Stream.generate(() -> host.allocate(16 * KIB)).limit(512).toList();
    IntStream.range(0, 256).forEach(i -> all.get(2 * i).close());
    host.trim();
    assertThat(host.stats().reservedBytes() - before).isLessThanOrEqualTo(5 * MIB);
    all.forEach(Buffer::close);
  }

  @Test
  void idleMemoryGoesBackWhileASizeInUseNeedsNoDriverCall() {
    System.setProperty("sluice.idle.time", "1s");
    Device device = new PaperDriver(true).open();
    System.clearProperty("sluice.idle.time");
    device.allocate(500 * MIB).close();
    device.allocate(8 * MIB).close();
    long calls = device.stats().driverAllocations();
    eventually(
        () -> {
          device.allocate(8 * MIB).close();
          return device.stats().reservedBytes() <= 26 * MIB;
        });
    assertThat(device.stats().driverAllocations()).isEqualTo(calls);
    eventually(() -> device.stats().reservedBytes() == 0);
  }

  @Test
  void aFullFragmentedDeviceCompactsByItselfAndTellsItsListeners() {
    Device device = new PaperDriver(false).open();
    device.setLimit(100 * MIB);
    List<Pressure> heard = new CopyOnWriteArrayList<>();
    try (Subscription _ = device.onPressure(heard::add)) {
      List<Buffer> all = Stream.generate(() -> device.allocate(MIB)).limit(96).toList();
      eventually(() -> heard.size() == 1);
      assertThatThrownBy(() -> device.allocate(50 * MIB))
          .isInstanceOf(OutOfPoolMemoryException.class);
      eventually(() -> heard.size() == 3);
      IntStream.range(0, 48).forEach(i -> all.get(2 * i).close());
      eventually(() -> heard.size() == 4 && device.stats().reservedBytes() <= 56 * MIB);
      all.forEach(Buffer::close);
    }
    assertThat(heard)
        .containsExactly(Pressure.HIGH, Pressure.CRITICAL, Pressure.HIGH, Pressure.NORMAL);
  }

  @Test
  void aCollectionIsPromptedEarlyOnlyWhereBuffersHaveLeaked() throws InterruptedException {
    Device device = new PaperDriver(true).open();
    device.setLimit(100 * MIB);
    AtomicLong asked = new AtomicLong();
    try (Buffer _ = device.allocate(82 * MIB);
        Subscription _ = device.addReclaimer(asked::set)) {
      Thread.sleep(600);
      assertThat(asked).hasValue(0);
      device.allocate(MIB);
      Sluice.findLeaks();
      eventually(() -> asked.get() > 0);
      device.allocate(MIB);
      eventually(() -> device.stats().leaks() == 2);
    }
  }

  @Test
  void theLimitComesFromItsSettingAndTheErrorNamesIt() {
    System.setProperty("sluice.cuda.limit", "25%");
    Device device = new PaperDriver(true).open();
    System.clearProperty("sluice.cuda.limit");
    assertThat(device.stats().limitBytes()).isEqualTo(2 * GIB);
    assertThatThrownBy(() -> device.allocate(3 * GIB)).hasMessageContaining("sluice.cuda.limit");
  }

  @Test
  void tryAllocateGivesBackIdleMemoryButTakesNoDearStep() {
    Device device = new LateDriver().open();
    device.setLimit(16 * MIB);
    device.allocate(10 * MIB).close();
    AtomicLong asked = new AtomicLong();
    try (Buffer resident = device.tryAllocate(14 * MIB).orElseThrow().allowSpilling();
        Subscription _ = device.addReclaimer(asked::set);
        Scope scope = Scope.open("scope");
        WorkQueue queue = device.createQueue()) {
      assertThat(
              List.of(
                  device.tryAllocate(4 * MIB),
                  device.tryAllocate(Long.MAX_VALUE),
                  scope.tryAllocate(device, 4 * MIB),
                  queue.tryAllocate(4 * MIB)))
          .allMatch(Optional::isEmpty);
      assertThat(asked).hasValue(0);
      assertThat(resident.isSpilled()).isFalse();
      scope.setLimit(MIB);
      assertThat(scope.tryAllocate(device, MIB)).isPresent();
      assertThat(scope.tryAllocate(device, 1)).isEmpty();
    }
  }

  @Test
  void aHugeChunkThatFewBlocksHoldOnToIsReplacedIfTheBudgetAllows() {
    Device device = new LateDriver().open();
    device.allocate(32 * MIB).close();
    byte[] bytes = Contents.random(1, MIB);
    try (Buffer first = Contents.holding(device, bytes);
        Buffer second = Contents.holding(device, bytes)) {
      device.compact(MIB);
      assertThat(device.stats().reservedBytes()).isGreaterThanOrEqualTo(32 * MIB);
      device.compact();
      assertThat(device.stats().reservedBytes()).isEqualTo(2 * MIB);
      Contents.assertHolds(first, bytes);
      Contents.assertHolds(second, bytes);
    }
    Books.assertEmpty(device);
  }

  @Test
  void blocksSlideTogetherWhereNoHoleFitsOneOrFreesAGranule() {
    try (FakeGpu gpu = FakeGpu.open(8 * MIB)) {
      Device device = gpu.device();
      try (Scope scope = Scope.open("blocks")) {
        List<Buffer> blocks = new ArrayList<>();
        try (Scope gaps = scope.child("gaps")) {
          // Each gap lies across the edge between two granules of 64 KiB.
          for (int i = 0; i < 31; i++) {
            blocks.add(
                scope.take(
                    Contents.holding(device, Contents.random(i, i == 0 ? 208 * KIB : 160 * KIB))));
            gaps.allocate(device, 96 * KIB);
          }
        }
        scope.allocate(device, 2 * MIB);
        for (int i = 0; i < blocks.size(); i++) {
          assertThat(blocks.get(i).isSpilled()).isFalse();
          Contents.assertHolds(blocks.get(i), Contents.random(i, i == 0 ? 208 * KIB : 160 * KIB));
        }
      }
      Books.assertEmpty(device);
    }
  }

  @Test
  void pendingBlocksComeBeforeReclaimersAndWhatThoseCloseBeforeSpilling() {
    LateDriver driver = new LateDriver();
    Device device = driver.open();
    device.setLimit(8 * MIB);
    List<Buffer> cache = new ArrayList<>();
    AtomicLong calls = new AtomicLong();
    Runnable closeUnderATransfer =
        () -> {
          try (Buffer buffer = cache.removeLast();
              Buffer target = Pool.HOST.allocate(buffer.size())) {
            driver.pauseBriefly();
            buffer.copyToAsync(target);
          }
        };
    try (Buffer spillable = device.allocate(4 * MIB).allowSpilling();
        Subscription _ =
            device.addReclaimer(
                _ -> {
                  calls.incrementAndGet();
                  closeUnderATransfer.run();
                })) {
      cache.add(device.allocate(4 * MIB));
      closeUnderATransfer.run();
      cache.add(device.allocate(4 * MIB));
      assertThat(calls).hasValue(0);
      device.allocate(4 * MIB).close();
      assertThat(calls).hasValue(1);
      assertThat(spillable.isSpilled()).isFalse();
    }
  }

  @Test
  void whereBuffersHaveLeakedACollectionComesBeforeSpilling() {
    Device device = new LateDriver().open();
    device.setLimit(8 * MIB);
    device.allocate(MIB);
    Sluice.findLeaks();
    try (Buffer spillable = device.allocate(4 * MIB).allowSpilling()) {
      device.allocate(4 * MIB);
      device.allocate(4 * MIB).close();
      assertThat(spillable.isSpilled()).isFalse();
    }
  }
}
