package dev.sluice.stress;

import static java.util.Objects.requireNonNull;

import dev.sluice.Sluice;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

/** The command line of {@code bin/soak}. */
@Command(
    name = "soak",
    description =
        "Works every pool under tight limits, and checks every byte. Exits with 1 on a fault.")
final class SoakCommand implements Callable<Integer> {
  /** Less than the ten seconds after which Sluice's own waits give up. */
  private static final Duration PATIENCE = Duration.ofSeconds(8);

  @Parameters(arity = "0..1", paramLabel = "MINUTES", description = "How long, as in 30 or 0.5.")
  @Nullable Double minutes;

  @Option(
      names = "--scale",
      description = "Instead, compare costs at a very large size and at 1/100.")
  boolean isScale;

  @Option(names = "--discrete", description = "Hide OpenCL and Vulkan memory from the CPU.")
  boolean isDiscrete;

  @Option(
      names = "--threads",
      paramLabel = "N",
      description = "Half are virtual. 1 to 32; default 8.")
  int threads = 8;

  @Option(
      names = "--seed",
      paramLabel = "N",
      description = "Of the threads' choices, not their timing.")
  long seed = ThreadLocalRandom.current().nextLong(1_000_000);

  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      description = "Show this help.")
  boolean wantsHelp;

  @Spec @Nullable CommandSpec spec;

  public static void main(String[] args) {
    System.exit(new CommandLine(new SoakCommand()).execute(args));
  }

  @Override
  public Integer call() throws IOException, InterruptedException {
    require(isScale == (minutes == null), "give either MINUTES or --scale");
    require(
        minutes == null || (minutes > 0 && minutes <= 1e6),
        "MINUTES must be above 0, and at most a million");
    require(threads >= 1 && threads <= 32, "--threads must be from 1 to 32");
    if (isDiscrete) {
      Sluice.configure("sluice.opencl.discrete", "true");
      Sluice.configure("sluice.vulkan.discrete", "true");
    }
    if (minutes == null) {
      new Scale(1).run(System.out);
      return 0;
    }
    Duration length = Duration.ofMillis((long) (minutes * 60_000));
    List<String> faults = new Soak(length, threads, seed, PATIENCE, _ -> {}).run(System.out);
    return faults.isEmpty() ? 0 : 1;
  }

  private void require(boolean condition, String complaint) {
    if (!condition) {
      throw new ParameterException(requireNonNull(spec).commandLine(), complaint);
    }
  }
}
