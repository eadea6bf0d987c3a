package dev.sluice.core;

import static dev.sluice.internal.Sizes.MIB;
import static dev.sluice.internal.Sizes.alignUp;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Pool;
import dev.sluice.Region;
import dev.sluice.Staging;
import dev.sluice.Transfer;
import dev.sluice.core.sync.Operation;
import dev.sluice.spi.DeviceInfo;
import java.lang.foreign.Arena;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What waits for what, on a device that does nothing until it must. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class HazardsTest {
  private static final Device HOST = Pool.HOST.device(0);
  private static final byte[] BYTES = Contents.random(1, 100_000);

  private final LateDriver driver = new LateDriver();
  private final Device gpu = driver.open();

  @AfterEach
  void nothingIsLeftInTheDriver() {
    Books.assertEmpty(gpu);
    assertThat(driver.openChunks).hasValue(0);
    assertThat(driver.openFences).hasValue(0);
  }

  @Test
  void aClosedBlockIsPendingUntilItsTransferEnds() {
    try (Buffer target = gpu.allocate(BYTES.length)) {
      Buffer source = Contents.holding(gpu, BYTES);
      Transfer transfer;
      try (var _ = driver.pause()) {
        transfer = source.copyToAsync(target);
        source.close();
        assertThat(transfer.isDone()).isFalse();
        assertThat(gpu.stats().liveBytes()).isEqualTo(BYTES.length);
        assertThat(gpu.stats().pendingBytes()).isEqualTo(alignUp(BYTES.length, 256));
      }
      transfer.await();
      assertThat(gpu.stats().pendingBytes()).isZero();
      Contents.assertHolds(target, BYTES);
    }
  }

  @Test
  void aChainOnOneDeviceWaitsOnTheDevice() throws InterruptedException {
    try (Buffer a = Contents.holding(HOST, BYTES);
        Buffer c = HOST.allocate(BYTES.length)) {
      try (var _ = driver.pause();
          Buffer b = gpu.allocate(BYTES.length)) {
        a.copyToAsync(b);
        b.copyToAsync(c);
        while (driver.deviceSideWaits.get() == 0) {
          Thread.sleep(1);
        }
      }
      Contents.assertHolds(c, BYTES);
    }
  }

  @Test
  void disjointSlicesAndReadersDoNotWait() {
    try (Buffer host = Contents.holding(HOST, BYTES);
        Buffer half = host.slice(0, 50_000);
        Buffer target = gpu.allocate(50_000);
        var _ = driver.pause()) {
      Transfer stuck = half.copyToAsync(target);
      host.writeArray(50_000, new byte[50_000]);
      half.readArray(0, new byte[50_000]);
      half.leaseForReading().close();
      assertThat(stuck.isDone()).isFalse();
    }
  }

  @Test
  void anAllocationAtTheLimitWaitsForPendingBlocks() {
    gpu.setLimit(2 * MIB);
    try (Buffer host = HOST.allocate(2 * MIB)) {
      for (int i = 0; i < 50; i++) {
        try (Buffer buffer = gpu.allocate(2 * MIB)) {
          host.copyToAsync(buffer);
        }
      }
    }
    assertThat(gpu.stats().peakReservedBytes()).isEqualTo(2 * MIB);
  }

  @Test
  void aFailureReachesWhateverReadsItsResult() {
    try (Buffer a = Contents.holding(HOST, BYTES);
        Buffer b = gpu.allocate(BYTES.length);
        Buffer c = HOST.allocate(BYTES.length);
        Buffer d = HOST.allocate(BYTES.length)) {
      driver.copiesUntilFailure.set(0);
      a.copyToAsync(b);
      b.copyToAsync(c);
      assertThatThrownBy(c.copyToAsync(d)::await)
          .isInstanceOf(DeviceException.class)
          .hasMessageContaining("COPY_FAILED");
      assertThatThrownBy(() -> b.readArray(0, new byte[1])).hasMessageContaining("COPY_FAILED");
      assertThatThrownBy(c::lease).hasMessageContaining("COPY_FAILED");
      a.copyTo(b);
      b.copyToAsync(c);
      Contents.assertHolds(c, BYTES);
    }
  }

  @Test
  void wrappedMemoryIsReleasedOnceAfterItsLastTransfer() {
    AtomicInteger releases = new AtomicInteger();
    try (Buffer target = gpu.allocate(4096)) {
      Transfer transfer;
      try (var _ = driver.pause()) {
        Buffer wrapped = Buffer.wrap(Arena.ofAuto().allocate(4096), releases::incrementAndGet);
        transfer = wrapped.copyToAsync(target);
        wrapped.close();
        wrapped.close();
        assertThat(releases).hasValue(0);
      }
      transfer.await();
      assertThat(releases).hasValue(1);
    }
  }

  @Test
  void anInterruptedThreadStillWaitsAndKeepsItsStatus() {
    try (Buffer a = Contents.holding(HOST, BYTES);
        Buffer b = gpu.allocate(BYTES.length)) {
      Thread.currentThread().interrupt();
      a.copyToAsync(b, Staging.FORCE);
      Contents.assertHolds(b, BYTES);
      assertThat(Thread.interrupted()).isTrue();
    }
  }

  @Test
  void thousandsOfTransfersInFlightTakeAFewThreads() {
    int threads = Thread.activeCount();
    try (Buffer a = Contents.holding(HOST, BYTES);
        Buffer b = gpu.allocate(BYTES.length)) {
      try (var _ = driver.pause()) {
        for (int at = 0; at < BYTES.length; at += 10) {
          try (Buffer from = a.slice(at, 10);
              Buffer to = b.slice(at, 10)) {
            from.copyToAsync(to);
          }
        }
        assertThat(Thread.activeCount() - threads).isLessThan(12);
      }
      Contents.assertHolds(b, BYTES);
    }
  }

  @ParameterizedTest(name = "seed {0}")
  @ValueSource(longs = {1, 2, 3, 4})
  void randomCopiesWithNoWaitsMatchAPlainModel(long seed) {
    int size = 4096;
    SplittableRandom random = new SplittableRandom(seed);
    Device other = new LateDriver(DeviceInfo.HostAccess.NONE).open();
    List<Buffer> buffers = new ArrayList<>();
    List<byte[]> model = new ArrayList<>();
    for (Device device : List.of(HOST, HOST, gpu, gpu, other)) {
      model.add(Contents.random(random.nextLong(), size));
      buffers.add(Contents.holding(device, model.getLast()));
    }
    for (int step = 0; step < 3000; step++) {
      int a = random.nextInt(buffers.size());
      int b = random.nextInt(buffers.size());
      int length = random.nextInt(size / 2);
      int from = random.nextInt(size - length);
      int to = random.nextInt(size - length);
      try (Buffer source = buffers.get(a).slice(from, length);
          Buffer target = buffers.get(b).slice(to, length)) {
        switch (random.nextInt(20)) {
          case 0 -> {
            Contents.assertHolds(source, Arrays.copyOfRange(model.get(a), from, from + length));
            continue;
          }
          case 1 -> {
            target.fill((byte) step);
            Arrays.fill(model.get(b), to, to + length, (byte) step);
            continue;
          }
          case 2, 3 -> {
            byte[] fresh = Contents.random(step, length);
            target.writeArray(0, fresh);
            System.arraycopy(fresh, 0, model.get(b), to, length);
            continue;
          }
          case 4 -> source.copyTo(target);
          case 5 -> source.copyToAsync(target, Staging.FORCE);
          default -> source.copyToAsync(target);
        }
        System.arraycopy(model.get(a), from, model.get(b), to, length);
      }
    }
    for (int i = 0; i < buffers.size(); i++) {
      Contents.assertHolds(buffers.get(i), model.get(i));
      buffers.get(i).close();
    }
  }

  @Test
  void blockingCopiesOnTheHostWaitForADownload() {
    try (Buffer source = Contents.holding(gpu, BYTES);
        Buffer between = HOST.allocate(BYTES.length);
        Buffer target = HOST.allocate(BYTES.length)) {
      List<Region> all = List.of(Region.of(0, 0, BYTES.length));
      for (Runnable copy :
          List.<Runnable>of(
              () -> between.copyTo(target), () -> between.copyRegionsTo(target, all))) {
        between.fill((byte) 0);
        driver.pauseBriefly();
        source.copyToAsync(between);
        copy.run();
        Contents.assertHolds(target, BYTES);
      }
      source.routeTo(between);
      source.copyRegionsTo(between, all);
    }
  }

  @Test
  void aTransferWithAFailedInputWritesNothingAndEndsOnlyAfterWhatItWaitedFor() {
    try (Buffer shared = Contents.holding(gpu, BYTES);
        Buffer spoiled = HOST.allocate(BYTES.length);
        Buffer early = gpu.allocate(BYTES.length);
        Buffer late = gpu.allocate(BYTES.length)) {
      spoiled.fill((byte) 0);
      driver.copiesUntilFailure.set(0);
      Operation.of(shared.copyToAsync(spoiled)).awaitEnd();
      Transfer doomed;
      Transfer follower;
      try (var _ = driver.pause()) {
        shared.copyToAsync(early);
        doomed = spoiled.copyToAsync(shared);
        follower = shared.copyToAsync(late);
        assertThat(doomed.await(Duration.ofMillis(50))).isFalse();
      }
      assertThatThrownBy(() -> follower.await(Duration.ofMinutes(1)))
          .message()
          .containsOnlyOnce("the work that wrote these bytes failed")
          .endsWith("COPY_FAILED");
      assertThatThrownBy(doomed::await).hasMessageEndingWith("COPY_FAILED");
      Contents.assertHolds(shared, BYTES);
      Contents.assertHolds(early, BYTES);
    }
  }

  @Test
  void aCopyThatFallsBackToStagingStillWaitsForItsInput() {
    try (Buffer source = Contents.holding(gpu, BYTES);
        Buffer between = gpu.allocate(BYTES.length);
        Buffer target = HOST.allocate(BYTES.length)) {
      gpu.trim();
      driver.attachFailure = new DeviceException("IMPORT_REFUSED");
      try (var _ = driver.pause()) {
        source.copyToAsync(between);
        assertThat(between.copyToAsync(target).await(Duration.ofMillis(50))).isFalse();
        assertThat(gpu.stats().stagingBytes()).as("staging has begun").isZero();
      }
      Contents.assertHolds(target, BYTES);
    }
  }
}
