package dev.sluice.benchmarks.bundle;

import dev.sluice.Pool;
import dev.sluice.benchmarks.checks.Card;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Optional;

/**
 * The devices of a GPU pool.
 *
 * @param reason why there are none, or an empty text
 * @param hasFailed whether the JVM that asked hung or crashed
 */
record Listing(Pool pool, List<Card> cards, String reason, boolean hasFailed) {
  /** A driver that is not kept loaded takes seconds for each card. */
  private static final Duration PATIENCE = Duration.ofSeconds(40);

  /** Asks in a JVM of its own. */
  static Listing of(Pool pool, List<String> flags, Path folder)
      throws IOException, InterruptedException {
    String name = "devices-" + pool.id();
    Path file = folder.resolve(name + ".txt");
    Path log = folder.resolve(name + ".log");
    try (Jvm jvm =
        new Jvm(List.of(pool), flags, Card.class, List.of(file.toString(), pool.id()), log, log)) {
      if (!jvm.endsBy(Deadline.after(PATIENCE))) {
        jvm.dumpThreads();
        return new Listing(pool, List.of(), "listing its devices hung; see " + name + ".log", true);
      } else if (jvm.status() != 0 || !Files.exists(file)) {
        String reason =
            "listing its devices ended with status %d; see %s.log".formatted(jvm.status(), name);
        return new Listing(pool, List.of(), reason, true);
      }
    }
    List<String> lines = Files.readAllLines(file);
    return lines.getFirst().startsWith(Card.UNAVAILABLE)
        ? new Listing(pool, List.of(), lines.getFirst().substring(Card.UNAVAILABLE.length()), false)
        : new Listing(pool, lines.stream().map(Card::parse).toList(), "", false);
  }

  /** Returns why this does not satisfy {@code --require}, if it does not. */
  Optional<String> shortfall(boolean acceptsCpu) {
    if (cards.isEmpty()) {
      return Optional.of(pool.id() + " is required, but unavailable: " + reason);
    }
    return acceptsCpu || cards.stream().anyMatch(Card::isGpu)
        ? Optional.empty()
        : Optional.of(
            "%s is required, but has no GPU: %s is simulated or runs on the CPU"
                .formatted(pool.id(), cards.getFirst().name()));
  }
}
