package dev.sluice.core.queue;

import dev.sluice.Buffer;
import dev.sluice.Capture;
import dev.sluice.Device;
import dev.sluice.Fence;
import dev.sluice.Launch;
import dev.sluice.WorkQueue;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.ReclaimEffort;
import dev.sluice.core.buffer.CoreBuffer;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.device.DeviceQueue;
import dev.sluice.core.heap.Block;
import dev.sluice.core.leak.Redzone;
import dev.sluice.core.reclaim.OomDiagnoser;
import dev.sluice.core.reclaim.ReclaimChain;
import dev.sluice.core.sync.HazardTracker;
import dev.sluice.core.sync.Operation;
import dev.sluice.core.sync.QueueTimeline;
import dev.sluice.core.util.Failures;
import dev.sluice.spi.CommandQueue;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** A caller's queue: its launches, in order, and the blocks that it may reuse before they end. */
public final class CoreQueue implements WorkQueue {
  public final QueueTimeline timeline;

  private final Allocator allocator;
  private final DeviceContext device;
  private final DeviceQueue commands;

  private final Object handle;

  // Guarded by this object's monitor.
  private int openLaunches;
  private volatile boolean isClosed;
  private volatile @Nullable CoreCapture capture;

  public CoreQueue(Allocator allocator, CommandQueue queue) {
    this.allocator = allocator;
    this.device = allocator.device;
    this.handle = queue.handle();
    this.commands = new DeviceQueue(device.copyQueues(), "work", () -> queue);
    this.timeline = new QueueTimeline(device, commands, allocator.deferred::freeUpTo);
    commands.open();
    device.copyQueues().workQueues.incrementAndGet();
  }

  @Override
  public Device device() {
    return device.owner;
  }

  @Override
  public <T> T handle(Class<T> type) {
    checkOpen();
    return device.pick(type, List.of(handle));
  }

  @Override
  public Buffer allocate(long bytes) {
    return allocate(bytes, ReclaimEffort.FULL);
  }

  @Override
  public Optional<Buffer> tryAllocate(long bytes) {
    return ReclaimChain.cheaply(() -> allocate(bytes, ReclaimEffort.CHEAP));
  }

  private Buffer allocate(long bytes, ReclaimEffort effort) {
    checkOpen();
    Block block = capture != null && bytes > 0 ? takeCaptured(bytes) : null;
    if (block != null) {
      return CoreBuffer.first(allocator, block, 0, bytes);
    }
    block = Redzone.IS_ON ? null : allocator.takeInQueueOrder(timeline, bytes);
    return block != null
        ? CoreBuffer.allocated(allocator, block, 0, bytes)
        : CoreBuffer.allocate(allocator, bytes, 1, effort);
  }

  /** Returns null if the capture has ended. The monitor keeps it, and so its region, open. */
  private synchronized @Nullable Block takeCaptured(long bytes) {
    CoreCapture open = capture;
    if (open == null) {
      return null;
    }
    Block block = open.region.take(bytes);
    if (block == null) {
      throw OomDiagnoser.ofCapture(allocator, bytes, open.region.lease.size());
    }
    return block;
  }

  @Override
  public Capture beginCapture(long regionBytes) {
    checkIdle();
    CaptureRegion region = new CaptureRegion(allocator, regionBytes);
    CoreCapture begun = new CoreCapture(this, device, region);
    try {
      synchronized (this) {
        checkIdle();
        capture = begun;
      }
    } catch (IllegalStateException e) {
      begun.openGates(Runnable::run);
      region.lease.close();
      throw e;
    }
    Capture handle = new CaptureHandle(begun);
    // No thread may wait for this queue once the driver captures it.
    timeline.awaitAll();
    return handle;
  }

  synchronized void abandonCapture() {
    capture = null;
  }

  synchronized void endCapture() {
    checkNoLaunch();
    capture = null;
  }

  private synchronized void checkIdle() {
    checkNotCapturing();
    checkNoLaunch();
  }

  private synchronized void checkNoLaunch() {
    if (openLaunches > 0) {
      throw new IllegalStateException("a launch on this queue of " + device + " is still open");
    }
  }

  private void checkNotCapturing() {
    checkOpen();
    if (capture != null) {
      throw new IllegalStateException(
          "this queue of " + device + " is being captured; end the capture first");
    }
  }

  @Override
  public void free(Buffer buffer) {
    if (!CoreBuffer.of(buffer).isOffDevice()) {
      CoreLaunch.afterTheFact(this, buffer).close();
    }
    buffer.close();
  }

  @Override
  public Launch launch(List<? extends Buffer> reads, List<? extends Buffer> writes) {
    return CoreLaunch.open(this, reads, writes);
  }

  /** Makes the caller's next work wait for conflicts: on the device, or else here. */
  void handOverAfter(HazardTracker.Conflicts conflicts) {
    for (Operation earlier : conflicts.all()) {
      if (earlier.runsOn(commands.copyQueues)) {
        earlier.awaitSubmission();
      } else {
        earlier.awaitEnd();
      }
    }
    Failures.rethrow(Operation.failureOfReading(conflicts.inputs()));
    commands.handOver(Operation.unfinishedSubmissions(conflicts.all()));
  }

  /** Returns the capture that the launch is part of, if any. */
  synchronized @Nullable CoreCapture beginLaunch() {
    checkOpen();
    openLaunches++;
    return capture;
  }

  synchronized void endLaunch() {
    openLaunches--;
  }

  /** Waits for all that the caller has submitted, when no fence could be recorded after it. */
  void drain() {
    commands.drain();
  }

  /** Records one fence on the uses. */
  synchronized Fence record(List<HazardTracker.Use> uses, HazardTracker.Conflicts waitedFor) {
    checkNotCapturing();
    return timeline.record(uses, waitedFor);
  }

  @Override
  public Fence fence() {
    return record(List.of(), HazardTracker.Conflicts.NONE);
  }

  @Override
  public void waitFor(Fence fence) {
    Set<Operation> earlier = Set.of(Operation.of(fence));
    beginLaunch();
    try {
      checkNotCapturing();
      handOverAfter(new HazardTracker.Conflicts(earlier, earlier));
    } finally {
      endLaunch();
    }
  }

  @Override
  public void close() {
    synchronized (this) {
      if (isClosed) {
        return;
      }
      checkIdle();
      isClosed = true;
    }
    timeline.awaitAll();
    try {
      commands.close();
    } finally {
      allocator.deferred.removeFreeList(timeline);
      device.copyQueues().workQueues.decrementAndGet();
    }
  }

  private void checkOpen() {
    if (isClosed) {
      throw new IllegalStateException("this queue of " + device + " is closed");
    }
  }
}
