package dev.sluice.internal;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Scope;

/** The host pool, for native code that holds bare addresses and frees them itself. Thread-safe. */
public interface NativeAllocator {
  /** What the native side keeps in order to call less often. Any thread may call it. */
  interface Cache {
    /**
     * Frees the allocations that are idle. Called on a trim, before a refusal, and now and then.
     */
    void trim();

    /** Refunds what was charged ahead of need. Called before a scope refuses. */
    void refundCredit();

    /** Called on a thread that has just entered or left a scope. */
    void onScopeChange();
  }

  /** A block that is leased for life, outlives its scope, and has no leak watch. */
  interface Allocation {
    /** Returns the address of the first byte. */
    long address();

    /** Gives the block back. Call it once, on any thread. */
    void free();
  }

  /** Registers a cache, for good. */
  void addCache(Cache cache);

  /**
   * Allocates at least one byte. It compacts, spills and collects garbage before a refusal only if
   * the pool also holds buffers, since those steps do nothing for its own blocks.
   *
   * @throws OutOfPoolMemoryException if the scope, a parent or the pool refuses
   * @throws IllegalStateException if the scope is closed
   */
  Allocation allocate(Scope scope, long bytes, long alignment, String tag);

  /** Returns whether a scope or one of its parents has allowed sleeping. */
  boolean maySleep(Scope scope);

  /** Returns about how many bytes its allocations hold. It takes no lock. */
  long liveBytes();

  /**
   * Counts bytes against a scope that lie in another's allocation, and returns how many: {@code
   * wantedBytes} if there is room, and otherwise {@code neededBytes}.
   *
   * @throws OutOfPoolMemoryException if the scope or a parent refuses
   * @throws IllegalStateException if the scope is closed
   */
  long charge(Scope scope, long neededBytes, long wantedBytes);

  /** Takes back part of a {@link #charge}, unless closing the scope has taken back all. */
  void refund(Scope scope, long bytes);
}
