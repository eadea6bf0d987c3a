package dev.sluice.benchmarks.allocation;

import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.benchmarks.allocators.Sluice;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.machine.Machine;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.util.List;

/** How much memory a pool holds for a trace, on a device that nothing has used before. */
public final class Packing implements Probe {
  private static final String RESERVED = "reserved";
  private static final String RESIDENT = "resident";
  private static final String ALLOCATIONS = "allocations";
  private static final String REFUSED = "refused";

  private static final double RANGE_RATIO = 1.05;
  private static final double CHUNKED_RATIO = 1.25;

  /** The heap is resident from the start, so that its growth is not taken for the pool's. */
  private static final List<String> FLAGS = List.of("-Xms64m", "-Xmx64m", "-XX:+AlwaysPreTouch");

  @Override
  public void measure(List<String> arguments, Figures results) throws IOException {
    Device device = Device.of(arguments.get(0));
    Replay replay = new Replay(arguments.get(1));
    boolean onHost = device.pool() == Pool.HOST;
    double baseline = Machine.resident();
    try {
      replay.play(new Sluice(device), onHost);
    } catch (OutOfPoolMemoryException e) {
      System.err.println(e.getMessage());
      results.add(REFUSED, 1);
      return;
    }
    results.add(RESIDENT, Machine.peakResident() - baseline);
    results.add(RESERVED, (double) device.stats().peakReservedBytes());
    results.add(ALLOCATIONS, (double) device.stats().driverAllocations());
  }

  public static void report(Harness harness, Report report) throws IOException {
    Table table =
        new Table(
            "device",
            "trace",
            "peak live",
            "peak reserved",
            "reserved over live",
            "driver allocations",
            "peak resident",
            "note");
    for (Pool pool : harness.pools(Pool.values())) {
      Device device = pool.device(0);
      double logSum = 0;
      List<String> names = Replay.names(harness);
      for (String name : names) {
        logSum += Math.log(addRow(harness, table, device, name));
      }
      double mean = Math.exp(logSum / names.size());
      table.add(
          Machine.label(device),
          "geometric mean",
          "",
          "",
          pool == Pool.HOST ? Units.number(mean) : Target.atMost(1.15).judge(mean));
    }
    report.print(
        "One pass over each trace in a fresh JVM. Peak resident is the kernel's count above the JVM's baseline, with every page touched; its target is 16 MiB more than that for reserved bytes.",
        table);
  }

  /** Returns peak reserved over peak live. */
  private static double addRow(Harness harness, Table table, Device device, String name)
      throws IOException {
    double live = (double) Replay.read(name).peakLiveBytes();
    Figures figures = harness.probe(Packing.class, FLAGS, device.id(), name);
    double ratio = figures.max(RESERVED) / live;
    boolean onHost = device.pool() == Pool.HOST;
    String capacity = Sizes.format(device.totalBytes());
    String note = "";
    if (figures.names().contains(REFUSED)) {
      note = "did not fit in " + capacity;
    } else if (device.totalBytes() < CHUNKED_RATIO * live) {
      note = "the capacity, " + capacity + ", caps this ratio";
    }
    table.add(
        Machine.label(device),
        name,
        Units.mebibytes(live),
        Units.mebibytes(figures.max(RESERVED)),
        Target.atMost(
                device.canReserve() || device.pool() == Pool.DISK ? RANGE_RATIO : CHUNKED_RATIO)
            .judge(ratio),
        onHost || device.pool() == Pool.DISK // They commit pages, and take no chunks.
            ? Units.count(figures.max(ALLOCATIONS))
            : Target.atMost(100).judge(figures.max(ALLOCATIONS), Units::count),
        onHost
            ? Target.atMost(RANGE_RATIO * live + 16 * MIB)
                .judge(figures.max(RESIDENT), Units::mebibytes)
            : "",
        note);
    return ratio;
  }
}
