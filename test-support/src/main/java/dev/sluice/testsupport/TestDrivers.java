package dev.sluice.testsupport;

import dev.sluice.Pool;
import org.junit.jupiter.api.Assumptions;

/**
 * Guards for JUnit tests that need a driver. Without it the test is skipped with the reason, or
 * fails if the environment has {@code CI=true}, where a skip would go unseen. Thread-safe.
 */
public final class TestDrivers {
  private TestDrivers() {}

  /** Returns if the pool has a device. */
  public static void require(Pool pool) {
    require(pool, 1);
  }

  /** Returns if the pool has at least so many devices. */
  public static void require(Pool pool, int leastDevices) {
    int found = pool.devices().size();
    if (found < leastDevices) {
      missing(
          pool.unavailableReason()
              .map(reason -> pool.id() + " is unavailable: " + reason)
              .orElse(
                  "the test needs %d %s devices and found %d"
                      .formatted(leastDevices, pool.id(), found)));
    }
  }

  /** Ends a test that lacks some other driver or tool, and never returns. */
  public static void missing(String reason) {
    if (Boolean.parseBoolean(System.getenv("CI"))) {
      throw new AssertionError("with CI=true no test may be skipped for a driver, but " + reason);
    }
    Assumptions.abort(reason);
  }
}
