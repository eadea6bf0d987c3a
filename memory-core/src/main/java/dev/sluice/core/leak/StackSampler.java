package dev.sluice.core.leak;

import dev.sluice.Leak;
import dev.sluice.LeakTracker;
import dev.sluice.internal.Settings;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Chooses the handles whose place of acquisition is recorded, which costs microseconds. By default
 * it is one in thousands of any size; and the watched ones at the start and after a leak that had
 * no site, so that a leak which repeats soon has one.
 */
public final class StackSampler {
  private static final String MODE = Settings.word("sluice.leaks.track", "sampled");
  private static final boolean IS_SAMPLED =
      MODE.equals("sampled") && !LeakDetector.MODE.equals("none");
  private static final int USUAL_MASK = MODE.equals("all") ? 0 : IS_SAMPLED ? 8191 : -1;
  private static final int RUN = IS_SAMPLED ? 256 : 0;

  private static final Pattern NOT_THE_CALLER =
      Pattern.compile("java\\..+|dev\\.sluice\\.(core\\..+|[^.]+)");

  private static final InheritableThreadLocal<@Nullable Tracker> TRACKER =
      new InheritableThreadLocal<>();

  /** A handle is looked at if a random number has none of these bits. */
  private static volatile int mask = USUAL_MASK;

  /** How many more watched handles get a site. A race only makes the run a little longer. */
  private static volatile int runLeft = RUN;

  private static int openTrackers;

  private StackSampler() {}

  /** Returns the caller's site; or, for nearly all handles and in a nanosecond or two, null. */
  public static @Nullable Throwable ifChosen(boolean isWatched) {
    boolean mayBeChosen =
        (ThreadLocalRandom.current().nextInt() & mask) == 0 || (isWatched && runLeft > 0);
    return mayBeChosen ? capture(isWatched) : null;
  }

  private static @Nullable Throwable capture(boolean isWatched) {
    int left = runLeft;
    if (isWatched && left > 0) {
      runLeft = left - 1;
      return new Throwable();
    }
    boolean isChosen = mask == USUAL_MASK ? USUAL_MASK != -1 : tracker() != null || USUAL_MASK == 0;
    return isChosen ? new Throwable() : null;
  }

  static boolean areRecorded() {
    return mask != -1;
  }

  static int skippedPerSample() {
    return Math.max(0, USUAL_MASK);
  }

  static void startRun() {
    runLeft = RUN;
  }

  public static List<StackTraceElement> framesOf(@Nullable Throwable site) {
    return site == null
        ? List.of()
        : Stream.of(site.getStackTrace())
            .dropWhile(frame -> NOT_THE_CALLER.matcher(frame.getClassName()).matches())
            .toList();
  }

  public static @Nullable Tracker tracker() {
    Tracker tracker = TRACKER.get();
    return tracker == null || tracker.isClosed.get() ? null : tracker;
  }

  private static synchronized void countTracker(int change) {
    openTrackers += change;
    mask = openTrackers > 0 ? 0 : USUAL_MASK;
  }

  /** The handles and leases that one thread and its children have made, until they are closed. */
  public static final class Tracker implements LeakTracker {
    public final Map<Object, Supplier<Leak>> unclosed = new ConcurrentHashMap<>();

    private final @Nullable Tracker outer = tracker();
    private final AtomicBoolean isClosed = new AtomicBoolean();

    private Tracker() {}

    public static Tracker open() {
      Tracker tracker = new Tracker();
      TRACKER.set(tracker);
      countTracker(1);
      return tracker;
    }

    @Override
    public List<Leak> unclosed() {
      return unclosed.values().stream().map(Supplier::get).toList();
    }

    @Override
    public void close() {
      if (!isClosed.getAndSet(true)) {
        countTracker(-1);
        if (TRACKER.get() == this) {
          TRACKER.set(outer);
        }
      }
    }
  }
}
