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

  /** Allocates as {@link Device#tryAllocate} does; a scope's limit gives an empty result too. */
  Optional<Buffer> tryAllocate(Device device, long bytes);

  /**
   * Charges this scope with what the calling thread allocates in an engine that runs on Sluice,
   * until that thread closes the result. Entries nest, and the innermost counts. Other threads do
   * not inherit it, and {@link Device#allocate} ignores it.
   *
   * @throws IllegalStateException if this scope is closed
   */
  Entry enter();

  /** Returns a snapshot of the counts of this scope and its children. */
  ScopeStats stats();

  /** Sets the peak of {@link #stats} to its present level. */
  void resetPeaks();

  /**
   * Spills the blocks of this scope and its children now, whether or not they {@linkplain
   * Buffer#allowSpilling allow} it, and returns the bytes that left. It waits for their transfers.
   * Those that are leased, wrapped, reserved, on the disk or from a driver's own pool stay, and so
   * does one that another thread is reading, writing or moving at that moment.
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
