package dev.sluice.cli;

import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Scope;

/** A program to record: it spills, sleeps, meets a scope's limit, and prints the disk's peak. */
final class SpillingProgram {
  private SpillingProgram() {}

  public static void main(String[] args) {
    Device host = Device.of("host");
    try (Scope cache = Scope.open("cache");
        Scope idle = Scope.open("idle").allowSleeping();
        Scope request = Scope.open("request")) {
      cache.allocate(host, 8 << 20).tag("pages");
      cache.evict();
      idle.allocate(host, 4 << 20);
      idle.sleep();
      request.setLimit(3 << 20);
      request.allocate(host, 2 << 20).tag("prompt");
      request.allocate(host, 2 << 20);
    } catch (OutOfPoolMemoryException _) {
      System.out.print(Device.of("disk").stats().peakLiveBytes());
    }
  }
}
