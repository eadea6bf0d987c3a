package dev.sluice.core;

import static dev.sluice.internal.Sizes.format;

import dev.sluice.PoolStats;
import dev.sluice.ProcessMemory;
import dev.sluice.SleepStats;
import dev.sluice.core.reclaim.HeapUsage;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;

/** The statistics of some devices, as tables of text. */
final class Summary {
  private static final int MAX_HOLDERS = 10;

  private final StringBuilder text = new StringBuilder();

  private Summary() {}

  static String of(List<CoreDevice> devices) {
    Summary summary = new Summary();
    devices.forEach(summary::add);
    return devices.isEmpty() ? "No device has had a buffer.\n" : summary.text.toString();
  }

  private void add(CoreDevice device) {
    PoolStats stats = device.stats();
    text.append(
        String.format(
            Locale.ROOT,
            """
        %s (%s): capacity %s, limit %s
          %d allocations (%d from a cache), %d frees, %d leaks; the driver gave %d times and took back %d times
          largest free run %s, fragmentation %.0f%%
        """,
            device.id(),
            device.name(),
            format(stats.capacityBytes()),
            format(stats.limitBytes()),
            stats.allocations(),
            stats.cacheHits(),
            stats.frees(),
            stats.leaks(),
            stats.driverAllocations(),
            stats.driverReleases(),
            format(stats.largestFreeBytes()),
            100 * stats.fragmentation()));
    table(
        List.of("bytes", "live", "rounding", "pending", "free", "reserved", "spilled", "mapped"),
        Stream.of(
            List.of(
                "now",
                format(stats.liveBytes()),
                format(stats.roundingBytes()),
                format(stats.pendingBytes()),
                format(stats.freeBytes()),
                format(stats.reservedBytes()),
                format(stats.spilledBytes()),
                format(stats.mappedBytes())),
            List.of(
                "peak",
                format(stats.peakLiveBytes()),
                "",
                format(stats.peakPendingBytes()),
                "",
                format(stats.peakReservedBytes()),
                format(stats.peakSpilledBytes()),
                "")));
    table(
        List.of("holder", "bytes", "blocks"),
        HeapUsage.of(device.allocator).holders(MAX_HOLDERS).stream()
            .map(
                holder ->
                    List.of(HeapUsage.nameOf(holder), format(holder.bytes()), holder.blocks())));
    table(
        List.of("sizes up to", "allocations", "live", "peak live", ""),
        stats.sizeClasses().stream()
            .map(
                size ->
                    List.of(
                        format(size.mostBytes()),
                        size.allocations(),
                        size.live(),
                        size.peakLive(),
                        size.isHot() ? "hot" : "")));
    table(
        List.of("copies to", "route", "copies", "bytes", "time"),
        stats.routes().stream()
            .map(
                route ->
                    List.of(
                        route.target(),
                        route.kind().name().toLowerCase(Locale.ROOT),
                        route.copies(),
                        format(route.bytes()),
                        millis(route.time()))));
    SleepStats sleep = stats.sleepStats();
    if (sleep.sleeps() > 0) {
      table(
          List.of("asleep", "written", "sleeps", "time", "wakes", "time"),
          Stream.of(
              List.of(
                  format(sleep.sleepingBytes()),
                  format(sleep.writtenBytes()),
                  sleep.sleeps(),
                  millis(sleep.sleepTime()),
                  sleep.wakes(),
                  millis(sleep.wakeTime()))));
    }
    ProcessMemory process = device.context.driver.processMemory();
    if (process != null) {
      add(process);
    }
    text.append('\n');
  }

  private static String millis(Duration time) {
    return String.format(Locale.ROOT, "%.3f ms", time.toNanos() / 1e6);
  }

  private void add(ProcessMemory process) {
    table(
        List.of("the process", "bytes"),
        Stream.of(
            List.of("resident", format(process.residentBytes())),
            List.of("  in this pool", format(process.poolBytes())),
            List.of("  outside Sluice", format(process.outsideBytes())),
            List.of("    code and mapped files", format(process.fileBytes())),
            List.of("    Java heap, at most", format(process.javaHeapBytes())),
            List.of(
                process.isContainerLimit() ? "container's limit" : "machine's RAM",
                format(process.limitBytes()))));
  }

  private void table(List<?> heading, Stream<List<?>> body) {
    List<List<String>> rows =
        Stream.concat(Stream.of(heading), body)
            .map(row -> row.stream().map(String::valueOf).toList())
            .toList();
    if (rows.size() == 1) {
      return;
    }
    StringBuilder layout = new StringBuilder();
    for (int column = 0; column < heading.size(); column++) {
      int at = column;
      int width = rows.stream().mapToInt(row -> row.get(at).length()).max().orElseThrow();
      layout.append(column == 0 ? "  %-" : "  %").append(Math.max(1, width)).append('s');
    }
    text.append('\n');
    rows.forEach(
        row ->
            text.append(layout.toString().formatted(row.toArray()).stripTrailing()).append('\n'));
  }
}
