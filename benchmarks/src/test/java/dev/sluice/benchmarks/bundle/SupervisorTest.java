package dev.sluice.benchmarks.bundle;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.benchmarks.checks.Journal;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

@EnabledOnOs(value = OS.LINUX, disabledReason = "the bundle is for Linux")
class SupervisorTest {
  private static final Duration LONG = Duration.ofMinutes(5);
  private static final List<String> FLAGS =
      List.of(
          "--enable-native-access=ALL-UNNAMED",
          "-XX:TieredStopAtLevel=1",
          "-XX:-CreateCoredumpOnCrash");

  @TempDir Path folder;

  @AfterEach
  void noJvmIsLeft() {
    assertThat(ProcessHandle.current().descendants()).isEmpty();
  }

  private Journal.Contents run(Duration patience, Duration time, String opening, String... cases)
      throws Exception {
    Journal journal = new Journal(folder.resolve("journal"));
    List<String> arguments = new ArrayList<>(List.of(journal.file().toString(), opening));
    arguments.addAll(List.of(cases));
    Path log = folder.resolve("log");
    new Supervisor(journal, patience)
        .run(
            () -> new Jvm(List.of(), FLAGS, Misbehaving.class, arguments, log, log),
            Deadline.after(time));
    return journal.read();
  }

  @Test
  void aCrashAnExitOrAFailureCostsOnlyItsOwnCase() throws Exception {
    var cases = run(LONG, LONG, "open", "a", "crash", "b", "exit", "fail", "c");
    assertThat(cases.passed()).containsExactly("a", "b", "c");
    assertThat(Plan.outcomeOf(cases).failures())
        .containsExactly(
            "crash: crashed with status 1",
            "exit: crashed with status 0",
            "fail: java.lang.AssertionError: two\\nlines");
    assertThat(folder).isDirectoryContaining("glob:**/hs_err_pid*.log");
    assertThat(folder.resolve("log")).content().containsOnlyOnce("doing a");
  }

  @Test
  void aCaseThatHangsInNativeCodeIsDumpedAndGivenUp() throws Exception {
    var cases = run(Duration.ofSeconds(4), LONG, "open", "a", "hang", "b");
    assertThat(cases.passed()).containsExactly("a", "b");
    assertThat(cases.failed()).containsOnlyKeys("hang");
    assertThat(cases.failed().get("hang")).startsWith("hung for ");
    assertThat(folder.resolve("log")).content().contains("Full thread dump", "Misbehaving.call");
  }

  @Test
  void aDriverThatCrashesAsItOpensIsTriedOnce() throws Exception {
    var cases = run(LONG, LONG, "crash", "a");
    assertThat(cases.failed()).containsOnlyKeys(Journal.OPENING);
    assertThat(folder.resolve("log")).content().containsOnlyOnce("doing crash");
  }

  @Test
  void aStepThatRunsOutOfTimeFails() throws Exception {
    var cases = run(LONG, Duration.ofMillis(500), "open", "hang", "a");
    assertThat(cases.passed()).isEmpty();
    assertThat(Plan.outcomeOf(cases).failures()).singleElement().asString().contains("out of time");
  }
}
