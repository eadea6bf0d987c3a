package dev.sluice.benchmarks.allocators;

/** An allocator under test. A workload is written once, against this. */
public interface Allocator {
  /** Returns the allocator's own handle on new memory. */
  Object allocate(long bytes);

  void free(Object handle);

  /** Returns the address of host memory, reaching it as this allocator's users do. */
  default long address(Object handle) {
    throw new UnsupportedOperationException("this is no host memory");
  }

  /** Writes to every page of it. */
  default void touch(Object handle, long bytes) {
    Pages.touch(address(handle), bytes);
  }

  /** Returns how often it has gone to its driver or the OS, or 0 if it does not count. */
  default long driverAllocations() {
    return 0;
  }
}
