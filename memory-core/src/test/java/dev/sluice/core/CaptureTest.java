package dev.sluice.core;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.AdoptedDevice;
import dev.sluice.Buffer;
import dev.sluice.Capture;
import dev.sluice.Device;
import dev.sluice.Launch;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.WorkQueue;
import dev.sluice.core.queue.CaptureHandle;
import dev.sluice.core.sync.Operation;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class CaptureTest {
  private static final Device HOST = Pool.HOST.device(0);
  private final LateDriver driver = new LateDriver();
  private final Device device = driver.open();

  private static long offsetOf(Buffer buffer) {
    try (Lease lease = buffer.leaseForReading()) {
      return lease.offset();
    }
  }

  @Test
  void theRegionReusesClosedPartsAndLaunchesCallNoDriver() {
    try (WorkQueue queue = device.createQueue();
        Capture capture = queue.beginCapture(2 * MIB)) {
      long place;
      try (var _ = driver.pause();
          Buffer first = queue.allocate(MIB)) {
        place = offsetOf(first);
        queue.launch(List.of(), List.of(first)).close();
        assertThat(driver.openFences).hasValue(0);
      }
      try (Buffer second = queue.allocate(MIB + 1)) {
        assertThat(offsetOf(second)).isEqualTo(place);
        assertThat(queue.tryAllocate(MIB)).isEmpty();
        assertThatThrownBy(() -> queue.allocate(MIB))
            .isInstanceOf(OutOfPoolMemoryException.class)
            .hasMessageContaining("larger region");
      }
      assertThat(capture.peakBytes()).isEqualTo(MIB + 256);
      for (Runnable misuse :
          List.<Runnable>of(
              queue::fence,
              queue::close,
              capture::replay,
              () -> queue.beginCapture(1),
              () -> queue.waitFor(Operation.ended()))) {
        assertThatThrownBy(misuse::run).isInstanceOf(IllegalStateException.class);
      }
    }
    device.trim();
    assertThat(driver.openChunks).hasValue(0);
  }

  @Test
  void whatTheGraphUsesStaysUntilItsLastReplayHasEnded() {
    try (WorkQueue queue = device.createQueue()) {
      Capture capture = queue.beginCapture(MIB);
      try (Buffer weights = device.allocate(2 * MIB);
          Buffer scratch = queue.allocate(MIB)) {
        queue.launch(List.of(weights), List.of(scratch)).close();
      }
      capture.end();
      assertThat(device.stats().liveBytes()).isEqualTo(3 * MIB);
      try (var _ = driver.pause()) {
        capture.replay().close();
        capture.close();
        assertThat(device.stats().pendingBytes()).isEqualTo(3 * MIB);
      }
      assertThatThrownBy(capture::replay).hasMessageContaining("closed");
    }
    device.trim();
    assertThat(device.stats().reservedBytes()).isZero();
  }

  @Test
  void aReplayIsOrderedWithTransfersOfItsInputsAndOutputs() {
    try (WorkQueue queue = device.createQueue();
        Capture capture = queue.beginCapture(MIB);
        Buffer input = device.allocate(KIB);
        Buffer output = queue.allocate(KIB);
        Buffer source = device.allocate(KIB);
        Lease in = input.lease();
        Lease out = output.lease()) {
      queue.launch(List.of(input), List.of(output)).close();
      capture.end();
      for (int step = 0; step < 100; step++) {
        byte[] bytes = Contents.random(step, KIB);
        source.writeArray(0, bytes);
        source.copyToAsync(input);
        try (Launch _ = capture.replay()) {
          queue
              .handle(CommandQueue.class)
              .copy(
                  in.handle(Chunk.class), in.offset(), out.handle(Chunk.class), out.offset(), KIB);
        }
        Contents.assertHolds(output, bytes);
      }
    }
  }

  @Test
  void nothingGoesBackDuringACaptureAndAnAllocationThatNeedsItWaits() throws Exception {
    device.setLimit(32 * MIB);
    try (WorkQueue queue = device.createQueue();
        Buffer staged = device.allocate(KIB);
        ExecutorService other = Executors.newSingleThreadExecutor()) {
      staged.writeArray(0, new byte[1]);
      device.allocate(16 * MIB).close();
      Future<Buffer> large;
      try (Capture _ = queue.beginCapture(0)) {
        int chunks = driver.openChunks.get();
        device.compact();
        assertThatThrownBy(() -> device.allocate(24 * MIB))
            .hasMessageContaining("a capture bars giving memory back");
        large = other.submit(() -> device.allocate(24 * MIB));
        assertThat(driver.openChunks).hasValue(chunks);
      }
      large.get().close();
    }
    device.trim();
    assertThat(driver.openChunks).hasValue(0);
  }

  @Test
  void anAllocationThatRacesWithTheCloseOfACaptureGetsMemoryOfItsOwn() throws Exception {
    Device device = new LateDriver().open();
    try (WorkQueue queue = device.createQueue();
        Buffer _ = device.allocate(MIB)) {
      Capture capture = queue.beginCapture(MIB);
      FutureTask<Buffer> allocation = new FutureTask<>(() -> queue.allocate(MIB));
      Thread thread = new Thread(allocation);
      // The monitor stands in for a preemption between finding the capture and using its region.
      synchronized (((CaptureHandle) capture).capture.region) {
        thread.start();
        while (thread.getState() != Thread.State.BLOCKED) {
          Thread.sleep(1);
        }
        if (!isInQueueMonitor(queue)) {
          capture.close();
        }
      }
      try (Buffer late = allocation.get()) {
        capture.close();
        try (Buffer next = device.allocate(MIB)) {
          late.fill((byte) 1);
          next.fill((byte) 2);
          byte[] seen = new byte[1];
          late.readArray(0, seen);
          assertThat(seen).containsExactly(1);
        }
      }
    }
  }

  @Test
  void anAdoptedDeviceDoesNotCloseOverMemoryThatACaptureHoldsBack() {
    LateDriver driver = new LateDriver();
    AdoptedDevice adopted = new CoreAdoptedDevice(Pool.VULKAN, "late:1", driver, false);
    try (AdoptedDevice other =
            new CoreAdoptedDevice(Pool.VULKAN, "late:2", new LateDriver(), false);
        WorkQueue queue = other.createQueue();
        Capture _ = queue.beginCapture(KIB)) {
      adopted.allocate(MIB).close();
      try {
        adopted.close();
      } catch (IllegalStateException refused) {
        assertThat(refused).hasMessageContaining("capture");
      }
    }
    adopted.close();
    assertThat(driver.openChunks).hasValue(0);
  }

  @Test
  void aHostCommitThatNeedsRegisteredPagesBackWaitsForACapture() throws Exception {
    LateDriver late = LateDriver.registering();
    Device gpu = late.open();
    HOST.trim();
    HOST.setLimit(HOST.stats().reservedBytes() + 12 * MIB);
    try (WorkQueue queue = gpu.createQueue();
        Buffer cache = HOST.reserve(GIB);
        Buffer _ = HOST.allocate(100 * KIB);
        Buffer target = gpu.allocate(8 * MIB)) {
      try (Buffer source = HOST.allocate(8 * MIB)) {
        source.copyTo(target);
      }
      FutureTask<Void> commit = new FutureTask<>(() -> cache.commit(0, 8 * MIB), null);
      Thread thread = new Thread(commit);
      try (Capture _ = queue.beginCapture(KIB)) {
        thread.start();
        while (thread.isAlive() && thread.getState() != Thread.State.TIMED_WAITING) {
          Thread.sleep(1);
        }
      }
      commit.get();
    } finally {
      HOST.setLimit(Long.MAX_VALUE);
    }
  }

  private static boolean isInQueueMonitor(WorkQueue queue) throws InterruptedException {
    Thread probe =
        new Thread(
            () -> {
              synchronized (queue) {
              }
            });
    probe.start();
    return !probe.join(java.time.Duration.ofMillis(300));
  }
}
