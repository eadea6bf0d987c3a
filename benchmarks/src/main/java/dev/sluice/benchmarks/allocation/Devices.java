package dev.sluice.benchmarks.allocation;

import dev.sluice.Pool;
import dev.sluice.benchmarks.allocators.Contender;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Job;
import dev.sluice.benchmarks.harness.Scores;
import dev.sluice.benchmarks.machine.Machine;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.internal.Sizes;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** {@link Allocate} on the pools that have a driver. */
public final class Devices {
  private static final List<Contender> VMA = List.of(Contender.VMA, Contender.VMA_VIRTUAL);
  private static final Map<Pool, List<Contender>> SLUICE_AND_DRIVER =
      Map.of(
          Pool.CUDA, List.of(Contender.SLUICE_CUDA, Contender.BARE_CUDA),
          Pool.OPENCL, List.of(Contender.SLUICE_OPENCL, Contender.BARE_OPENCL),
          Pool.VULKAN, List.of(Contender.SLUICE_VULKAN, Contender.BARE_VULKAN));

  private Devices() {}

  public static void report(Harness harness, Report report) {
    Table table =
        new Table(
            "device",
            "size",
            "Sluice",
            "host pool",
            "bare driver",
            Contender.labels(VMA),
            "driver calls",
            "over host",
            "speed-up");
    List<Long> sizes = harness.pick(harness.sizes("64K"), harness.sizes("256", "4M"));
    for (Pool pool : harness.pools(Pool.CUDA, Pool.OPENCL, Pool.VULKAN)) {
      List<Contender> own = Objects.requireNonNull(SLUICE_AND_DRIVER.get(pool));
      for (long bytes : sizes) {
        Job job = Allocate.job(bytes);
        double host = harness.measure(job).nanos();
        harness.measure(job, Pool.VULKAN.isAvailable() ? VMA : List.of());
        Scores scores = harness.measure(job, own);
        Figures sluice = scores.of(own.getFirst());
        table.add(
            Machine.label(pool.device(0)),
            Sizes.format(bytes),
            Units.time(sluice.nanos()),
            Units.time(host),
            Units.time(scores.nanos(own.getLast())),
            scores.times(VMA),
            Target.atMost(0).judge(sluice.max(Allocate.DRIVER_ALLOCATIONS), Units::count),
            Target.atMost(1.5).judge(sluice.nanos() / host),
            Target.above(1).judge(scores.fastest(VMA) / sluice.nanos()));
      }
    }
    report.print(
        "Allocate and close, warm. The bare calls are `cuMemAlloc`, `clCreateBuffer` (which drivers may defer) and `vkAllocateMemory`; their times say nothing of a GPU where the driver runs on the CPU. VMA is `vmaAllocateMemory` on vulkan:0. The speed-up is over the faster of that and VMA's virtual allocator.",
        table);
  }
}
