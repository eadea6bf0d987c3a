package dev.sluice.core;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.AdoptedDevice;
import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Lease;
import dev.sluice.MapOption;
import dev.sluice.MemoryKind;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Route;
import dev.sluice.SharedLease;
import dev.sluice.Staging;
import dev.sluice.Transfer;
import dev.sluice.core.device.StagingRing;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.Driver;
import java.io.IOException;
import java.lang.ref.WeakReference;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Routes follow from capabilities, and say what they are. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class RoutesTest {
  private static final Device HOST = Pool.HOST.device(0);

  @ParameterizedTest
  @CsvSource({
    "NONE,STAGED,cannot import",
    "IMPORTED,DIRECT,imported",
    "PAGEABLE,DIRECT,the driver may stage"
  })
  void hostAccessDecidesTheRoute(DeviceInfo.HostAccess access, Route.Kind kind, String via) {
    Device gpu = new LateDriver(access).open();
    for (Route route : List.of(HOST.routeTo(gpu), gpu.routeTo(HOST))) {
      assertThat(route.kind()).isEqualTo(kind);
      assertThat(route.via()).contains(via);
    }
    assertThat(gpu.routeTo(gpu).kind()).isEqualTo(Route.Kind.DIRECT);
    assertThat(gpu.routeTo(new LateDriver(access).open()).kind()).isEqualTo(Route.Kind.STAGED);
  }

  @Test
  void anImportThatCanNeverWorkIsStagedFromThenOnAndSaysSo() {
    LateDriver driver = new LateDriver();
    Device gpu = driver.open();
    driver.attachFailure = new UnsupportedOperationException("IMPORT_REFUSED");
    byte[] bytes = Contents.random(1, 3 * MIB);
    try (Buffer source = Contents.holding(HOST, bytes);
        Buffer target = gpu.allocate(bytes.length)) {
      Transfer transfer = source.copyToAsync(target);
      transfer.await();
      Contents.assertHolds(target, bytes);
      assertThat(transfer.route().kind()).isEqualTo(Route.Kind.STAGED);
      assertThat(HOST.routeTo(gpu).via()).contains("IMPORT_REFUSED");
      assertThatThrownBy(() -> source.copyTo(target, Staging.FORBID))
          .isInstanceOf(UnsupportedOperationException.class)
          .hasMessageContaining("IMPORT_REFUSED");
    }
  }

  @Test
  void anyOtherRefusalStagesOnlyTheCopyThatMetIt() {
    LateDriver driver = new LateDriver();
    Device gpu = driver.open();
    byte[] bytes = Contents.random(1, MIB);
    try (Buffer source = Contents.holding(HOST, bytes);
        Buffer target = gpu.allocate(bytes.length)) {
      for (RuntimeException refusal :
          List.of(new DeviceException("NOT_NOW"), new OutOfPoolMemoryException("NOT_NOW"))) {
        target.fill((byte) 0);
        driver.attachFailure = refusal;
        Transfer transfer = source.copyToAsync(target);
        Contents.assertHolds(target, bytes);
        assertThat(transfer.route().via()).contains("staging", "NOT_NOW");
        driver.attachFailure = null;
        assertThat(HOST.routeTo(gpu).kind()).isEqualTo(Route.Kind.DIRECT);
        source.copyTo(target, Staging.FORBID);
      }
    }
  }

  @Test
  void aPeerThatWasOutOfMemoryIsAskedAgain() {
    LateDriver driver = new LateDriver();
    Device gpu = driver.open();
    Device peer = new LateDriver().open();
    driver.reachesPeers =
        () -> {
          throw new OutOfPoolMemoryException("NOT_NOW");
        };
    assertThat(gpu.routeTo(peer).kind()).isEqualTo(Route.Kind.STAGED);
    driver.reachesPeers = () -> true;
    assertThat(gpu.routeTo(peer).kind()).isEqualTo(Route.Kind.DIRECT);
  }

  @ParameterizedTest
  @CsvSource({"false", "true"})
  void anUploadThatIsReadAtTheCallWaitsForTheWriterOfItsSource(boolean isPinned) {
    LateDriver driver = new LateDriver(DeviceInfo.HostAccess.PAGEABLE);
    Device gpu = driver.open();
    byte[] bytes = Contents.random(5, 4096);
    try (Buffer first = Contents.holding(gpu, bytes);
        Buffer between = (isPinned ? gpu.memory(MemoryKind.PINNED) : HOST).allocateZeroed(4096);
        Buffer last = gpu.allocate(4096)) {
      driver.pauseBriefly();
      first.copyToAsync(between);
      between.copyToAsync(last);
      Contents.assertHolds(last, bytes);
    }
  }

  @Test
  void aClosedDeviceIsNotKeptByThoseThatCopiedToIt() {
    Device home = new LateDriver().open();
    WeakReference<Device> closed = copyToAndClose(home);
    Await.until(
        () -> {
          System.gc();
          return closed.refersTo(null);
        });
    assertThat(home.stats().routes()).isEmpty();
  }

  private static WeakReference<Device> copyToAndClose(Device home) {
    LateDriver driver = new LateDriver();
    driver.attachFailure = new UnsupportedOperationException("IMPORT_REFUSED");
    try (AdoptedDevice guest = Driver.open(Pool.VULKAN, "guest:0", driver);
        Buffer target = guest.allocate(256);
        Buffer onHost = HOST.allocate(256);
        Buffer atHome = home.allocate(256)) {
      onHost.copyTo(target);
      atHome.copyTo(target);
      assertThat(home.stats().routes()).hasSize(1);
      return new WeakReference<>(guest);
    }
  }

  @Test
  void onlyAStableFileIsHandedToADriver(@TempDir Path folder) throws IOException {
    Path file = Files.write(folder.resolve("file"), new byte[100]);
    try (Buffer plain = Buffer.map(file);
        Buffer stable = Buffer.map(file, MapOption.STABLE);
        Buffer target = new LateDriver(DeviceInfo.HostAccess.PAGEABLE).open().allocate(100)) {
      assertThat(plain.routeTo(target).via()).contains("may shrink");
      assertThat(stable.routeTo(target).kind()).isEqualTo(Route.Kind.DIRECT);
    }
  }

  @Test
  void readOnlyPagesAreNeverImported(@TempDir Path folder) throws IOException {
    byte[] bytes = Contents.random(4, MIB);
    Path file = Files.write(folder.resolve("file"), bytes);
    LateDriver driver = new LateDriver();
    driver.onAttach = pages -> assertThat(pages.isReadOnly()).isFalse();
    try (Buffer readOnly = Buffer.map(file, MapOption.STABLE);
        SharedLease shared = SharedLease.of(List.of(readOnly));
        Buffer wrapped = Buffer.wrap(shared.segments().getFirst(), () -> {});
        Buffer writable = Buffer.map(file, MapOption.STABLE, MapOption.PRIVATE);
        Buffer target = driver.open().allocate(MIB)) {
      for (Buffer source : List.of(readOnly, wrapped)) {
        target.fill((byte) 0);
        assertThat(source.routeTo(target).via()).contains("staging", "read-only");
        source.copyTo(target);
        Contents.assertHolds(target, bytes);
      }
      assertThat(writable.routeTo(target).kind()).isEqualTo(Route.Kind.DIRECT);
    }
  }

  @Test
  void opposingCopiesThroughTwoRingsStayBoundedAndDoNotDeadlock() throws Exception {
    Device left = new LateDriver(DeviceInfo.HostAccess.NONE).open();
    Device right = new LateDriver(DeviceInfo.HostAccess.NONE).open();
    byte[] bytes = Contents.random(2, 9 * MIB + 1);
    List<Future<?>> copies = new ArrayList<>();
    try (ExecutorService threads = Executors.newFixedThreadPool(12)) {
      for (int i = 0; i < 12; i++) {
        Device from = i % 2 == 0 ? left : right;
        copies.add(
            threads.submit(
                () -> {
                  try (Buffer source = Contents.holding(from, bytes);
                      Buffer copy = source.copyToNew(from == left ? right : left)) {
                    Contents.assertHolds(copy, bytes);
                  }
                }));
      }
    }
    for (Future<?> copy : copies) {
      copy.get();
    }
    assertThat(left.stats().stagingBytes() + right.stats().stagingBytes()).isBetween(1L, 64 * MIB);
    left.trim();
    assertThat(left.stats().stagingBytes()).isZero();
  }

  @Test
  void aStagedCopyThatFailsMidwayLeavesTheRingUsable() {
    LateDriver driver = new LateDriver(DeviceInfo.HostAccess.NONE);
    byte[] bytes = Contents.random(3, 5 * MIB);
    Device gpu = driver.open();
    try (Buffer source = Contents.holding(HOST, bytes);
        Buffer target = gpu.allocate(bytes.length)) {
      for (int failAt = 0; failAt < 2 * StagingRing.SLOTS; failAt++) {
        driver.copiesUntilFailure.set(failAt % 4);
        assertThatThrownBy(() -> source.copyTo(target)).hasMessageContaining("COPY_FAILED");
      }
      source.copyTo(target);
      Contents.assertHolds(target, bytes);
    }
    gpu.trim();
    assertThat(driver.openChunks).hasValue(0);
    assertThat(driver.openFences).hasValue(0);
  }

  @Test
  void aReadIntoALeaseOnTheSameMappingIsAMemmove(@TempDir Path folder) throws IOException {
    byte[] bytes = Contents.random(1, 8 * MIB);
    try (Buffer file = Buffer.map(Files.write(folder.resolve("file"), bytes), MapOption.WRITABLE);
        Lease lease = file.lease()) {
      file.read(0, lease.segment().asSlice(1));
      System.arraycopy(bytes, 0, bytes, 1, bytes.length - 1);
      Contents.assertHolds(file, bytes);
    }
  }
}
