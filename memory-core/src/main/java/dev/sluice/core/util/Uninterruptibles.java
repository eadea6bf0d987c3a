package dev.sluice.core.util;

import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/**
 * Waits that go on through interrupts, and leave the interrupt status set: a caller cannot leave
 * while a device still uses its memory.
 */
public final class Uninterruptibles {
  private Uninterruptibles() {}

  public static void await(CountDownLatch latch) {
    await(latch, Long.MAX_VALUE);
  }

  /** Returns whether the latch opened in time. */
  public static boolean await(CountDownLatch latch, long nanos) {
    boolean interrupted = false;
    long start = System.nanoTime();
    for (long left = nanos;
        latch.getCount() > 0 && left > 0;
        left = nanos - (System.nanoTime() - start)) {
      try {
        if (latch.await(left, TimeUnit.NANOSECONDS)) {
          break;
        }
      } catch (InterruptedException e) {
        interrupted = true;
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
    return latch.getCount() == 0;
  }

  /** Sleeps for about that long, which parking alone would not on an interrupted thread. */
  public static void pause(long nanos) {
    boolean interrupted = false;
    long end = System.nanoTime() + nanos;
    do {
      interrupted |= Thread.interrupted();
      LockSupport.parkNanos(end - System.nanoTime());
    } while (end - System.nanoTime() > 0);
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /** Waits on a monitor that the caller holds, until a condition is true or the time has passed. */
  public static void awaitOn(Object monitor, BooleanSupplier condition, long nanos) {
    boolean interrupted = false;
    long start = System.nanoTime();
    for (long left = nanos;
        !condition.getAsBoolean() && left > 0;
        left = nanos - (System.nanoTime() - start)) {
      try {
        TimeUnit.NANOSECONDS.timedWait(monitor, left);
      } catch (InterruptedException e) {
        interrupted = true;
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }
}
