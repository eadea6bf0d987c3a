package dev.sluice.core;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import dev.sluice.Buffer;
import dev.sluice.Capture;
import dev.sluice.Device;
import dev.sluice.Diagnosis;
import dev.sluice.Diagnosis.Cause;
import dev.sluice.Diagnosis.Limit;
import dev.sluice.Holder;
import dev.sluice.LeakTracker;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.Sluice;
import dev.sluice.WorkQueue;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.Driver;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class DiagnosisTest {
  private final PaperDriver driver = new PaperDriver(false);
  private final Device device = driver.open();

  private static Diagnosis diagnose(
      ThrowingCallable allocation, Limit limit, Cause cause, String... words) {
    OutOfPoolMemoryException failure =
        catchThrowableOfType(OutOfPoolMemoryException.class, allocation);
    Diagnosis diagnosis = failure.diagnosis().orElseThrow();
    assertThat(List.of(diagnosis.refusedBy(), diagnosis.cause()))
        .as(failure.getMessage())
        .isEqualTo(List.of(limit, cause));
    assertThat(failure)
        .hasMessageContainingAll(words)
        .hasMessageEndingWith(diagnosis.advice() + ".");
    assertThat(failure.getMessage().lines()).hasSizeLessThanOrEqualTo(5);
    return diagnosis;
  }

  @Test
  void aFullDeviceNamesItsHoldersAndItsAdviceWorks() {
    device.setLimit(64 * MIB);
    try (Scope model = Scope.open("model");
        Buffer _ = device.allocate(4 * MIB)) {
      model.allocate(device, 20 * MIB).tag("weights");
      model.allocate(device, 20 * MIB).tag("weights");
      model.child("request").allocate(device, 10 * MIB).tag("kv\n\033[2J");
      Diagnosis diagnosis =
          diagnose(
              () -> device.allocate(16 * MIB),
              Limit.POOL,
              Cause.FULL,
              "paper:0 cannot allocate 16 MiB",
              "40 MiB in 2 (scope 'model', tag 'weights')",
              "'kv??[2J'",
              "Open buffers fill the device",
              "sluice.cuda.limit");
      assertThat(diagnosis.holders())
          .containsExactly(
              new Holder("model", "weights", 40 * MIB, 2),
              new Holder("model/request", "kv\n\033[2J", 10 * MIB, 1),
              new Holder("", "", 4 * MIB, 1));
      assertThat(
              List.of(
                  diagnosis.requestedBytes(),
                  diagnosis.liveBytes(),
                  diagnosis.limitBytes(),
                  diagnosis.reservedBytes()))
          .containsExactly(16 * MIB, 54 * MIB, 64 * MIB, driver.heldBytes.get());
      assertThat(diagnosis.tried())
          .containsExactly("pending blocks and idle memory", "garbage collection");
      device.setLimit(128 * MIB);
      device.allocate(16 * MIB).close();
    }
  }

  @Test
  void leasesThatPinHolesAreFragmentation() {
    device.setLimit(64 * MIB);
    List<Buffer> all = Stream.generate(() -> device.allocate(MIB)).limit(64).toList();
    List<Lease> leases = IntStream.range(0, 32).mapToObj(i -> all.get(2 * i).lease()).toList();
    all.forEach(Buffer::close);
    Diagnosis diagnosis =
        diagnose(
            () -> device.allocate(8 * MIB),
            Limit.POOL,
            Cause.FRAGMENTED,
            "fragmented between 32 leased blocks of 32 MiB");
    assertThat(diagnosis.largestFreeBytes()).isEqualTo(MIB);
    assertThat(diagnosis.tried()).contains("compaction");
    leases.forEach(Lease::close);
    device.allocate(8 * MIB).close();
  }

  @Test
  void droppedLeasesAreALeak() {
    device.setLimit(64 * MIB);
    diagnose(
        () -> {
          while (true) {
            try (Buffer buffer = device.allocate(8 * MIB)) {
              buffer.lease();
            }
          }
        },
        Limit.POOL,
        Cause.LEAK,
        "Leases that were dropped without close hold");
  }

  @Test
  void droppedBuffersTooSmallToWatchAreALeak() {
    device.setLimit(64 * MIB);
    diagnose(
        () -> {
          while (true) {
            device.allocate(256);
          }
        },
        Limit.POOL,
        Cause.LEAK,
        "Small buffers are being dropped",
        "sluice.leaks.watch=all");
  }

  @Test
  void memoryThatTheDriverLacksIsAnotherProcess() {
    driver.availableBytes = GIB;
    try (Buffer _ = device.allocate(512 * MIB)) {
      diagnose(
          () -> device.allocate(GIB),
          Limit.DRIVER,
          Cause.OTHER_PROCESS,
          "DRIVER_OUT_OF_MEMORY",
          "Another process or library holds 7 GiB");
    }
  }

  @Test
  void theCapacityIsTheDriversOrTheContainers() {
    try (Buffer _ = device.allocate(3 * GIB);
        Buffer _ = device.allocate(3 * GIB)) {
      diagnose(() -> device.allocate(3 * GIB), Limit.DRIVER, Cause.FULL, "the device's capacity");
      driver.isInContainer = true;
      diagnose(
          () -> device.allocate(3 * GIB),
          Limit.CONTAINER,
          Cause.FULL,
          "give the container more memory");
      diagnose(() -> device.allocate(5 * GIB), Limit.DRIVER, Cause.TOO_LARGE, "largest allocation");
    }
  }

  @Test
  void aParentScopesLimitShowsThatScopesOwnHolders() {
    try (Scope model = Scope.open("model");
        Buffer _ = device.allocate(100 * MIB)) {
      model.setLimit(2 * MIB);
      Scope request = model.child("request");
      request.allocate(device, MIB);
      Diagnosis diagnosis =
          diagnose(
              () -> request.allocate(device, 2 * MIB),
              Limit.SCOPE,
              Cause.FULL,
              "the scope 'model'",
              "Scope.setLimit");
      assertThat(diagnosis.holders()).containsExactly(new Holder("model/request", "", MIB, 1));
      assertThat(List.of(diagnosis.liveBytes(), diagnosis.limitBytes()))
          .containsExactly(MIB, 2 * MIB);
    }
  }

  @Test
  void aRequestThatOnlyItsRoundingKeepsOutIsNotFragmentation() {
    Device device = new PaperDriver(true).open();
    device.setLimit(1_000_000);
    assertCause(() -> device.allocate(999_000), Cause.FULL);
  }

  @Test
  void aFullCacheIsNotFragmentation() {
    Device device = new PaperDriver(true).open();
    device.setLimit(1_000_000);
    try (Buffer cache = device.reserve(GIB);
        Lease _ = cache.lease()) {
      assertCause(
          () -> {
            for (long at = 0; ; at += KIB) {
              cache.commit(at, KIB);
            }
          },
          Cause.FULL);
    }
  }

  @Test
  void aRefusalDuringACaptureNamesTheCapture() {
    Device device = new LateDriver().open();
    device.setLimit(64 * MIB);
    try (WorkQueue queue = device.createQueue()) {
      device.allocate(40 * MIB).close();
      try (Capture _ = queue.beginCapture(KIB)) {
        assertThat(refusal(() -> device.allocate(50 * MIB)).diagnosis().orElseThrow().advice())
            .contains("capture");
      }
      device.allocate(50 * MIB).close();
    }
  }

  @Test
  void manyDroppedLeasesOnOneBlockCountOnce() {
    Device device = new PaperDriver(false).open();
    device.setLimit(64 * MIB);
    try (Buffer weights = device.allocate(48 * MIB);
        Lease _ = weights.lease();
        Buffer bias = device.allocate(128 * KIB)) {
      for (int i = 0; i < 200; i++) {
        bias.lease();
      }
      assertCause(() -> device.allocate(24 * MIB), Cause.FULL);
    } finally {
      Sluice.findLeaks();
    }
  }

  @Test
  void oneTrackedSmallLeakDoesNotMakeOpenBuffersALeak() {
    Device device = new PaperDriver(false).open();
    device.setLimit(8 * MIB);
    try (LeakTracker _ = Sluice.trackLeaks()) {
      device.allocate(64);
    }
    Sluice.findLeaks();
    List<Buffer> open = new ArrayList<>();
    while (open.size() < 200) {
      open.add(device.allocate(32 * KIB));
    }
    assertCause(() -> device.allocate(4 * MIB), Cause.FULL);
    open.forEach(Buffer::close);
  }

  @Test
  void aDriverThatRefusesASizeItHasRoomForIsTooLarge() {
    PaperDriver paper = new PaperDriver(false);
    dev.sluice.spi.Driver picky =
        new dev.sluice.spi.Driver() {
          @Override
          public DeviceInfo info() {
            return paper.info();
          }

          @Override
          public long freeBytes() {
            return paper.freeBytes();
          }

          @Override
          public dev.sluice.spi.Chunk allocate(long bytes) {
            if (bytes > GIB) {
              throw new OutOfPoolMemoryException("INVALID_BUFFER_SIZE");
            }
            return paper.allocate(bytes);
          }
        };
    Device device = Driver.open(Pool.OPENCL, "picky:0", picky);
    assertCause(() -> device.allocate(2 * GIB), Cause.TOO_LARGE);
    assertThat(refusal(() -> device.allocate(2 * GIB)))
        .hasMessageContainingAll("2 GiB", "INVALID_BUFFER_SIZE", "capacity 8 GiB");
    device.allocate(GIB).close();
  }

  private static void assertCause(ThrowingCallable call, Cause cause) {
    OutOfPoolMemoryException failure = refusal(call);
    assertThat(failure.diagnosis().orElseThrow().cause()).as(failure.getMessage()).isEqualTo(cause);
  }

  private static OutOfPoolMemoryException refusal(ThrowingCallable call) {
    return catchThrowableOfType(OutOfPoolMemoryException.class, call);
  }
}
