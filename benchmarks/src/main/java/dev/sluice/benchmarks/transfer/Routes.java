package dev.sluice.benchmarks.transfer;

import static dev.sluice.internal.Sizes.KIB;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.MapOption;
import dev.sluice.Pool;
import dev.sluice.Route;
import dev.sluice.benchmarks.allocators.BareCopier;
import dev.sluice.benchmarks.allocators.BareCuda;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.benchmarks.machine.Machine;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** Every route, taking turns with the same copy written by hand. */
public final class Routes implements Probe {
  private static final String DISCRETE = "discrete";
  private static final String DIRECT = "\tdirect";
  private static final String STAGED = "\tstaged";
  private static final String BY_HAND = "\tby hand";

  /** Enough for any driver to import the pages as they are. */
  private static final long ALIGNMENT = 64 * KIB;

  private final Map<Device, BareCopier> copiers = new HashMap<>();
  private final Map<Buffer, Buffer> standIns = new HashMap<>();

  /** One end of a copy. All of them last until the JVM ends. */
  private record End(String label, Buffer buffer) {
    Device device() {
      return buffer.device();
    }
  }

  /** Takes the mode, the size, the number of rounds, and then the pools. */
  @Override
  public void measure(List<String> arguments, Figures results) throws IOException {
    boolean discrete = arguments.get(0).equals(DISCRETE);
    long bytes = Long.parseLong(arguments.get(1));
    int rounds = Integer.parseInt(arguments.get(2));
    List<End> sources = new ArrayList<>();
    List<End> targets = new ArrayList<>();
    for (String pool : arguments.get(3).split(",", -1)) {
      for (Device device : Device.of(pool).pool().devices().stream().limit(2).toList()) {
        sources.add(filled(device, bytes));
        targets.add(filled(device, bytes));
      }
    }
    Path file = Files.createTempFile(Folders.WORK, "routes", ".bin");
    try {
      sources.addAll(mappings(file, sources.getFirst().buffer()));
      for (End from : sources) {
        for (End to : targets) {
          if (isWorthMeasuring(from.device(), to.device(), discrete)) {
            measurePair(from, to, rounds, results);
          }
        }
      }
    } finally {
      Files.delete(file);
    }
  }

  private static End filled(Device device, long bytes) {
    Buffer buffer = device.allocate(bytes, ALIGNMENT);
    buffer.fill((byte) 1);
    return new End(Machine.label(device), buffer);
  }

  private static List<End> mappings(Path file, Buffer content) throws IOException {
    try (var sized = new RandomAccessFile(file.toFile(), "rw")) {
      sized.setLength(content.size());
    }
    try (Buffer writable = Buffer.map(file, MapOption.WRITABLE)) {
      content.copyTo(writable);
      writable.force();
    }
    return List.of(
        new End("file", Buffer.map(file)),
        new End("stable file", Buffer.map(file, MapOption.STABLE)));
  }

  /** A pool's second device is there for copies from its first. The settings change two pools. */
  private static boolean isWorthMeasuring(Device from, Device to, boolean discrete) {
    boolean isChanged =
        Stream.of(from.pool(), to.pool())
            .anyMatch(pool -> pool == Pool.OPENCL || pool == Pool.VULKAN);
    return (isChanged || !discrete)
        && from == from.pool().device(0)
        && (to == to.pool().device(0) || to.pool() == from.pool());
  }

  private void measurePair(End from, End to, int rounds, Figures results) {
    Buffer source = from.buffer();
    Buffer target = to.buffer();
    // A driver's refusal to import shows only in the route that a copy took.
    var trial = source.copyToAsync(target);
    trial.await();
    Route route = trial.route();
    String row = String.join("\t", from.label(), to.label(), route.via());
    Buffer bareTarget = forCopyByHand(target, from.device());
    try (Lease read = forCopyByHand(source, to.device()).leaseForReading();
        Lease written = bareTarget.lease()) {
      Map<String, Runnable> ways = new LinkedHashMap<>();
      ways.put(
          row + (route.kind() == Route.Kind.DIRECT ? DIRECT : STAGED), () -> source.copyTo(target));
      if (route.kind() == Route.Kind.DIRECT) {
        ways.put(row + BY_HAND, byHand(from.device(), read, to.device(), written));
      }
      ways.forEach((name, copy) -> check(name, copy, name.endsWith(BY_HAND) ? bareTarget : target));
      results.interleave(rounds, ways);
    }
  }

  /**
   * Sluice registers its RAM with CUDA in windows, whose edges no single copy may cross. So a copy
   * by hand gets RAM of its own, which Sluice's copies never touch.
   */
  private Buffer forCopyByHand(Buffer end, Device other) {
    if (end.device().pool() != Pool.HOST || other.pool() != Pool.CUDA) {
      return end;
    }
    return standIns.computeIfAbsent(
        end,
        _ ->
            Buffer.wrap(new BareCuda(other).registeredMemory(end.size()).fill((byte) 1), () -> {}));
  }

  private Runnable byHand(Device source, Lease from, Device target, Lease to) {
    if (source.isCpuAddressable() && target.isCpuAddressable()) {
      return () -> MemorySegment.copy(from.segment(), 0, to.segment(), 0, from.size());
    }
    BareCopier copier =
        copiers.computeIfAbsent(source.isCpuAddressable() ? target : source, BareCopier::of);
    if (source.isCpuAddressable()) {
      return () -> copier.upload(from.segment(), to);
    }
    return target.isCpuAddressable()
        ? () -> copier.download(from, to.segment())
        : () -> copier.copy(from, to);
  }

  /** A copy that is fast because it stops early, or does not wait, must not get a figure. */
  private static void check(String name, Runnable copy, Buffer target) {
    long[] ends = {0, target.size() - 1};
    byte[] sample = {0};
    LongStream.of(ends).forEach(offset -> target.writeArray(offset, sample));
    copy.run();
    for (long offset : ends) {
      target.readArray(offset, sample);
      if (sample[0] != 1) {
        throw new IllegalStateException("byte " + offset + " did not arrive: " + name);
      }
    }
  }

  public static void report(Harness harness, Report report) {
    List<Pool> pools = harness.pools(Pool.values());
    if (pools.isEmpty()) {
      return;
    }
    String ids = pools.stream().map(Pool::id).collect(Collectors.joining(","));
    int rounds = harness.pick(3, 9);
    for (long size : harness.sizes("256M")) {
      long bytes = Sizes.alignUp(Math.max(size, 1), ALIGNMENT);
      report.print(
          "Copies of "
              + Sizes.format(bytes)
              + " between resident buffers, and from a mapped file in the page cache. By hand is `MemorySegment.copy` where the CPU reaches both ends; otherwise it is the binding's call and its wait, with an import of the host's pages for Vulkan, and for CUDA with RAM that was registered beforehand.",
          table(harness.probe(Routes.class, List.of(), "normal", bytes, rounds, ids), bytes));
      if (pools.contains(Pool.OPENCL) || pools.contains(Pool.VULKAN)) {
        report.print(
            "The same with `sluice.opencl.discrete` and `sluice.vulkan.discrete`, which hide device memory from the CPU.",
            table(
                harness.probe(Routes.class, Harness.DISCRETE, DISCRETE, bytes, rounds, ids),
                bytes));
      }
    }
  }

  private static Table table(Figures figures, long bytes) {
    Table table = new Table("from", "to", "Sluice", "by hand", "ratio", "route");
    for (String name : figures.names()) {
      if (!name.endsWith(BY_HAND)) {
        List<String> cells = List.of(name.split("\t", -1));
        double sluice = figures.median(name);
        double byHand = figures.median(name.substring(0, name.lastIndexOf('\t')) + BY_HAND);
        table.add(
            cells.subList(0, 2),
            Units.speed(bytes, sluice),
            Units.speed(bytes, byHand),
            Target.atLeast(0.9).judge(byHand / sluice),
            cells.get(3) + ": " + cells.get(2));
      }
    }
    return table;
  }
}
