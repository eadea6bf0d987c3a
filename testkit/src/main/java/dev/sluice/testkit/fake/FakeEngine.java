package dev.sluice.testkit.fake;

import dev.sluice.DeviceException;
import dev.sluice.Subscription;
import dev.sluice.testkit.fake.FakeChunk.Span;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.locks.ReentrantLock;
import org.jspecify.annotations.Nullable;

/**
 * Decides when a fake's work runs, and notices work that is not ordered.
 *
 * <p>It has no thread: whoever waits for a point in a queue runs, one at a time, the commands that
 * the point depends on and no others. Each queue carries a vector clock, so a new command knows
 * which unfinished ones could still run after it.
 */
public final class FakeEngine {
  /** One piece of queued work. */
  static final class Command {
    private final String name;
    private final boolean isKernel;
    private final List<Span> reads;
    private final List<Span> writes;
    private final Runnable action;
    private long number;
    private volatile @Nullable DeviceException hazard;

    Command(String name, boolean isKernel, List<Span> reads, List<Span> writes, Runnable action) {
      this.name = name;
      this.isKernel = isKernel;
      this.reads = reads;
      this.writes = writes;
      this.action = action;
    }

    private boolean disturbs(Command other) {
      return writes.stream()
          .anyMatch(
              span ->
                  other.reads.stream().anyMatch(span::overlaps)
                      || other.writes.stream().anyMatch(span::overlaps));
    }
  }

  /** The state of one queue. */
  static final class Line {
    // Guarded by the engine's monitor. Commands are numbered from 1.
    private final Deque<Command> unfinished = new ArrayDeque<>();
    private final Map<Line, Long> after = new HashMap<>();
    private long queued;

    /** The first failure since the last point. Guarded by the engine's running lock. */
    private @Nullable DeviceException failure;
  }

  /** A place in a queue, with all that is known to come before it. */
  static final class Point {
    private final Line line;
    private final Map<Line, Long> after = new HashMap<>();
    private long number;
    private volatile @Nullable DeviceException failure;

    private Point(Line line) {
      this.line = line;
    }
  }

  private final FakeBooks books;
  private final FakeOpener opener = new FakeOpener();

  /** Held while a command runs. It comes before this object's monitor. */
  private final ReentrantLock running = new ReentrantLock();

  // Guarded by this object's monitor.
  private final Set<Line> busy = new HashSet<>();
  private final Set<Object> pauses = new HashSet<>();

  FakeEngine(FakeBooks books) {
    this.books = books;
  }

  synchronized void add(Line line, Command command) {
    if (!command.reads.isEmpty() || !command.writes.isEmpty()) {
      busy.stream().filter(other -> other != line).forEach(other -> compare(line, command, other));
    }
    command.number = ++line.queued;
    line.unfinished.add(command);
    busy.add(line);
  }

  private void compare(Line line, Command command, Line other) {
    long ordered = line.after.getOrDefault(other, 0L);
    for (Command earlier : other.unfinished.reversed()) {
      if (earlier.number <= ordered) {
        return;
      }
      if ((command.isKernel || earlier.isKernel)
          && (command.disturbs(earlier) || earlier.disturbs(command))) {
        command.hazard =
            books.complain(
                ("a wait is missing: %s is not ordered after %s, which uses the same bytes on"
                        + " another queue; declare them in WorkQueue.launch, or wait for a fence")
                    .formatted(command.name, earlier.name));
        earlier.hazard = command.hazard;
      }
    }
  }

  synchronized Point mark(Line line) {
    Point point = new Point(line);
    addSilent(
        line,
        () -> {
          point.failure = line.failure;
          line.failure = null;
        });
    point.number = line.queued;
    point.after.putAll(line.after);
    point.after.put(line, point.number);
    return point;
  }

  synchronized void waitFor(Line line, Point point) {
    point.after.forEach((other, number) -> line.after.merge(other, number, Math::max));
    line.after.keySet().retainAll(busy);
    addSilent(line, () -> runThrough(point.line, point.number));
  }

  private void addSilent(Line line, Runnable action) {
    add(line, new Command("a fence", false, List.of(), List.of(), action));
  }

  /** Runs the work before a point, and throws its first failure. */
  void await(Point point) {
    opener.letItGoFirst();
    awaitResumption();
    runThrough(point.line, point.number);
    DeviceException failure = point.failure;
    if (failure != null) {
      throw failure;
    }
  }

  void drain(Line line) {
    Point end = mark(line);
    awaitResumption();
    runThrough(line, end.number);
  }

  private void runThrough(Line line, long number) {
    running.lock();
    try {
      for (Command next = next(line, number); next != null; next = next(line, number)) {
        DeviceException failure = run(next);
        line.failure = line.failure != null ? line.failure : failure;
        finish(line);
      }
    } finally {
      running.unlock();
    }
  }

  private @Nullable DeviceException run(Command command) {
    try {
      if (command.isKernel || !command.writes.isEmpty()) {
        books.checkNotLost(command.name);
      }
      command.action.run();
      return command.hazard;
    } catch (DeviceException e) {
      return e;
    } catch (RuntimeException | Error e) {
      return new DeviceException("%s failed on %s: %s".formatted(command.name, books.id, e), e);
    }
  }

  private synchronized @Nullable Command next(Line line, long lastNumber) {
    Command first = line.unfinished.peek();
    return first != null && first.number <= lastNumber ? first : null;
  }

  private synchronized void finish(Line line) {
    line.unfinished.remove();
    if (line.unfinished.isEmpty()) {
      busy.remove(line);
    }
  }

  public synchronized Subscription pause() {
    Object pause = new Object();
    pauses.add(pause);
    return () -> resume(pause);
  }

  private synchronized void resume(Object pause) {
    pauses.remove(pause);
    notifyAll();
  }

  public synchronized void runFreely() {
    opener.dismiss();
    pauses.clear();
    notifyAll();
  }

  /** A driver's waits ignore interrupts. */
  private synchronized void awaitResumption() {
    boolean interrupted = false;
    while (!pauses.isEmpty()) {
      try {
        wait();
      } catch (InterruptedException e) {
        interrupted = true;
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }
}
