package dev.sluice.core.util;

/** Core's logger, looked up only when there is something to say. */
public final class Log {
  private Log() {}

  public static void warn(String message, Throwable cause) {
    Callbacks.run(() -> logger().log(System.Logger.Level.WARNING, message, cause));
  }

  public static void warn(String message) {
    Callbacks.run(() -> logger().log(System.Logger.Level.WARNING, message));
  }

  private static System.Logger logger() {
    return System.getLogger("dev.sluice");
  }
}
