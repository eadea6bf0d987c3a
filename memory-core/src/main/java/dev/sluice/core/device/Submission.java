package dev.sluice.core.device;

import dev.sluice.core.util.Log;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.DeviceFence;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;

/** Commands on their way through a device. One thread closes it, which waits for their end. */
public final class Submission implements AutoCloseable {
  public final DeviceQueue queue;
  final DeviceFence fence;
  private final List<Chunk> attached;

  /** The one who will close this, and the queues that are just now being told to wait for it. */
  private final AtomicInteger holders = new AtomicInteger(1);

  Submission(DeviceQueue queue, DeviceFence fence, List<Chunk> attached) {
    this.queue = queue;
    this.fence = fence;
    this.attached = attached;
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

  @Override
  public void close() {
    try {
      fence.await();
    } catch (RuntimeException | Error e) {
      queue.drain();
      throw e;
    } finally {
      detach(attached);
      release();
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
