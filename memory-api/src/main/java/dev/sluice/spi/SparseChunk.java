package dev.sluice.spi;

/**
 * An address range whose parts are backed by memory on request. Offsets and sizes are multiples of
 * {@link #granuleBytes}. Core makes one such call at a time, while the other parts are in use. Core
 * owns it, and calls it from any thread.
 */
public interface SparseChunk extends Chunk {
  /** Returns the unit of commitment: a power of two, at most 2 MiB. */
  long granuleBytes();

  /** Backs a part that is not backed, so that no later access to it faults. */
  void commit(long offset, long bytes);

  /**
   * Backs a part likewise, in which some neighbouring large granules may be used. Core keeps
   * captures away until it has undone a failure.
   */
  default void commit(long offset, long bytes, long largeOffset, long largeBytes) {
    commit(offset, bytes);
  }

  /**
   * Returns the size of a large granule, or 0 if there are none. One costs about as much to commit
   * as a small one, and is decommitted only whole.
   */
  default long largeGranuleBytes() {
    return 0;
  }

  /**
   * Returns the start of the large granule that a byte is in, or -1. It must not block or call the
   * driver, and runs beside any other call.
   */
  default long largeGranuleAt(long offset) {
    return -1;
  }

  /**
   * Gives back what a commit had backed before it threw. This is for a driver on which that would
   * spoil a capture: core calls it as soon as none is under way, which may be beside any other call
   * or after the release. A commit that comes first takes such memory over.
   */
  default void undoFailedCommits() {}

  /**
   * Waits for the work on this memory that core does not know of, such as a kernel that was given a
   * lease's address. Core calls it before it copies leased memory out and decommits it.
   */
  default void awaitForeignWork() {}

  /** Gives a backed part's memory back. Returns false, and keeps it backed, if it cannot. */
  boolean decommit(long offset, long bytes);
}
