package dev.sluice.benchmarks.bundle;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.sluice.Pool;
import dev.sluice.benchmarks.harness.Harness;
import java.io.File;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** A JVM on this one's class path. Closing it kills it, and all that it started. */
final class Jvm implements AutoCloseable {
  static final List<Pool> GPU_POOLS = List.of(Pool.CUDA, Pool.OPENCL, Pool.VULKAN);

  private static final Duration POLL = Duration.ofMillis(100);

  /** A JVM that is stuck in a driver may neither answer nor die. */
  private static final Duration GRACE = Duration.ofSeconds(3);

  /** The last words of a thread dump. */
  private static final String END_OF_DUMP = "JNI global refs";

  private final Process process;
  private final Path output;

  /** Starts one for some pools in the folder of its log, where a crash leaves its report. */
  Jvm(
      List<Pool> pools,
      List<String> flags,
      Class<?> program,
      List<String> arguments,
      Path output,
      Path log)
      throws IOException {
    List<String> command = new ArrayList<>(List.of(Harness.JAVA));
    command.addAll(flags);
    command.addAll(List.of("-cp", classPathFor(pools), program.getName()));
    command.addAll(arguments);
    this.output = output;
    process =
        new ProcessBuilder(command)
            .directory(log.resolveSibling(".").toFile())
            .redirectOutput(Redirect.appendTo(output.toFile()))
            .redirectError(Redirect.appendTo(log.toFile()))
            .start();
    process.getOutputStream().close();
  }

  /** Leaves out the other GPU backends, since Vulkan's would load CUDA's driver to ask about it. */
  private static String classPathFor(List<Pool> pools) {
    List<String> unwanted =
        GPU_POOLS.stream()
            .filter(pool -> !pools.contains(pool))
            .map(pool -> "sluice-backend-" + pool.id())
            .toList();
    return Stream.of(System.getProperty("java.class.path").split(File.pathSeparator, -1))
        .filter(entry -> unwanted.stream().noneMatch(new File(entry).getName()::startsWith))
        .collect(Collectors.joining(File.pathSeparator));
  }

  /** Waits a moment for its end. */
  boolean hasEnded() throws InterruptedException {
    return process.waitFor(POLL);
  }

  /** Waits for its end, and returns false if the deadline comes first. */
  boolean endsBy(Deadline deadline) throws InterruptedException {
    return process.waitFor(deadline.left());
  }

  int status() {
    return process.exitValue();
  }

  /** Has it write its threads' stacks to its output, and returns whether it did. */
  boolean dumpThreads() throws IOException, InterruptedException {
    int before = Math.toIntExact(Files.size(output));
    new ProcessBuilder("/bin/sh", "-c", "kill -QUIT " + process.pid()).start().waitFor(GRACE);
    Deadline deadline = Deadline.after(GRACE);
    while (Files.readString(output, ISO_8859_1).indexOf(END_OF_DUMP, before) < 0) {
      if (hasEnded() || deadline.hasPassed()) {
        return false;
      }
    }
    return true;
  }

  @Override
  public void close() {
    List<ProcessHandle> descendants = process.descendants().toList();
    process.destroyForcibly();
    descendants.forEach(ProcessHandle::destroyForcibly);
    try {
      process.waitFor(GRACE);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
