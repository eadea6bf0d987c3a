package dev.sluice.benchmarks.allocators;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.Scope;

/** Sluice at its default settings, through its public API. */
public record Sluice(Device device) implements Allocator {
  @Override
  public Object allocate(long bytes) {
    return device.allocate(bytes);
  }

  @Override
  public void free(Object handle) {
    ((Buffer) handle).close();
  }

  @Override
  public void touch(Object handle, long bytes) {
    try (Lease lease = ((Buffer) handle).lease()) {
      Pages.touch(lease.address(), bytes);
    }
  }

  @Override
  public long address(Object handle) {
    try (Lease lease = ((Buffer) handle).lease()) {
      return lease.address();
    }
  }

  /** The same in a scope. */
  record Scoped(Scope scope, Device device) implements Allocator {
    @Override
    public Object allocate(long bytes) {
      return scope.allocate(device, bytes);
    }

    @Override
    public void free(Object handle) {
      ((Buffer) handle).close();
    }
  }

  @Override
  public long driverAllocations() {
    return device.stats().driverAllocations();
  }
}
