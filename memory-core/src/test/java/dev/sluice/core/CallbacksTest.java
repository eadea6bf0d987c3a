package dev.sluice.core;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.Subscription;
import dev.sluice.Transfer;
import java.lang.foreign.Arena;
import java.time.Duration;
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
