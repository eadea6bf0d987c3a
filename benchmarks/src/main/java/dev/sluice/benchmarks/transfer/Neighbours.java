package dev.sluice.benchmarks.transfer;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import dev.sluice.Buffer;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.channels.FileChannel.MapMode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** Readers of long-lived disk buffers, beside a thread that opens and closes small ones. */
public final class Neighbours implements Probe {
  private static final long LARGE_BYTES = 4 * MIB;
  private static final long SUM =
      LongStream.generate(() -> 0x0101010101010101L).limit(LARGE_BYTES / Long.BYTES).sum();
  private static final int SMALL_BYTES = (int) (4 * KIB);
  private static final int READERS =
      Math.clamp(Runtime.getRuntime().availableProcessors() - 1, 1, 4);
  private static final Duration TURN = Duration.ofMillis(150);
  private static final int WARM_UP_ROUNDS = 2;
  private static final String SLUICE = "Sluice";
  private static final String PLAIN = "`FileChannel.map`";
  private static final String STEPS = " steps";

  /** What the other thread does. */
  private enum Neighbour {
    ASLEEP("sleeps"),
    BUSY("spins"),
    BUFFERS("disk buffers"),
    FILES("mapped files");

    final String label;

    Neighbour(String label) {
      this.label = label;
    }
  }

  /** One library's way to do each thing. What is long-lived lasts until the JVM ends. */
  private interface Way {
    /** Returns a pass that sums the words of a new long-lived buffer, whose bytes are all 1. */
    Callable<Long> reader() throws IOException;

    void useSmallBuffer() throws IOException;

    void useSmallFile() throws IOException;
  }

  private record WithSluice(Path small) implements Way {
    @Override
    public Callable<Long> reader() {
      Buffer buffer = Pool.DISK.allocate(LARGE_BYTES);
      buffer.fill((byte) 1);
      return () -> {
        try (Lease lease = buffer.leaseForReading()) {
          return sum(lease.segment());
        }
      };
    }

    @Override
    public void useSmallBuffer() {
      try (Buffer buffer = Pool.DISK.allocate(SMALL_BYTES);
          Lease lease = buffer.lease()) {
        lease.segment().fill((byte) 0);
      }
    }

    @Override
    public void useSmallFile() throws IOException {
      try (Buffer file = Buffer.map(small);
          Lease lease = file.leaseForReading()) {
        requireZero(lease.segment());
      }
    }
  }

  /** Its arenas are shared, since any thread may use and close a {@link Buffer}. */
  private record WithChannels(Path small) implements Way {
    @Override
    @SuppressWarnings("MustBeClosedChecker") // It is long-lived.
    public Callable<Long> reader() throws IOException {
      Path file = Files.createTempFile(small.getParent(), "large", ".bin");
      try (FileChannel channel = FileChannel.open(file, READ, WRITE)) {
        MemorySegment mapping = channel.map(MapMode.READ_WRITE, 0, LARGE_BYTES, Arena.ofShared());
        MemorySegment filled = mapping.fill((byte) 1).asReadOnly();
        return () -> sum(filled);
      } finally {
        Files.delete(file);
      }
    }

    @Override
    public void useSmallBuffer() throws IOException {
      try (FileChannel channel = FileChannel.open(small, READ, WRITE);
          Arena arena = Arena.ofShared()) {
        channel.map(MapMode.READ_WRITE, 0, SMALL_BYTES, arena).fill((byte) 0);
      }
    }

    @Override
    public void useSmallFile() throws IOException {
      try (FileChannel channel = FileChannel.open(small);
          Arena arena = Arena.ofShared()) {
        requireZero(channel.map(MapMode.READ_ONLY, 0, SMALL_BYTES, arena));
      }
    }
  }

  private static long sum(MemorySegment words) {
    long sum = 0;
    for (int i = 0; i < LARGE_BYTES / Long.BYTES; i++) {
      sum += words.getAtIndex(JAVA_LONG, i);
    }
    return sum;
  }

  private static void requireZero(MemorySegment file) {
    if (file.get(JAVA_BYTE, SMALL_BYTES - 1) != 0) {
      throw new IllegalStateException("a small file was misread");
    }
  }

  /** Takes the library, a small file of zeros, and the number of rounds. */
  @Override
  public void measure(List<String> arguments, Figures results) throws Exception {
    Path small = Path.of(arguments.get(1));
    Way way = arguments.getFirst().equals(SLUICE) ? new WithSluice(small) : new WithChannels(small);
    List<Callable<Long>> passes = new ArrayList<>();
    while (passes.size() < READERS) {
      passes.add(way.reader());
    }
    List<Neighbour> order = new ArrayList<>(List.of(Neighbour.values()));
    try (ExecutorService threads = Executors.newFixedThreadPool(READERS)) {
      for (int round = -WARM_UP_ROUNDS; round < Integer.parseInt(arguments.get(2)); round++) {
        for (Neighbour neighbour : order) {
          List<Future<Double>> readers =
              passes.stream()
                  .map(pass -> threads.submit(() -> timeEach(() -> read(pass))))
                  .toList();
          Figures figures = round < 0 ? new Figures() : results;
          figures.add(neighbour + STEPS, timeEach(() -> step(neighbour, way)));
          for (Future<Double> reader : readers) {
            figures.add(neighbour.name(), reader.get());
          }
        }
        Collections.rotate(order, -1);
      }
    }
  }

  private interface Step {
    void run() throws Exception;
  }

  private static void read(Callable<Long> pass) throws Exception {
    if (pass.call() != SUM) {
      throw new IllegalStateException("a long-lived buffer was misread");
    }
  }

  private static void step(Neighbour neighbour, Way way) throws IOException, InterruptedException {
    switch (neighbour) {
      case ASLEEP -> Thread.sleep(TURN);
      case BUSY -> {}
      case BUFFERS -> way.useSmallBuffer();
      case FILES -> way.useSmallFile();
    }
  }

  /** Repeats a step for one turn, and returns its mean time, so that every pause counts. */
  private static double timeEach(Step step) throws Exception {
    long start = System.nanoTime();
    long steps = 0;
    long nanos;
    do {
      step.run();
      steps++;
      nanos = System.nanoTime() - start;
    } while (nanos < TURN.toNanos());
    return (double) nanos / steps;
  }

  public static void report(Harness harness, Report report) throws IOException {
    Table table = new Table("library", "the other thread", "opens a second", "reading", "ratio");
    Path small = Files.createTempFile(Folders.WORK, "small", ".bin");
    try {
      Files.write(small, new byte[SMALL_BYTES]);
      for (String library : List.of(SLUICE, PLAIN)) {
        Figures figures =
            harness.probe(Neighbours.class, List.of(), library, small, harness.rounds(4, 16));
        Stream.of(Neighbour.values()).forEach(each -> addRow(table, library, each, figures));
      }
    } finally {
      Files.delete(small);
    }
    report.print(
        "%s the words of a disk buffer of %s, over and over. Another thread opens, uses and closes disk buffers or mapped files of %s as fast as it can. Any busy thread may slow a reader, so the ratio is to the speed beside one that only spins. `FileChannel.map` has a shared arena for each mapping, since any thread may use and close a `Buffer`; its disk buffer is a writable mapping."
            .formatted(
                READERS == 1 ? "One thread sums" : "Each of " + READERS + " threads sums",
                Sizes.format(LARGE_BYTES),
                Sizes.format(SMALL_BYTES)),
        table);
  }

  private static void addRow(Table table, String library, Neighbour neighbour, Figures figures) {
    boolean opens = neighbour == Neighbour.BUFFERS || neighbour == Neighbour.FILES;
    double nanos = figures.median(neighbour.name());
    double ratio = figures.median(Neighbour.BUSY.name()) / nanos;
    table.add(
        library,
        neighbour.label,
        opens ? Units.count(1e9 / figures.median(neighbour + STEPS)) : "",
        Units.speed(LARGE_BYTES, nanos),
        opens && library.equals(SLUICE) ? Target.atLeast(0.9).judge(ratio) : Units.number(ratio));
  }
}
