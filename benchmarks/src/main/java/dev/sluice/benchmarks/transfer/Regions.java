package dev.sluice.benchmarks.transfer;

import static dev.sluice.internal.Sizes.KIB;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.Region;
import dev.sluice.Transfer;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.machine.Machine;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.internal.Sizes;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.stream.IntStream;

/** Many small regions in one call, taking turns with a copy for each. */
public final class Regions implements Probe {
  private static final int COUNT = 1_000;
  private static final int REGION_BYTES = (int) (4 * KIB);

  /** Leaves gaps, so that no two regions merge. */
  private static final int STRIDE = 2 * REGION_BYTES;

  private static final int SPAN = COUNT * STRIDE;
  private static final int WARM_CALLS = 100;
  private static final String ONE_CALL = "\tone call";
  private static final String AWAITED = "\tawaited";
  private static final String QUEUED = "\tqueued";

  private record Pair(Buffer from, Buffer to) {}

  /** Takes the number of rounds, the target device, and then the source devices. */
  @Override
  public void measure(List<String> arguments, Figures results) {
    int rounds = Integer.parseInt(arguments.get(0));
    for (String source : arguments.subList(2, arguments.size())) {
      try (Buffer from = Device.of(source).allocate(SPAN);
          Buffer to = Device.of(arguments.get(1)).allocate(SPAN)) {
        measurePair(from, to, rounds, results);
      }
    }
  }

  private static void measurePair(Buffer source, Buffer target, int rounds, Figures results) {
    List<Region> regions = shuffled();
    byte[] content = new byte[SPAN];
    new SplittableRandom(1).nextBytes(content);
    source.writeArray(0, content);
    byte[] expected = new byte[SPAN];
    List<Pair> pairs = new ArrayList<>();
    for (Region region : regions) {
      int read = (int) region.sourceOffset();
      int written = (int) region.targetOffset();
      System.arraycopy(content, read, expected, written, REGION_BYTES);
      pairs.add(new Pair(source.slice(read, REGION_BYTES), target.slice(written, REGION_BYTES)));
    }
    Transfer trial = source.copyRegionsToAsync(target, regions);
    trial.await();
    String row =
        String.join(
            "\t",
            Machine.label(source.device()),
            Machine.label(target.device()),
            trial.route().via());
    Runnable oneCall = () -> source.copyRegionsTo(target, regions);
    Map<String, Runnable> ways = new LinkedHashMap<>();
    ways.put(row + ONE_CALL, oneCall);
    ways.put(row + AWAITED, () -> pairs.forEach(pair -> pair.from().copyTo(pair.to())));
    ways.put(
        row + QUEUED,
        () ->
            pairs.stream()
                .map(pair -> pair.from().copyToAsync(pair.to()))
                .toList()
                .forEach(Transfer::await));
    ways.forEach((name, copy) -> check(name, copy, target, expected));
    IntStream.range(0, WARM_CALLS).forEach(_ -> oneCall.run());
    results.interleave(rounds, ways);
    for (Pair pair : pairs) {
      pair.from().close();
      pair.to().close();
    }
  }

  private static List<Region> shuffled() {
    List<Long> places = new ArrayList<>();
    IntStream.range(0, COUNT).forEach(i -> places.add((long) i * STRIDE));
    Collections.shuffle(places, new SplittableRandom(1));
    return IntStream.range(0, COUNT)
        .mapToObj(i -> Region.of((long) i * STRIDE, places.get(i), REGION_BYTES))
        .toList();
  }

  private static void check(String name, Runnable copy, Buffer target, byte[] expected) {
    target.fill((byte) 0);
    copy.run();
    byte[] arrived = new byte[SPAN];
    target.readArray(0, arrived);
    int wrong = Arrays.mismatch(arrived, expected);
    if (wrong >= 0) {
      throw new IllegalStateException("byte " + wrong + " is wrong: " + name);
    }
  }

  public static void report(Harness harness, Report report) {
    Table table =
        new Table(
            "from", "to", "mode", "one call", "one by one", "speed-up", "all queued", "route");
    int rounds = harness.rounds(5, 15);
    for (Pool pool : harness.pools(Pool.VULKAN, Pool.OPENCL, Pool.CUDA)) {
      String id = pool.id();
      if (pool == Pool.CUDA) {
        addRows(table, pool, "", harness.probe(Regions.class, List.of(), rounds, id, id, "host"));
      } else {
        addRows(table, pool, "", harness.probe(Regions.class, List.of(), rounds, id, id));
        Figures discrete = harness.probe(Regions.class, Harness.DISCRETE, rounds, id, id, "host");
        addRows(table, pool, "discrete", discrete);
      }
    }
    report.print(
        "%s scattered regions of %s in one `copyRegionsTo`, beside a `copyTo` for each. All queued is a `copyToAsync` for each, awaited at the end. The slices are made beforehand. The discrete mode hides device memory from the CPU."
            .formatted(Units.count(COUNT), Sizes.format(REGION_BYTES)),
        table);
  }

  private static void addRows(Table table, Pool pool, String mode, Figures figures) {
    for (String name : figures.names()) {
      if (name.endsWith(ONE_CALL)) {
        String row = name.substring(0, name.lastIndexOf('\t'));
        List<String> cells = List.of(row.split("\t", -1));
        double speedUp = figures.median(row + AWAITED) / figures.median(name);
        table.add(
            cells.subList(0, 2),
            mode,
            Units.time(figures.median(name)),
            Units.time(figures.median(row + AWAITED)),
            pool == Pool.VULKAN ? Target.atLeast(10).judge(speedUp) : Units.number(speedUp),
            Units.time(figures.median(row + QUEUED)),
            cells.get(2));
      }
    }
  }
}
