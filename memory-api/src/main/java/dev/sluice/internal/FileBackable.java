package dev.sluice.internal;

import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * A sparse chunk of RAM in which a file can take the place of committed pages, at the same
 * addresses. A call that throws has changed nothing.
 */
public interface FileBackable {
  /** A file whose offsets agree with the addresses, modulo this, can be mapped in huge pages. */
  long HUGE_PAGE_BYTES = 2 * Sizes.MIB;

  /** Returns why {@link #moveToFile} cannot hold writers back here, or null if it can. */
  @Nullable String whyNoWriteBarrier();

  /**
   * Copies pages into a shared mapping of a file, and maps that part of the file in their place.
   *
   * @param hasWriters whether other threads may write meanwhile, and so must be held back
   */
  void moveToFile(long offset, MemorySegment file, boolean hasWriters);

  /** Takes pages of the file out of the process, which lets the kernel drop them. */
  void pageOut(long offset, long bytes);

  /** Maps pages of the file, and reads those that are not cached. */
  void pageIn(long offset, long bytes);

  /** Unmaps pages of the file, and leaves their addresses as a decommit does. */
  void dropFile(long offset, long bytes);
}
