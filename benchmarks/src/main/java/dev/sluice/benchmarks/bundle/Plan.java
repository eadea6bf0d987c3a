package dev.sluice.benchmarks.bundle;

import static java.util.stream.Collectors.joining;

import dev.sluice.Pool;
import dev.sluice.benchmarks.Main;
import dev.sluice.benchmarks.checks.Journal;
import dev.sluice.benchmarks.checks.Worker;
import dev.sluice.benchmarks.figures.Target;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * The steps of a run.
 *
 * @param flags the options of every JVM
 * @param copyBytes the size of the largest measured copies
 */
record Plan(Path folder, List<String> flags, boolean isQuick, long copyBytes) {
  static final String DRIVER = "driver.md";

  /** Within the results: where the measurements keep their models and files. */
  static final String SCRATCH = "scratch";

  /** Longer than a case waits by itself, since its own failure says more. */
  private static final Duration PATIENCE = Duration.ofSeconds(40);

  /** A prime, so that the sample does not take the same case from every pair. */
  private static final int QUICK_STRIDE = 17;

  /** Returns the steps for the GPU pools that have devices, the most wanted first. */
  List<Step> steps(List<Pool> pools) {
    List<Step> steps = new ArrayList<>();
    if (pools.contains(Pool.CUDA)) {
      for (String allocator : List.of("range", "chunks", "native")) {
        steps.add(check("cuda-" + allocator, allocator, 25, List.of(Pool.CUDA)));
      }
      String model = isQuick ? "16M" : "2G";
      steps.add(bench(DRIVER, 80, "driver", List.of(Pool.CUDA), "-p", "model=" + model));
    }
    for (Pool pool : Stream.concat(pools.stream(), Stream.of(Pool.HOST)).toList()) {
      if (pool != Pool.CUDA) {
        steps.add(check(pool.id(), "range", 25, List.of(pool)));
      }
    }
    for (int i = 0; i < pools.size(); i++) {
      for (Pool second : pools.subList(i + 1, pools.size())) {
        List<Pool> pair = List.of(pools.get(i), second);
        steps.add(check(ids(pair, "-"), "range", 10, pair));
      }
    }
    if (isQuick || pools.isEmpty()) {
      steps.add(routes("routes.md", List.of(Pool.HOST, Pool.DISK), pools));
    } else {
      for (Pool pool : pools) {
        steps.add(routes("routes-" + pool.id() + ".md", List.of(Pool.HOST), List.of(pool)));
      }
      steps.add(routes("routes.md", List.of(Pool.DISK), pools));
    }
    return steps;
  }

  private Step check(String name, String allocator, long needSeconds, List<Pool> pools) {
    Journal journal = new Journal(folder.resolve(name + ".txt"));
    Path log = folder.resolve(name + ".log");
    List<String> options = with(flags, "-Dsluice.cuda.allocator=" + allocator);
    List<String> arguments =
        with(
            List.of(journal.file().toString(), Integer.toString(isQuick ? QUICK_STRIDE : 1)),
            pools.stream().map(Pool::id).toArray(String[]::new));
    return new Step(
        name + ".txt",
        needSeconds,
        deadline -> {
          new Supervisor(journal, PATIENCE)
              .run(() -> new Jvm(pools, options, Worker.class, arguments, log, log), deadline);
          return outcomeOf(journal.read());
        });
  }

  static Outcome outcomeOf(Journal.Contents cases) {
    List<String> failures = new ArrayList<>();
    cases.failed().forEach((name, cause) -> failures.add(name + ": " + cause));
    if (failures.isEmpty() && (cases.passed().isEmpty() || cases.notRun() > 0)) {
      failures.add("its JVM ended before its cases did");
    }
    String counts = "%d passed, %d failed".formatted(cases.passed().size(), cases.failed().size());
    return new Outcome(
        counts + (cases.notRun() > 0 ? ", " + cases.notRun() + " not run" : ""), failures);
  }

  private Step routes(String file, List<Pool> plain, List<Pool> gpus) {
    return bench(file, 15, "routes", Stream.concat(plain.stream(), gpus.stream()).toList());
  }

  private Step bench(
      String file, long needSeconds, String suite, List<Pool> pools, String... more) {
    List<String> arguments = new ArrayList<>();
    if (isQuick || !file.equals(DRIVER)) {
      arguments.add("--short");
    }
    arguments.addAll(
        List.of(suite, "--", "-p", "pool=" + ids(pools, ","), "-p", "bytes=" + copyBytes));
    arguments.addAll(List.of("-to", PATIENCE.toSeconds() + "s"));
    arguments.addAll(List.of(more));
    flags.forEach(flag -> arguments.add("-jvmArgsAppend=" + flag));
    return new Step(file, needSeconds, deadline -> measure(file, pools, arguments, deadline));
  }

  private Outcome measure(String file, List<Pool> pools, List<String> arguments, Deadline deadline)
      throws IOException, InterruptedException {
    Path scratch = folder.resolve(SCRATCH);
    Files.createDirectories(scratch.resolve("benchmarks/target"));
    List<String> options =
        with(flags, "--sun-misc-unsafe-memory-access=allow", "-Dproject.root=" + scratch);
    String log = file.replace(".md", ".log");
    List<String> failures = List.of();
    try (Jvm jvm =
        new Jvm(pools, options, Main.class, arguments, folder.resolve(file), folder.resolve(log))) {
      if (!jvm.endsBy(deadline)) {
        failures = List.of("the step ran out of time; see " + log);
      } else if (jvm.status() != 0) {
        failures = List.of("ended with status %d; see %s".formatted(jvm.status(), log));
      }
    }
    String tables = Files.readString(folder.resolve(file));
    return new Outcome(
        "%d targets met, %d missed"
            .formatted(count(tables, Target.MET), count(tables, Target.MISSED)),
        failures);
  }

  private static long count(String tables, String verdict) {
    return Pattern.compile(Pattern.quote(": " + verdict + ")")).matcher(tables).results().count();
  }

  private static String ids(List<Pool> pools, String separator) {
    return pools.stream().map(Pool::id).collect(joining(separator));
  }

  private static List<String> with(List<String> words, String... more) {
    return Stream.concat(words.stream(), Stream.of(more)).toList();
  }
}
