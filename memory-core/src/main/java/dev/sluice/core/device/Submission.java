package dev.sluice.core.device;

import dev.sluice.core.util.Log;
import dev.sluice.core.util.Workers;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.DeviceFence;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Commands on their way through a device. One thread closes it, which waits for their end. */
public final class Submission implements AutoCloseable {
  public final DeviceQueue queue;
  final DeviceFence fence;
  private final List<Chunk> attached;

  /** Its place in its queue. */
  private final long number;

  /** Set by the submitting thread, before any other sees this, as the next two are. */
  @Nullable Runnable afterClose;

  /** What {@link #callersWorkBefore} gave for this, or null if this is a caller's work itself. */
  @Nullable Map<Object, Submission> callersWork;

  /** Of a caller's work: its queue, or what stands for its event. */
  Object source;

  /** The one who will close this, and the queues that are just now being told to wait for it. */
  private final AtomicInteger holders = new AtomicInteger(1);

  Submission(DeviceQueue queue, long number, DeviceFence fence, List<Chunk> attached) {
    this.queue = queue;
    this.source = queue;
    this.number = number;
    this.fence = fence;
    this.attached = attached;
  }

  /**
   * Returns the callers' unfinished work that a copy behind some submissions waits for, directly or
   * through other copies: the last of each queue or event. Only such work may take any time.
   */
  public static Map<Object, Submission> callersWorkBefore(List<Submission> after) {
    if (after.isEmpty()) {
      return Map.of();
    }
    Map<Object, Submission> last = new HashMap<>();
    for (Submission earlier : after) {
      Map<Object, Submission> its = earlier.callersWork;
      (its != null ? its : Map.of(earlier.source, earlier))
          .forEach(
              (source, work) -> {
                if (work.holders.get() > 0) {
                  last.merge(source, work, (a, b) -> a.number > b.number ? a : b);
                }
              });
    }
    return last;
  }

  /** Keeps the fence valid until {@link #release}, unless it has already passed. */
  boolean tryHold() {
    return holders.getAndUpdate(count -> count == 0 ? 0 : count + 1) > 0;
  }

  void release() {
    if (holders.decrementAndGet() == 0) {
      fence.release();
    }
  }

  /** Lends out the driver's object for the fence. Returns false if it has passed, or has none. */
  public boolean withHandle(Consumer<Object> action) {
    if (!tryHold()) {
      return false;
    }
    try {
      Object handle = fence.nativeHandle();
      if (handle != null) {
        action.accept(handle);
      }
      return handle != null;
    } finally {
      release();
    }
  }

  @Override
  public void close() {
    try {
      if (Workers.onWorker()) {
        fence.awaitOnWorker();
      } else {
        fence.await();
      }
    } catch (RuntimeException | Error e) {
      queue.drain();
      throw e;
    } finally {
      detach(attached);
      release();
      if (afterClose != null) {
        afterClose.run();
      }
    }
  }

  public static void detach(List<Chunk> attached) {
    // With no iterator, and whatever fails: a lease may be waiting for one of these.
    for (int i = 0; i < attached.size(); i++) {
      try {
        attached.get(i).release();
      } catch (OutOfMemoryError e) {
        // There is no room to log it either.
      } catch (RuntimeException e) {
        Log.warn("detaching host memory from a device failed", e);
      }
    }
  }
}
