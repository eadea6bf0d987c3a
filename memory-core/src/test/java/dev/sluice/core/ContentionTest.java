package dev.sluice.core;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Capture;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.Sluice;
import dev.sluice.WorkQueue;
import dev.sluice.core.alloc.Allocators;
import dev.sluice.core.buffer.CoreBuffer;
import dev.sluice.core.heap.Block;
import dev.sluice.core.reclaim.EvictionQueue;
import dev.sluice.core.reclaim.Spiller;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A full device is refused only for cause, whatever other threads are in the middle of. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class ContentionTest {
  private static final Device HOST = Pool.HOST.device(0);

  private final LateDriver driver = new LateDriver();
  private final Device gpu = driver.open();
  private final Scope scope = Scope.open("test");

  @AfterEach
  void nothingIsLeft() {
    scope.close();
    HOST.setLimit(Long.MAX_VALUE);
    Books.assertEmpty(gpu);
    HOST.trim();
  }

  /**
   * Allocates while another GPU is held in a blocking copy, for longer than a lease is waited for.
   */
  private void allocateDuringCopyOf(Buffer source, long bytes) throws Exception {
    LateDriver other = new LateDriver();
    Buffer target = scope.allocate(other.open(), source.size());
    FutureTask<?> copy;
    FutureTask<Buffer> allocation;
    try (var _ = other.pause()) {
      copy = Await.stalled(() -> source.copyTo(target));
      source.leaseForReading().close(); // It must not be remembered while the copy's pin lasts.
      allocation = Await.stalled(() -> scope.allocate(source.device(), bytes));
      assertThatThrownBy(() -> allocation.get(400, TimeUnit.MILLISECONDS))
          .isInstanceOf(TimeoutException.class);
    }
    copy.get();
    assertThat(allocation.get().size()).isEqualTo(bytes);
  }

  @Test
  void aSpillWaitsForABlockingCopy() throws Exception {
    gpu.setLimit(4 * MIB);
    Buffer layer = scope.allocate(gpu, 3 * MIB).allowSpilling();
    allocateDuringCopyOf(layer, 3 * MIB);
    assertThat(layer.isSpilled()).isTrue();
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 14, 15, 16, 40})
  void aBlockIsLeasedUntilItsLastLeaseCloses(int count) {
    Buffer buffer = scope.allocate(gpu, MIB);
    Block block = CoreBuffer.of(buffer).block;
    for (int round = 0; round < 2; round++) {
      for (Lease lease : Stream.generate(buffer::lease).limit(count).toList()) {
        assertThat(block.isLeased()).isTrue();
        lease.close();
      }
      assertThat(block.isMovable()).isTrue();
    }
  }

  @Test
  void aCompactionWaitsForABlockingCopy() throws Exception {
    gpu.setLimit(8 * MIB);
    Buffer small = scope.allocate(gpu, 7 * MIB);
    small.close();
    allocateDuringCopyOf(scope.allocate(gpu, MIB), 7 * MIB);
  }

  @Test
  void anInterruptedThreadWaitsForALeaseAsAnyOtherDoes() throws Exception {
    gpu.setLimit(4 * MIB);
    Buffer layer = scope.allocate(gpu, 3 * MIB).allowSpilling();
    FutureTask<Boolean> allocation =
        new FutureTask<>(
            () -> {
              Thread.currentThread().interrupt();
              scope.allocate(gpu, 3 * MIB);
              return Thread.interrupted();
            });
    try (Lease _ = layer.lease()) {
      Thread thread = Thread.ofPlatform().start(allocation);
      // It takes the interrupt status off only while it really sleeps.
      while (thread.isAlive()
          && (thread.isInterrupted() || thread.getState() != Thread.State.TIMED_WAITING)) {
        Thread.onSpinWait();
      }
    }
    assertThat(allocation.get()).as("still interrupted").isTrue();
  }

  @Test
  void aLeaseThatHasOutlastedOneWaitIsPassedOverUntilItCloses() {
    gpu.setLimit(4 * MIB);
    Buffer layer = scope.allocate(gpu, 3 * MIB).allowSpilling();
    EvictionQueue candidates = Spiller.of(Allocators.of(gpu)).candidates;
    try (Lease _ = layer.lease()) {
      assertThatThrownBy(() -> gpu.allocate(3 * MIB)).isInstanceOf(OutOfPoolMemoryException.class);
      assertThat(candidates.size()).isZero();
    }
    scope.allocate(gpu, 3 * MIB);
    assertThat(layer.isSpilled()).isTrue();
  }

  @ParameterizedTest(name = "on the capturing thread: {0}")
  @ValueSource(booleans = {true, false})
  void aCapturedLaunchWaitsForNobodyWhoWaitsForTheCapture(boolean isSameThread) throws Exception {
    gpu.setLimit(4 * MIB);
    List<Buffer> layers = new ArrayList<>();
    for (int i = 0; i < 6; i++) {
      layers.add(scope.allocate(gpu, MIB).allowSpilling());
    }
    Buffer spilled = layers.getFirst();
    try (WorkQueue queue = gpu.createQueue();
        Capture capture = queue.beginCapture(MIB)) {
      FutureTask<?> rival = Await.stalled(() -> spilled.lease().close());
      FutureTask<?> launch =
          new FutureTask<>(() -> queue.launch(List.of(spilled), List.of()).close(), null);
      if (isSameThread) {
        launch.run();
      } else {
        Thread.ofPlatform().start(launch);
      }
      launch.get();
      assertThat(rival).as("still waits for the capture").isNotDone();
      capture.end();
      rival.get();
    }
  }

  @Test
  void aCaptureThatWasDroppedLetsMemoryGoBack() {
    Device device = new LateDriver().open();
    try (WorkQueue queue = device.createQueue()) {
      Buffer large = device.allocate(64 * MIB);
      drop(queue);
      large.close();
      Sluice.findLeaks();
      device.trim();
      assertThat(device.stats().reservedBytes()).isZero();
    }
  }

  private static void drop(WorkQueue queue) {
    var _ = queue.beginCapture(0);
  }
}
