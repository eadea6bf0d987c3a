package dev.sluice.host;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.internal.ErrnoException;
import dev.sluice.internal.Libc;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.Chunk;
import java.lang.foreign.MemorySegment;

/** An anonymous mapping. */
class AnonymousChunk implements Chunk {
  private final Headroom headroom;
  private final MemorySegment segment;

  /** What counts against the headroom. Guarded by the headroom's monitor. */
  private long chargedBytes;

  AnonymousChunk(Headroom headroom, MemorySegment segment, int hugePageAdvice) {
    this.headroom = headroom;
    this.segment = segment;
    // A kernel without transparent huge pages refuses, and small pages serve.
    Libc.madvise(segment, hugePageAdvice);
  }

  static AnonymousChunk allocate(Headroom headroom, long bytes) {
    AnonymousChunk chunk;
    try {
      chunk = new AnonymousChunk(headroom, Libc.mapMemory(bytes), Libc.MADV_HUGEPAGE);
    } catch (ErrnoException e) {
      throw refusal(bytes, e);
    }
    try {
      chunk.charge(0, bytes);
      return chunk;
    } catch (OutOfPoolMemoryException e) {
      chunk.release();
      throw e;
    }
  }

  /** Counts a part as committed, or refuses if the container or the machine cannot spare it. */
  final void charge(long offset, long bytes) {
    synchronized (headroom) {
      headroom.take(segment.asSlice(offset, bytes));
      chargedBytes += bytes;
    }
  }

  final void refund(long offset, long bytes) {
    synchronized (headroom) {
      headroom.giveBack(bytes, segment.asSlice(offset, bytes));
      chargedBytes -= bytes;
    }
  }

  /** Gives a committed part's pages back, unless they are locked. */
  final boolean discard(long offset, long bytes) {
    synchronized (headroom) {
      boolean isGone = Libc.madvise(segment.asSlice(offset, bytes), Libc.MADV_DONTNEED);
      if (isGone) {
        refund(offset, bytes);
      }
      return isGone;
    }
  }

  static RuntimeException refusal(long bytes, ErrnoException cause) {
    String message = "the system refused " + Sizes.format(bytes) + " of RAM: " + cause.getMessage();
    return switch (cause.errno()) {
      case ENOMEM, EAGAIN -> new OutOfPoolMemoryException(message, cause);
      default -> new DeviceException(message, cause);
    };
  }

  @Override
  public final MemorySegment segment() {
    return segment;
  }

  @Override
  public final long address() {
    return segment.address();
  }

  @Override
  public void release() {
    try {
      synchronized (headroom) {
        Libc.munmap(segment);
        headroom.giveBack(chargedBytes, segment);
      }
    } catch (ErrnoException e) {
      throw new DeviceException("cannot give back RAM: " + e.getMessage(), e);
    }
  }
}
