package dev.sluice.core.queue;

import dev.sluice.Launch;
import dev.sluice.core.buffer.CoreLease;
import dev.sluice.core.device.CaptureGate;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.device.HostRegistrationCache;
import dev.sluice.core.sync.HazardTracker;
import dev.sluice.core.util.Log;
import dev.sluice.spi.HostRegistrar;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;

/** A graph's private region, and a lease on everything else that its launches declared. */
public final class CoreCapture {
  public final CaptureRegion region;

  private final CoreQueue queue;
  private final CaptureGate gate;
  private final @Nullable HostRegistrationCache registrations;
  private final Thread capturer = Thread.currentThread();

  // Guarded by this object's monitor.
  private final Map<HazardTracker.Use, CoreLease> leases = new LinkedHashMap<>();
  private boolean hasEnded;
  private boolean isClosed;

  CoreCapture(CoreQueue queue, DeviceContext device, CaptureRegion region) {
    this.queue = queue;
    this.gate = device.gate;
    this.region = region;
    leases.put(region.lease.use(), region.lease);
    HostRegistrar registrar = device.copyQueues().driver.registrar();
    registrations = registrar == null ? null : HostRegistrationCache.of(registrar);
    if (registrations != null) {
      registrations.beginCapture();
    }
    try {
      gate.close(capturer);
    } catch (IllegalStateException e) {
      if (registrations != null) {
        registrations.endCapture();
      }
      region.lease.close();
      throw e;
    }
    CaptureGate.ANY_DEVICE.close(capturer);
  }

  /** Takes over a lease of a captured launch. */
  void keep(CoreLease lease) {
    boolean isKept;
    synchronized (this) {
      isKept =
          !region.contains(lease.use().block()) && leases.putIfAbsent(lease.use(), lease) == null;
    }
    if (!isKept) {
      lease.close();
    }
  }

  void end() {
    synchronized (this) {
      if (hasEnded) {
        return;
      }
      queue.endCapture();
      hasEnded = true;
      region.leaseParts().forEach(lease -> leases.put(lease.use(), lease));
    }
    openGates(Runnable::run);
  }

  /**
   * Ends a capture that was dropped, so that the pool gives memory back again. Its leases are lost
   * like any others: a graph may hold their addresses.
   */
  void abandon(Executor later) {
    synchronized (this) {
      if (hasEnded) {
        return;
      }
      queue.abandonCapture();
      hasEnded = true;
    }
    openGates(later);
    later.execute(
        () ->
            Log.warn(
                "A capture on "
                    + queue.device()
                    + " was dropped without close, and its region is lost"));
  }

  void openGates(Executor executor) {
    if (registrations != null) {
      registrations.endCapture();
    }
    CaptureGate.ANY_DEVICE.open(capturer, executor);
    gate.open(capturer, executor);
  }

  Launch replay() {
    List<CoreLease> own;
    synchronized (this) {
      if (!hasEnded || isClosed) {
        throw new IllegalStateException(
            isClosed ? "the capture is closed" : "end the capture before a replay");
      }
      own = leases.values().stream().map(CoreLease::again).toList();
    }
    return CoreLaunch.over(queue, own);
  }

  /** Closes a capture that has ended. */
  void close() {
    List<CoreLease> all;
    synchronized (this) {
      isClosed = true;
      all = List.copyOf(leases.values());
      leases.clear();
    }
    CoreLease.closeAll(all);
  }
}
