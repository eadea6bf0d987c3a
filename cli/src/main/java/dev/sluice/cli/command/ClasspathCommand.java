package dev.sluice.cli.command;

import dev.sluice.cli.terminal.Terminal;
import dev.sluice.testkit.Conformance;
import dev.sluice.traces.Trace;
import java.io.File;
import java.io.IOException;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.StringJoiner;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.apache.commons.codec.Encoder;
import org.apache.commons.csv.CSVFormat;
import org.apache.commons.io.IOUtils;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Option;

@Command(
    name = "classpath",
    description = "Print the library with all backends, for java -cp and jshell.")
public final class ClasspathCommand implements Callable<Integer> {
  @Option(
      names = "--integrations",
      description =
          "Add Sluice's jars for DJL, ONNX Runtime, DLPack and Micrometer. Bring those libraries yourself.")
  boolean withIntegrations;

  private final Terminal terminal;

  public ClasspathCommand(Terminal terminal) {
    this.terminal = terminal;
  }

  /** Prints this JVM's own class path, less what only the command needs. */
  @Override
  public Integer call() throws IOException, URISyntaxException {
    Set<Path> commandOnly = new HashSet<>();
    for (Class<?> type : oneFromEachCommandJar()) {
      commandOnly.add(jarOf(type));
    }
    StringJoiner library = new StringJoiner(File.pathSeparator);
    for (String entry : System.getProperty("java.class.path").split(File.pathSeparator, -1)) {
      Path path = Path.of(entry);
      if (!entry.isEmpty() && Files.exists(path) && !commandOnly.contains(path.toRealPath())) {
        library.add(path.toRealPath().toString());
      }
    }
    if (withIntegrations) {
      try (Stream<Path> jars = Files.list(integrations().toRealPath())) {
        jars.sorted().forEach(jar -> library.add(jar.toString()));
      }
    }
    terminal.out().println(library);
    return ExitCode.OK;
  }

  /** In a checkout the launcher names their folder. In the archive it lies beside the command's. */
  private static Path integrations() throws IOException, URISyntaxException {
    String built = System.getProperty("sluice.cli.integrations");
    return built != null
        ? Path.of(built)
        : jarOf(ClasspathCommand.class).resolveSibling("../integrations");
  }

  private static Path jarOf(Class<?> type) throws IOException, URISyntaxException {
    return Path.of(type.getProtectionDomain().getCodeSource().getLocation().toURI()).toRealPath();
  }

  /** Not a constant, or every command would open these jars as it starts. */
  private static List<Class<?>> oneFromEachCommandJar() {
    return List.of(
        ClasspathCommand.class,
        CommandLine.class,
        Conformance.class,
        Trace.class,
        CSVFormat.class,
        IOUtils.class,
        Encoder.class);
  }
}
