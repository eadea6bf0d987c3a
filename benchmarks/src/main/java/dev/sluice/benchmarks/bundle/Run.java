package dev.sluice.benchmarks.bundle;

import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.Pool;
import dev.sluice.benchmarks.machine.Machine;
import dev.sluice.cli.command.PoolId;
import dev.sluice.cli.command.PositiveSize;
import dev.sluice.cli.terminal.Failures;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** The program behind the bundle's {@code run}. */
@Command(
    name = "run",
    description =
        "Checks Sluice on the GPUs of this machine, and measures it beside the bare driver calls."
            + " It takes at most 8 minutes, and leaves summary.txt and one archive of all results.",
    sortOptions = false,
    footer =
        "SLUICE_JAVA_OPTS adds JVM options. The exit status is 1 if a requirement is not met, or a"
            + " step failed or ran out of time.")
public final class Run implements Callable<Integer> {
  /** Leaves enough of eight minutes to end a JVM that hangs, and to pack the results. */
  private static final Duration TIME = Duration.ofSeconds(465);

  @Option(
      names = "--require",
      paramLabel = "POOL",
      converter = PoolId.class,
      description = "Fail unless this pool has a GPU. It may be repeated.")
  List<Pool> required = new ArrayList<>();

  @Option(
      names = "--test-drivers",
      description = "Let a driver that is simulated or runs on the CPU satisfy --require.")
  boolean acceptsCpu;

  @Option(names = "--quick", description = "Run a sample of the cases, and measure at tiny sizes.")
  boolean isQuick;

  @Option(
      names = "--size",
      paramLabel = "SIZE",
      converter = PositiveSize.class,
      description = "The size of the largest measured copies (default 256M).")
  long copyBytes;

  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      description = "Show this help.")
  boolean help;

  @Parameters(
      arity = "0..1",
      paramLabel = "FOLDER",
      description = "A new or empty folder for the results (default sluice-results).")
  Path folder = Path.of("sluice-results");

  private Run() {}

  public static void main(String[] args) {
    System.exit(
        new CommandLine(new Run())
            .setExpandAtFiles(false)
            .setExecutionExceptionHandler(
                (e, _, _) -> {
                  System.err.println("run: " + Failures.describe(e));
                  return 1;
                })
            .execute(args));
  }

  @Override
  public Integer call() throws IOException, InterruptedException {
    Deadline deadline = Deadline.after(TIME);
    Results results = Results.create(folder);
    String machine =
        "Sluice %s on %s\n%s"
            .formatted(
                System.getProperty("bundle.version", "unknown"),
                Machine.summary(),
                results.recordNvidia());
    Summary summary = new Summary(machine.strip(), isQuick);
    CountDownLatch packed = interruptOnShutdown();
    try {
      run(results, summary, deadline);
      summary.finish();
    } catch (InterruptedException e) {
      summary.fail("the run was interrupted");
      System.err.println("interrupted");
    } finally {
      try {
        results.write(summary);
        System.out.println(summary + "\nThe results are in " + results.pack());
      } finally {
        packed.countDown();
      }
    }
    return summary.hasFailed() ? 1 : 0;
  }

  /**
   * After a signal, the JVM lasts until this thread has ended the others and packed the results.
   */
  private static CountDownLatch interruptOnShutdown() {
    Thread main = Thread.currentThread();
    CountDownLatch packed = new CountDownLatch(1);
    Runnable hook =
        () -> {
          main.interrupt();
          try {
            if (!packed.await(10, TimeUnit.SECONDS)) {
              System.err.println("run: the results were not packed");
            }
          } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
          }
        };
    Runtime.getRuntime().addShutdownHook(new Thread(hook));
    return packed;
  }

  private void run(Results results, Summary summary, Deadline deadline)
      throws IOException, InterruptedException {
    List<String> flags = flags();
    List<Pool> present = new ArrayList<>();
    boolean isAnyMet = false;
    for (Pool pool : Jvm.GPU_POOLS) {
      Listing listing = Listing.of(pool, flags, results.folder());
      summary.add(listing);
      if (!listing.cards().isEmpty()) {
        present.add(pool);
      }
      if (required.contains(pool)) {
        Optional<String> shortfall = listing.shortfall(acceptsCpu);
        shortfall.ifPresent(summary::fail);
        shortfall.ifPresent(cause -> System.err.println("run: " + cause));
        isAnyMet |= shortfall.isEmpty();
      }
    }
    if (!isAnyMet && required.stream().anyMatch(Jvm.GPU_POOLS::contains)) {
      return; // The machine's time is better spent on mending its driver.
    }
    long bytes = copyBytes > 0 ? copyBytes : isQuick ? MIB : 256 * MIB;
    List<Step> steps = new Plan(results.folder(), flags, isQuick, bytes).steps(present);
    long laterSeconds = steps.stream().mapToLong(Step::needSeconds).sum();
    for (Step step : steps) {
      results.write(summary);
      laterSeconds -= step.needSeconds();
      System.err.print(step.file() + ": ");
      long start = System.nanoTime();
      Outcome outcome =
          deadline.hasPassed()
              ? new Outcome("not run", List.of("no time was left"))
              : step.body().run(deadline.forStep(step.needSeconds(), laterSeconds));
      summary.add(step.file(), outcome, Duration.ofNanos(System.nanoTime() - start));
      System.err.println((outcome.failures().isEmpty() ? "" : "FAILED; ") + outcome.counts());
    }
  }

  /** Returns the options of every other JVM: this one's own, which include the user's. */
  private List<String> flags() {
    // A core dump of a process with a GPU can be as large as the card.
    List<String> flags = new ArrayList<>(List.of("-XX:-CreateCoredumpOnCrash"));
    if (isQuick) {
      flags.add("-XX:TieredStopAtLevel=1");
    }
    flags.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
    return flags;
  }
}
