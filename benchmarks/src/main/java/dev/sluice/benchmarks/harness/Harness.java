package dev.sluice.benchmarks.harness;

import dev.sluice.Pool;
import dev.sluice.benchmarks.allocators.Contender;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.benchmarks.machine.Preloaded;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.Collection;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.profile.GCProfiler;
import org.openjdk.jmh.results.RunResult;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.format.OutputFormatFactory;
import org.openjdk.jmh.runner.options.ChainedOptionsBuilder;
import org.openjdk.jmh.runner.options.CommandLineOptions;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.TimeValue;
import org.openjdk.jmh.runner.options.VerboseMode;

/** Runs measurements, each in a JVM of its own. One that fails is reported and leaves no figure. */
public final class Harness {
  public static final String JAVA =
      Path.of(System.getProperty("java.home"), "bin", "java").toString();

  /** Flags that hide device memory from the CPU. */
  public static final List<String> DISCRETE =
      List.of("-Dsluice.opencl.discrete=true", "-Dsluice.vulkan.discrete=true");

  public static final List<String> STEADY_HEAP =
      List.of("-Xms512m", "-Xmx512m", "-XX:+AlwaysPreTouch");

  private static final List<String> COMMON_FLAGS =
      List.of("--enable-native-access=ALL-UNNAMED", "-Dorg.lwjgl.system.memoryBackend=ffm");
  private static final TimeValue ITERATION = TimeValue.milliseconds(100);

  private final boolean isShort;
  private final CommandLineOptions user;
  private final PrintStream log;
  private final Map<Job, Map<Contender, Figures>> finished = new HashMap<>();
  private int failures;

  /** Creates one. The JMH options that the user gave win over its own. */
  public Harness(boolean isShort, CommandLineOptions user, PrintStream log) {
    this.isShort = isShort;
    this.user = user;
    this.log = log;
  }

  /** Chooses between the values for a short run and for a full one. */
  public <T> T pick(T forShort, T forFull) {
    return isShort ? forShort : forFull;
  }

  /** Returns the number of rounds that the user gave with {@code -f}, or else one of these. */
  public int rounds(int forShort, int forFull) {
    return Math.max(1, user.getForkCount().orElse(pick(forShort, forFull)));
  }

  /** Returns the values that the user gave a parameter with {@code -p}, or else these. */
  public List<String> values(String parameter, List<String> defaults) {
    return List.copyOf(user.getParameter(parameter).orElse(defaults));
  }

  public List<Long> sizes(String... defaults) {
    return values("bytes", List.of(defaults)).stream().map(Sizes::parse).toList();
  }

  /** Returns the pools that the user wants, and loads no driver. */
  public List<Pool> wantedPools() {
    return Stream.of(Pool.values())
        .filter(pool -> values("pool", List.of(pool.id())).contains(pool.id()))
        .toList();
  }

  /** Returns those of some pools that this machine has and the user wants. */
  public List<Pool> pools(Pool... candidates) {
    return Stream.of(candidates)
        .filter(pool -> wantedPools().contains(pool) && pool.isAvailable())
        .toList();
  }

  public boolean wants(Contender contender) {
    return values("contender", List.of(contender.name())).contains(contender.name())
        && (contender.library.isEmpty() || Preloaded.isInstalled(contender.library));
  }

  /** Returns the program that starts a contender's JVM. JMH cannot set a fork's environment. */
  private static String javaFor(Contender contender) {
    if (contender.library.isEmpty()) {
      return JAVA;
    }
    try {
      Path script = Folders.WORK.resolve("java-" + contender.label).toAbsolutePath();
      Files.writeString(
          script,
          "#!/bin/sh\nLD_PRELOAD=%s exec '%s' \"$@\"\n"
              .formatted(contender.library, JAVA.replace("'", "'\\''")));
      return Files.setPosixFilePermissions(script, PosixFilePermissions.fromString("rwx------"))
          .toString();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  public int failures() {
    return failures;
  }

  public Scores measure(Job job, List<Contender> contenders) {
    return measure(job, contenders, pick(1, 2));
  }

  /** Forks a JVM for each contender in turn, for some rounds, unless an earlier suite did. */
  public Scores measure(Job job, List<Contender> contenders, int rounds) {
    Map<Contender, Figures> figures =
        finished.computeIfAbsent(job, _ -> new EnumMap<>(Contender.class));

    List<Contender> fresh =
        contenders.stream().filter(c -> wants(c) && !figures.containsKey(c)).toList();
    for (int round = 0; round < Math.max(1, user.getForkCount().orElse(rounds)); round++) {
      for (Contender contender : fresh) {
        fork(
            job.with("contender", contender),
            contender,
            figures.computeIfAbsent(contender, _ -> new Figures()));
      }
    }
    return new Scores(figures);
  }

  /** Runs a job that only Sluice has. */
  public Figures measure(Job job) {
    return measure(job, List.of(Contender.SLUICE)).of(Contender.SLUICE);
  }

  private void fork(Job job, Contender contender, Figures figures) {
    System.err.println("bench: " + job);
    boolean once = job.mode() == Mode.SingleShotTime;
    ChainedOptionsBuilder options =
        new OptionsBuilder()
            .parent(user)
            .include("^" + job.type().getName() + "." + job.method() + "$")
            .mode(job.mode())
            .timeUnit(TimeUnit.NANOSECONDS)
            .threads(job.threads())
            .forks(1)
            .warmupIterations(user.getWarmupIterations().orElse(once ? 1 : pick(9, 13)))
            .warmupTime(user.getWarmupTime().orElse(ITERATION))
            .measurementIterations(user.getMeasurementIterations().orElse(once ? 1 : pick(3, 5)))
            .measurementTime(user.getMeasurementTime().orElse(ITERATION))
            .shouldFailOnError(true)
            .addProfiler(ResidentProfiler.class)
            .jvm(javaFor(contender))
            .jvmArgs(concat(COMMON_FLAGS, STEADY_HEAP, contender.flags).toArray(String[]::new));
    job.parameters().forEach(options::param);
    if (user.getProfilers().stream().noneMatch(profiler -> profiler.getKlass().equals("gc"))) {
      options.addProfiler(GCProfiler.class);
    }
    var output =
        OutputFormatFactory.createFormatInstance(log, user.verbosity().orElse(VerboseMode.NORMAL));
    try {
      collect(new Runner(options.build(), output).runSingle(), figures);
    } catch (RunnerException e) {
      fail(job + ": " + e.getMessage());
    }
  }

  private static void collect(RunResult run, Figures figures) {
    for (var iteration : run.getAggregatedResult().getIterationResults()) {
      figures.add(Figures.NANOS, iteration.getPrimaryResult().getScore());
      iteration
          .getSecondaryResults()
          .forEach((name, result) -> figures.add(name, result.getScore()));
    }
  }

  /** Runs a probe in a fresh JVM with some flags. */
  public Figures probe(Class<? extends Probe> type, List<String> flags, Object... arguments) {
    return probeWith(JAVA, type, flags, arguments);
  }

  /** Runs one in a contender's JVM, with a steady heap. */
  public Figures probe(Class<? extends Probe> type, Contender contender, Object... arguments) {
    return probeWith(javaFor(contender), type, concat(STEADY_HEAP, contender.flags), arguments);
  }

  private Figures probeWith(
      String java, Class<? extends Probe> type, List<String> flags, Object[] arguments) {
    List<String> words = Stream.of(arguments).map(Object::toString).toList();
    String what = String.join(" ", concat(List.of(type.getSimpleName()), words));
    System.err.println("bench: " + what);
    log.println("# " + what);
    Figures figures = new Figures();
    Path results = Folders.WORK.resolve("probe-" + ProcessHandle.current().pid());
    List<String> command =
        command(flags, Probe.class, concat(List.of(type.getName(), results.toString()), words));
    command.set(0, java);
    try {
      Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
      CompletableFuture<Process> end = process.onExit();
      if (user.getTimeout().hasValue()) {
        TimeValue limit = user.getTimeout().get();
        // Killing by the handle leaves the output open, to be read to its end.
        var _ =
            end.orTimeout(limit.getTime(), limit.getTimeUnit())
                .whenComplete((_, _) -> process.toHandle().destroyForcibly());
      }
      process.getInputStream().transferTo(log);
      int status = process.onExit().join().exitValue();
      if (end.isCompletedExceptionally()) {
        throw new IOException("it ran out of time");
      } else if (status != 0) {
        throw new IOException("its JVM ended with status " + status);
      }
      figures.read(results);
      Files.delete(results);
    } catch (IOException e) {
      fail(what + ": " + e.getMessage());
    }
    return figures;
  }

  /** Returns the command line of a JVM that measures. */
  public List<String> command(List<String> flags, Class<?> program, List<String> arguments) {
    return concat(
        List.of(JAVA),
        COMMON_FLAGS,
        List.of("-Dproject.root=" + Folders.ROOT.toAbsolutePath()),
        flags,
        user.getJvmArgsAppend().orElse(List.of()),
        List.of("-cp", System.getProperty("java.class.path"), program.getName()),
        arguments);
  }

  /** Reports a failure. The run goes on, and ends with status 1. */
  public void fail(String message) {
    failures++;
    System.err.println("bench: FAILED " + message);
  }

  @SafeVarargs
  private static List<String> concat(Collection<String>... parts) {
    List<String> all = new ArrayList<>();
    for (Collection<String> part : parts) {
      all.addAll(part);
    }
    return all;
  }
}
