package dev.sluice.core;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Fence;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.Transfer;
import dev.sluice.core.alloc.Allocators;
import dev.sluice.core.reclaim.Spiller;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class SpillTest {
  private static final Device HOST = Pool.HOST.device(0);
  private static final Device DISK = Pool.DISK.device(0);

  private final LateDriver driver = new LateDriver();
  private final Device gpu = driver.open();
  private final Scope scope = Scope.open("test");
  private final long hostLive = HOST.stats().liveBytes();

  @AfterEach
  void nothingIsLeft() {
    scope.close();
    HOST.setLimit(Long.MAX_VALUE);
    List.of(gpu, HOST, DISK).forEach(Device::trim);
    assertThat(driver.openChunks).hasValue(0);
    Books.assertEmpty(gpu);
    assertThat(Spiller.of(Allocators.of(HOST)).candidates.isEmpty()).isTrue();
    assertThat(HOST.stats().liveBytes()).isEqualTo(hostLive);
    assertThat(DISK.stats().liveBytes() + DISK.stats().mappedBytes()).isZero();
  }

  private List<Buffer> spillables(int count) {
    return IntStream.range(0, count)
        .mapToObj(i -> scope.take(Contents.holding(gpu, Contents.random(i, MIB))).allowSpilling())
        .toList();
  }

  @Test
  void theLeastRecentlyUsedGoesAndACopyReadsItWhereItLies() {
    gpu.setLimit(3 * MIB);
    List<Buffer> buffers = spillables(3);
    buffers.get(0).readArray(0, new byte[1]);
    scope.allocate(gpu, MIB);
    assertThat(buffers).extracting(Buffer::isSpilled).containsExactly(false, true, false);
    assertThat(gpu.stats().spilledBytes()).isEqualTo(MIB);
    assertThat(gpu.stats().liveBytes()).isEqualTo(3 * MIB);

    Contents.assertHolds(scope.take(buffers.get(1).copyToNew(HOST)), Contents.random(1, MIB));
    assertThat(buffers.get(1).isSpilled()).isTrue();
    buffers.get(1).prefetch().await();
    assertThat(buffers).extracting(Buffer::isSpilled).containsExactly(false, false, true);
    Contents.assertHolds(buffers.get(1), Contents.random(1, MIB));
  }

  @Test
  void leasedAndOrdinaryBuffersStay() {
    gpu.setLimit(2 * MIB);
    scope.allocate(gpu, MIB);
    try (Lease _ = spillables(1).getFirst().lease()) {
      assertThatThrownBy(() -> gpu.allocate(MIB)).isInstanceOf(OutOfPoolMemoryException.class);
    }
    scope.allocate(gpu, MIB);
  }

  @Test
  void aFullHostPassesItsGuestsToTheDisk() {
    gpu.setLimit(2 * MIB);
    HOST.setLimit(hostLive + 3 * MIB);
    List<Buffer> buffers = spillables(10);
    assertThat(DISK.stats().liveBytes()).isGreaterThanOrEqualTo(5 * MIB);
    for (int i : new int[] {3, 9, 0, 7, 1, 8, 2, 6, 4, 5}) {
      buffers.get(i).lease().close();
      Contents.assertHolds(buffers.get(i), Contents.random(i, MIB));
    }
  }

  @Test
  void anUnchangedBlockLeavesAgainWithNoCopyAndAChangedOneKeepsItsChange() {
    gpu.setLimit(MIB);
    List<Buffer> buffers = spillables(2);
    buffers.get(0).leaseForReading().close();
    int copies = driver.copiesUntilFailure.get();
    buffers.get(1).leaseForReading().close();
    assertThat(copies - driver.copiesUntilFailure.get()).as("one upload, no download").isEqualTo(1);

    buffers.get(1).fill((byte) 0);
    buffers.get(0).leaseForReading().close();
    Contents.assertHolds(buffers.get(1), new byte[(int) MIB]);
  }

  @Test
  void weightsFromAFileAreDroppedAndReadAgain(@TempDir Path folder) throws IOException {
    byte[] bytes = Contents.random(1, MIB);
    Path path = Files.write(folder.resolve("weights"), bytes);
    gpu.setLimit(MIB);
    Buffer weights = scope.allocate(gpu, MIB).allowSpilling();
    try (Buffer file = Buffer.map(path)) {
      file.copyToAsync(weights);
    }
    gpu.allocate(MIB).close();
    assertThat(weights.isSpilled()).isTrue();
    assertThat(weights.isReadOnly()).isFalse();
    assertThat(HOST.stats().liveBytes()).isEqualTo(hostLive);
    Contents.assertHolds(weights, bytes);

    weights.writeArray(0, new byte[] {(byte) ~bytes[0]});
    assertThat(Files.readAllBytes(path)).isEqualTo(bytes);
    bytes[0] = (byte) ~bytes[0];
    gpu.allocate(MIB).close();
    Contents.assertHolds(weights, bytes);
  }

  @Test
  void aFailedSpillOrRestoreLosesNothing() {
    gpu.setLimit(MIB);
    Buffer buffer = spillables(1).getFirst();
    driver.copiesUntilFailure.set(0);
    assertThatThrownBy(() -> gpu.allocate(MIB))
        .isInstanceOf(OutOfPoolMemoryException.class)
        .hasMessageContaining("COPY_FAILED");
    gpu.allocate(MIB).close();
    driver.copiesUntilFailure.set(0);
    assertThatThrownBy(buffer::lease).hasMessageContaining("COPY_FAILED");
    buffer.lease().close();
    Contents.assertHolds(buffer, Contents.random(0, MIB));
  }

  @Test
  void aSpilledBlockThatIsClosedOutlivesItsTransfer() {
    gpu.setLimit(MIB);
    Buffer source = spillables(1).getFirst();
    Buffer target = scope.allocate(gpu, MIB);
    try (var _ = driver.pause()) {
      source.copyToAsync(target);
      source.close();
      assertThat(HOST.stats().liveBytes()).isEqualTo(hostLive + MIB);
    }
    Contents.assertHolds(target, Contents.random(0, MIB));
  }

  @Test
  void threadsThatWriteLeaseAndCopyLoseNothing() throws Exception {
    int size = 200_000;
    gpu.setLimit(3 * MIB);
    HOST.setLimit(hostLive + 4 * MIB);
    List<Future<?>> workers = new ArrayList<>();
    Buffer shared = scope.take(Contents.holding(gpu, Contents.random(0, size))).allowSpilling();
    try (ExecutorService threads = Executors.newFixedThreadPool(4)) {
      for (int seed = 0; seed < 4; seed++) {
        SplittableRandom random = new SplittableRandom(seed);
        workers.add(threads.submit(() -> churn(random, shared)));
      }
      while (!workers.stream().allMatch(Future::isDone)) {
        gpu.compact();
      }
    }
    for (Future<?> worker : workers) {
      worker.get();
    }
  }

  @Test
  void aPrefetchAndALeaseShareOneRestore() {
    gpu.setLimit(MIB);
    List<Buffer> buffers = spillables(2);
    for (int i = 0; i < 40; i++) {
      Fence prefetch = buffers.get(i % 2).prefetch();
      buffers.get(i % 2).lease().close();
      prefetch.await();
      assertThat(buffers.get(1 - i % 2).isSpilled()).isTrue();
    }
  }

  @Test
  void anAllocationWaitsForAnotherThreadsEviction() throws Exception {
    gpu.setLimit(MIB);
    spillables(1);
    List<Future<Buffer>> allocations = new ArrayList<>();
    try (ExecutorService threads = Executors.newFixedThreadPool(2);
        var _ = driver.pause()) {
      for (int i = 0; i < 2; i++) {
        allocations.add(threads.submit(() -> scope.allocate(gpu, 100_000)));
      }
      Thread.sleep(600);
    }
    for (Future<Buffer> allocation : allocations) {
      assertThat(allocation.get().size()).isEqualTo(100_000);
    }
  }

  @Test
  void endlessCopiesDoNotStarveARestore() throws Exception {
    gpu.setLimit(MIB);
    Buffer buffer = spillables(1).getFirst();
    gpu.allocate(MIB).close();
    AtomicBoolean stop = new AtomicBoolean();
    try (ExecutorService threads = Executors.newFixedThreadPool(6)) {
      CountDownLatch copying = new CountDownLatch(60);
      for (int i = 0; i < 6; i++) {
        Buffer own = scope.allocate(HOST, MIB);
        threads.execute(
            () -> {
              while (!stop.get()) {
                buffer.copyTo(own);
                copying.countDown();
              }
            });
      }
      copying.await();
      buffer.lease().close();
      stop.set(true);
    }
    assertThat(buffer.isSpilled()).isFalse();
  }

  @Test
  void aBlockWithNowhereToGoDoesNotStopOneThatNeedsNoRoom(@TempDir Path folder) throws IOException {
    gpu.setLimit(2 * MIB);
    Buffer changed = spillables(1).getFirst();
    Buffer unchanged = scope.allocate(gpu, MIB).allowSpilling();
    scope
        .take(Buffer.map(Files.write(folder.resolve("file"), new byte[(int) MIB])))
        .copyTo(unchanged);
    HOST.setLimit(0);
    DISK.setLimit(0);
    try {
      scope.allocate(gpu, MIB);
    } finally {
      DISK.setLimit(Long.MAX_VALUE);
    }
    assertThat(List.of(changed, unchanged))
        .extracting(Buffer::isSpilled)
        .containsExactly(false, true);
  }

  @Test
  void aSpareCopyGivesWayOnTheDiskToo() {
    gpu.setLimit(MIB);
    HOST.setLimit(0);
    DISK.setLimit(2 * MIB);
    try {
      Buffer buffer = spillables(1).getFirst();
      gpu.allocate(MIB).close();
      buffer.prefetch().await();
      DISK.allocate(2 * MIB).close();
      Contents.assertHolds(buffer, Contents.random(0, MIB));
    } finally {
      DISK.setLimit(Long.MAX_VALUE);
    }
  }

  private void churn(SplittableRandom random, Buffer shared) {
    Buffer[] buffers = new Buffer[12];
    long[] seeds = new long[buffers.length];
    for (int i = 0; i < buffers.length; i++) {
      buffers[i] = scope.allocate(gpu, shared.size()).allowSpilling();
      shared.copyTo(buffers[i]);
    }
    for (int step = 0; step < 500; step++) {
      int i = random.nextInt(buffers.length);
      int j = random.nextInt(buffers.length);
      switch (random.nextInt(6)) {
        case 0 -> {
          seeds[i] = random.nextLong();
          buffers[i].writeArray(0, Contents.random(seeds[i], shared.size()));
        }
        case 1 -> {
          buffers[j].copyToAsync(buffers[i]);
          seeds[i] = seeds[j];
        }
        case 2 -> buffers[i].lease().close();
        case 3 -> shared.leaseForReading().close();
        case 4 -> {
          shared.copyAfter(List.of(shared.prefetch()), scope.allocate(DISK, shared.size())).await();
        }
        default -> Contents.assertHolds(buffers[i], Contents.random(seeds[i], shared.size()));
      }
    }
  }

  @Test
  void aBlockThatIsLoadedTwiceLetsGoOfItsFirstFile(@TempDir Path folder) throws IOException {
    Buffer slot = scope.allocate(gpu, MIB).allowSpilling();
    for (int seed = 0; seed < 2; seed++) {
      try (Buffer file =
          Buffer.map(Files.write(folder.resolve("weights" + seed), Contents.random(seed, MIB)))) {
        file.copyTo(slot);
      }
    }
    assertThat(DISK.stats().mappedBytes()).isEqualTo(MIB);
    scope.evict();
    Contents.assertHolds(slot, Contents.random(1, MIB));
  }

  @Test
  void aBlockThatMayNotSpillKeepsNoCopyOnceItIsBack() {
    Buffer buffer = scope.allocate(gpu, MIB);
    scope.evict();
    assertThat(scope.stats().spilledBytes()).isEqualTo(MIB);
    assertThat(scope.child("bystander").stats().spilledBytes()).isZero();
    buffer.prefetch().await();
    assertThat(HOST.stats().liveBytes()).isEqualTo(hostLive);
  }

  @Test
  void spillingWaitsForTheTransferThatWritesABlock() {
    LateDriver elsewhere = new LateDriver();
    Buffer source = scope.take(Contents.holding(elsewhere.open(), Contents.random(1, MIB)));
    try (Scope layer = Scope.open("layer")) {
      Buffer target = layer.allocate(gpu, MIB);
      elsewhere.pauseBriefly();
      Transfer transfer = source.copyToAsync(target);
      assertThat(layer.evict()).isEqualTo(MIB);
      assertThat(transfer.isDone()).isTrue();
      Contents.assertHolds(target, Contents.random(1, MIB));
    }
  }

  @Test
  void aTrimOfTheHostDropsItsSpareCopies() {
    Buffer buffer = spillables(1).getFirst();
    scope.evict();
    buffer.prefetch().await();
    assertThat(HOST.stats().liveBytes()).isEqualTo(hostLive + MIB);
    HOST.trim();
    assertThat(HOST.stats().liveBytes()).isEqualTo(hostLive);
  }
}
