package dev.sluice.core.queue;

import dev.sluice.Buffer;
import dev.sluice.Launch;
import dev.sluice.Lease;
import dev.sluice.core.buffer.CoreBuffer;
import dev.sluice.core.buffer.CoreLease;
import dev.sluice.core.device.CaptureGate;
import dev.sluice.core.sync.HazardTracker;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Pins on the buffers of a launch, which become one entry in their access logs when it closes. */
final class CoreLaunch implements Launch {
  private final CoreQueue queue;

  /** The capture that gets the leases, in place of any wait or fence. */
  private final @Nullable CoreCapture capture;

  private final Map<CoreBuffer, CoreLease> declared = new HashMap<>();
  private final List<CoreLease> leases = new ArrayList<>();
  private HazardTracker.Conflicts waitedFor = HazardTracker.Conflicts.NONE;
  private boolean isClosed;

  private CoreLaunch(CoreQueue queue) {
    this.queue = queue;
    this.capture = queue.beginLaunch();
  }

  static CoreLaunch open(
      CoreQueue queue, List<? extends Buffer> reads, List<? extends Buffer> writes) {
    CoreLaunch launch = new CoreLaunch(queue);
    try {
      Runnable declarations =
          () -> {
            // Writes first, so that a buffer in both lists gets a lease that can write.
            writes.forEach(buffer -> launch.declare(buffer, HazardTracker.Mode.UPDATE));
            reads.forEach(buffer -> launch.declare(buffer, HazardTracker.Mode.READ));
          };
      if (launch.capture == null) {
        declarations.run();
      } else {
        CaptureGate.runAsCapturer(declarations);
      }
      return launch.handOver();
    } catch (RuntimeException | Error e) {
      launch.release();
      throw e;
    }
  }

  /** Opens a launch that takes over some leases, even if this throws. */
  static CoreLaunch over(CoreQueue queue, List<CoreLease> leases) {
    CoreLaunch launch = null;
    try {
      launch = new CoreLaunch(queue);
      launch.leases.addAll(leases);
      return launch.handOver();
    } catch (RuntimeException | Error e) {
      if (launch != null) {
        queue.endLaunch();
      }
      CoreLease.closeAll(leases);
      throw e;
    }
  }

  private CoreLaunch handOver() {
    if (capture == null) {
      leases.forEach(CoreLease::keepAwake);
      waitedFor = HazardTracker.conflictsOf(uses());
      queue.handOverAfter(waitedFor);
      leases.forEach(CoreLease::synchronize);
    }
    return this;
  }

  private List<HazardTracker.Use> uses() {
    return leases.stream().filter(lease -> lease.size() > 0).map(CoreLease::use).toList();
  }

  /** Declares that earlier work may use a buffer: as a reader, which replaces no other entry. */
  static CoreLaunch afterTheFact(CoreQueue queue, Buffer buffer) {
    CoreLaunch launch = new CoreLaunch(queue);
    try {
      launch.declare(buffer, HazardTracker.Mode.READ);
      return launch;
    } catch (RuntimeException | Error e) {
      launch.release();
      throw e;
    }
  }

  private void declare(Buffer buffer, HazardTracker.Mode mode) {
    CoreBuffer own = CoreBuffer.of(buffer);
    if (!declared.containsKey(own)) {
      leases.add(own.leaseNow(mode));
      declared.put(own, leases.getLast());
    }
  }

  @Override
  public synchronized Lease lease(Buffer buffer) {
    if (isClosed) {
      throw new IllegalStateException("the launch is closed");
    }
    CoreLease lease = declared.get(CoreBuffer.of(buffer));
    if (lease == null) {
      throw new IllegalArgumentException("the " + buffer + " was not declared to this launch");
    }
    return new View(lease);
  }

  @Override
  public synchronized void close() {
    if (isClosed) {
      return;
    }
    isClosed = true;
    try {
      if (capture == null) {
        queue.record(uses(), waitedFor);
      } else {
        leases.forEach(lease -> capture.keep(lease.again()));
      }
    } catch (OutOfMemoryError e) {
      if (capture == null) {
        queue.drain(); // Nothing else keeps its memory from being reused.
      }
      throw e;
    } finally {
      release();
    }
  }

  private void release() {
    try {
      CoreLease.closeAll(leases);
    } finally {
      queue.endLaunch();
    }
  }

  /** The launch's own pin must last until its fence is recorded, so closing this does nothing. */
  private record View(CoreLease lease) implements Lease {
    @Override
    public MemorySegment segment() {
      throw new UnsupportedOperationException(
          "the device may still be using these bytes; take the segment from Buffer.lease");
    }

    @Override
    public long address() {
      return lease.address();
    }

    @Override
    public void synchronize() {
      lease.synchronize();
    }

    @Override
    public <T> T handle(Class<T> type) {
      return lease.handle(type);
    }

    @Override
    public long offset() {
      return lease.offset();
    }

    @Override
    public long size() {
      return lease.size();
    }

    @Override
    public void close() {}
  }
}
