package dev.sluice.benchmarks;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.sluice.Pool;
import dev.sluice.benchmarks.allocators.Contender;
import dev.sluice.benchmarks.allocators.HostPeers;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.benchmarks.machine.Machine;
import dev.sluice.benchmarks.report.Chart;
import dev.sluice.benchmarks.report.Report;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.openjdk.jmh.runner.options.CommandLineOptionException;
import org.openjdk.jmh.runner.options.CommandLineOptions;

/** The program behind {@code bin/bench}. */
public final class Main {
  private static final String USAGE =
      """
      usage: bench [--short] [--chart FILE.svg] [NAME...] [-- JMH-OPTION...]

      Measures Sluice beside its peers, and prints Markdown tables. With no NAME it runs every
      suite, which takes about 35 minutes on two cores. Keep the machine idle meanwhile.

        --short           fewer rounds and sizes: about 10 minutes in all
        --chart FILE.svg  also draw the results of allocate, touch and traces, where they ran
        --list            name the suites

      JMH writes to benchmarks/target/bench.log, or to standard error if it is given options:

        -prof jfr                       a profiler, such as jfr, stack or perfnorm
        -p contender=SLUICE,MALLOC      only these allocators
        -p bytes=1K,2M                  other sizes
        -p trace=bert-serve,FILE        other traces
        -p pool=host,cuda               only these pools, in the suites that use several
        -p model=2G                     the size of the model, in driver
        -p workload=minilm,resnet       only these, in engines; also sentence, mobilenet,
                                        encoder, elementwise and tiny
        -p minutes=30 -p limit=1G       the length and the limit of overload; with -p margin=1G,
                                        how far resident memory may pass that limit
        -f 3 -wi 10 -w 1s -i 5 -r 1s    rounds, and the number and length of iterations
        -to 60s                         give up a measurement after this time
        -jvmArgsAppend FLAGS            flags for every JVM that measures

      The models suite measures Python's safetensors if BENCH_PYTHON names an interpreter that has
      it and NumPy. The engines and overload suites need it once, with torch and torchvision, to
      export their larger models; the default is python3.

      The exit status is 1 if a measurement failed and 2 for wrong usage. A missed target is a result,
      except in overload.
      """;

  private final PrintStream out =
      new PrintStream(new FileOutputStream(FileDescriptor.out), true, UTF_8);
  private final List<Suite> suites = new ArrayList<>();
  private List<String> jmhArguments = List.of();
  private @Nullable Path chartFile;
  private boolean isShort;

  private Main() {}

  public static void main(String[] args) {
    int status;
    try {
      Main main = new Main();
      status = main.parse(new ArrayList<>(List.of(args))) ? main.run() : 0;
    } catch (IllegalArgumentException | CommandLineOptionException e) {
      System.err.println("bench: " + e.getMessage() + "; see bin/bench --help");
      status = 2;
    } catch (IOException e) {
      System.err.println("bench: " + e.getMessage());
      status = 1;
    }
    System.exit(status);
  }

  /** Returns whether there is anything to measure. */
  private boolean parse(List<String> words) {
    while (!words.isEmpty()) {
      String word = words.removeFirst();
      switch (word) {
        case "-h", "--help" -> {
          out.print(USAGE);
          return false;
        }
        case "--list" -> {
          Stream.of(Suite.values())
              .forEach(suite -> out.printf("%-12s%s%n", suite.id(), suite.description));
          return false;
        }
        case "--short" -> isShort = true;
        case "--chart" -> chartFile = chartFile(words.isEmpty() ? "" : words.removeFirst());
        case "--" -> {
          jmhArguments = List.copyOf(words);
          words.clear();
        }
        default -> suites.add(oneOf(Suite.values(), Suite::id, word));
      }
    }
    return true;
  }

  private static Path chartFile(String name) {
    Path file = Path.of(name).toAbsolutePath();
    if (!name.endsWith(".svg") || !Files.isDirectory(file.resolveSibling("."))) {
      throw new IllegalArgumentException(
          "--chart needs the name of an .svg file in a folder that exists");
    }
    return file;
  }

  private static <T> T oneOf(T[] choices, Function<T, String> name, String word) {
    List<String> names = Stream.of(choices).map(name).toList();
    if (!names.contains(word)) {
      throw new IllegalArgumentException("'%s' is none of %s".formatted(word, names));
    }
    return choices[names.indexOf(word)];
  }

  private int run() throws IOException, CommandLineOptionException {
    CommandLineOptions jmh = new CommandLineOptions(jmhArguments.toArray(String[]::new));
    if (!jmh.getIncludes().isEmpty()) {
      throw new IllegalArgumentException("name the suites before --, not after");
    }
    jmh.getParameter("contender")
        .orElse(List.of())
        .forEach(name -> oneOf(Contender.values(), Enum::name, name));
    jmh.getParameter("pool")
        .orElse(List.of())
        .forEach(name -> oneOf(Pool.values(), Pool::id, name));
    Path logFile = Folders.WORK.resolve("bench.log");
    boolean logsToFile = jmhArguments.isEmpty();
    // JMH closes its stream after every run.
    PrintStream log =
        new PrintStream(logsToFile ? Files.newOutputStream(logFile) : System.err, true, UTF_8) {
          @Override
          public void close() {
            flush();
          }
        };
    Harness harness = new Harness(isShort, jmh, log);
    Report report = new Report(out, new Chart());
    report.paragraph("# Sluice beside its peers" + (isShort ? " (short run)" : ""));
    report.paragraph(Machine.describe(harness.wantedPools()));
    report.paragraph(
        "Times are medians, unless a section says otherwise. "
            + HostPeers.SET_UP
            + " A dash is a figure that was not measured.");
    if (!logsToFile) {
      report.paragraph("JMH options: `" + String.join(" ", jmhArguments) + "`");
    }
    for (Suite suite : suites.isEmpty() ? List.of(Suite.values()) : suites) {
      long start = System.nanoTime();
      report.paragraph("## " + suite.id());
      suite.body.run(harness, report);
      System.err.println(
          "bench: " + suite.id() + " took " + Units.time((double) (System.nanoTime() - start)));
    }
    if (chartFile != null) {
      if (report.chart().isEmpty()) {
        throw new IOException("there is nothing to draw; run allocate, touch or traces");
      }
      Files.writeString(chartFile, report.chart().toSvg(Machine.summary()));
    }
    if (harness.failures() > 0) {
      throw new IOException(
          "%d of the measurements failed; the causes are %s"
              .formatted(harness.failures(), logsToFile ? "in " + logFile : "above"));
    }
    return 0;
  }
}
