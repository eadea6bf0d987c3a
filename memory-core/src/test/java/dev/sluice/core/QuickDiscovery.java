package dev.sluice.core;

import static org.junit.jupiter.api.Assumptions.assumeFalse;

import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/**
 * For mutation testing alone. PIT lists the tests by running them all, and does so again in the new
 * JVM that follows each mutant that hangs. This skips those runs.
 */
public final class QuickDiscovery implements BeforeEachCallback {
  @Override
  public void beforeEach(ExtensionContext context) {
    assumeFalse(isCalledBy(".MutationTestMinion") && isCalledBy(".JUnit5TestUnitFinder"));
  }

  private static boolean isCalledBy(String name) {
    return StackWalker.getInstance()
        .walk(frames -> frames.anyMatch(frame -> frame.getClassName().endsWith(name)));
  }
}
