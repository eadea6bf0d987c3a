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
  /** A point in the queue. Marks end in the order of their numbers. */
  public final class Mark extends Operation {
    public final QueueTimeline timeline = QueueTimeline.this;
    public final long number;

    private Mark(long number) {
      super(commands);
      this.number = number;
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
  private final Consumer<Mark> onPassed;
  private final Map<Long, Mark> unfinished = new ConcurrentHashMap<>();
  private long marks;

  public QueueTimeline(DeviceContext device, DeviceQueue commands, Consumer<Mark> onPassed) {
    this.device = device;
    this.commands = commands;
    this.onPassed = onPassed;
  }

  /** Records one fence on the uses. One thread at a time may call it. */
  public Mark mark(List<Ordering.Use> uses, Ordering.Conflicts waitedFor) {
    Mark mark = new Mark(++marks);
    mark.follow(
        () -> {
          unfinished.put(mark.number, mark);
          return commands.submit(List.of(), List.of(), _ -> {});
        },
        uses,
        waitedFor);
    return mark;
  }

  /** Returns a mark, unless it has ended. */
  public @Nullable Mark unfinished(long number) {
    return unfinished.get(number);
  }

  public void awaitMarks() {
    List.copyOf(unfinished.values()).forEach(Operation::awaitEnd);
  }
}
