package dev.sluice.core;

/** Core's logger, looked up only when there is something to say. */
final class Log {
  private Log() {}

  static void warn(String message, Throwable cause) {
    Callbacks.run(() -> logger().log(System.Logger.Level.WARNING, message, cause));
  }

  static void warn(String message) {
    Callbacks.run(() -> logger().log(System.Logger.Level.WARNING, message));
  }

  private static System.Logger logger() {
    return System.getLogger("dev.sluice");
  }
}
