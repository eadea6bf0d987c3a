package dev.sluice.micrometer;

import static io.micrometer.core.instrument.binder.BaseUnits.BYTES;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.PoolStats;
import dev.sluice.ProcessMemory;
import dev.sluice.SleepStats;
import dev.sluice.Sluice;
import io.micrometer.core.instrument.Tags;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Every meter's value, from one call of {@link Device#stats} for each device. Immutable. */
final class Snapshot {
  /** A program can adopt any number of contexts, and each is a device with a new id. */
  private static final int MOST_DEVICES = 64;

  private final Map<Series, Double> values = new HashMap<>();

  Snapshot(List<Device> inUse) {
    gauge("devices", Tags.empty(), null, "Devices in use", inUse.size());
    List<Device> devices = inUse.stream().limit(MOST_DEVICES).toList();
    List<String> ids = devices.stream().map(Device::id).toList();
    for (Device device : devices) {
      PoolStats stats = device.stats();
      Tags tags = Tags.of("device", device.id(), "pool", device.pool().id());
      addLevels(tags, stats);
      addEvents(tags, stats);
      addSleep(tags, stats.sleepStats());
      stats.sizeClasses().forEach(sizeClass -> addSizeClass(tags, sizeClass));
      stats.routes().stream()
          .filter(route -> ids.contains(route.target()))
          .forEach(route -> addRoute(tags, route));
    }
    if (inUse.stream().anyMatch(device -> device.pool() == Pool.HOST)) {
      Sluice.processMemory().ifPresent(this::addProcess);
    }
  }

  Set<Series> series() {
    return values.keySet();
  }

  /** Returns NaN for a device that has been closed since the scrape listed its meters. */
  double valueOf(Series series) {
    return values.getOrDefault(series, Double.NaN);
  }

  private void addLevels(Tags tags, PoolStats stats) {
    bytes("capacity", tags, "The device's memory", stats.capacityBytes());
    bytes("limit", tags, "The cap on reserved bytes", stats.limitBytes());
    bytes("reserved", tags, "Held from the driver or the OS", stats.reservedBytes());
    bytes("live", tags, "Asked for and still open", stats.liveBytes());
    bytes("rounding", tags, "In live blocks but not asked for", stats.roundingBytes());
    bytes("pending", tags, "Closed and waiting for a transfer", stats.pendingBytes());
    bytes("free", tags, "Reserved and ready for reuse", stats.freeBytes());
    bytes("free.largest", tags, "The largest free run", stats.largestFreeBytes());
    bytes("spilled", tags, "Moved off the device", stats.spilledBytes());
    bytes("mapped", tags, "Mapped files", stats.mappedBytes());
    bytes("staging", tags, "The staging ring", stats.stagingBytes());
    bytes("reserved.peak", tags, "The most reserved", stats.peakReservedBytes());
    bytes("live.peak", tags, "The most live", stats.peakLiveBytes());
    bytes("pending.peak", tags, "The most pending", stats.peakPendingBytes());
    bytes("spilled.peak", tags, "The most spilled", stats.peakSpilledBytes());
    gauge(
        "fragmentation",
        tags,
        null,
        "Share of free outside its largest run",
        stats.fragmentation());
  }

  private void addProcess(ProcessMemory process) {
    process("resident", "The process's resident memory", process.residentBytes());
    process("limit", "The container's limit, or the machine's RAM", process.limitBytes());
    process("pool", "Resident in the host pool", process.poolBytes());
    process("outside", "Resident outside Sluice", process.outsideBytes());
    process("heap", "Committed by the Java heap", process.javaHeapBytes());
    process("files", "Resident code and mapped files", process.fileBytes());
  }

  private void process(String name, String meaning, long value) {
    gauge("process." + name, Tags.empty(), BYTES, meaning, value);
  }

  private void addEvents(Tags tags, PoolStats stats) {
    count("allocations", tags, "Blocks allocated, reserved or wrapped", stats.allocations());
    count("frees", tags, "Blocks that lost their last owner", stats.frees());
    count("cache.hits", tags, "Allocations that a cache served", stats.cacheHits());
    count("cache.misses", tags, "Allocations that no cache served", stats.cacheMisses());
    count("driver.allocations", tags, "Takings from the driver or OS", stats.driverAllocations());
    count("driver.releases", tags, "Returns to the driver or OS", stats.driverReleases());
    count("leaks", tags, "Buffers and leases dropped unclosed", stats.leaks());
  }

  private void addSleep(Tags tags, SleepStats sleep) {
    bytes("sleeping", tags, "In scopes that are asleep", sleep.sleepingBytes());
    count("sleeps", tags, "Scopes that fell asleep", sleep.sleeps());
    count("wakes", tags, "Scopes that woke", sleep.wakes());
    counter("sleep.written", tags, BYTES, "Copied out by sleeps", sleep.writtenBytes());
    counter(
        "sleep.time", tags, "seconds", "Time to fall asleep", sleep.sleepTime().toNanos() / 1e9);
    counter("wake.time", tags, "seconds", "Time to wake", sleep.wakeTime().toNanos() / 1e9);
  }

  private void addSizeClass(Tags device, PoolStats.SizeClass sizeClass) {
    Tags tags = device.and("size", Long.toString(sizeClass.mostBytes()));
    count("size.allocations", tags, "Allocations in a size class", sizeClass.allocations());
    gauge("size.live", tags, null, "Live blocks in a size class", sizeClass.live());
  }

  private void addRoute(Tags device, PoolStats.Traffic route) {
    Tags tags =
        device.and("target", route.target(), "route", route.kind().name().toLowerCase(Locale.ROOT));
    double seconds = route.time().toNanos() / 1e9;
    count("copies", tags, "Finished copies", route.copies());
    counter("copied", tags, BYTES, "Bytes of finished copies", route.bytes());
    counter("copying", tags, "seconds", "Time of finished copies", seconds);
  }

  private void bytes(String name, Tags tags, String meaning, long value) {
    gauge("memory." + name, tags, BYTES, meaning, value);
  }

  private void count(String name, Tags tags, String meaning, long value) {
    counter(name, tags, null, meaning, value);
  }

  private void gauge(String name, Tags tags, @Nullable String unit, String meaning, Number value) {
    values.put(new Series("sluice." + name, tags, false, unit, meaning), value.doubleValue());
  }

  private void counter(
      String name, Tags tags, @Nullable String unit, String meaning, Number value) {
    values.put(new Series("sluice." + name, tags, true, unit, meaning), value.doubleValue());
  }
}
