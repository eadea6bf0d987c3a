package dev.sluice.core.heap;

import dev.sluice.core.util.VarHandles;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;

/** The words of a {@link Stripe} that every use writes, in a superclass to fix their order. */
abstract class StripeFields {
  @SuppressWarnings("unused") // Keeps the previous object off this stripe's cache lines.
  private long before0, before1, before2, before3, before4, before5, before6, before7;

  @SuppressWarnings("unused") // Used through the handle.
  private long locked;

  long smallBytes;
  long largeBytes;
  long misses;
  boolean isLargeExpected;

  /** The change in live bytes that this stripe has not yet published. */
  long drift;

  /** The highest drift that has been held against the peak since the last publication. */
  long checkedDrift;

  static VarHandle lockHandle() {
    return VarHandles.of(MethodHandles.lookup(), "locked", long.class);
  }
}
