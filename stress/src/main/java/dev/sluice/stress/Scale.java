package dev.sluice.stress;

import java.io.IOException;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.List;

/** Runs the same work at a very large size and at a hundredth of it, and compares the costs. */
final class Scale {
  private final int divisor;

  /** Prepares a run, with every size divided by some number for a test. */
  Scale(int divisor) {
    this.divisor = divisor;
  }

  void run(PrintStream out) throws IOException, InterruptedException {
    Devices.describe(TransfersInFlight.devices(), out);
    out.println("Times are the caller's CPU time; with *, that of all Java threads.\n");
    out.println("| Work | Measure | At 1/100 | At full size | Ratio |");
    out.println("| --- | --- | ---: | ---: | ---: |");
    for (Load load : loads()) {
      long full = load.size() / divisor;
      load.work().run(Math.max(full / 10, 2), new Costs()); // Lets the JVM compile it.
      Costs small = new Costs();
      load.work().run(Math.max(full / 100, 2), small);
      Costs large = new Costs();
      load.work().run(full, large);
      String name = "%,d %s".formatted(full, load.what());
      for (String measure : large.measures()) {
        out.printf(
            "| %s | %s | %,.0f | %,.0f | %.2f |%n",
            name,
            measure,
            small.of(measure),
            large.of(measure),
            large.of(measure) / small.of(measure));
        name = "";
      }
    }
    TransfersInFlight.obstacle().ifPresent(why -> out.println("\nTransfers NOT RUN: " + why));
  }

  private static List<Load> loads() {
    List<Load> loads = new ArrayList<>();
    loads.add(new Load(10_000_000, "live buffers", LiveBuffers::ofOneSize));
    loads.add(new Load(10_000_000, "buffers in a scope", LiveBuffers::inAScope));
    loads.add(new Load(100_000, "trimmed holes", LiveBuffers::betweenTrimmedHoles));
    loads.add(new Load(100 << 10, "MiB sparse file", SparseFile::run));
    loads.add(new Load(100_000, "virtual threads", VirtualThreads::run));
    if (TransfersInFlight.obstacle().isEmpty()) {
      TransfersInFlight.devices().stream()
          .map(
              device ->
                  new Load(
                      10_000, "transfers on " + device.id(), new TransfersInFlight(device)::run))
          .forEach(loads::add);
    }
    return loads;
  }

  private record Load(long size, String what, Work work) {}

  /** Throws if a byte or a count is wrong. */
  private interface Work {
    void run(long size, Costs costs) throws IOException, InterruptedException;
  }
}
