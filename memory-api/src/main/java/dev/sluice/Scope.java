package dev.sluice;

import dev.sluice.internal.Engine;
import java.util.Optional;

/**
 * A named owner of buffers on any devices, such as a model or a request, with a budget. Closing it
 * closes the buffers and the child scopes that it still owns, all at one moment. Slices of its
 * buffers belong to it too. A block counts against it, and against its parents, while it owns a
 * handle on that block. Thread-safe.
 */
public interface Scope extends AutoCloseable {
  /** A thread's stay in a scope. */
  interface Entry extends AutoCloseable {
    /**
     * Returns the thread to the scope that it was in before, if any. A second call does nothing.
     *
     * @throws WrongThreadException on any thread but the one that entered
     * @throws IllegalStateException while a later entry of this thread is open
     */
    @Override
    void close();
  }

  /** Opens a scope with no parent and no limit, which the caller must close. */
  static Scope open(String name) {
    return Engine.get().openScope(name);
  }

  /** Opens a scope inside this one. */
  Scope child(String name);

  /** Returns the names from the root down, as in {@code model/request-7}. */
  String name();

  /** Caps {@link #liveBytes}. It takes no buffer away. */
  void setLimit(long bytes);

  /** Returns the size of the blocks that this scope and its children own. */
  long liveBytes();

  /**
   * Allocates a buffer that this scope owns. The caller may close it earlier.
   *
   * @throws OutOfPoolMemoryException if this scope, a parent or the device refuses
   */
  Buffer allocate(Device device, long bytes);

  /** Allocates likewise, as {@link Device#allocate(long, long)} does. */
  Buffer allocate(Device device, long bytes, long alignment);

  /** Allocates likewise, as {@link WorkQueue#allocate} does. */
  Buffer allocate(WorkQueue queue, long bytes);

  /** Allocates likewise, as {@link Device#allocateZeroed} does. */
  Buffer allocateZeroed(Device device, long bytes);

  /** Reserves as {@link Device#reserve} does. The buffer's commits count against this scope. */
  Buffer reserve(Device device, long maxBytes);

  /** Allocates as {@link Device#tryAllocate} does; a scope's limit gives an empty result too. */
  Optional<Buffer> tryAllocate(Device device, long bytes);

  /**
   * Charges this scope with what the calling thread allocates in an engine that runs on Sluice,
   * until that thread closes the result. Entries nest, and the innermost counts. Other threads do
   * not inherit it, and {@link Device#allocate} ignores it.
   *
   * <p>It first wakes this scope and its parents, which then stay awake until the thread leaves.
   * That may wait for threads to leave other scopes, so that those can sleep.
   *
   * @throws IllegalStateException if this scope is closed
   * @throws OutOfPoolMemoryException if there is no room to wake it; it is then not entered
   */
  Entry enter();

  /**
   * Gives back the memory of this scope and its children, and keeps their addresses. Leases and
   * captured graphs stay valid. It waits for their transfers.
   *
   * <p>Host memory goes to the disk pool, and can still be read and written, slowly. CUDA's goes to
   * the host; any access through Sluice wakes it, and a kernel that Sluice does not know of must
   * not touch it. Where a device cannot keep addresses, blocks that are not leased spill.
   *
   * @throws OutOfPoolMemoryException if there is no room below; nothing is lost
   */
  SleepResult sleep();

  /**
   * Brings back the memory of this scope, its parents and its children.
   *
   * @throws OutOfPoolMemoryException if there is no room; nothing is lost
   */
  void wake();

  /** Returns whether this scope or a parent has fallen asleep, and has not been woken since. */
  boolean isAsleep();

  /**
   * Lets this scope fall asleep when a device would otherwise refuse an allocation, least recently
   * entered first. Call it before allocating, so that its blocks can be kept apart from others.
   */
  Scope allowSleeping();

  /** Returns a snapshot of the sleep of this scope and its children. */
  SleepStats sleepStats();

  /** Returns a snapshot of the counts of this scope and its children. */
  ScopeStats stats();

  /** Sets the peak of {@link #stats} to its present level. */
  void resetPeaks();

  /**
   * Spills the blocks of this scope and its children now, whether or not they {@linkplain
   * Buffer#allowSpilling allow} it, and returns the bytes that left. It waits for their transfers.
   * Those that are leased, wrapped, on the disk or from a driver's own pool stay, and so does one
   * that another thread is reading, writing or moving at that moment.
   *
   * @throws OutOfPoolMemoryException if there is no room below; what has left stays out
   */
  long evict();

  /** Starts bringing the spilled blocks of this scope and its children back, oldest first. */
  Fence prefetch();

  /**
   * Becomes the owner of a buffer, in place of its scope or its caller, and returns it.
   *
   * @throws OutOfPoolMemoryException if that would pass a limit; the buffer keeps its owner
   */
  Buffer take(Buffer buffer);

  /**
   * Hands a buffer on to the caller, who must close it, and returns it.
   *
   * @throws IllegalArgumentException if this scope does not own it
   */
  Buffer release(Buffer buffer);

  /** Closes what this scope still owns. A second call does nothing. */
  @Override
  void close();
}
