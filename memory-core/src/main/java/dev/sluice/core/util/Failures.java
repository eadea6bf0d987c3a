package dev.sluice.core.util;

import org.jspecify.annotations.Nullable;

/** Carries an unchecked failure from the thread that met it to the one that waits. */
public final class Failures {
  private Failures() {}

  public static void rethrow(@Nullable Throwable failure) {
    if (failure instanceof RuntimeException e) {
      throw e;
    }
    if (failure instanceof Error e) {
      throw e;
    }
  }
}
