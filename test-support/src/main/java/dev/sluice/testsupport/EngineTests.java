package dev.sluice.testsupport;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.Scope;
import java.lang.reflect.Method;
import java.util.concurrent.Callable;
import java.util.function.LongSupplier;

/** What the tests of both engines' allocators share. They run on the class path. */
public final class EngineTests {
  private EngineTests() {}

  /** Installs an allocator, or ends the test as one that lacks a driver. */
  public static void install(Runnable install) {
    try {
      install.run();
    } catch (UnsupportedOperationException e) {
      TestDrivers.missing(String.valueOf(e.getMessage()));
    }
  }

  /**
   * Runs a request with its first allocation refused, on whichever thread that is, then its second,
   * and so on. Each time it must fail with the refusal or give the usual result, leave nothing
   * behind, and work afterwards. Returns how often it failed.
   */
  public static int refuseEachAllocation(Callable<?> request, Class<? extends Exception> failure)
      throws Exception {
    Method refuse =
        Class.forName("dev.sluice.engines.Shim").getDeclaredMethod("refuseAllocation", long.class);
    refuse.setAccessible(true);
    Object expected = request.call();
    long liveBytes = trimmedLiveBytes();
    int failures = 0;
    boolean wasReached = true;
    for (long number = 1; wasReached; number++) {
      String when = "with allocation " + number + " refused";
      try (Scope scope = Scope.open("request")) {
        refuse.invoke(null, number);
        try (var _ = scope.enter()) {
          assertEquals(expected, request.call(), when);
        } catch (Exception e) {
          assertInstanceOf(failure, e, when);
          assertTrue(String.valueOf(e.getMessage()).contains("told to refuse"), when + ": " + e);
          failures++;
        } finally {
          wasReached = (long) refuse.invoke(null, 0L) <= 0;
        }
        awaitAtMost(0, scope::liveBytes, when);
      }
      awaitAtMost(liveBytes, EngineTests::trimmedLiveBytes, when);
      assertEquals(expected, request.call(), "after a run " + when);
    }
    return failures;
  }

  /** Waits for a count of bytes to fall, since a worker may free after its request has returned. */
  public static void awaitAtMost(long bytes, LongSupplier count, String when)
      throws InterruptedException {
    for (int tries = 0; count.getAsLong() > bytes; tries++) {
      assertTrue(tries < 2000, count.getAsLong() + " bytes stay, not " + bytes + ", " + when);
      Thread.sleep(10);
    }
  }

  /** Returns the host pool's live bytes, without the slabs that are empty. */
  public static long trimmedLiveBytes() {
    Device host = Pool.HOST.device(0);
    host.trim();
    return host.stats().liveBytes();
  }
}
