package dev.sluice.testsupport;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/** What a child process did. */
public record Outcome(int status, String output, String errors) {
  /** Surefire ends the tests' own JVM after ten, and would leave the child running. */
  private static final int MAX_MINUTES = 9;

  /** Runs a command to its end, with some more environment variables. */
  public static Outcome of(Map<String, String> environment, List<String> command)
      throws IOException, InterruptedException {
    ProcessBuilder builder = new ProcessBuilder(command);
    builder.environment().putAll(environment);
    return of(builder);
  }

  static Outcome of(ProcessBuilder builder) throws IOException, InterruptedException {
    Path output = Files.createTempFile("sluice-child", ".out");
    Path errors = Files.createTempFile("sluice-child", ".err");
    try {
      Process child =
          builder.redirectOutput(output.toFile()).redirectError(errors.toFile()).start();
      try {
        if (!child.waitFor(MAX_MINUTES, TimeUnit.MINUTES)) {
          throw new AssertionError("the child did not exit by itself, after: " + read(output));
        }
      } finally {
        child.descendants().forEach(ProcessHandle::destroyForcibly);
        child.destroyForcibly();
      }
      return new Outcome(child.exitValue(), read(output), read(errors));
    } finally {
      Files.delete(output);
      Files.delete(errors);
    }
  }

  private static String read(Path file) throws IOException {
    return new String(Files.readAllBytes(file), UTF_8);
  }
}
