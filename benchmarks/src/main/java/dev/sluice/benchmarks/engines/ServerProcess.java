package dev.sluice.benchmarks.engines;

import dev.sluice.benchmarks.engines.Server.Command;
import dev.sluice.benchmarks.harness.Harness;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.Writer;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Path;
import java.util.List;

/** A running {@link Server}, which idles between its turns. */
final class ServerProcess implements AutoCloseable {
  final Peer peer;

  private final Process process;
  private final Path log;

  ServerProcess(Harness harness, Workload workload, Peer peer, List<String> flags, Path log)
      throws IOException {
    this.peer = peer;
    this.log = log;
    ProcessBuilder builder =
        new ProcessBuilder(
                harness.command(flags, Server.class, List.of(workload.name(), peer.name())))
            .redirectError(Redirect.appendTo(log.toFile()));
    builder.environment().put("LD_PRELOAD", peer.library);
    process = builder.start();
  }

  long ask(Command command, int... arguments) throws IOException {
    Writer commands = process.outputWriter();
    BufferedReader answers = process.inputReader();
    IOException cause = null;
    try {
      commands.write(command.name());
      for (int argument : arguments) {
        commands.write(" " + argument);
      }
      commands.append('\n').flush();
      for (String line = answers.readLine(); line != null; line = answers.readLine()) {
        if (line.startsWith(Server.ANSWER)) {
          return Long.parseLong(line.substring(Server.ANSWER.length()));
        }
      }
    } catch (IOException e) {
      cause = e;
    }
    throw new IOException(
        "the JVM of %s ended with status %d; see %s"
            .formatted(peer.label, process.onExit().join().exitValue(), log),
        cause);
  }

  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
  }
}
