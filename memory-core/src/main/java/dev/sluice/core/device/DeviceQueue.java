package dev.sluice.core.device;

import dev.sluice.core.util.Retry;
import dev.sluice.core.util.Workers;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceFence;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** One of a device's queues, made on first use, and the thread that watches its fences. */
public final class DeviceQueue {
  private static final Retry<CommandQueue> DRAIN = new Retry<>(CommandQueue::drain);

  private static final DeviceFence PASSED =
      new DeviceFence() {
        @Override
        public void await() {}

        @Override
        public void release() {}
      };

  public final CopyQueues copyQueues;

  /** Awaits the fences of asynchronous transfers, in the order of their submission. */
  public final ExecutorService watcher;

  private final Supplier<CommandQueue> factory;
  private @Nullable CommandQueue queue;
  private long submissions;

  public DeviceQueue(CopyQueues copyQueues, String purpose, Supplier<CommandQueue> factory) {
    this.copyQueues = copyQueues;
    this.factory = factory;
    this.watcher = Workers.create("sluice-" + copyQueues.device.id() + "-" + purpose, 1);
  }

  /** Does for this queue what {@link CopyQueues#submit} does. */
  public Submission submit(
      List<Submission> after,
      List<Chunk> attached,
      boolean mayBlock,
      Consumer<CommandQueue> commands) {
    return behind(
        after,
        target -> {
          commands.accept(target);
          DeviceFence fence = mayBlock && target.tryFinish() ? PASSED : target.fence();
          return new Submission(this, ++submissions, fence, attached);
        });
  }

  /** Puts the caller's next work on this queue behind earlier submissions. */
  public void handOver(List<Submission> after) {
    behind(
        after,
        target -> {
          target.handOver();
          return target;
        });
  }

  private synchronized <T> T behind(List<Submission> after, Function<CommandQueue, T> commands) {
    CommandQueue target = open();
    List<Submission> held = new ArrayList<>(after.size());
    try {
      for (Submission earlier : after) {
        if (earlier.queue != this && earlier.tryHold()) {
          held.add(earlier);
          target.waitFor(earlier.fence);
        }
      }
      return commands.apply(target);
    } catch (RuntimeException | Error e) {
      DRAIN.run(target);
      throw e;
    } finally {
      while (!held.isEmpty()) {
        held.removeLast().release();
      }
    }
  }

  public synchronized CommandQueue open() {
    if (queue == null) {
      queue = factory.get();
    }
    return queue;
  }

  public synchronized void drain() {
    DRAIN.run(open());
  }

  /** Closes the queue, whose operations have all ended. */
  public synchronized void close() {
    try {
      if (queue != null) {
        queue.drain();
        queue.close();
      }
    } finally {
      watcher.shutdown(); // Or a queue for each request would leave a crowd of idle threads.
    }
  }
}
