package dev.sluice.benchmarks.checks;

import dev.sluice.Pool;
import dev.sluice.cli.command.PoolId;
import dev.sluice.testkit.fixture.Claim;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** A JVM that runs those cases of one pool, or one pair, that its journal has no outcome for. */
public final class Worker {
  /** The exit status that asks for a new JVM to go on. */
  public static final int AGAIN = 75;

  /**
   * A failure may have lost the context, but a new JVM for each of hundreds would take too long.
   */
  private static final int MOST_FRESH_STARTS = 10;

  private Worker() {}

  /** Takes the journal, how many cases to take one of, and the pools. */
  public static void main(String[] args) throws IOException {
    int stride = Integer.parseInt(args[1]);
    List<Pool> pools = Stream.of(args).skip(2).map(new PoolId()::convert).toList();
    System.exit(run(new Journal(Path.of(args[0])), () -> Cases.of(pools, stride)));
  }

  /** Returns the exit status. */
  public static int run(Journal journal, Supplier<List<Claim>> cases) throws IOException {
    Journal.Contents before = journal.read();
    List<Claim> claims;
    journal.started(Journal.OPENING);
    try {
      claims = cases.get();
    } catch (RuntimeException | Error e) {
      fail(journal, Journal.OPENING, e);
      return 0;
    }
    journal.opened();
    for (Claim claim : claims) {
      if (!before.planned().contains(claim.name())) {
        journal.planned(claim.name());
      }
    }
    for (Claim claim : claims) {
      if (!before.hasEnded(claim.name())
          && !passes(journal, claim)
          && before.failed().size() < MOST_FRESH_STARTS) {
        return AGAIN;
      }
    }
    return 0;
  }

  private static boolean passes(Journal journal, Claim claim) throws IOException {
    journal.started(claim.name());
    long start = System.nanoTime();
    try {
      claim.devices().forEach(ManagedMemory::confine);
      claim.check();
    } catch (RuntimeException | Error e) {
      fail(journal, claim.name(), e);
      return false;
    }
    journal.passed(claim.name(), TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - start));
    return true;
  }

  private static void fail(Journal journal, String name, Throwable cause) throws IOException {
    journal.failed(name, cause.toString());
    System.err.println("FAILED " + name);
    cause.printStackTrace(System.err);
  }
}
