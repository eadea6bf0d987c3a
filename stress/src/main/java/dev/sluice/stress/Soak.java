package dev.sluice.stress;

import com.sun.management.HotSpotDiagnosticMXBean;
import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.PoolStats;
import dev.sluice.Sluice;
import java.io.IOException;
import java.io.PrintStream;
import java.lang.foreign.MemorySegment;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.SplittableRandom;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Consumer;

/**
 * Rounds of random work on all devices, whose limits together are too small for it. Between rounds
 * is a quiet point: everything is closed, the books must show nothing, and the process is measured.
 * The first fault ends the run: a wrong byte, a stall, a false refusal or a warning.
 */
final class Soak {
  private interface Job {
    void run() throws IOException, InterruptedException;
  }

  private static final long LIMIT_BYTES = 12 << 20;
  private static final long HELD_BYTES_A_DEVICE = 14 << 20;
  private static final long COMMON_BYTES = 256 << 10;
  private static final Duration SHORTEST_ROUND = Duration.ofSeconds(2);
  private static final Duration LONGEST_ROUND = Duration.ofSeconds(20);

  private final Duration length;
  private final int threads;
  private final long seed;
  private final Duration patience;
  private final Consumer<Buffer> beforeCheck;

  final Tally tally = new Tally();

  private final List<Device> devices = Devices.all();
  private final SplittableRandom random;
  private final byte[] noise = new byte[(int) (2 * Worker.LARGEST_BYTES)];
  private final Map<Vital, List<Long>> samples = new EnumMap<>(Vital.class);

  /** When each thread at work began its last operation. */
  private final Map<Thread, Long> lastProgress = new ConcurrentHashMap<>();

  private final long earlierLeaks = leaks();

  /**
   * Prepares one run.
   *
   * @param patience how long one operation may take before it counts as a stall
   * @param beforeCheck lets a test damage a buffer, or stall
   */
  Soak(Duration length, int threads, long seed, Duration patience, Consumer<Buffer> beforeCheck) {
    this.length = length;
    this.threads = threads;
    this.seed = seed;
    this.patience = patience;
    this.beforeCheck = beforeCheck;
    this.random = new SplittableRandom(seed);
    random.nextBytes(noise);
    Vital.measurable().forEach(vital -> samples.put(vital, new ArrayList<>()));
  }

  /** Prints the report, and returns the faults. */
  List<String> run(PrintStream out) throws IOException, InterruptedException {
    out.printf(
        "%d platform and %d virtual threads, seed %d%n", (threads + 1) / 2, threads / 2, seed);
    Devices.describe(devices, out);
    Path file = Files.write(Files.createTempFile("sluice-soak", ".bin"), noise);
    file.toFile().deleteOnExit();
    try (Warnings _ = new Warnings(tally)) {
      runRounds(file, out);
    }
    report(out);
    return tally.faults();
  }

  private void runRounds(Path file, PrintStream out) throws InterruptedException, IOException {
    out.printf("%8s %14s", "seconds", "operations");
    samples.keySet().forEach(vital -> out.printf(" %14s", vital.label));
    out.println();
    long start = System.nanoTime();
    long total = length.toNanos();
    long each = Math.clamp(total / 15, SHORTEST_ROUND.toNanos(), LONGEST_ROUND.toNanos());
    for (long elapsed = 0, number = 0; elapsed < total && tally.isClean(); number++) {
      Load load = number % 2 == 0 ? Load.FITTING : Load.EXCESSIVE;
      long nanos = Math.min(each, total - elapsed);
      Thread round =
          prepare(
              Thread.ofPlatform().daemon().name("soak-round"), () -> runRound(load, file, nanos));
      round.start();
      while (!round.join(Duration.ofMillis(100))) {
        for (Map.Entry<Thread, Long> last : lastProgress.entrySet()) {
          if (System.nanoTime() - last.getValue() > patience.toNanos()) {
            tally.fault(
                "%s hung for %d s; the threads:%n%s"
                    .formatted(last.getKey().getName(), patience.toSeconds(), threadDump()));
            return;
          }
        }
      }
      elapsed = System.nanoTime() - start;
      boolean isWarm = elapsed > total / 4;
      out.printf("%8d %,14d", elapsed / 1_000_000_000, tally.operations());
      for (Map.Entry<Vital, List<Long>> series : samples.entrySet()) {
        long value = series.getKey().measure();
        out.printf(" %,14d", value);
        if (isWarm) {
          series.getValue().add(value);
        }
      }
      out.println(isWarm ? "" : "  warm-up");
    }
  }

  private Thread prepare(Thread.Builder builder, Job work) {
    return builder.unstarted(
        () -> {
          try {
            noteProgress();
            work.run();
          } catch (IOException | InterruptedException | RuntimeException | Error e) {
            tally.fault(Thread.currentThread().getName(), e);
          } finally {
            lastProgress.remove(Thread.currentThread());
          }
        });
  }

  private void noteProgress() {
    lastProgress.put(Thread.currentThread(), System.nanoTime());
  }

  private void runRound(Load load, Path file, long nanos) throws IOException, InterruptedException {
    // Where nothing may be refused, each thread needs room for a granule or two of its own.
    long limit = load == Load.FITTING ? Math.max(LIMIT_BYTES, threads * (3L << 20)) : LIMIT_BYTES;
    for (Device device : devices) {
      // The disk takes what all the others spill.
      long onDisk = load == Load.FITTING ? Long.MAX_VALUE : limit * devices.size();
      device.setLimit(device.pool() == Pool.DISK ? onDisk : limit);
      device.resetPeaks();
    }
    Twin mapped = new Twin(Buffer.map(file), MemorySegment.ofArray(noise).asReadOnly());
    List<Twin> common = new ArrayList<>();
    for (Device device : devices) {
      // Small buffers would take too long to fill a device, so these do it.
      for (long left = load == Load.FITTING ? limit : 1; left > 0; left -= COMMON_BYTES) {
        noteProgress();
        common.add(commonOn(device, mapped));
      }
    }
    List<Thread> workers = new ArrayList<>();
    Round round =
        new Round(
            load,
            devices,
            workers,
            mapped,
            common,
            new ConcurrentLinkedQueue<>(),
            tally,
            beforeCheck);
    long end = System.nanoTime() + nanos;
    long heldBytes = HELD_BYTES_A_DEVICE * devices.size() / threads;
    for (int i = 0; i < threads; i++) {
      Worker worker = new Worker(round, random.split(), heldBytes, this::noteProgress);
      Thread.Builder builder = i % 2 == 0 ? Thread.ofPlatform().daemon() : Thread.ofVirtual();
      workers.add(prepare(builder.name("soak-" + i), () -> worker.workUntil(end)));
    }
    lastProgress.remove(Thread.currentThread());
    workers.forEach(Thread::start);
    for (Thread worker : workers) {
      worker.join();
    }
    round.inTransit().addAll(common);
    round.inTransit().add(mapped);
    for (Twin twin : round.inTransit()) {
      noteProgress();
      try (twin) {
        if (tally.isClean()) {
          round.check(twin);
        }
      }
    }
    if (tally.isClean()) {
      checkBooks();
    }
  }

  private Twin commonOn(Device device, Twin mapped) {
    MemorySegment bytes =
        mapped.expected().asSlice(random.nextLong(Worker.LARGEST_BYTES), COMMON_BYTES);
    Buffer buffer = device.allocate(COMMON_BYTES).allowSpilling();
    buffer.write(0, bytes);
    return new Twin(buffer, bytes);
  }

  private void checkBooks() {
    Sluice.findLeaks();
    if (leaks() - earlierLeaks != tally.dropped.sum()) {
      tally.fault(
          "%s buffers were dropped, and %d found".formatted(tally.dropped, leaks() - earlierLeaks));
    }
    // The host and the disk come last, since the others' spilled blocks lie there.
    for (Device device : devices.reversed()) {
      device.trim();
    }
    for (Device device : devices) {
      PoolStats stats = device.stats();
      if ((stats.reservedBytes() | stats.spilledBytes() | stats.mappedBytes()) != 0
          || stats.sleepStats().sleepingBytes() != 0
          || stats.allocations() != stats.frees()) {
        tally.fault(
            "%s is not empty at a quiet point: %s %s"
                .formatted(device.id(), stats, device.holders()));
      }
    }
  }

  private long leaks() {
    return devices.stream().mapToLong(device -> device.stats().leaks()).sum();
  }

  /** Unlike {@link Thread#getAllStackTraces}, this shows virtual threads and held monitors. */
  private static String threadDump() throws IOException {
    Path folder = Files.createTempDirectory("sluice-soak");
    Path dump = folder.resolve("threads").toAbsolutePath();
    try {
      ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class)
          .dumpThreads(dump.toString(), HotSpotDiagnosticMXBean.ThreadDumpFormat.TEXT_PLAIN);
      return Files.readString(dump);
    } finally {
      Files.deleteIfExists(dump);
      Files.delete(folder);
    }
  }

  /** Asks Sluice nothing, since it may have hung. */
  private void report(PrintStream out) {
    String line = "%-32s %,16d%n";
    out.println();
    out.printf(line, "operations", tally.operations());
    for (Action action : Action.values()) {
      out.printf(line, "  " + action.label(), tally.completed(action).sum());
    }
    out.printf(line, "refused for want of memory", tally.refusals.sum());
    out.printf(line, "checks of a spilled buffer", tally.foundSpilled.sum());
    out.printf(line, "bytes checked", tally.checkedBytes.sum());
    out.printf(line, "wrong bytes", tally.wrongBytes.sum());
    samples.forEach((vital, values) -> reportDrift(vital, Vital.drift(values), out));
    tally.faults().forEach(fault -> out.println("\nFAULT: " + fault));
    out.println(tally.isClean() ? "\nPASSED" : "\nFAILED");
  }

  private void reportDrift(Vital vital, OptionalLong drift, PrintStream out) {
    String label = "drift of " + vital.label;
    if (drift.isEmpty()) {
      out.printf("%-32s too few quiet points to tell%n", label);
      return;
    }
    out.printf("%-32s %+,16d (at most %,d)%n", label, drift.getAsLong(), vital.allowedDrift);
    if (drift.getAsLong() > vital.allowedDrift) {
      tally.fault("the " + label + " is too large");
    }
  }
}
