package dev.sluice.benchmarks.bundle;

import java.io.IOException;

/**
 * A part of the run that has JVMs of its own.
 *
 * @param file where its results go
 * @param needSeconds how much of the time earlier steps must leave it
 */
record Step(String file, long needSeconds, Body body) {
  interface Body {
    Outcome run(Deadline deadline) throws IOException, InterruptedException;
  }
}
