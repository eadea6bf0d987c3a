package dev.sluice.core;

/** Core's logger, looked up only when there is something to say. */
final class Log {
  private Log() {}

  static void warn(String message, Throwable cause) {
    System.getLogger("dev.sluice").log(System.Logger.Level.WARNING, message, cause);
  }

  static void warn(String message) {
    System.getLogger("dev.sluice").log(System.Logger.Level.WARNING, message);
  }
}
