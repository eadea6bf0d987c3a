package dev.sluice.core.reclaim;

import static dev.sluice.internal.Sizes.MIB;
import static java.util.Objects.requireNonNull;

import dev.sluice.Pressure;
import dev.sluice.Reclaimer;
import dev.sluice.Subscription;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.event.JfrEvents;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.leak.LeakDetector;
import dev.sluice.core.util.Callbacks;
import dev.sluice.core.util.Log;
import dev.sluice.core.util.Workers;
import dev.sluice.internal.Settings;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.function.LongUnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * A device's background work, done a few times a second so that no allocation pays for it: it gives
 * back cold memory, compacts, prompts a collection where buffers have leaked, and tells the
 * listeners.
 */
public final class Housekeeper {
  private static final long TICK_MILLIS = 250;
  private static final int IDLE_WINDOWS = 4;

  /** Memory is cold after this long unused: longer than a training step, which needs it again. */
  private static final int COLD_TICKS = 8;

  /** Idle memory that a small workload would take again at once. */
  private static final long MIN_SLACK = 18 * MIB;

  private static final double COLLECT_FROM = 0.4;
  private static final double RECLAIM_FROM = 0.8;

  private static final ScheduledThreadPoolExecutor CLOCK = Workers.clock("sluice-housekeeping");

  /** Set while a reclaimer runs, so that one which allocates is not called again from inside. */
  private static final ThreadLocal<Boolean> RECLAIMING = new ThreadLocal<>();

  private final Allocator allocator;
  private final Compactor compactor;
  private final Runnable publish;
  private final LongUnaryOperator threshold = Settings.amount("sluice.pressure.threshold", "85%");
  private final LongUnaryOperator maxStranded =
      Settings.amount("sluice.fragmentation.threshold", "30%");

  private final long windowNanos =
      TimeUnit.NANOSECONDS.convert(Settings.time("sluice.idle.time", "30s")) / IDLE_WINDOWS;

  private final List<Reclaimer> reclaimers = new CopyOnWriteArrayList<>();
  private final List<Consumer<Pressure>> listeners = new CopyOnWriteArrayList<>();
  private final AtomicBoolean isScheduled = new AtomicBoolean();
  private final AtomicBoolean wasRefused = new AtomicBoolean();
  private volatile @Nullable Future<?> nextTick;

  // Confined to the housekeeping thread.
  private final long[] windowPeaks = new long[IDLE_WINDOWS];
  private final long[] tickPeaks = new long[COLD_TICKS];
  private int tick;
  private int quietWindows;
  private long carvedAtLastWindow;
  private long windowStart = System.nanoTime();
  private Pressure level = Pressure.NORMAL;
  private long usedAtLastCompaction = -1;
  private long leaksAtLastCollection = -1;
  private long carvedAtLastCollection;

  Housekeeper(Allocator allocator, Compactor compactor, Runnable publish) {
    this.allocator = allocator;
    this.compactor = compactor;
    this.publish = publish;
  }

  long thresholdBytes() {
    return threshold.applyAsLong(allocator.chunkManager.limitBytes());
  }

  public Subscription addReclaimer(Reclaimer reclaimer) {
    return subscribe(reclaimers, reclaimer);
  }

  public Subscription addListener(Consumer<Pressure> listener) {
    return subscribe(listeners, listener);
  }

  private static <T> Subscription subscribe(List<T> callbacks, T callback) {
    callbacks.add(requireNonNull(callback, "callback"));
    AtomicBoolean isOpen = new AtomicBoolean(true);
    return () -> {
      if (isOpen.getAndSet(false)) {
        callbacks.remove(callback);
      }
    };
  }

  /** Returns whether there is any, and all have ended. */
  boolean askReclaimers(long bytes) {
    boolean haveEnded = true;
    if (RECLAIMING.get() == null) {
      for (Reclaimer reclaimer : reclaimers) {
        Runnable call = () -> ask(reclaimer, bytes);
        haveEnded &= Callbacks.runAndAwait(() -> guarded("a reclaimer", call));
      }
    }
    return haveEnded && !reclaimers.isEmpty();
  }

  private static void ask(Reclaimer reclaimer, long bytes) {
    RECLAIMING.set(true);
    try {
      reclaimer.reclaim(bytes);
    } finally {
      RECLAIMING.remove();
    }
  }

  void noteRefusal() {
    wasRefused.set(true);
    wake();
  }

  /** Starts the ticks, which go on for as long as the device holds memory. */
  void wake() {
    if (!isScheduled.get() && isScheduled.compareAndSet(false, true)) {
      try {
        allocator.noteUse();
        nextTick = CLOCK.schedule(this::onTick, TICK_MILLIS, TimeUnit.MILLISECONDS);
      } catch (OutOfMemoryError e) {
        isScheduled.set(false); // The next growth tries again.
      }
    }
  }

  /**
   * Stops the ticks of some devices until each grows again, and then runs an action between ticks.
   */
  public static void sleep(List<Allocator> devices, Runnable afterwards) {
    CLOCK.execute(
        () -> {
          for (Allocator device : devices) {
            Housekeeper housekeeper = Reclamation.of(device).housekeeper;
            Future<?> tick = housekeeper.nextTick;
            if (tick != null && tick.cancel(false)) {
              housekeeper.isScheduled.set(false);
            }
          }
          afterwards.run();
        });
  }

  private void onTick() {
    try {
      guarded("registering the MXBean", publish);
      guarded("housekeeping", this::runChores);
    } finally {
      isScheduled.set(false);
      if (allocator.chunkManager.reserved.get() > 0 || level != Pressure.NORMAL) {
        wake();
      }
    }
  }

  private void runChores() {
    Recorder.process(allocator.device);
    if (allocator.device.gate.isClosed()) {
      if (allocator.device.gate.takeOverdue()) {
        LeakDetector.collectIfDue(); // The capture may have been dropped.
      }
      return;
    }
    allocator.swap.retryReleases();
    long foreignBytes = allocator.usedBytes() - allocator.heap.usedBytes();
    tick = (tick + 1) % COLD_TICKS;
    tickPeaks[tick] = allocator.heap.takePeak() + foreignBytes;
    releaseIdle(tickPeaks[tick]);
    collectEarly();
    if (allocator.chunkManager.reserved.get() > thresholdBytes()) {
      long recentPeak = Arrays.stream(tickPeaks).max().orElseThrow();
      allocator.cache.flush();
      allocator.chunkManager.trimTo(withSlack(recentPeak));
      compactIfFragmented(recentPeak);
    }
    boolean isHigh = allocator.usedBytes() > thresholdBytes();
    report(
        wasRefused.getAndSet(false) ? Pressure.CRITICAL : isHigh ? Pressure.HIGH : Pressure.NORMAL);
  }

  /** A steady workload needs its holes too. */
  private static long withSlack(long usedBytes) {
    return usedBytes + usedBytes / 4;
  }

  /** Keeps what the busiest moment of the idle time needed. */
  private void releaseIdle(long recentPeak) {
    windowPeaks[0] = Math.max(windowPeaks[0], recentPeak);
    if (System.nanoTime() - windowStart >= windowNanos) {
      long needed = Arrays.stream(windowPeaks).max().orElseThrow();
      System.arraycopy(windowPeaks, 0, windowPeaks, 1, IDLE_WINDOWS - 1);
      windowPeaks[0] = 0;
      windowStart = System.nanoTime();
      // Sizes that are in use come back to the caches at once, and count in the next window.
      allocator.flushAllCaches();
      allocator.heap.takePeak();
      long carved = allocator.heap.carvedBytes();
      quietWindows = carved == carvedAtLastWindow ? Math.min(quietWindows + 1, IDLE_WINDOWS) : 0;
      carvedAtLastWindow = carved;
      // Only a device that is still allocating has a use for slack.
      boolean isQuiet = needed == 0 || quietWindows == IDLE_WINDOWS;
      allocator.chunkManager.trimTo(
          isQuiet ? needed : Math.max(withSlack(needed), needed + MIN_SLACK));
    }
  }

  /** Fragmented memory is what was not in use lately, and yet could not be given back. */
  private void compactIfFragmented(long recentPeak) {
    long reserved = allocator.chunkManager.reserved.get();
    long used = allocator.usedBytes();
    if (reserved - recentPeak > maxStranded.applyAsLong(reserved) && used != usedAtLastCompaction) {
      usedAtLastCompaction = used;
      compactor.compact(compactor.ownBudget());
    }
  }

  private void collectEarly() {
    long limit = allocator.chunkManager.limitBytes();
    long leaks = allocator.device.leaks.found.get();
    long carved = allocator.heap.carvedBytes();
    boolean hasChanged = leaks != leaksAtLastCollection || carved != carvedAtLastCollection;
    if (leaks > 0
        && hasChanged
        && allocator.usedBytes() > COLLECT_FROM * limit
        && LeakDetector.isCollectionDue()) {
      long excess = allocator.usedBytes() - (long) (RECLAIM_FROM * limit);
      if (excess > 0) {
        askReclaimers(excess);
      }
      LeakDetector.collectIfDue();
      leaksAtLastCollection = allocator.device.leaks.found.get();
      carvedAtLastCollection = carved;
    }
  }

  private void report(Pressure now) {
    if (now != level) {
      level = now;
      if (JfrEvents.isOn()) {
        JfrEvents.PressureChange.emit(
            allocator.device, now, allocator.usedBytes(), allocator.chunkManager.limitBytes());
      }
      listeners.forEach(listener -> guarded("a pressure listener", () -> listener.accept(now)));
    }
  }

  private void guarded(String what, Runnable action) {
    try {
      action.run();
    } catch (RuntimeException | Error e) {
      Log.warn(what + " of " + allocator.device.id() + " failed", e);
    }
  }
}
