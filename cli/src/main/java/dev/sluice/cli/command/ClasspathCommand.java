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
import org.apache.commons.codec.Encoder;
import org.apache.commons.csv.CSVFormat;
import org.apache.commons.io.IOUtils;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;

@Command(
    name = "classpath",
    description = "Print the library with all backends, for java -cp and jshell.")
public final class ClasspathCommand implements Callable<Integer> {
  private final Terminal terminal;

  public ClasspathCommand(Terminal terminal) {
    this.terminal = terminal;
  }

  /** Prints this JVM's own class path, less what only the command needs. */
  @Override
  public Integer call() throws IOException, URISyntaxException {
    Set<Path> commandOnly = new HashSet<>();
    for (Class<?> type : oneFromEachCommandJar()) {
      commandOnly.add(
          Path.of(type.getProtectionDomain().getCodeSource().getLocation().toURI()).toRealPath());
    }
    StringJoiner library = new StringJoiner(File.pathSeparator);
    for (String entry : System.getProperty("java.class.path").split(File.pathSeparator, -1)) {
      Path path = Path.of(entry);
      if (!entry.isEmpty() && Files.exists(path) && !commandOnly.contains(path.toRealPath())) {
        library.add(path.toRealPath().toString());
      }
    }
    terminal.out().println(library);
    return ExitCode.OK;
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
