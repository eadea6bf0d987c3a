package dev.sluice.core;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Capture;
import dev.sluice.Device;
import dev.sluice.Fence;
import dev.sluice.Launch;
import dev.sluice.Lease;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;
import dev.sluice.Transfer;
import dev.sluice.WorkQueue;
import dev.sluice.core.buffer.CoreBuffer;
import dev.sluice.core.heap.Block;
import dev.sluice.core.queue.CoreQueue;
import dev.sluice.core.sync.AccessLog;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import java.time.Duration;
import java.util.List;
import java.util.SplittableRandom;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Launches, and memory in queue order, on a device that does nothing until it must. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class WorkQueueTest {
  private static final Device HOST = Pool.HOST.device(0);
  private static final byte[] BYTES = Contents.random(1, 128 * KIB);

  private final LateDriver driver = new LateDriver();
  private final Device gpu = driver.open();
  private final WorkQueue queue = gpu.createQueue();

  @AfterEach
  void nothingIsLeft() {
    queue.close();
    Books.assertEmpty(gpu);
    assertThat(driver.openChunks).hasValue(0);
    assertThat(driver.openFences).hasValue(0);
  }

  /** A kernel that copies, and the place that it writes. */
  private static long kernel(WorkQueue queue, Buffer from, Buffer to) {
    try (Launch launch = queue.launch(List.of(from), List.of(to))) {
      Lease in = launch.lease(from);
      Lease out = launch.lease(to);
      queue
          .handle(CommandQueue.class)
          .copy(
              in.handle(Chunk.class),
              in.offset(),
              out.handle(Chunk.class),
              out.offset(),
              in.size());
      return out.offset();
    }
  }

  @Test
  void uploadKernelAndDownloadNeedNoWaitByTheCaller() {
    try (Buffer input = Contents.holding(HOST, BYTES);
        Buffer output = HOST.allocate(BYTES.length)) {
      try (var _ = driver.pause();
          Buffer a = queue.allocate(BYTES.length);
          Buffer b = queue.allocate(BYTES.length)) {
        input.copyToAsync(a);
        kernel(queue, a, b);
        assertThat(b.copyToAsync(output).await(Duration.ofMillis(1))).isFalse();
      }
      Contents.assertHolds(output, BYTES);
    }
  }

  @Test
  void aClosedBlockIsReusedAtOnceOnItsQueueAndNowhereElse() {
    try (Buffer source = Contents.holding(gpu, BYTES);
        WorkQueue other = gpu.createQueue();
        var _ = driver.pause()) {
      Buffer first = queue.allocate(BYTES.length);
      long place = kernel(queue, source, first);
      first.close();
      assertThat(gpu.stats().pendingBytes()).isEqualTo(BYTES.length);
      try (Buffer elsewhere = other.allocate(BYTES.length);
          Buffer second = queue.allocate(BYTES.length)) {
        assertThat(kernel(other, source, elsewhere)).isNotEqualTo(place);
        assertThat(kernel(queue, source, second)).isEqualTo(place);
      }
    }
  }

  @Test
  void aQueueThatRunsFarBehindNeedsNoMoreMemory() {
    SplittableRandom random = new SplittableRandom(1);
    try (var _ = driver.pause()) {
      for (int step = 0; step < 500; step++) {
        try (Buffer scratch = queue.allocate(100_000 + random.nextLong(MIB))) {
          queue.launch(List.of(), List.of(scratch)).close();
        }
      }
      assertThat(gpu.stats().reservedBytes()).isLessThanOrEqualTo(20 * MIB);
    }
  }

  @Test
  void anUploadIntoAReusedBlockWaitsForTheLastTenantsKernel() {
    try (Buffer result = gpu.allocate(BYTES.length);
        Buffer zeros = HOST.allocateZeroed(BYTES.length)) {
      Buffer first = Contents.holding(gpu, BYTES);
      try (var _ = driver.pause()) {
        kernel(queue, first, result);
        first.close();
        try (Buffer second = queue.allocate(BYTES.length)) {
          zeros.copyToAsync(second);
          queue.launch(List.of(second), List.of()).close();
        }
        assertThat(driver.deviceSideWaits).hasValue(2);
      }
      Contents.assertHolds(result, BYTES);
    }
  }

  @Test
  void freeCoversWorkThatNoLaunchDeclared() {
    try (var _ = driver.pause()) {
      Buffer buffer = queue.allocate(BYTES.length);
      queue.free(buffer);
      assertThat(gpu.stats().liveBytes()).isZero();
      assertThat(gpu.stats().pendingBytes()).isEqualTo(BYTES.length);
    }
  }

  @Test
  void explicitFencesReplaceTheAutomaticWaits() {
    try (Buffer host = Contents.holding(HOST, BYTES);
        Buffer device = gpu.allocate(BYTES.length);
        Buffer other = HOST.allocate(BYTES.length)) {
      Transfer gated;
      try (var _ = driver.pause()) {
        Transfer upload = host.copyToAsync(device);
        other.copyAfter(List.of(), host).await();
        gated = host.copyAfter(List.of(queue.fence()), other);
        assertThat(gated.await(Duration.ofMillis(20))).isFalse();
        assertThat(upload.isDone()).isFalse();
      }
      gated.toFuture().join();
    }
  }

  @Test
  void aFailedUploadFailsTheLaunchAndWhatReadsItsResult() {
    try (Buffer input = Contents.holding(HOST, BYTES);
        Buffer a = gpu.allocate(BYTES.length);
        Buffer b = gpu.allocate(BYTES.length)) {
      Transfer download;
      try (var _ = driver.pause()) {
        driver.copiesUntilFailure.set(0);
        input.copyToAsync(a);
        kernel(queue, a, b);
        download = b.copyToAsync(input);
      }
      assertThatThrownBy(download.toFuture()::join).hasMessageContaining("COPY_FAILED");
    }
  }

  @Test
  void misuseIsRefusedAndLeavesNothingPinned() {
    try (Buffer declared = gpu.allocate(16);
        Buffer undeclared = gpu.allocate(16)) {
      Buffer closed = gpu.allocate(16);
      closed.close();
      assertThatIllegalStateException()
          .isThrownBy(() -> queue.launch(List.of(closed), List.of(declared)));
      try (Launch launch = queue.launch(List.of(declared), List.of())) {
        assertThatIllegalArgumentException().isThrownBy(() -> launch.lease(undeclared));
        assertThatIllegalStateException().isThrownBy(queue::close).withMessageContaining("launch");
      }
    }
    assertThatThrownBy(HOST::createQueue).isInstanceOf(UnsupportedOperationException.class);
    assertThatThrownBy(() -> gpu.memory(MemoryKind.SHARED))
        .hasMessageContaining("no shared memory");
  }

  @Test
  void explicitFencesStillWaitForAReusedBlocksLastTenant() {
    try (Buffer source = gpu.allocate(BYTES.length);
        var _ = driver.pause()) {
      try (Buffer first = queue.allocate(BYTES.length)) {
        queue.launch(List.of(first), List.of()).close();
      }
      try (Buffer second = queue.allocate(BYTES.length)) {
        source.copyAfter(List.of(), second);
        assertThat(driver.deviceSideWaits).hasValue(1);
      }
    }
  }

  @Test
  void freeingASpilledBufferNeedsNoRoom() {
    gpu.setLimit(MIB);
    Buffer spilled = gpu.allocate(MIB).allowSpilling();
    try (Buffer _ = gpu.allocate(MIB)) {
      queue.free(spilled);
    }
    assertThat(gpu.stats().spilledBytes()).isZero();
  }

  @Test
  void aCaptureBeginsOnlyAfterTheLaunchesBeforeIt() {
    driver.pauseBriefly();
    Fence earlier = queue.fence();
    try (Capture _ = queue.beginCapture(MIB)) {
      assertThat(earlier.isDone()).isTrue();
    }
  }

  @Test
  void aBlockThatTwoQueuesReadIsReusedOnNeither() {
    try (WorkQueue other = gpu.createQueue();
        var _ = driver.pause()) {
      Block shared;
      try (Buffer input = queue.allocate(MIB)) {
        shared = CoreBuffer.of(input).block;
        queue.launch(List.of(input), List.of()).close();
        other.launch(List.of(input), List.of()).close();
      }
      try (Buffer first = queue.allocate(MIB);
          Buffer second = other.allocate(MIB)) {
        assertThat(shared).isNotIn(CoreBuffer.of(first).block, CoreBuffer.of(second).block);
      }
    }
  }

  @Test
  void aReusedBlockWaitsForTheLastOfItsReaders() {
    try (var _ = driver.pause()) {
      try (Buffer input = queue.allocate(MIB)) {
        queue.launch(List.of(input), List.of()).close();
        queue.launch(List.of(input), List.of()).close();
      }
      try (Buffer reused = queue.allocate(MIB)) {
        assertThat(AccessLog.of(CoreBuffer.of(reused).block).previousTenant)
            .isSameAs(((CoreQueue) queue).timeline.unfinished(2));
      }
    }
  }

  @Test
  void aQueueWaitsOnTheHostForAnotherDevicesWork() {
    LateDriver elsewhere = new LateDriver();
    try (Buffer source = Contents.holding(elsewhere.open(), BYTES);
        Buffer between = HOST.allocate(BYTES.length)) {
      elsewhere.pauseBriefly();
      Transfer download = source.copyToAsync(between);
      queue.waitFor(download);
      assertThat(download.isDone()).isTrue();
    }
  }

  @Test
  void whatIsLeftOfAShelvedBlockComesBackWithItsFence() {
    Buffer part;
    try (var _ = driver.pause()) {
      try (Buffer large = queue.allocate(4 * MIB)) {
        queue.launch(List.of(), List.of(large)).close();
      }
      part = queue.allocate(MIB);
      assertThat(gpu.stats().pendingBytes()).isEqualTo(3 * MIB);
    }
    queue.fence().await();
    assertThat(gpu.stats().pendingBytes()).isZero();
    part.close();
  }
}
