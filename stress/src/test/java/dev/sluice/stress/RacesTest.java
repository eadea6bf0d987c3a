package dev.sluice.stress;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.testkit.internal.TestDrivers;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The short form of {@code bin/stress}: each race once, with the JVM's default compilers. */
class RacesTest {
  @TempDir Path folder;

  private record Run(int status, String output) {}

  @Test
  void noRaceHasAForbiddenOutcome() throws Exception {
    if (Runtime.getRuntime().availableProcessors() < 2) {
      TestDrivers.missing("a race needs two processors");
    }
    Run run = stress("-iters", "1", "-time", "500");

    assertThat(run.status).as(run.output).isZero();
    assertThat(run.output.lines().filter(line -> line.startsWith("PASSED"))).hasSize(8);
  }

  @Test
  void aRaceThatTakesNoSampleFails() throws Exception {
    Run run = stress("-c", "1", "-t", "Retain");

    assertThat(run.status).as(run.output).isOne();
    assertThat(run.output).contains("CloseAgainstRetain: 0 samples");
  }

  private Run stress(String... arguments) throws Exception {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(
        List.of("-cp", System.getProperty("java.class.path"), StressCommand.class.getName()));
    command.addAll(List.of("-f", "1", "-fsm", "1", "-af", "NONE", "-pth", "false"));
    command.addAll(List.of("-spinStyle", "THREAD_YIELD", "-jvmArgs", "-XX:+UseSerialGC"));
    command.addAll(List.of(arguments));
    Path log = folder.resolve("log");
    Process process =
        new ProcessBuilder(command)
            .directory(folder.toFile())
            .redirectErrorStream(true)
            .redirectOutput(log.toFile())
            .start();
    try {
      assertThat(process.waitFor(8, TimeUnit.MINUTES)).as("jcstress has ended").isTrue();
      return new Run(process.exitValue(), Files.readString(log));
    } finally {
      process.descendants().forEach(ProcessHandle::destroyForcibly);
      process.destroyForcibly();
    }
  }
}
