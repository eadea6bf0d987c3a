package dev.sluice;

import dev.sluice.internal.Engine;
import java.lang.foreign.MemorySegment;
import java.util.List;

/**
 * A {@link Lease} on many buffers at once, whose segments any thread may use. Closing it briefly
 * stops every thread of the JVM, so take one for a whole model and not one for each buffer.
 * Thread-safe.
 */
public interface SharedLease extends AutoCloseable {
  /**
   * Leases the buffers, each as {@link Buffer#lease} does. The caller must close the result.
   *
   * @throws UnsupportedOperationException if the CPU cannot address one of them
   */
  static SharedLease of(List<? extends Buffer> buffers) {
    return Engine.get().leaseShared(List.copyOf(buffers));
  }

  /** Returns a segment for each buffer, in the order given. They die with this lease. */
  List<MemorySegment> segments();

  /** Ends the lease. A second call does nothing. */
  @Override
  void close();
}
