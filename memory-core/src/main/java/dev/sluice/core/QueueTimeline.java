package dev.sluice.core;

import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** The numbered points of a caller's queue that its device has not yet passed. */
final class QueueTimeline {
  /** A point in the queue. Marks end in the order of their numbers. */
  final class Mark extends Operation {
    final QueueTimeline timeline = QueueTimeline.this;
    final long number;

    private Mark(long number) {
      super(commands);
      this.number = number;
    }

    @Override
    void afterEnd(boolean hasFailed) {
      onPassed.accept(this);
      unfinished.remove(number);
    }
  }

  /** The device whose blocks the queue may reuse. */
  final DeviceContext device;

  private final DeviceQueue commands;
  private final Consumer<Mark> onPassed;
  private final Map<Long, Mark> unfinished = new ConcurrentHashMap<>();
  private long marks;

  QueueTimeline(DeviceContext device, DeviceQueue commands, Consumer<Mark> onPassed) {
    this.device = device;
    this.commands = commands;
    this.onPassed = onPassed;
  }

  /** Records one fence on the uses. One thread at a time may call it. */
  Mark mark(List<Ordering.Use> uses, Ordering.Conflicts waitedFor) {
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
  @Nullable Mark unfinished(long number) {
    return unfinished.get(number);
  }

  void awaitMarks() {
    List.copyOf(unfinished.values()).forEach(Operation::awaitEnd);
  }
}
