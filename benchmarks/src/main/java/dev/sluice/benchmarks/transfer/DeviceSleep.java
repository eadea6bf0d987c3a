package dev.sluice.benchmarks.transfer;

import dev.sluice.Buffer;
import dev.sluice.Device;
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
import dev.sluice.internal.Sizes;
import java.util.List;
import java.util.Map;

/** A sleep and a wake on CUDA, beside the copies alone. */
public final class DeviceSleep implements Probe {
  private static final long BYTES = 512 * Sizes.MIB;
  private static final int TENSORS = 128;
  private static final String SLEEP = "sleep";
  private static final String COPIES = "copies";
  private static final String FRESH = "fresh";

  @Override
  public void measure(List<String> arguments, Figures results) {
    Device device = Pool.CUDA.device(0);
    try (Scope model = Scope.open("model").allowSleeping();
        Buffer host = Pool.HOST.allocate(BYTES);
        Buffer resident = device.allocateZeroed(BYTES);
        Buffer remapped = device.reserve(BYTES)) {
      for (int i = 0; i < TENSORS; i++) {
        model.allocateZeroed(device, BYTES / TENSORS);
      }
      remapped.commit(0, BYTES);
      Runnable sleep =
          () -> {
            if (model.sleep().sleptBytes() != BYTES) {
              throw new IllegalStateException("the model did not sleep");
            }
            model.wake();
          };
      Runnable copies =
          () -> {
            resident.copyTo(host);
            host.copyTo(resident);
          };
      Runnable fresh =
          () -> {
            remapped.copyTo(host);
            remapped.decommit(0, BYTES);
            remapped.commit(0, BYTES);
            host.copyTo(remapped);
          };
      results.interleave(5, Map.of(SLEEP, sleep, COPIES, copies, FRESH, fresh));
    }
  }

  public static void report(Harness harness, Report report) {
    for (Pool pool : harness.pools(Pool.CUDA)) {
      Figures figures = harness.probe(DeviceSleep.class, List.of());
      double sleep = figures.median(SLEEP);
      Table table =
          new Table("device", "sleep and wake", "copies", "ratio", "copies and remapping", "ratio");
      table.add(
          Machine.label(pool.device(0)),
          Units.time(sleep),
          Units.time(figures.median(COPIES)),
          Target.atLeast(0.8).judge(figures.median(COPIES) / sleep),
          Units.time(figures.median(FRESH)),
          Units.number(figures.median(FRESH) / sleep));
      report.print(
          "A scope of %s in %d tensors, beside a download and an upload of one resident buffer, and beside those with a decommit and a commit between them."
              .formatted(Sizes.format(BYTES), TENSORS),
          table);
    }
  }
}
