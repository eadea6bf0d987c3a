package dev.sluice.core;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.sun.management.ThreadMXBean;
import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.core.alloc.Allocators;
import dev.sluice.core.buffer.CoreBuffer;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.Heap;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * What a full device costs does not grow with its blocks. The measure is the garbage that a call
 * makes, since every walk makes some for each block, and no other thread disturbs that count.
 */
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class CostTest {
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();
  private static final Device HOST = Pool.HOST.device(0);

  @AfterEach
  void liftTheLimit() {
    HOST.setLimit(Long.MAX_VALUE);
    HOST.trim();
    Pool.DISK.device(0).trim();
  }

  private static long garbageOf(int times, Runnable action) {
    long before = THREADS.getCurrentThreadAllocatedBytes();
    for (int i = 0; i < times; i++) {
      action.run();
    }
    return (THREADS.getCurrentThreadAllocatedBytes() - before) / times;
  }

  @ParameterizedTest(name = "in chunks: {0}")
  @ValueSource(booleans = {false, true})
  void anAllocationThatSpillsCostsTheSameAmongManyBlocks(boolean inChunks) {
    long few = garbageOfSpilling(inChunks, 500);
    assertThat(garbageOfSpilling(inChunks, 10_000)).isLessThan(3 * few);
  }

  private static long garbageOfSpilling(boolean inChunks, int blocks) {
    Device device = inChunks ? new LateDriver().open() : HOST;
    SplittableRandom random = new SplittableRandom(1);
    List<Buffer> all = new ArrayList<>();
    try (Scope scope = Scope.open("test")) {
      Runnable allocate = () -> all.add(scope.allocate(device, random.nextLong(KIB, 16 * KIB)));
      garbageOf(blocks, allocate);
      Collections.shuffle(all, random);
      all.forEach(Buffer::allowSpilling);
      device.trim();
      device.setLimit(device.stats().reservedBytes());
      long garbage =
          garbageOf(
              1000,
              () -> {
                allocate.run();
                all.getLast().allowSpilling();
              });
      assertThat(device.stats().spilledBytes()).isPositive();
      return garbage;
    } finally {
      device.setLimit(Long.MAX_VALUE);
    }
  }

  @Test
  void refusalsWalkAndCollectSeldom() {
    Device device = new PaperDriver(true).open();
    device.setLimit(80 * MIB);
    try (Scope scope = Scope.open("test")) {
      while (scope.tryAllocate(device, 4 * KIB).isPresent()) {}
      Runnable refusal =
          () ->
              assertThatThrownBy(() -> device.allocate(MIB))
                  .hasMessageContaining("80 MiB in 20480");
      refusal.run();
      long before = collections();
      assertThat(garbageOf(200, refusal)).isLessThan(20480 * 8);
      assertThat(collections() - before).isLessThan(100);
    }
  }

  private static long collections() {
    return ManagementFactory.getGarbageCollectorMXBeans().stream()
        .mapToLong(GarbageCollectorMXBean::getCollectionCount)
        .sum();
  }

  @Test
  void refusalsByTheDriverDoNotEachCompact() {
    PaperDriver driver = new PaperDriver(true);
    driver.availableBytes = 8 * MIB;
    Device device = driver.open();
    try (Scope scope = Scope.open("test")) {
      Buffer first = scope.allocate(device, 4 * KIB);
      while (scope.tryAllocate(device, 4 * KIB).isPresent()) {}
      Runnable refusal =
          () -> assertThatThrownBy(() -> device.allocate(MIB)).hasMessageContaining("DRIVER");
      garbageOf(3, refusal);
      try (Lease _ = first.lease()) {
        long afterAChange = garbageOf(1, refusal);
        assertThat(garbageOf(20, refusal)).isLessThan(afterAChange / 2);
      }
    }
  }

  @Test
  void aCompactionThatChangedNothingIsRepeatedOnlyOnceALeaseHasClosed() {
    Device device = new PaperDriver(true).open();
    device.setLimit(8 * MIB);
    try (Scope scope = Scope.open("test")) {
      List<Buffer> all =
          Stream.generate(() -> scope.allocate(device, 4 * KIB)).limit(2048).toList();
      List<Lease> leases = new ArrayList<>();
      for (int i = 0; i < all.size(); i++) {
        if (i % 2 == 0) {
          leases.add(all.get(i).lease());
        } else {
          all.get(i).close();
        }
      }
      Runnable refusal =
          () -> assertThatThrownBy(() -> device.allocate(MIB)).hasMessageContaining("fragmented");
      garbageOf(3, refusal);
      assertThat(garbageOf(20, refusal)).isLessThan(garbageOf(1, device::compact));
      leases.forEach(Lease::close);
      scope.allocate(device, MIB);
    }
  }

  @Test
  void aScopesStatisticsLookAtNoBlock() throws Exception {
    try (Scope other = Scope.open("other");
        Scope mine = Scope.open("mine");
        Scope child = mine.child("child")) {
      Buffer theirs = other.allocate(HOST, 256);
      Buffer shared = child.allocate(HOST, 1000);
      other.evict();
      mine.evict();
      synchronized (CoreBuffer.of(theirs).block) {
        assertThat(CompletableFuture.supplyAsync(mine::stats).get().spilledBytes()).isEqualTo(1000);
      }
      Buffer second = other.take(shared.retain());
      assertThat(other.stats().spilledBytes()).isEqualTo(1256);
      shared.close();
      assertThat(mine.stats().spilledBytes() + child.stats().spilledBytes()).isZero();
      second.lease().close();
      assertThat(other.stats().spilledBytes()).isEqualTo(256);
    }
  }

  @Test
  void aWalkHoldsNoLockAndSeesEachBlockThatStaysOnce() {
    Device device = new PaperDriver(true).open();
    Heap heap = Allocators.of(device).heap;
    SplittableRandom random = new SplittableRandom(2);
    try (Scope scope = Scope.open("test")) {
      List<Block> staying = new ArrayList<>();
      List<Buffer> passing = new ArrayList<>();
      for (int i = 0; i < 5000; i++) {
        Buffer buffer = scope.allocate(device, random.nextLong(65 * KIB, 100 * KIB));
        if (i % 400 == 0) {
          staying.add(CoreBuffer.of(buffer).block);
        } else {
          passing.add(buffer);
        }
      }
      Collections.shuffle(passing, random);
      List<Block> seen = new ArrayList<>();
      heap.forEachBlock(
          block -> {
            assertThat(Thread.holdsLock(heap)).isFalse();
            seen.add(block);
            for (int i = 0; i < 10 && !passing.isEmpty(); i++) {
              passing.removeLast().close();
            }
          });
      assertThat(seen).filteredOn(staying::contains).containsExactlyElementsOf(staying);
    }
  }

  @Test
  void aTrimInSlicesMissesNoHole() {
    PaperDriver driver = new PaperDriver(true);
    Device device = driver.open();
    try (Scope scope = Scope.open("test")) {
      List<Buffer> all =
          Stream.generate(() -> scope.allocate(device, 128 * KIB)).limit(3000).toList();
      IntStream.range(0, 1500).forEach(i -> all.get(2 * i).close());
      driver.refusesDecommit = true;
      device.trim();
      driver.refusesDecommit = false;
      device.trim();
      assertThat(driver.heldBytes).hasValue(1500 * 128 * KIB);
      assertThat(device.stats().reservedBytes()).isEqualTo(1500 * 128 * KIB);
    }
  }
}
