package dev.sluice.micrometer;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.PoolStats;
import dev.sluice.Route;
import dev.sluice.SleepStats;
import io.micrometer.core.instrument.Meter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.MockClock;
import io.micrometer.core.instrument.simple.SimpleConfig;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.OS;

class SluiceMetricsTest {
  private final MockClock clock = new MockClock();
  private final MeterRegistry registry = new SimpleMeterRegistry(SimpleConfig.DEFAULT, clock);
  private final List<Device> devices = new ArrayList<>();
  private int snapshots;

  @Test
  void realPoolsAppearOnceTheyAreUsed() {
    new SluiceMetrics().bindTo(registry);
    assertThat(registry.getMeters()).hasSize(1);
    System.gc();
    try (Buffer host = Pool.HOST.allocate(1000);
        Buffer disk = Pool.DISK.allocate(1000)) {
      host.copyTo(disk);
      host.copyTo(disk);
      scrape();
      assertThat(value("devices")).isEqualTo(2);
      assertThat(value("memory.live", "device", "host:0", "pool", "host")).isEqualTo(1000);
      assertThat(value("size.live", "device", "disk:0", "size", "1024")).isEqualTo(1);
      assertThat(value("copied", "device", "host:0", "target", "disk:0", "route", "direct"))
          .isEqualTo(2000);
      if (OS.LINUX.isCurrentOs()) {
        assertThat(value("process.pool")).isBetween(4096.0, 4e6);
        assertThat(value("process.outside"))
            .isEqualTo(value("process.resident") - value("process.pool"))
            .isGreaterThan(value("process.files"));
        assertThat(value("process.limit")).isEqualTo(value("memory.capacity", "pool", "host"));
        assertThat(value("process.heap")).isBetween(1e6, (double) Runtime.getRuntime().maxMemory());
      }
    }
    scrape();
    assertThat(value("memory.live", "pool", "host")).isZero();
    assertThat(value("frees", "pool", "host")).isEqualTo(1);
  }

  @Test
  void eachMeterReadsItsOwnStatistic() {
    devices.add(device("cuda:0"));
    new SluiceMetrics(() -> devices).bindTo(registry);
    Map.ofEntries(
            Map.entry("memory.capacity", "capacityBytes"),
            Map.entry("memory.limit", "limitBytes"),
            Map.entry("memory.reserved", "reservedBytes"),
            Map.entry("memory.live", "liveBytes"),
            Map.entry("memory.rounding", "roundingBytes"),
            Map.entry("memory.pending", "pendingBytes"),
            Map.entry("memory.free", "freeBytes"),
            Map.entry("memory.free.largest", "largestFreeBytes"),
            Map.entry("memory.spilled", "spilledBytes"),
            Map.entry("memory.mapped", "mappedBytes"),
            Map.entry("memory.staging", "stagingBytes"),
            Map.entry("memory.reserved.peak", "peakReservedBytes"),
            Map.entry("memory.live.peak", "peakLiveBytes"),
            Map.entry("memory.pending.peak", "peakPendingBytes"),
            Map.entry("memory.spilled.peak", "peakSpilledBytes"),
            Map.entry("allocations", "allocations"),
            Map.entry("frees", "frees"),
            Map.entry("cache.hits", "cacheHits"),
            Map.entry("cache.misses", "cacheMisses"),
            Map.entry("driver.allocations", "driverAllocations"),
            Map.entry("driver.releases", "driverReleases"),
            Map.entry("leaks", "leaks"))
        .forEach(
            (meter, statistic) -> {
              assertThat(value(meter)).as(meter).isEqualTo(statistic.hashCode());
              assertThat(registry.get("sluice." + meter).meter().getId().getType())
                  .isEqualTo(meter.startsWith("memory") ? Meter.Type.GAUGE : Meter.Type.COUNTER);
            });
    assertThat(value("fragmentation")).isEqualTo(0.25);
    assertThat(value("size.allocations", "size", "64")).isEqualTo(9);
    assertThat(value("size.live")).isEqualTo(2);
    assertThat(value("copies", "route", "staged")).isEqualTo(5);
    assertThat(value("copying")).isEqualTo(1.5);
    assertThat(
            List.of(
                "memory.sleeping", "sleeps", "wakes", "sleep.time", "wake.time", "sleep.written"))
        .extracting(meter -> value(meter))
        .containsExactly(11.0, 12.0, 13.0, 14.0, 15.0, 16.0);
  }

  @Test
  void aScrapeTakesOneSnapshotOfEachDevice() {
    devices.addAll(List.of(device("cuda:0"), device("cuda:1")));
    new SluiceMetrics(() -> devices).bindTo(registry);
    assertThat(snapshots).isEqualTo(2);
    scrape();
    scrape();
    assertThat(snapshots).isEqualTo(6);
  }

  @Test
  void devicesThatComeAndGoLeaveNoMeters() {
    devices.addAll(List.of(device("cuda:1"), device("cuda:0")));
    new SluiceMetrics(() -> devices).bindTo(registry);
    assertThat(tagValues("target")).containsExactly("cuda:0");
    devices.removeLast();
    for (int i = 2; i < 10; i++) {
      devices.add(device("cuda:" + i));
      scrape();
      devices.removeLast();
    }
    assertThat(tagValues("device")).containsExactlyInAnyOrder("cuda:1", "cuda:9");
    assertThat(tagValues("target")).isEmpty();
  }

  @Test
  void onlyTheFirstDevicesHaveMeters() {
    for (int i = 0; i < 100; i++) {
      devices.add(device("cuda:" + i));
    }
    new SluiceMetrics(() -> devices).bindTo(registry);
    assertThat(tagValues("device")).hasSize(64).contains("cuda:0", "cuda:63");
    assertThat(value("devices")).isEqualTo(100);
  }

  @Test
  void aRegistryMayReadAMeterWhileAddingIt() {
    List<Double> seen = new ArrayList<>();
    registry.config().onMeterAdded(meter -> seen.add(read(meter)));
    devices.add(device("cuda:0"));
    new SluiceMetrics(() -> devices).bindTo(registry);
    assertThat(seen).hasSameSizeAs(registry.getMeters()).doesNotContain(Double.NaN);
    assertThat(snapshots).isEqualTo(1);
  }

  private void scrape() {
    clock.addSeconds(15);
    registry.getMeters().forEach(SluiceMetricsTest::read);
  }

  private double value(String name, String... tags) {
    return read(registry.get("sluice." + name).tags(tags).meter());
  }

  private static double read(Meter meter) {
    return meter.measure().iterator().next().getValue();
  }

  private Iterable<String> tagValues(String key) {
    return registry.getMeters().stream()
        .map(meter -> meter.getId().getTag(key))
        .filter(value -> value != null)
        .collect(Collectors.toSet());
  }

  /** Returns a device that has copied to cuda:0, and whose counts are the hashes of their names. */
  private Device device(String id) {
    var traffic =
        new PoolStats.Traffic("cuda:0", Route.Kind.STAGED, 5, 70, Duration.ofMillis(1500));
    PoolStats stats =
        proxy(
            PoolStats.class,
            (_, method, _) ->
                switch (method.getName()) {
                  case "fragmentation" -> 0.25;
                  case "sizeClasses" -> List.of(new PoolStats.SizeClass(64, 9, 2, 3, true));
                  case "routes" -> List.of(traffic);
                  case "sleepStats" ->
                      new SleepStats(
                          11, 12, 13, Duration.ofSeconds(14), Duration.ofSeconds(15), 16);
                  default -> (long) method.getName().hashCode();
                });
    return proxy(
        Device.class,
        (_, method, _) ->
            switch (method.getName()) {
              case "id" -> id;
              case "pool" -> Pool.CUDA;
              case "stats" -> {
                snapshots++;
                yield stats;
              }
              default -> throw new UnsupportedOperationException(method.getName());
            });
  }

  private static <T> T proxy(Class<T> type, InvocationHandler handler) {
    return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, handler));
  }
}
