package dev.sluice.stress;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.testsupport.ChildJvm;
import dev.sluice.testsupport.Outcome;
import dev.sluice.testsupport.TestDrivers;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The short form of {@code bin/stress}: each race once, with the JVM's default compilers. */
class RacesTest {
  @TempDir Path folder;

  @Test
  void noRaceHasAForbiddenOutcome() throws Exception {
    if (Runtime.getRuntime().availableProcessors() < 2) {
      TestDrivers.missing("a race needs two processors");
    }
    Outcome run = stress("-iters", "1", "-time", "500");

    assertThat(run.status()).as(run.output()).isZero();
    assertThat(run.output().lines().filter(line -> line.startsWith("PASSED"))).hasSize(13);
  }

  @Test
  void aRaceThatTakesNoSampleFails() throws Exception {
    Outcome run = stress("-c", "1", "-t", "Retain");

    assertThat(run.status()).as(run.output()).isOne();
    assertThat(run.output()).contains("CloseAgainstRetain: 0 samples");
  }

  private Outcome stress(String... arguments) throws Exception {
    List<String> command = new ArrayList<>();
    command.addAll(List.of("-f", "1", "-fsm", "1", "-af", "NONE", "-pth", "false"));
    command.addAll(List.of("-spinStyle", "THREAD_YIELD", "-jvmArgs", "-XX:+UseSerialGC"));
    command.addAll(List.of(arguments));
    return new ChildJvm()
        .in(folder)
        .option("-XX:TieredStopAtLevel=4") // jcstress hands its own options to the JVMs that race.
        .mergingErrors()
        .outcomeOf(StressCommand.class.getName(), command.toArray(String[]::new));
  }
}
