package dev.sluice.core;

import dev.sluice.Buffer;
import dev.sluice.Capture;
import dev.sluice.Device;
import dev.sluice.Fence;
import dev.sluice.Launch;
import dev.sluice.WorkQueue;
import dev.sluice.spi.CommandQueue;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** A caller's queue: its launches, in order, and the blocks that it may reuse before they end. */
final class CoreQueue implements WorkQueue {
  /** A point in this queue. Marks end in the order of their numbers. */
  final class Mark extends Operation {
    final CoreQueue owner = CoreQueue.this;
    final long number;

    private Mark(long number) {
      super(commands);
      this.number = number;
    }

    @Override
    void afterEnd(boolean hasFailed) {
      device.allocator.heap.unshelve(owner, number);
      unfinished.remove(number);
    }
  }

  private final CoreDevice device;
  private final DeviceQueue commands;
  private final Object handle;
  private final Map<Long, Mark> unfinished = new ConcurrentHashMap<>();

  // Guarded by this object's monitor.
  private long marks;
  private int openLaunches;
  private volatile boolean isClosed;
  private volatile @Nullable CoreCapture capture;

  CoreQueue(CoreDevice device, CommandQueue queue) {
    this.device = device;
    this.handle = queue.handle();
    this.commands = new DeviceQueue(device.engines(), "work", () -> queue);
    commands.open();
    device.engines().workQueues.incrementAndGet();
  }

  @Override
  public Device device() {
    return device;
  }

  @Override
  public <T> T handle(Class<T> type) {
    checkOpen();
    return device.pick(type, List.of(handle));
  }

  @Override
  public Buffer allocate(long bytes) {
    return allocate(bytes, Ladder.Reach.FULL);
  }

  @Override
  public Optional<Buffer> tryAllocate(long bytes) {
    return Ladder.cheaply(() -> allocate(bytes, Ladder.Reach.CHEAP));
  }

  private Buffer allocate(long bytes, Ladder.Reach reach) {
    checkOpen();
    Block block = capture != null && bytes > 0 ? takeCaptured(bytes) : null;
    if (block != null) {
      return CoreBuffer.first(device.allocator, block, 0, bytes);
    }
    block = Guard.IS_ON ? null : device.allocator.takeShelved(this, bytes);
    return block != null
        ? device.allocator.handleOn(block, 0, bytes)
        : device.allocate(bytes, 1, reach);
  }

  /** Returns null if the capture has ended. The monitor keeps it, and so its region, open. */
  private synchronized @Nullable Block takeCaptured(long bytes) {
    CoreCapture open = capture;
    if (open == null) {
      return null;
    }
    Block block = open.region.take(bytes);
    if (block == null) {
      throw Diagnoses.ofCapture(device.allocator, bytes, open.region.lease.size());
    }
    return block;
  }

  @Override
  public Capture beginCapture(long regionBytes) {
    checkIdle();
    CaptureRegion region = new CaptureRegion(device, regionBytes);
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
    awaitMarks();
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

  /** Returns a mark, unless it has ended. */
  @Nullable Mark unfinished(long number) {
    return unfinished.get(number);
  }

  void awaitMarks() {
    List.copyOf(unfinished.values()).forEach(Operation::awaitEnd);
  }

  @Override
  public void free(Buffer buffer) {
    if (!buffer.isSpilled()) {
      CoreLaunch.afterTheFact(this, buffer).close();
    }
    buffer.close();
  }

  @Override
  public Launch launch(List<? extends Buffer> reads, List<? extends Buffer> writes) {
    return CoreLaunch.open(this, reads, writes);
  }

  /** Makes the caller's next work wait for conflicts: on the device, or else here. */
  void handOverAfter(Ordering.Conflicts conflicts) {
    for (Operation earlier : conflicts.all()) {
      if (earlier.sharesDeviceWith(commands)) {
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
  synchronized Mark mark(List<Ordering.Use> uses, Ordering.Conflicts waitedFor) {
    checkNotCapturing();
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

  @Override
  public Fence fence() {
    return mark(List.of(), Ordering.Conflicts.NONE);
  }

  @Override
  public void waitFor(Fence fence) {
    Set<Operation> earlier = Set.of(Operation.of(fence));
    beginLaunch();
    try {
      checkNotCapturing();
      handOverAfter(new Ordering.Conflicts(earlier, earlier));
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
    awaitMarks();
    try {
      commands.close();
    } finally {
      device.allocator.heap.removeShelf(this);
      device.engines().workQueues.decrementAndGet();
    }
  }

  private void checkOpen() {
    if (isClosed) {
      throw new IllegalStateException("this queue of " + device + " is closed");
    }
  }
}
