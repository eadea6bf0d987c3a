package dev.sluice.cli.terminal;

import java.nio.file.AccessDeniedException;
import java.util.Objects;

/** Failures as a user reads them. */
public final class Failures {
  private Failures() {}

  /** Returns what went wrong, without a stack trace. */
  public static String describe(Throwable failure) {
    return switch (failure) {
      case AccessDeniedException e -> e.getFile() + ": permission denied";
      case OutOfMemoryError e ->
          "the JVM is out of memory (%s); give it more, as with SLUICE_JAVA_OPTS=-Xmx2g"
              .formatted(e.getMessage());
      case LinkageError e -> e.toString();
      default -> Objects.requireNonNullElse(failure.getMessage(), failure.toString());
    };
  }
}
