package dev.sluice.benchmarks.bundle;

import java.util.List;

/** What a step found: a few words for its row in the summary, and a line for each failure. */
record Outcome(String counts, List<String> failures) {}
