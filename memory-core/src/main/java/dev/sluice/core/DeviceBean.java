package dev.sluice.core;

import dev.sluice.DeviceMXBean;
import dev.sluice.Holder;
import dev.sluice.ProcessMemory;
import dev.sluice.core.util.Log;
import java.lang.management.ManagementFactory;
import java.util.List;
import javax.management.InstanceAlreadyExistsException;
import javax.management.JMException;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import org.jspecify.annotations.Nullable;

/** A device in the platform's MBean server. */
record DeviceBean(CoreDevice device) implements DeviceMXBean {
  /** Registers this, and returns the action that unregisters it. */
  Runnable register() {
    MBeanServer server = ManagementFactory.getPlatformMBeanServer();
    String base = "dev.sluice:type=Device,name=" + ObjectName.quote(device.id());
    for (int instance = 1; ; instance++) {
      try {
        ObjectName name = new ObjectName(instance == 1 ? base : base + ",instance=" + instance);
        server.registerMBean(this, name);
        return () -> unregister(server, name);
      } catch (InstanceAlreadyExistsException e) {
        // Another class loader has a Sluice of its own.
      } catch (JMException e) {
        throw new IllegalStateException(e);
      }
    }
  }

  private static void unregister(MBeanServer server, ObjectName name) {
    try {
      server.unregisterMBean(name);
    } catch (JMException e) {
      Log.warn("unregistering " + name + " failed", e);
    }
  }

  @Override
  public long getCapacityBytes() {
    return device.stats().capacityBytes();
  }

  @Override
  public long getLimitBytes() {
    return device.stats().limitBytes();
  }

  @Override
  public long getLiveBytes() {
    return device.stats().liveBytes();
  }

  @Override
  public long getReservedBytes() {
    return device.stats().reservedBytes();
  }

  @Override
  public long getPendingBytes() {
    return device.stats().pendingBytes();
  }

  @Override
  public long getSpilledBytes() {
    return device.stats().spilledBytes();
  }

  @Override
  public long getFreeBytes() {
    return device.stats().freeBytes();
  }

  @Override
  public long getLargestFreeBytes() {
    return device.stats().largestFreeBytes();
  }

  @Override
  public double getFragmentation() {
    return device.stats().fragmentation();
  }

  @Override
  public long getPeakLiveBytes() {
    return device.stats().peakLiveBytes();
  }

  @Override
  public long getPeakReservedBytes() {
    return device.stats().peakReservedBytes();
  }

  @Override
  public long getAllocations() {
    return device.stats().allocations();
  }

  @Override
  public long getFrees() {
    return device.stats().frees();
  }

  @Override
  public long getCacheHits() {
    return device.stats().cacheHits();
  }

  @Override
  public long getDriverAllocations() {
    return device.stats().driverAllocations();
  }

  @Override
  public long getLeaks() {
    return device.stats().leaks();
  }

  @Override
  public long getSleepingBytes() {
    return device.stats().sleepStats().sleepingBytes();
  }

  @Override
  public long getSleeps() {
    return device.stats().sleepStats().sleeps();
  }

  @Override
  public long getWakes() {
    return device.stats().sleepStats().wakes();
  }

  @Override
  public long getSleepMillis() {
    return device.stats().sleepStats().sleepTime().toMillis();
  }

  @Override
  public long getWakeMillis() {
    return device.stats().sleepStats().wakeTime().toMillis();
  }

  @Override
  public List<Holder> getHolders() {
    return device.holders();
  }

  @Override
  public @Nullable ProcessMemory getProcessMemory() {
    return device.context.driver.processMemory();
  }

  @Override
  public void resetPeaks() {
    device.resetPeaks();
  }

  @Override
  public void trim() {
    device.trim();
  }
}
