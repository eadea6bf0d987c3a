package dev.sluice.host;

import dev.sluice.DeviceException;
import dev.sluice.internal.ErrnoException;
import dev.sluice.internal.ErrnoException.Errno;
import dev.sluice.internal.FileBackable;
import dev.sluice.internal.Libc;
import dev.sluice.spi.SparseChunk;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Reserved addresses, in which a file can take the place of pages. The kernel can drop those at any
 * time, so they do not count against the headroom.
 */
abstract class AnonymousRange extends AnonymousChunk implements SparseChunk, FileBackable {
  private final int hugePageAdvice;

  AnonymousRange(Headroom headroom, MemorySegment segment, int hugePageAdvice) {
    super(headroom, segment, hugePageAdvice);
    this.hugePageAdvice = hugePageAdvice;
  }

  @Override
  public final long granuleBytes() {
    return Libc.PAGE_BYTES;
  }

  @Override
  public final @Nullable String whyNoWriteBarrier() {
    try (var _ = WriteBarrier.open()) {
      return null;
    } catch (IOException e) {
      return e.getMessage();
    }
  }

  @Override
  public final void moveToFile(long offset, MemorySegment file, boolean hasWriters) {
    MemorySegment pages = segment().asSlice(offset, file.byteSize());
    try {
      // A mapping of its own, so that the advice and the page tables leave the caller's alone.
      MemorySegment own = Libc.mapAgain(file);
      try {
        if ((file.address() - pages.address()) % HUGE_PAGE_BYTES == 0) {
          Libc.madvise(own, Libc.MADV_HUGEPAGE);
        }
        populate(own, true); // A fault that fails here is an exception, and in the copy a signal.
        replace(pages, own, hasWriters);
      } finally {
        unmapOrKeep(own);
      }
    } catch (IOException e) {
      throw new DeviceException("cannot move RAM to a scratch file: " + e.getMessage(), e);
    }
    refund(offset, pages.byteSize());
  }

  private static void replace(MemorySegment pages, MemorySegment file, boolean hasWriters)
      throws IOException {
    if (hasWriters) {
      try (WriteBarrier barrier = WriteBarrier.open()) {
        barrier.replace(pages, file);
      }
    } else {
      file.copyFrom(pages);
      Libc.mapAgainOver(pages, file);
    }
  }

  private static void unmapOrKeep(MemorySegment file) {
    try {
      Libc.munmap(file);
    } catch (ErrnoException e) {
      // It wastes only addresses, and the pages may have moved, which the caller must learn.
    }
  }

  @Override
  public final void pageOut(long offset, long bytes) {
    Libc.madvise(segment().asSlice(offset, bytes), Libc.MADV_DONTNEED);
  }

  @Override
  public final void pageIn(long offset, long bytes) {
    try {
      populate(segment().asSlice(offset, bytes), false);
    } catch (ErrnoException e) {
      throw new DeviceException("cannot read a scratch file back: " + e.getMessage(), e);
    }
  }

  private static void populate(MemorySegment file, boolean forWriting) throws ErrnoException {
    try {
      Libc.populate(file, forWriting);
    } catch (ErrnoException e) {
      if (e.errno() != Errno.EINVAL) { // Before Linux 5.14, each page comes at its first use.
        throw e;
      }
    }
  }

  @Override
  public void dropFile(long offset, long bytes) {
    MemorySegment pages = segment().asSlice(offset, bytes);
    try {
      Libc.mapMemoryOver(pages);
    } catch (ErrnoException e) {
      throw new DeviceException("cannot unmap a scratch file: " + e.getMessage(), e);
    }
    Libc.madvise(pages, hugePageAdvice); // Only like mappings merge.
  }
}
