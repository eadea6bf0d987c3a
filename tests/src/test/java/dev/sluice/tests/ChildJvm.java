package dev.sluice.tests;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.testkit.internal.TestDrivers;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * A JVM as a user starts it: the tests' class path, none of their settings, a new temporary folder.
 */
final class ChildJvm {
  /** What {@link #runOnEachPool} runs. */
  interface DeviceProgram {
    void run(Device device) throws Exception;

    static void main(String[] arguments) throws Exception {
      DeviceProgram program =
          Class.forName(arguments[0])
              .asSubclass(DeviceProgram.class)
              .getDeclaredConstructor()
              .newInstance();
      for (Pool pool : Mode.current().ownPools()) {
        System.out.println(pool);
        for (Device device : pool.devices().stream().limit(1).toList()) {
          program.run(device);
        }
      }
    }
  }

  /** Whether the build has {@code -DfullSize}, which runs some tests for minutes. */
  static final boolean FULL_SIZE = Boolean.getBoolean("fullSize");

  private final Path folder;
  private final ProcessBuilder process = new ProcessBuilder();
  private final List<String> launcher = new ArrayList<>();
  private final List<String> options = new ArrayList<>();
  private final List<String> classPath =
      new ArrayList<>(List.of(System.getProperty("java.class.path").split(File.pathSeparator)));

  ChildJvm(Path folder) {
    this.folder = folder;
    option("--enable-native-access=ALL-UNNAMED");
    option("-XX:TieredStopAtLevel=1");
    option("-DfullSize=" + FULL_SIZE);
    // The bindings unpack their natives there, and an earlier copy would hide a missing jar.
    option("-Djava.io.tmpdir=" + folder);
    // The JVM announces these variables, and Mesa has two notices of its own.
    process
        .environment()
        .keySet()
        .removeAll(List.of("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"));
    variable("MESA_VK_IGNORE_CONFORMANCE_WARNING", "true");
    variable("NODEVICE_SELECT", "1");
  }

  ChildJvm option(String option) {
    options.add(option);
    return this;
  }

  /** Has a command start the JVM, whose own command line follows these words. */
  ChildJvm launchedBy(String... words) {
    launcher.addAll(List.of(words));
    return this;
  }

  ChildJvm discrete() {
    return option("-Dsluice.opencl.discrete=true").option("-Dsluice.vulkan.discrete=true");
  }

  ChildJvm variable(String name, String value) {
    process.environment().put(name, value);
    return this;
  }

  /** Takes off the class path the jars whose names match a pattern. */
  ChildJvm withoutJars(String pattern) {
    return without(entry -> Path.of(entry).getFileName().toString().matches(pattern));
  }

  /** Takes one of the project's modules off the class path, as a folder or as a jar. */
  ChildJvm withoutModule(String module) {
    return without(
        entry ->
            Path.of(entry).endsWith(Path.of(module, "target", "classes"))
                || Path.of(entry).getFileName().toString().startsWith("sluice-" + module + "-"));
  }

  private ChildJvm without(Predicate<String> unwanted) {
    assertThat(classPath).as("the class path to take an entry from").anyMatch(unwanted);
    classPath.removeIf(unwanted);
    return this;
  }

  /** Makes system libraries fail to load, by putting empty files ahead of them. */
  ChildJvm withoutLibraries(String... names) throws IOException {
    Path libraries = Files.createDirectory(folder.resolve("lib"));
    for (String name : names) {
      Files.createFile(libraries.resolve(name));
    }
    process
        .environment()
        .merge("LD_LIBRARY_PATH", libraries.toString(), (rest, first) -> first + ":" + rest);
    return this;
  }

  /** Runs a program, in this JVM's mode, on the first device of each of the mode's own pools. */
  List<String> runOnEachPool(Class<? extends DeviceProgram> program)
      throws IOException, InterruptedException {
    if (Mode.current() == Mode.DISCRETE) {
      discrete();
    }
    List<String> lines = run(DeviceProgram.class, program.getName());
    Mode.current().ownPools().forEach(TestDrivers::require);
    return lines;
  }

  /** Runs a program that must exit with 0 and write no errors, and returns the lines it printed. */
  List<String> run(Class<?> program, String... arguments) throws IOException, InterruptedException {
    Path java = Path.of(System.getProperty("java.home"), "bin", "java");
    Path out = folder.resolve("out");
    Path err = folder.resolve("err");
    Process child =
        process
            .command(
                Stream.of(
                        launcher,
                        List.of(java.toString()),
                        options,
                        List.of(
                            "-cp", String.join(File.pathSeparator, classPath), program.getName()),
                        List.of(arguments))
                    .flatMap(List::stream)
                    .toList())
            .directory(folder.toFile())
            .redirectOutput(out.toFile())
            .redirectError(err.toFile())
            .start();
    try {
      assertThat(child.waitFor(FULL_SIZE ? 9 : 2, TimeUnit.MINUTES))
          .as("the JVM exits by itself")
          .isTrue();
    } finally {
      child.destroyForcibly();
    }
    assertThat(Files.readString(err))
        .as("standard error after: %s", Files.readString(out))
        .isEmpty();
    assertThat(child.exitValue()).as("the exit status after: %s", Files.readString(out)).isZero();
    return Files.readAllLines(out);
  }
}
