package dev.sluice.testsupport;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * A JVM as a user starts it: on the tests' class path, with none of their system properties, and
 * with the engines' downloads and telemetry off. A later option wins over an earlier one.
 */
public final class ChildJvm {
  /** Whether the build has {@code -DfullSize}, which runs some tests for minutes. */
  public static final boolean FULL_SIZE = Boolean.getBoolean("fullSize");

  /** What every JVM needs where {@code bin/test-platforms} runs the tests. */
  public static final List<String> PLATFORM_OPTIONS =
      Stream.ofNullable(System.getProperty("child.jvm.option")).toList();

  private final ProcessBuilder process = new ProcessBuilder();
  private final Map<String, String> environment = process.environment();
  private final List<String> launcher = new ArrayList<>();
  private final List<String> options = new ArrayList<>();
  private final List<String> classPath =
      new ArrayList<>(List.of(System.getProperty("java.class.path").split(File.pathSeparator)));

  public ChildJvm() {
    option("--enable-native-access=ALL-UNNAMED");
    option("-XX:TieredStopAtLevel=1");
    option("-DfullSize=" + FULL_SIZE);
    option(PLATFORM_OPTIONS.toArray(String[]::new));
    variable("DJL_OFFLINE", "true");
    variable("OPT_OUT_TRACKING", "true");
    variable("ORT_DISABLE_TELEMETRY", "1");
    // The JVM announces these variables, and Mesa has two notices of its own.
    List.of("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS").forEach(environment::remove);
    variable("MESA_VK_IGNORE_CONFORMANCE_WARNING", "true");
    variable("NODEVICE_SELECT", "1");
  }

  /** Prepares one that works in a folder, and has its temporary files there. */
  public ChildJvm(Path folder) {
    this();
    in(folder);
    // The bindings unpack their natives there, and an earlier copy would hide a missing jar.
    option("-Djava.io.tmpdir=" + folder);
  }

  public ChildJvm in(Path workingFolder) {
    process.directory(workingFolder.toFile());
    return this;
  }

  public ChildJvm option(String... words) {
    options.addAll(List.of(words));
    return this;
  }

  public ChildJvm withoutNativeAccess() {
    options.removeIf(option -> option.startsWith("--enable-native-access"));
    return this;
  }

  /** Hides the memory of OpenCL and Vulkan devices from the CPU. */
  public ChildJvm discrete() {
    return option("-Dsluice.opencl.discrete=true", "-Dsluice.vulkan.discrete=true");
  }

  /** Has a command start the JVM, whose own command line follows these words. */
  public ChildJvm launchedBy(String... words) {
    launcher.addAll(List.of(words));
    return this;
  }

  public ChildJvm variable(String name, String value) {
    environment.put(name, value);
    return this;
  }

  public ChildJvm withoutVariable(String name) {
    environment.remove(name);
    return this;
  }

  /** Sends standard error to standard output. */
  public ChildJvm mergingErrors() {
    process.redirectErrorStream(true);
    return this;
  }

  public ChildJvm withClasses(Path folder) {
    classPath.addFirst(folder.toString());
    return this;
  }

  /** Takes off the class path the jars whose names match a pattern. */
  public ChildJvm withoutJars(String pattern) {
    return without(entry -> new File(entry).getName().matches(pattern));
  }

  /** Takes one of the project's modules off the class path, as a folder or as a jar. */
  public ChildJvm withoutModule(String module) {
    return without(
        entry ->
            Path.of(entry).endsWith(Path.of(module, "target", "classes"))
                || new File(entry).getName().startsWith("sluice-" + module + "-"));
  }

  private ChildJvm without(Predicate<String> unwanted) {
    assertThat(classPath).as("the class path to take an entry from").anyMatch(unwanted);
    classPath.removeIf(unwanted);
    return this;
  }

  /** Makes system libraries fail to load, by putting empty files in a new folder ahead of them. */
  public ChildJvm withoutLibraries(Path newFolder, String... names) throws IOException {
    Files.createDirectory(newFolder);
    for (String name : names) {
      Files.createFile(newFolder.resolve(name));
    }
    environment.merge("LD_LIBRARY_PATH", newFolder.toString(), (rest, first) -> first + ":" + rest);
    return this;
  }

  /** Runs a program that must exit with 0 and write no errors, and returns the lines it printed. */
  public List<String> run(Class<?> program, String... arguments)
      throws IOException, InterruptedException {
    Outcome outcome = outcomeOf(program.getName(), arguments);
    assertThat(outcome.errors()).as("standard error after: %s", outcome.output()).isEmpty();
    assertThat(outcome.status()).as("the exit status after: %s", outcome.output()).isZero();
    return outcome.output().lines().toList();
  }

  /** Runs a program to its end, whatever that is. */
  public Outcome outcomeOf(String mainClass, String... arguments)
      throws IOException, InterruptedException {
    return Outcome.of(builder(mainClass, arguments));
  }

  /** Likewise for words that give their own path and program, as {@code -jar} does. */
  public Outcome outcomeOf(List<String> words) throws IOException, InterruptedException {
    return Outcome.of(builder(words));
  }

  /** Starts a program. The caller reads its output, and sees to it that it ends. */
  public Process start(Class<?> program, String... arguments) throws IOException {
    return builder(program.getName(), arguments)
        .redirectOutput(Redirect.PIPE)
        .redirectError(Redirect.PIPE)
        .start();
  }

  private ProcessBuilder builder(String mainClass, String... arguments) {
    List<String> words =
        new ArrayList<>(List.of("-cp", String.join(File.pathSeparator, classPath), mainClass));
    words.addAll(List.of(arguments));
    return builder(words);
  }

  private ProcessBuilder builder(List<String> words) {
    List<String> command = new ArrayList<>(launcher);
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(options);
    command.addAll(words);
    return process.command(command);
  }
}
