package dev.sluice.core.sync;

import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.device.DeviceQueue;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** The numbered points of a caller's queue that its device has not yet passed. */
public final class QueueTimeline {
  /** A point in the queue. Points end in the order of their numbers. */
  public final class TimelinePoint extends Operation {
    public final QueueTimeline timeline = QueueTimeline.this;
    public final long number;

    private TimelinePoint(long number) {
      super(commands.copyQueues);
      this.number = number;
    }

    @Override
    void drain() {
      commands.drain();
    }

    @Override
    protected void afterEnd(boolean hasFailed) {
      onPassed.accept(this);
      unfinished.remove(number);
    }
  }

  /** The device whose blocks the queue may reuse. */
  public final DeviceContext device;

  private final DeviceQueue commands;
  private final Consumer<TimelinePoint> onPassed;
  private final Map<Long, TimelinePoint> unfinished = new ConcurrentHashMap<>();
  private long points;

  public QueueTimeline(
      DeviceContext device, DeviceQueue commands, Consumer<TimelinePoint> onPassed) {
    this.device = device;
    this.commands = commands;
    this.onPassed = onPassed;
  }

  /** Records one fence on the uses. One thread at a time may call it. */
  public TimelinePoint record(List<HazardTracker.Use> uses, HazardTracker.Conflicts waitedFor) {
    TimelinePoint point = new TimelinePoint(++points);
    point.follow(
        () -> {
          unfinished.put(point.number, point);
          return commands.submit(List.of(), List.of(), false, _ -> {});
        },
        uses,
        waitedFor);
    return point;
  }

  /** Returns a point, unless it has ended. */
  public @Nullable TimelinePoint unfinished(long number) {
    return unfinished.get(number);
  }

  public void awaitAll() {
    List.copyOf(unfinished.values()).forEach(Operation::awaitEnd);
  }
}
