package dev.sluice.core;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.tuple;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Leak;
import dev.sluice.LeakTracker;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.Sluice;
import dev.sluice.core.buffer.CoreScope;
import dev.sluice.core.leak.OwnerRef;
import dev.sluice.core.util.Uninterruptibles;
import java.lang.foreign.Arena;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.logging.Logger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class LeakDetectorTest {
  private final LateDriver driver = new LateDriver();
  private final Device device = driver.open();

  @BeforeEach
  void forgetEarlierLeaks() {
    Sluice.findLeaks();
  }

  @Test
  void aDroppedBufferComesBackAndClosedOnesAreNoLeak() {
    device.allocate(64 * KIB);
    device.allocate(MIB).close();
    try (Buffer _ = device.allocate(2 * MIB)) {
      assertThat(Sluice.findLeaks())
          .extracting(Leak::device, Leak::bytes, Leak::isLease, Leak::scope)
          .containsExactly(tuple("late:0", 64 * KIB, false, Optional.empty()));
      assertThat(device.stats().liveBytes()).isEqualTo(2 * MIB);
      assertThat(device.stats().leaks()).isEqualTo(1);
    }
  }

  @Test
  void aDroppedSliceGivesUpOnlyItsOwnShare() {
    try (Buffer whole = device.allocate(MIB)) {
      whole.slice(0, 1);
      assertThat(Sluice.findLeaks()).extracting(Leak::bytes).containsExactly(1L);
      assertThat(device.stats().liveBytes()).isEqualTo(MIB);
    }
    assertThat(device.stats().liveBytes()).isZero();
  }

  @Test
  void aLeaseOrATransferKeepsADroppedBuffersMemory() {
    byte[] bytes = Contents.random(1, MIB);
    try (Buffer target = device.allocate(MIB)) {
      try (Lease _ = device.allocate(MIB).lease();
          var _ = driver.pause()) {
        Contents.holding(Pool.HOST.device(0), bytes).copyToAsync(target);
        assertThat(Sluice.findLeaks()).hasSize(2);
        assertThat(device.stats().liveBytes()).isEqualTo(2 * MIB);
        Pool.HOST.device(0).allocateZeroed(MIB).close();
      }
      Contents.assertHolds(target, bytes);
    }
    assertThat(device.stats().liveBytes()).isZero();
  }

  @Test
  void aDroppedLeaseIsReportedButNeverReclaimed() {
    try (Buffer buffer = device.allocate(MIB)) {
      buffer.lease();
    }
    assertThat(Sluice.findLeaks()).extracting(Leak::isLease).containsExactly(true);
    assertThat(device.stats().liveBytes()).isEqualTo(MIB);
  }

  @Test
  void aScopesBuffersLeakOnlyWithTheScope() {
    try (Scope kept = Scope.open("kept")) {
      kept.allocate(device, MIB);
      Scope.open("dropped").child("child").allocate(device, 10);
      assertThat(Sluice.findLeaks())
          .extracting(Leak::scope)
          .containsExactly(Optional.of("dropped/child"));
      assertThat(device.stats().liveBytes()).isEqualTo(MIB);
    }
  }

  @Test
  void spilledAndWrappedBuffersComeBackToo() {
    AtomicInteger releases = new AtomicInteger();
    device.setLimit(MIB);
    Buffer[] holder = {device.allocate(MIB).allowSpilling()};
    device.allocate(MIB).close();
    assertThat(device.stats().spilledBytes()).isEqualTo(MIB);
    holder[0] = null;
    Buffer.wrap(Arena.ofAuto().allocate(MIB), releases::incrementAndGet);
    assertThat(Sluice.findLeaks()).hasSize(2);
    assertThat(device.stats().spilledBytes()).isZero();
    while (releases.get() == 0) {
      Thread.onSpinWait(); // The reaper may have been first, and still be on its way.
    }
  }

  @Test
  void aSlowReleaseActionHoldsNoOtherCollectionUp() {
    CountDownLatch entered = new CountDownLatch(1);
    CountDownLatch mayLeave = new CountDownLatch(1);
    Buffer.wrap(
        Arena.ofAuto().allocate(MIB),
        () -> {
          entered.countDown();
          Uninterruptibles.await(mayLeave);
        });
    System.gc();
    Uninterruptibles.await(entered);
    assertThat(Sluice.findLeaks()).hasSize(1);
    mayLeave.countDown();
  }

  @Test
  void aLeakThatRepeatsSoonHasASite() {
    for (int i = 0; i < 300; i++) {
      device.allocate(MIB).close();
    }
    device.allocate(MIB);
    Sluice.findLeaks();
    for (int i = 0; i < 3; i++) {
      device.allocate(MIB);
    }
    assertThat(Leak.report(Sluice.findLeaks()))
        .startsWith("3 MiB in 3 buffers on late:0, acquired\n\tat ")
        .containsOnlyOnce("acquired");
  }

  @Test
  void aTrackerListsWhatItsThreadsLeftOpenAndNothingElse() throws Exception {
    try (ExecutorService stranger = Executors.newSingleThreadExecutor()) {
      stranger.submit(() -> {}).get();
      LeakTracker tracker = Sluice.trackLeaks();
      try (tracker;
          Buffer open = device.allocate(1);
          Buffer _ = stranger.submit(() -> device.allocate(2)).get();
          Lease _ = open.lease()) {
        device.allocate(3).close();
        Thread.ofVirtual().start(() -> device.allocate(4)).join();
        Sluice.findLeaks();
        assertThat(tracker.unclosed())
            .extracting(Leak::bytes, Leak::isLease)
            .containsExactlyInAnyOrder(tuple(1L, false), tuple(1L, true), tuple(4L, false));
      }
      try (Buffer _ = device.allocate(5)) {
        assertThat(tracker.unclosed()).extracting(Leak::bytes).containsExactly(4L);
      }
    }
  }

  @Test
  void aSiteStartsAtTheCaller() {
    Device device = new LateDriver().open();
    try (LeakTracker tracker = Sluice.trackLeaks();
        Scope scope = Scope.open("s")) {
      assertThat(scope.tryAllocate(device, MIB)).isPresent();
      assertThat(tracker.unclosed().getFirst().site().stream().map(StackTraceElement::getClassName))
          .noneMatch(name -> name.equals(CoreScope.class.getName()));
    }
  }

  @Test
  void aBufferKeepsItsDroppedScopeOpenAndATrackerStillListsItAfterwards() {
    try (LeakTracker tracker = Sluice.trackLeaks()) {
      Buffer[] holder = {Scope.open("dropped").child("child").allocate(device, 10)};
      holder[0].slice(0, 3);
      holder[0].slice(0, 4).close();
      assertThat(Sluice.findLeaks()).isEmpty();
      holder[0].fill((byte) 1);
      holder[0] = null;
      assertThat(Sluice.findLeaks()).extracting(Leak::bytes).containsExactly(10L, 3L);
      assertThat(tracker.unclosed()).extracting(Leak::bytes).containsExactlyInAnyOrder(10L, 3L);
      assertThat(device.stats().liveBytes()).isZero();
    }
  }

  @Test
  void aTrackerForgetsWhatAScopeHasClosed() {
    try (LeakTracker tracker = Sluice.trackLeaks()) {
      try (Scope scope = Scope.open("scope")) {
        scope.allocate(device, 10).retain();
        assertThat(tracker.unclosed()).hasSize(2);
      }
      assertThat(tracker.unclosed()).isEmpty();
    }
  }

  @Test
  void aHandleOfAClosedChildDoesNotKeepADroppedScope() {
    Scope[] holder = {Scope.open("dropped")};
    holder[0].allocate(device, 10);
    Buffer stale;
    try (Scope request = holder[0].child("request")) {
      stale = request.child("step").allocate(device, 20);
    }
    holder[0] = null;
    assertThat(Sluice.findLeaks()).extracting(Leak::bytes).containsExactly(10L);
    stale.close();
  }

  @Test
  void aDroppedScopeComesBackUnaskedAndItsWatchGoes() {
    Buffer[] holder = {Scope.open("dropped").allocate(device, 10)};
    int watches = OwnerRef.OPEN.size();
    holder[0] = null;
    System.gc();
    while (device.stats().liveBytes() > 0 || OwnerRef.OPEN.size() >= watches) {
      Thread.onSpinWait();
    }
    assertThat(device.stats().leaks()).isOne();
  }

  @Test
  void aDroppedSliceIsFoundWhenNoSiteIsWanted() {
    try (Buffer whole = device.allocate(MIB)) {
      IntStream.range(0, 300).forEach(_ -> whole.retain().close());
      whole.slice(0, 1);
      assertThat(Sluice.findLeaks()).hasSize(1);
    }
  }

  @Test
  void aLeakFromANewSiteIsLogged() throws InterruptedException {
    BlockingQueue<String> lines = new LinkedBlockingQueue<>();
    Logger logger = Logger.getLogger("dev.sluice");
    logger.setFilter(line -> !lines.add(line.getMessage()));
    try (LeakTracker _ = Sluice.trackLeaks()) {
      // Frames of this package are not part of a site, so AssertJ's make it a new one.
      assertThatCode(() -> device.allocate(123)).doesNotThrowAnyException();
      Sluice.findLeaks();
      assertThat(lines.take())
          .contains("dropped without close, and its memory is reclaimed: 123 B in 1 buffer");
    } finally {
      logger.setFilter(null);
    }
  }
}
