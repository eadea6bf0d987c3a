package dev.sluice.core;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.AdoptedDevice;
import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.Subscription;
import dev.sluice.Transfer;
import dev.sluice.WorkQueue;
import java.lang.foreign.Arena;
import java.time.Duration;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** A caller's code may want a lock that is held by a thread which waits for Sluice. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class CallbacksTest {
  private static final Device HOST = Pool.HOST.device(0);
  private static final Duration LONG_ENOUGH = Duration.ofSeconds(20);

  private final LateDriver driver = new LateDriver();
  private final Device gpu = driver.open();
  private final Object lock = new Object();
  private final AtomicInteger calls = new AtomicInteger();

  private void callUnderLock() {
    synchronized (lock) {
      calls.incrementAndGet();
    }
  }

  private Transfer uploadAndClose(Buffer target) {
    try (var _ = driver.pause();
        Buffer wrapped = Buffer.wrap(Arena.ofAuto().allocate(4096), this::callUnderLock)) {
      return wrapped.copyToAsync(target);
    }
  }

  @Test
  void aBlockedReleaseActionHoldsUpNoTransferAndNoTrim() {
    try (Buffer target = gpu.allocate(4096)) {
      synchronized (lock) {
        assertThat(uploadAndClose(target).await(LONG_ENOUGH)).isTrue();
        assertThat(uploadAndClose(target).await(LONG_ENOUGH)).isTrue();
        HOST.trim();
        assertThat(calls).hasValue(0);
      }
      Await.until(() -> calls.get() == 2);
    }
  }

  @Test
  void aBlockedReclaimerHoldsUpNoPrefetch() {
    gpu.setLimit(2 * MIB);
    try (Buffer first = gpu.allocate(2 * MIB).allowSpilling();
        Buffer _ = gpu.allocate(2 * MIB).allowSpilling();
        Subscription _ = gpu.addReclaimer(_ -> callUnderLock())) {
      synchronized (lock) {
        assertThat(first.prefetch().await(LONG_ENOUGH)).isTrue();
      }
      assertThat(first.isSpilled()).isFalse();
      Await.until(() -> calls.get() == 1);
    }
  }

  @Test
  void aBlockedReleaseActionHoldsUpNoReclaimer() {
    gpu.setLimit(3 * MIB);
    try (Scope scope = Scope.open("test")) {
      Buffer layer = scope.allocate(gpu, 2 * MIB);
      scope.evict();
      Buffer cached = scope.allocate(gpu, 2 * MIB);
      Buffer target = scope.allocate(gpu, 4096);
      try (Subscription _ = gpu.addReclaimer(_ -> cached.close())) {
        synchronized (lock) {
          uploadAndClose(target).await();
          layer.prefetch().await();
        }
      }
      assertThat(layer.isSpilled()).isFalse();
    }
  }

  /** Has the callbacks' thread release wrapped memory of a device, with an action that blocks. */
  private void wrapCopyAndClose() {
    try (Buffer target = gpu.allocate(4096)) {
      Transfer transfer;
      try (var _ = driver.pause();
          Buffer wrapped = gpu.wrap("any handle", 0, 4096, this::callUnderLock)) {
        transfer = wrapped.copyToAsync(target);
      }
      transfer.await();
    }
  }

  @Test
  void aCaptureThatWouldWaitForABlockedReleaseActionIsRefused() {
    try (WorkQueue queue = gpu.createQueue()) {
      synchronized (lock) {
        wrapCopyAndClose();
        assertThatThrownBy(() -> queue.beginCapture(MIB)).hasMessageContaining("release action");
      }
      assertThat(gpu.stats().liveBytes()).isZero();
      queue.beginCapture(MIB).close();
      assertThat(calls).hasValue(1);
    }
  }

  @Test
  void anAdoptedDeviceClosesOnlyAfterItsReleaseActions() throws Exception {
    FutureTask<?> close;
    synchronized (lock) {
      try (Buffer target = gpu.allocate(4096)) {
        uploadAndClose(target).await(); // The device's own action waits behind this one.
      }
      wrapCopyAndClose();
      close = Await.stalled(((AdoptedDevice) gpu)::close);
      assertThat(driver.isClosed).isFalse();
    }
    close.get();
    assertThat(calls).hasValue(2);
  }

  @Test
  void aFutureDoesNotAcknowledgeAFailure() {
    try (Buffer source = HOST.allocateZeroed(4096);
        Buffer target = gpu.allocate(4096)) {
      driver.copiesUntilFailure.set(0);
      Transfer transfer = source.copyToAsync(target);
      assertThatThrownBy(transfer.toFuture()::get).cause().hasMessage("COPY_FAILED");
      assertThatThrownBy(() -> target.readArray(0, new byte[1]))
          .hasMessageContaining("COPY_FAILED");
      assertThatThrownBy(transfer::await).hasMessage("COPY_FAILED");
      target.readArray(0, new byte[1]);
    }
  }
}
