package dev.sluice.benchmarks.bundle;

import dev.sluice.benchmarks.checks.Journal;
import dev.sluice.benchmarks.checks.Worker;
import java.io.IOException;
import java.time.Duration;
import java.util.Objects;

/**
 * Starts a {@link Worker} again and again until its journal is complete. It judges from outside,
 * since a JVM that is stuck in a driver may not run a watchdog of its own.
 *
 * @param patience how long one case may take
 */
record Supervisor(Journal journal, Duration patience) {
  /** What gets the blame when no case is running. */
  private static final String JVM = "the JVM";

  private static final Duration START_AND_EXIT = Duration.ofSeconds(30);

  interface Starter {
    Jvm start() throws IOException;
  }

  void run(Starter starter, Deadline deadline) throws IOException, InterruptedException {
    boolean goesOn = true;
    while (goesOn) {
      try (Jvm jvm = starter.start()) {
        goesOn = watch(jvm, deadline);
      }
    }
  }

  /** Returns whether another JVM should go on. */
  private boolean watch(Jvm jvm, Deadline deadline) throws IOException, InterruptedException {
    long length = -1;
    long changedAt = 0;
    while (!jvm.hasEnded()) {
      if (deadline.hasPassed()) {
        giveUp(jvm, running(), "the step ran out of time");
        return false;
      }
      long now = journal.file().toFile().length();
      if (now != length) {
        length = now;
        changedAt = System.nanoTime();
      }
      long silence = System.nanoTime() - changedAt;
      if (silence > patience.toNanos()) {
        String name = running();
        if (!name.equals(JVM) || silence > START_AND_EXIT.toNanos()) {
          giveUp(jvm, name, "hung for " + Duration.ofNanos(silence).toSeconds() + " s");
          return isCase(name);
        }
      }
    }
    String name = running();
    if (name.equals(JVM) && (jvm.status() == 0 || jvm.status() == Worker.AGAIN)) {
      return jvm.status() == Worker.AGAIN;
    }
    journal.failed(name, "crashed with status " + jvm.status());
    return isCase(name);
  }

  private void giveUp(Jvm jvm, String name, String cause) throws IOException, InterruptedException {
    String dump = jvm.dumpThreads() ? "the log has a thread dump" : "the JVM gave no thread dump";
    jvm.close(); // The journal has one writer at a time.
    journal.failed(name, cause + "; " + dump);
  }

  private String running() throws IOException {
    return Objects.requireNonNullElse(journal.read().running(), JVM);
  }

  /** Anything else would fail again in the next JVM. */
  private static boolean isCase(String name) {
    return !name.equals(JVM) && !name.equals(Journal.OPENING);
  }
}
