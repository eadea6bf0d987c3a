package dev.sluice.benchmarks.loading;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.benchmarks.allocators.Malloc;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** A model from the page cache into fresh memory of the host pool. */
public final class Load implements Probe {
  private static final String SLUICE = "Sluice";
  private static final String PLAIN = "plain";

  /** Takes the file and the number of rounds. */
  @Override
  public void measure(List<String> arguments, Figures results) throws IOException {
    Path file = Path.of(arguments.get(0));
    Device host = Pool.HOST.device(0);
    Model.timeLoad(file, host);
    plainly(file);
    for (int round = Integer.parseInt(arguments.get(1)); round > 0; round--) {
      results.add(SLUICE, (double) Model.timeLoad(file, host));
      results.add(PLAIN, (double) plainly(file));
    }
  }

  /** Takes its memory from malloc, because an arena would spend a pass on zeroing it. */
  private static long plainly(Path file) throws IOException {
    Malloc malloc = new Malloc();
    long bytes = Files.size(file);
    long start = System.nanoTime();
    MemorySegment fresh = malloc.allocate(bytes).reinterpret(bytes);
    try (FileChannel channel = FileChannel.open(file);
        Arena arena = Arena.ofConfined()) {
      fresh.copyFrom(channel.map(FileChannel.MapMode.READ_ONLY, 0, bytes, arena));
    }
    long nanos = System.nanoTime() - start;
    malloc.free(fresh);
    return nanos;
  }

  public static void report(Harness harness, Report report) throws IOException {
    for (long bytes : harness.sizes("2098M")) {
      try (Model model = Model.generate(Folders.WORK, bytes)) {
        Figures figures =
            harness.probe(Load.class, List.of("-Xmx64m"), model.file(), harness.rounds(3, 7));
        Table table = new Table("file", SLUICE, "one thread, map and copy", "speed-up");
        table.add(
            Units.mebibytes((double) model.bytes()),
            Units.time(figures.median(SLUICE)),
            Units.time(figures.median(PLAIN)),
            Target.atLeast(1).judge(figures.median(PLAIN) / figures.median(SLUICE)));
        report.print(
            "A safetensors file of %d tensors, shaped as a Llama model, from the page cache into fresh memory of the host pool, with a heap of 64 MiB. The two take turns."
                .formatted(model.tensors()),
            table);
      }
    }
  }
}
