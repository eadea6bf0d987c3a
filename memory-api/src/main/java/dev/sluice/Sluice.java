package dev.sluice;

import dev.sluice.internal.Engine;
import dev.sluice.internal.Settings;
import java.util.List;
import java.util.Optional;

/** What concerns all pools at once. Thread-safe. */
public final class Sluice {
  private Sluice() {}

  /**
   * Sets a setting, ahead of the system property and the environment variable of that name. Call it
   * before the pools that it concerns are first used; a change that comes later logs a warning. It
   * also corrects a bad value from outside, which keeps Sluice or a pool from starting.
   *
   * @throws IllegalArgumentException for an unknown key or a bad value
   */
  public static void configure(String key, String value) {
    Settings.set(key, value);
  }

  /**
   * Collects garbage, reclaims the watched buffers that were dropped without being closed, and
   * returns the leaks found since the last call, at most 1,000.
   */
  public static List<Leak> findLeaks() {
    return Engine.get().findLeaks();
  }

  /** Starts tracking the calling thread's buffers and leases, as a test does. */
  public static LeakTracker trackLeaks() {
    return Engine.get().trackLeaks();
  }

  /**
   * Checks the guards of all open buffers, and returns the overruns found since the last call, at
   * most 1,000. There are guards only with the setting {@code sluice.debug}.
   */
  public static List<Overrun> findOverruns() {
    return Engine.get().findOverruns();
  }

  /** Returns the devices, of every memory kind, that have had a buffer. It loads no driver. */
  public static List<Device> devicesInUse() {
    return Engine.get().devicesInUse();
  }

  /**
   * Measures the process's resident memory, and the host pool's share of it. It reads the kernel's
   * files, so do not call it in a loop. Empty except on Linux.
   */
  public static Optional<ProcessMemory> processMemory() {
    return Engine.get().processMemory();
  }

  /**
   * Returns tables for people to read: each device's counts, holders, size classes and routes, and
   * the {@link #processMemory}.
   */
  public static String summary() {
    return Engine.get().summary();
  }

  /**
   * Trims every device, writes out the recording, unregisters the MXBeans, and waits up to ten
   * seconds for Sluice's threads to finish their work and end, so that its class loader can be
   * collected. A JVM can exit without it. Open buffers stay valid, and any later use starts Sluice
   * again.
   */
  public static void shutdown() {
    Engine.get().shutdown();
  }
}
