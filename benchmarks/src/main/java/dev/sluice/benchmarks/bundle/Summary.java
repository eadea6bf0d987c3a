package dev.sluice.benchmarks.bundle;

import static java.util.stream.Collectors.joining;

import dev.sluice.benchmarks.checks.Card;
import dev.sluice.cli.terminal.Table;
import dev.sluice.cli.terminal.Text;
import dev.sluice.internal.Sizes;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;

/** What a run has found so far. Its first line cannot be taken for more than was checked. */
final class Summary {
  /** Of one step. Its file has the rest. */
  private static final int MOST_FAILURES_SHOWN = 20;

  private final String machine;
  private final boolean isQuick;
  private final List<Listing> listings = new ArrayList<>();
  private final Table steps = new Table("step", "outcome", "results", ">seconds");
  private final List<String> failures = new ArrayList<>();
  private boolean isFinished;

  Summary(String machine, boolean isQuick) {
    this.machine = machine;
    this.isQuick = isQuick;
  }

  void add(Listing listing) {
    listings.add(listing);
    if (listing.hasFailed()) {
      fail(listing.pool().id() + ": " + listing.reason());
    }
  }

  void add(String file, Outcome outcome, Duration time) {
    List<String> all = outcome.failures();
    steps.add(file, all.isEmpty() ? "passed" : "FAILED", outcome.counts(), time.toSeconds());
    all.stream().limit(MOST_FAILURES_SHOWN).forEach(failure -> fail(file + ": " + failure));
    if (all.size() > MOST_FAILURES_SHOWN) {
      fail("%s: and %d more".formatted(file, all.size() - MOST_FAILURES_SHOWN));
    }
  }

  void fail(String failure) {
    failures.add(failure);
  }

  void finish() {
    isFinished = true;
  }

  boolean hasFailed() {
    return !failures.isEmpty();
  }

  String verdict() {
    String gpus =
        listings.stream()
            .flatMap(listing -> listing.cards().stream())
            .filter(card -> card.isGpu() && card.isChosen())
            .map(card -> card.id() + " (" + card.name() + ")")
            .collect(joining(", "));
    if (!isFinished) {
      return "UNFINISHED: the run stopped before its last step.";
    } else if (hasFailed()) {
      return gpus.isEmpty() ? "FAILED, and NO GPU WAS CHECKED." : "FAILED. The GPUs: " + gpus + ".";
    } else if (gpus.isEmpty()) {
      return "NO GPU WAS CHECKED. Nothing failed on the host, the disk or any driver on the CPU.";
    }
    return (isQuick ? "A quick sample passed on " : "PASSED on ") + gpus + ".";
  }

  @Override
  public String toString() {
    StringJoiner text = new StringJoiner("\n\n", "", "\n");
    text.add(verdict());
    if (isQuick) {
      text.add("This was a quick run: a sample of the cases, and figures that mean nothing.");
    }
    if (hasFailed()) {
      text.add(
          failures.stream().map(failure -> "- " + Text.escape(failure)).collect(joining("\n")));
    }
    text.add(machine);
    Table cards = new Table("device", "type", ">memory", "chosen", "name", "driver");
    for (Listing listing : listings) {
      listing.cards().forEach(card -> cards.add(rowOf(card)));
      if (listing.cards().isEmpty()) {
        text.add(listing.pool().id() + " is unavailable: " + listing.reason());
      }
    }
    return text.add(cards.toString()).add(steps.toString()).toString();
  }

  private static List<String> rowOf(Card card) {
    String type =
        switch (card.type()) {
          case CPU -> "NOT A GPU";
          case INTEGRATED_GPU -> "integrated GPU";
          case DISCRETE_GPU -> "discrete GPU";
        };
    String chosen = card.isChosen() ? "yes" : "no";
    return List.of(card.id(), type, Sizes.format(card.bytes()), chosen, card.name(), card.driver());
  }
}
