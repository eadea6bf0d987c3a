package dev.sluice.core;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Holder;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Region;
import dev.sluice.Scope;
import dev.sluice.Subscription;
import dev.sluice.Transfer;
import dev.sluice.core.buffer.CoreBuffer;
import dev.sluice.core.sync.Operation;
import java.time.Duration;
import java.util.BitSet;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class SparseReservationTest {
  private static final Device HOST = Pool.HOST.device(0);
  private static final long GRANULE = PaperDriver.GRANULE;

  @ParameterizedTest
  @ValueSource(longs = {1, 2, 3})
  void onlyCommittedBytesCountAndCanBeUsed(long seed) {
    PaperDriver driver = new PaperDriver(true);
    Device device = driver.open();
    SplittableRandom random = new SplittableRandom(seed);
    int unit = 10_000;
    BitSet model = new BitSet();
    try (Scope scope = Scope.open("cache");
        Buffer cache = scope.take(device.reserve(200L * unit))) {
      for (int step = 0; step < 1000; step++) {
        int from = random.nextInt(200);
        int to = Math.min(200, from + 1 + random.nextInt(30));
        long offset = (long) from * unit;
        long bytes = (long) (to - from) * unit;
        try (Buffer part = cache.slice(offset, bytes)) {
          switch (random.nextInt(3)) {
            case 0 -> {
              part.commit(0, bytes);
              model.set(from, to);
            }
            case 1 -> {
              cache.decommit(offset, bytes);
              model.clear(from, to);
            }
            default -> {
              if (model.nextClearBit(from) >= to) {
                assertThat(PaperDriver.addressOf(part)).isPositive();
                part.fill((byte) 1);
              } else {
                assertThatThrownBy(() -> part.fill((byte) 1))
                    .isInstanceOf(IllegalStateException.class)
                    .hasMessageContaining("not committed");
              }
            }
          }
        }
        long granules =
            model.stream()
                .boxed()
                .flatMap(at -> Stream.of((long) at * unit, (at + 1L) * unit - 1))
                .map(at -> at / GRANULE)
                .distinct()
                .count();
        long live = (long) model.cardinality() * unit;
        assertThat(
                List.of(
                    device.stats().liveBytes(),
                    scope.liveBytes(),
                    device.stats().reservedBytes(),
                    driver.heldBytes.get()))
            .containsExactly(live, live, granules * GRANULE, granules * GRANULE);
      }
    }
    assertThat(
            List.of(
                driver.heldBytes.get(), device.stats().reservedBytes(), device.stats().liveBytes()))
        .containsOnly(0L);
  }

  @Test
  void aRefusedCommitChangesNothingAndOthersMakeRoom() {
    PaperDriver driver = new PaperDriver(true);
    Device device = driver.open();
    device.setLimit(8 * MIB);
    try (Scope scope = Scope.open("cache");
        Buffer cache = scope.take(device.reserve(GIB))) {
      device.allocate(8 * MIB).close();
      cache.commit(4 * MIB, MIB);
      assertThatThrownBy(() -> cache.commit(0, 9 * MIB))
          .hasMessageContaining("cannot allocate 8 MiB");
      scope.setLimit(2 * MIB);
      assertThatThrownBy(() -> cache.commit(0, 2 * MIB)).hasMessageContaining("the scope 'cache'");
      device.trim();
      assertThat(List.of(driver.heldBytes.get(), scope.liveBytes(), device.stats().liveBytes()))
          .containsOnly(MIB);
      scope.setLimit(GIB);
      try (Subscription _ = device.addReclaimer(_ -> cache.decommit(4 * MIB, MIB))) {
        cache.commit(8 * MIB, 8 * MIB);
      }
    }
  }

  @Test
  void everyKindOfAccessRefusesAGapButStridesMayStepOverOne() {
    try (Buffer cache = Pool.HOST.device(0).reserve(MIB);
        Buffer head = cache.slice(0, 20);
        Buffer other = Pool.HOST.device(0).allocateZeroed(20)) {
      cache.commit(0, 10);
      cache.commit(100_000, 10);
      for (Runnable access :
          List.<Runnable>of(
              () -> head.readArray(0, new byte[11]),
              () -> head.writeArray(0, new byte[11]),
              () -> head.copyTo(other),
              () -> other.copyTo(head),
              () -> head.copyToAsync(other),
              () -> other.copyToAsync(head),
              () -> other.copyRegionsTo(cache, List.of(new Region(0, 0, 10, 2, 10, 100_001))))) {
        assertThatThrownBy(access::run)
            .isInstanceOf(IllegalStateException.class)
            .hasMessageContaining("not committed");
      }
      other.copyRegionsTo(cache, List.of(new Region(0, 0, 10, 2, 10, 100_000)));
      assertThatThrownBy(() -> other.commit(0, 1))
          .isInstanceOf(UnsupportedOperationException.class);
      assertThatThrownBy(() -> head.commit(0, 21)).isInstanceOf(IndexOutOfBoundsException.class);
      assertThatThrownBy(() -> Pool.HOST.device(0).reserve(Long.MAX_VALUE))
          .isInstanceOf(OutOfPoolMemoryException.class);
      assertThatThrownBy(() -> Pool.DISK.device(0).reserve(1))
          .isInstanceOf(UnsupportedOperationException.class);
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aSlowCopyOutOfOnePageHoldsUpOnlyThatPage(boolean isBlocking) throws Exception {
    LateDriver driver = new LateDriver();
    CountDownLatch copying = new CountDownLatch(1);
    driver.onAttach = _ -> copying.countDown();
    byte[] bytes = Contents.random(1, MIB);
    try (Buffer cache = Pool.HOST.device(0).reserve(3 * MIB);
        Buffer page = cache.slice(0, MIB);
        Buffer target = driver.open().allocate(MIB);
        ExecutorService threads = Executors.newCachedThreadPool()) {
      cache.commit(0, 2 * MIB);
      page.writeArray(0, bytes);
      Future<?> copy;
      Future<?> decommit;
      try (var _ = driver.pause()) {
        copy =
            isBlocking
                ? threads.submit(() -> page.copyTo(target))
                : page.copyToAsync(target).toFuture();
        copying.await();
        decommit = threads.submit(() -> page.decommit(0, MIB));
        while (catchThrowable(() -> page.readArray(0, new byte[1])) == null) {
          Thread.onSpinWait();
        }
        cache.writeArray(MIB, bytes);
        cache.commit(2 * MIB, MIB);
        cache.decommit(MIB, MIB);
        assertThat(decommit).isNotDone();
      }
      copy.get();
      decommit.get();
      Contents.assertHolds(target, bytes);
    }
  }

  @Test
  void pagesThatADecommitCouldNotGiveBackGoAtTheNextTrim() {
    LateDriver driver = LateDriver.registering();
    Device gpu = driver.open();
    HOST.trim();
    long before = HOST.stats().reservedBytes();
    try (Buffer cache = HOST.reserve(GIB);
        Buffer all = cache.slice(0, 8 * MIB);
        Buffer page = cache.slice(0, MIB);
        Buffer target = gpu.allocate(8 * MIB);
        Buffer slot = target.slice(0, MIB)) {
      all.commit(0, 8 * MIB);
      all.copyTo(target);
      Transfer slow;
      try (var _ = driver.pause()) {
        slow = page.copyToAsync(slot);
        ((Operation) slow).awaitSubmission();
        cache.decommit(MIB, 7 * MIB);
      }
      slow.await();
      HOST.trim();
      assertThat(HOST.stats().reservedBytes() - before).isEqualTo(MIB);
    }
    assertThat(HOST.stats().reservedBytes()).isEqualTo(before);
  }

  @Test
  void aDecommitWaitsForAnAccessThatHasBegun() throws Exception {
    Device device = new PaperDriver(true).open();
    try (Buffer cache = device.reserve(MIB)) {
      cache.commit(0, MIB);
      Thread decommit;
      try (var _ = CoreBuffer.of(cache).claim(0, 1)) {
        decommit = Thread.ofPlatform().start(() -> cache.decommit(0, MIB));
        assertThat(decommit.join(Duration.ofMillis(50))).isFalse();
      }
      decommit.join();
      assertThat(device.stats().reservedBytes()).isZero();
    }
  }

  @Test
  void aCommitThatTheDriverRefusesIsNotReserved() {
    PaperDriver driver = new PaperDriver(true);
    Device device = driver.open();
    driver.availableBytes = MIB;
    try (Scope scope = Scope.open("cache")) {
      Buffer cache = scope.take(device.reserve(GIB));
      assertThatThrownBy(() -> cache.commit(0, 2 * MIB))
          .isInstanceOf(OutOfPoolMemoryException.class);
      cache.commit(0, MIB);
      assertThat(device.stats().reservedBytes()).isEqualTo(MIB);
      assertThat(scope.stats().peakLiveBytes()).isEqualTo(MIB);
    }
  }

  @Test
  void aCopyThatStepsOverGapsLocksNoUncommittedPage() {
    LateDriver late = LateDriver.registering();
    Device gpu = late.open();
    try (Buffer cache = HOST.reserve(GIB);
        Buffer target = gpu.allocate(8 * MIB)) {
      for (int layer = 0; layer < 8; layer++) {
        cache.commit(layer * 8L * MIB, MIB);
      }
      cache.copyRegionsTo(target, List.of(new Region(0, 0, MIB, 8, 8 * MIB, MIB)));
      assertThat(late.registeredBytes.get()).isLessThanOrEqualTo(8 * MIB);
    }
  }

  @Test
  void aRefusedCommitIsInNoPeak() {
    Device device = new PaperDriver(true).open();
    device.setLimit(64 * MIB);
    try (Scope scope = Scope.open("cache")) {
      Buffer cache = scope.take(device.reserve(GIB));
      cache.commit(0, MIB);
      assertThatThrownBy(() -> cache.commit(0, GIB)).isInstanceOf(OutOfPoolMemoryException.class);
      assertThat(scope.stats().peakLiveBytes()).isEqualTo(MIB);
    }
  }

  @Test
  void aRefusedCommitIsNoHolder() {
    Device device = new PaperDriver(true).open();
    try (Scope scope = Scope.open("cache")) {
      scope.setLimit(2 * MIB);
      Buffer cache = scope.take(device.reserve(GIB));
      cache.commit(0, MIB);
      assertThat(
              catchThrowableOfType(OutOfPoolMemoryException.class, () -> cache.commit(0, GIB))
                  .diagnosis()
                  .orElseThrow()
                  .holders())
          .containsExactly(new Holder("cache", "", MIB, 1));
    }
  }
}
