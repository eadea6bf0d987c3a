package dev.sluice.core;

import dev.sluice.AdoptedDevice;
import dev.sluice.Pool;
import dev.sluice.PoolStats;
import dev.sluice.core.device.CaptureGate;
import dev.sluice.core.util.Callbacks;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.Driver;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** A device in the caller's context, which has to be emptied before that context goes. */
final class CoreAdoptedDevice extends CoreDevice implements AdoptedDevice {
  private static final long MAX_CALLBACK_NANOS = TimeUnit.SECONDS.toNanos(10);

  private boolean isClosed;

  CoreAdoptedDevice(Pool pool, String id, Driver driver, boolean isPrivate) {
    super(pool, id, driver, isPrivate);
  }

  @Override
  public synchronized void close() {
    if (isClosed) {
      return;
    }
    List<CoreDevice> kinds = openKinds();
    List<PoolStats> stats = kinds.stream().map(CoreDevice::stats).toList();
    long open = stats.stream().mapToLong(one -> one.allocations() - one.frees()).sum();
    int queues = context.hasCopyQueues() ? context.copyQueues().workQueues.get() : 0;
    if (open > 0 || queues > 0) {
      long bytes =
          stats.stream()
              .mapToLong(
                  one -> one.liveBytes() + one.spilledBytes() + one.sleepStats().sleepingBytes())
              .sum();
      throw new IllegalStateException(
          "%s still has %s of open buffers and %d open queues"
              .formatted(id(), Sizes.format(bytes), queues));
    }
    allocator.settle();
    if (!Callbacks.await(context.lastCallback.get(), MAX_CALLBACK_NANOS)) {
      throw new IllegalStateException(
          id()
              + " cannot close before the release actions of its wrapped memory have run; one is blocked");
    }
    context.gate.awaitOpen(CaptureGate.MAX_WAIT_NANOS);
    if (!context.gate.tryEnter()) {
      throw new IllegalStateException(id() + " cannot give its memory back during a capture");
    }
    try {
      isClosed = true;
      kinds.forEach(CoreDevice::retire);
      if (context.hasCopyQueues()) {
        context.copyQueues().close();
      }
    } finally {
      context.gate.leave();
    }
  }
}
