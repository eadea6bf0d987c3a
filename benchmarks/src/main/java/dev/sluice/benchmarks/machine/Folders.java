package dev.sluice.benchmarks.machine;

import java.nio.file.Path;

/** Where a run finds the checkout, and where it writes. */
public final class Folders {
  public static final Path ROOT = Path.of(System.getProperty("project.root", ""));
  public static final Path WORK = ROOT.resolve("benchmarks/target");

  private Folders() {}
}
