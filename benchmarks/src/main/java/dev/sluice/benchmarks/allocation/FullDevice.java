package dev.sluice.benchmarks.allocation;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.machine.Machine;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.SplittableRandom;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** What a device at its limit costs, among few blocks and among many. */
public final class FullDevice implements Probe {
  private static final String SPILL = "spill";
  private static final String REFUSAL = "refusal";
  private static final String FRAGMENTED = "fragmented";
  private static final int FEW = 1_000;
  private static final int REFUSED_AMONG = 10_000;
  private static final int CALLS = 2_000;

  private final SplittableRandom random = new SplittableRandom(1);

  /** Takes the device, and the number of blocks that counts as many. */
  @Override
  public void measure(List<String> arguments, Figures results) {
    Device device = Device.of(arguments.get(0));
    for (int round = 0; round < 5; round++) {
      spill(device, FEW, round < 2 ? new Figures() : results); // Two rounds warm the JIT up.
    }
    spill(device, Integer.parseInt(arguments.get(1)), results);
    refuse(device, results);
  }

  private void spill(Device device, int blocks, Figures results) {
    try (Scope scope = Scope.open("spill")) {
      Supplier<Buffer> allocation =
          () -> scope.allocate(device, random.nextLong(4 * KIB, 64 * KIB));
      List<Buffer> all = new ArrayList<>(Stream.generate(allocation).limit(blocks).toList());
      // In use order, which is not that of their addresses.
      Collections.shuffle(all, random);
      all.forEach(Buffer::allowSpilling);
      device.trim();
      device.setLimit(device.stats().reservedBytes());
      long start = System.nanoTime();
      int calls = Math.max(CALLS, blocks / 4);
      for (int i = 0; i < calls; i++) {
        allocation.get().allowSpilling();
      }
      results.add(SPILL + blocks, (double) (System.nanoTime() - start) / calls);
    }
    device.setLimit(Long.MAX_VALUE);
    device.trim();
  }

  private void refuse(Device device, Figures results) {
    try (Scope scope = Scope.open("refusal")) {
      List<Buffer> all =
          Stream.generate(() -> scope.allocate(device, 3 * KIB)).limit(REFUSED_AMONG).toList();
      device.trim();
      device.setLimit(device.stats().reservedBytes());
      timeRefusals(device, REFUSAL, results);
      List<Lease> leases = new ArrayList<>();
      for (int i = 0; i < all.size(); i++) {
        if (i % 4 == 0) {
          all.get(i).close();
        } else {
          leases.add(all.get(i).lease());
        }
      }
      timeRefusals(device, FRAGMENTED, results);
      leases.forEach(Lease::close);
    }
  }

  private static void timeRefusals(Device device, String name, Figures results) {
    for (int i = 0; i < CALLS; i++) {
      long start = System.nanoTime();
      try (Buffer _ = device.allocate(4 * MIB)) {
        throw new IllegalStateException(device.id() + " had room");
      } catch (OutOfPoolMemoryException expected) {
        results.add(name, (double) (System.nanoTime() - start));
      }
    }
  }

  public static void report(Harness harness, Report report) {
    int many = harness.pick(20_000, 100_000);
    Table table =
        new Table(
            "device",
            "spilling among " + Units.count(FEW),
            "among " + Units.count(many),
            "ratio",
            "refusal",
            "fragmented");
    for (Pool pool : harness.pools(Pool.HOST, Pool.CUDA, Pool.OPENCL)) {
      Figures figures = harness.probe(FullDevice.class, Harness.DISCRETE, pool.id(), many);
      double few = figures.median(SPILL + FEW);
      table.add(
          Machine.label(pool.device(0)),
          Units.time(few),
          Units.time(figures.median(SPILL + many)),
          Target.atMost(4).judge(figures.median(SPILL + many) / few),
          Target.atMost(1e6).judge(figures.median(REFUSAL), Units::time),
          Units.time(figures.median(FRAGMENTED)));
    }
    report.print(
        "The mean time of an allocation of 4 to 64 KiB on a device that is full of such spillable blocks. Then the median time of a refusal, with its diagnosis, among 10,000 blocks of 3 KiB: on a full device, and on one that is a quarter free between leased blocks. OpenCL is in discrete mode.",
        table);
  }
}
