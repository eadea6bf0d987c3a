package dev.sluice.benchmarks.machine;

import java.io.IOException;
import java.io.UncheckedIOException;

/** The allocators that a careful engineer would preload. */
public enum Preloaded {
  TCMALLOC("libtcmalloc_minimal.so.4"),
  JEMALLOC("libjemalloc.so.2"),
  MIMALLOC("libmimalloc.so.2");

  public final String library;

  Preloaded(String library) {
    this.library = library;
  }

  /** Asks the dynamic linker, which complains of a library that it cannot preload. */
  public static boolean isInstalled(String library) {
    ProcessBuilder probe = new ProcessBuilder("true");
    probe.environment().put("LD_PRELOAD", library);
    try {
      return probe.start().errorReader().lines().findAny().isEmpty();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
