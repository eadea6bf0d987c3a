package dev.sluice.core;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.tuple;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.DeviceMXBean;
import dev.sluice.Holder;
import dev.sluice.Pool;
import dev.sluice.PoolStats;
import dev.sluice.ProcessMemory;
import dev.sluice.Region;
import dev.sluice.Route;
import dev.sluice.Scope;
import dev.sluice.ScopeStats;
import dev.sluice.Sluice;
import dev.sluice.Staging;
import dev.sluice.Subscription;
import dev.sluice.Transfer;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Stream;
import javax.management.JMX;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class StatisticsTest {
  private final LateDriver driver = new LateDriver();
  private final Device device = driver.open();

  @Test
  void hitsMissesAndHotClassesAreCounted() {
    device.allocate(MIB).close();
    for (int i = 0; i < 20; i++) {
      device.allocate(1000).close();
    }
    PoolStats stats = device.stats();
    assertThat(List.of(stats.allocations(), stats.frees(), stats.cacheHits(), stats.cacheMisses()))
        .containsExactly(21L, 21L, 19L, 2L);
    assertThat(stats.sizeClasses())
        .containsExactly(
            new PoolStats.SizeClass(KIB, 20, 0, 1, true),
            new PoolStats.SizeClass(MIB, 1, 0, 1, false));
  }

  @Test
  void peaksFollowPendingAndSpilledBytesAndCanBeReset() {
    try (Buffer kept = device.allocate(MIB);
        Scope scope = Scope.open("scope")) {
      Transfer transfer;
      try (var _ = driver.pause();
          Buffer source = device.allocate(MIB)) {
        transfer = source.copyToAsync(kept);
        source.close();
      }
      transfer.await();
      scope.allocate(device, 3 * MIB);
      scope.evict();
      assertThat(scope.stats())
          .isEqualTo(
              new ScopeStats(
                  3 * MIB, 3 * MIB, Long.MAX_VALUE, 3 * MIB, 1, 0, Map.of("late:0", 3 * MIB)));
      scope.close();
      PoolStats stats = device.stats();
      assertThat(
              List.of(
                  stats.peakLiveBytes(),
                  stats.peakPendingBytes(),
                  stats.peakSpilledBytes(),
                  stats.frees()))
          .containsExactly(4 * MIB, MIB, 3 * MIB, 2L);
      device.trim();
      device.resetPeaks();
      scope.resetPeaks();
      stats = device.stats();
      assertThat(
              List.of(
                  stats.peakLiveBytes(),
                  stats.peakPendingBytes(),
                  stats.peakSpilledBytes(),
                  stats.peakReservedBytes()))
          .containsExactly(MIB, 0L, 0L, stats.reservedBytes());
      assertThat(stats.sizeClasses())
          .extracting(PoolStats.SizeClass::peakLive)
          .containsExactly(1L, 0L);
      assertThat(scope.stats()).isEqualTo(new ScopeStats(0, 0, Long.MAX_VALUE, 0, 1, 1, Map.of()));
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void fragmentationIsTheFreeShareOutsideTheLargestRun(boolean oneRange) {
    Device paper = new PaperDriver(oneRange).open();

    List<Buffer> all = Stream.generate(() -> paper.allocate(MIB)).limit(20).toList();
    paper.trim();
    Stream.of(1, 3, 4, 6).forEach(i -> all.get(i).close());
    assertThat(paper.stats().largestFreeBytes()).isEqualTo(2 * MIB);
    assertThat(paper.stats().fragmentation()).isEqualTo(0.5);
    all.forEach(Buffer::close);
  }

  @Test
  void eachRouteCountsItsFinishedCopiesOnce() {
    try (Buffer a = device.allocate(2 * MIB);
        Buffer b = device.allocate(2 * MIB);
        Buffer host = Pool.HOST.allocate(2 * MIB)) {
      a.copyTo(b);
      a.copyToAsync(b).await();
      a.copyRegionsTo(host, List.of(new Region(0, 0, 10, 3, 100, 100)));
      a.copyTo(host, Staging.FORCE);
      driver.copiesUntilFailure.set(0);
      assertThatThrownBy(() -> a.copyToAsync(b).await()).isInstanceOf(DeviceException.class);
      assertThat(device.stats().routes())
          .allMatch(route -> route.time().isPositive())
          .extracting(
              PoolStats.Traffic::target,
              PoolStats.Traffic::kind,
              PoolStats.Traffic::copies,
              PoolStats.Traffic::bytes)
          .containsExactly(
              tuple("host:0", Route.Kind.DIRECT, 1L, 30L),
              tuple("host:0", Route.Kind.STAGED, 1L, 2 * MIB),
              tuple("late:0", Route.Kind.DIRECT, 2L, 4 * MIB));
      a.tag("logits");
      assertThat(Sluice.summary())
          .containsIgnoringWhitespaces(
              "no scope, tag 'logits' 2 MiB 1", "late:0 direct 2 4 MiB", "2 MiB 2 2 2 hot");
    }
  }

  @Test
  void aSnapshotIsSaneWhileThreadsHandBuffersOn() throws Exception {
    AtomicReference<Buffer> slot = new AtomicReference<>(device.allocate(4096));
    try (ExecutorService threads = Executors.newFixedThreadPool(3)) {
      List<Future<?>> work =
          Stream.<Future<?>>generate(
                  () ->
                      threads.submit(
                          () -> {
                            for (int i = 0; i < 100_000; i++) {
                              slot.getAndSet(device.allocate(4096)).close();
                            }
                          }))
              .limit(3)
              .toList();
      while (!work.stream().allMatch(Future::isDone)) {
        PoolStats stats = device.stats();
        assertThat(stats.allocations() - stats.frees())
            .isBetween(1L, 4L)
            .isEqualTo(stats.liveBytes() / 4096);
      }
    }
    slot.get().close();
    assertThat(device.stats().frees()).isEqualTo(300_001);
  }

  @Test
  void theFlightRecorderGetsItsEvents(@TempDir Path folder) throws Exception {
    Path file = folder.resolve("events.jfr");
    try (jdk.jfr.Recording recording = new jdk.jfr.Recording()) {
      recording.enable("dev.sluice.SlowTransfer").withThreshold(Duration.ZERO);
      recording.start();
      device.setLimit(2 * MIB);
      CountDownLatch pressed = new CountDownLatch(1);
      try (Subscription _ = device.onPressure(_ -> pressed.countDown());
          Buffer a = device.allocate(MIB)) {
        try (Buffer b = device.allocate(MIB)) {
          a.copyTo(b);
          pressed.await();
        }
        device.allocate(MIB);
        Sluice.findLeaks();
      }
      recording.dump(file);
    }
    assertThat(jdk.jfr.consumer.RecordingFile.readAllEvents(file))
        .filteredOn(event -> event.toString().contains("late:0"))
        .extracting(
            event ->
                event.getEventType().getName()
                    + " "
                    + (event.hasField("bytes") ? event.getLong("bytes") : event.getString("level")))
        .contains(
            "dev.sluice.ChunkGrowth " + 2 * MIB,
            "dev.sluice.SlowTransfer " + MIB,
            "dev.sluice.Pressure HIGH",
            "dev.sluice.Leak " + MIB);
  }

  @Test
  void aDeviceHasAnMxBeanUntilShutdownAndAgainAfterIt() throws Exception {
    MBeanServer server = ManagementFactory.getPlatformMBeanServer();
    ObjectName name = new ObjectName("dev.sluice:type=Device,name=\"disk:0\"");
    for (int life = 0; life < 2; life++) {
      try (Buffer _ = Pool.DISK.allocate(3 * MIB).tag("seen")) {
        while (!server.isRegistered(name)) {
          Thread.sleep(10);
        }
        DeviceMXBean bean = JMX.newMXBeanProxy(server, name, DeviceMXBean.class);
        assertThat(bean.getLiveBytes()).isEqualTo(Pool.DISK.device(0).stats().liveBytes());
        assertThat(bean.getProcessMemory()).isNull();
        assertThat(bean.getHolders()).contains(new Holder("", "seen", 3 * MIB, 1));
      }
      Sluice.shutdown();
      assertThat(server.isRegistered(name)).isFalse();
      assertThat(Thread.getAllStackTraces().keySet())
          .noneMatch(thread -> thread.getName().startsWith("sluice-"));
    }
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void theProcessMemoryTellsThePoolFromWhatIsOutside() throws Exception {
    MBeanServer server = ManagementFactory.getPlatformMBeanServer();
    ObjectName name = new ObjectName("dev.sluice:type=Device,name=\"host:0\"");
    Pool.HOST.device(0).trim();
    ProcessMemory before = Sluice.processMemory().orElseThrow();
    try (Buffer _ = Pool.HOST.device(0).allocateZeroed(64 * MIB)) {
      ProcessMemory after = Sluice.processMemory().orElseThrow();

      assertThat(after.poolBytes() - before.poolBytes()).isBetween(62 * MIB, 66 * MIB);
      assertThat(after.outsideBytes())
          .isEqualTo(after.residentBytes() - after.poolBytes())
          .isGreaterThan(after.fileBytes());
      assertThat(after.limitBytes()).isEqualTo(Pool.HOST.device(0).totalBytes());
      assertThat(Sluice.summary())
          .containsPattern("in this pool +6[2-9][.0-9]* MiB\n +outside Sluice");
      Await.until(() -> server.isRegistered(name));
      assertThat(
              JMX.newMXBeanProxy(server, name, DeviceMXBean.class).getProcessMemory().poolBytes())
          .isGreaterThanOrEqualTo(64 * MIB);
    }
  }

  @Test
  void anAllocationFromAKeptChunkStartsSluiceAgain() {
    Device device = new LateDriver().open();
    try (Buffer _ = device.allocate(MIB)) {
      Sluice.shutdown();
      try (Buffer _ = device.allocate(MIB)) {
        assertThat(Thread.getAllStackTraces().keySet().stream().map(Thread::getName))
            .contains("sluice-safety-net", "sluice-housekeeping");
      }
    }
  }
}
