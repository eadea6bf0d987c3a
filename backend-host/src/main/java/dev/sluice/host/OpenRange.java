package dev.sluice.host;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.internal.ErrnoException;
import dev.sluice.internal.Libc;
import dev.sluice.internal.Mappings;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * The addresses of a buffer that grows in place. Its owner holds them under a lease, so all stay
 * accessible: a stray access costs a page and not the JVM, and holes cost no mappings.
 */
final class OpenRange extends AnonymousRange {
  private OpenRange(Headroom headroom, MemorySegment segment) {
    // A huge page would reach into what is not committed.
    super(headroom, segment, Libc.MADV_NOHUGEPAGE);
  }

  /** Returns null if the process has no such range to spare. */
  static @Nullable OpenRange reserve(Headroom headroom, long bytes) {
    if (!Mappings.tryAdd()) {
      throw new OutOfPoolMemoryException(Mappings.refusal());
    }
    OpenRange range = null;
    try {
      range = new OpenRange(headroom, Libc.reserve(bytes));
      Libc.mprotect(range.segment(), Libc.PROT_READ_WRITE);
      return range;
    } catch (ErrnoException e) {
      if (range != null) {
        range.release();
      } else {
        Mappings.remove();
      }
      return null;
    }
  }

  /** The kernel backs each page at its first use. */
  @Override
  public void commit(long offset, long bytes) {
    charge(offset, bytes);
  }

  @Override
  public boolean decommit(long offset, long bytes) {
    return discard(offset, bytes);
  }

  @Override
  public void release() {
    super.release();
    Mappings.remove();
  }
}
