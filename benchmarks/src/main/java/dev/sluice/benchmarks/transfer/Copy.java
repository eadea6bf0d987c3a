package dev.sluice.benchmarks.transfer;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.Buffer;
import dev.sluice.Pool;
import dev.sluice.benchmarks.allocators.Malloc;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Job;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.internal.Sizes;
import java.lang.foreign.MemorySegment;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.stream.LongStream;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;

/** Copies from host to host. */
@State(Scope.Thread)
@SuppressWarnings("NullAway.Init")
public class Copy implements Probe {
  private static final long SMALL_BYTES = 4 * KIB;
  private static final long LARGE_BYTES = 256 * MIB;
  private static final String SLUICE = "Sluice";

  private Buffer source;
  private Buffer target;
  private MemorySegment from;
  private MemorySegment to;

  @Setup
  public void allocateSmall() {
    allocate(SMALL_BYTES);
  }

  /** The baselines copy the very same memory. It stays leased until the JVM ends. */
  private void allocate(long bytes) {
    source = Pool.HOST.allocate(bytes);
    target = Pool.HOST.allocate(bytes);
    source.fill((byte) 1);
    target.fill((byte) 2);
    from = MemorySegment.ofAddress(source.lease().segment().address()).reinterpret(bytes);
    to = MemorySegment.ofAddress(target.lease().segment().address()).reinterpret(bytes);
  }

  @Benchmark
  public void sluice() {
    source.copyTo(target);
  }

  @Benchmark
  public void segments() {
    MemorySegment.copy(from, 0, to, 0, from.byteSize());
  }

  @Override
  public void measure(List<String> arguments, Figures results) {
    allocate(LARGE_BYTES);
    BiConsumer<MemorySegment, MemorySegment> java =
        (a, b) -> MemorySegment.copy(a, 0, b, 0, a.byteSize());
    Map<String, Runnable> ways = new LinkedHashMap<>();
    ways.put(SLUICE, this::sluice);
    ways.put("`MemorySegment.copy`", this::segments);
    ways.put("`MemorySegment.copy`, all threads", () -> onAllThreads(java));
    ways.put("`memcpy`", () -> Malloc.memcpy(from, to));
    ways.put("`memcpy`, all threads", () -> onAllThreads(Malloc::memcpy));
    results.interleave(Integer.parseInt(arguments.getFirst()), ways);
  }

  private void onAllThreads(BiConsumer<MemorySegment, MemorySegment> copy) {
    int threads = Runtime.getRuntime().availableProcessors();
    long share = Sizes.alignUp(Math.ceilDiv(LARGE_BYTES, threads), 4 * KIB);
    LongStream.range(0, Math.ceilDiv(LARGE_BYTES, share))
        .parallel()
        .forEach(
            part -> {
              long at = part * share;
              long bytes = Math.min(share, LARGE_BYTES - at);
              copy.accept(from.asSlice(at, bytes), to.asSlice(at, bytes));
            });
  }

  public static void report(Harness harness, Report report) {
    double sluice = harness.measure(Job.of(Copy.class, "sluice")).nanos();
    double segments = harness.measure(Job.of(Copy.class, "segments")).nanos();
    Table small = new Table("size", SLUICE, "`MemorySegment.copy`", "difference");
    small.add(
        Sizes.format(SMALL_BYTES),
        Units.time(sluice),
        Units.time(segments),
        Target.atMost(50).judge(sluice - segments, Units::time));
    report.print("`copyTo` from host to host.", small);

    Figures figures = harness.probe(Copy.class, List.of(), harness.pick(9, 31));
    double best =
        figures.names().stream()
            .filter(name -> !name.equals(SLUICE))
            .mapToDouble(figures::median)
            .min()
            .orElse(Double.NaN);
    Table large = new Table("size", List.copyOf(figures.names()), "over the best");
    large.add(
        Sizes.format(LARGE_BYTES),
        figures.names().stream()
            .map(name -> Units.speed(LARGE_BYTES, figures.median(name)))
            .toList(),
        Target.atLeast(0.9).judge(best / figures.median(SLUICE)));
    report.print(
        "A large copy between resident pages, taking turns with those written by hand.", large);
  }
}
