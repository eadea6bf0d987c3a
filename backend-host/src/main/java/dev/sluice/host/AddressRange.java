package dev.sluice.host;

import static dev.sluice.internal.Sizes.alignUp;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import dev.sluice.internal.ErrnoException;
import dev.sluice.internal.Libc;
import java.lang.foreign.MemorySegment;
import java.util.BitSet;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * Reserved addresses that RAM backs on request.
 *
 * <p>A hole is emptied and also made inaccessible, or the kernel would fill it again to complete a
 * huge page. But every run of accessible granules costs two of the process's mappings, and a JVM
 * that reaches {@code vm.max_map_count} (65,530 by default) dies. So all ranges share a budget of
 * runs. Once it is spent, a new hole is emptied but stays accessible, and a new island is joined to
 * its neighbour.
 *
 * <p>Where the kernel charges every writable page against a commit limit, a page that was once
 * written stays charged whatever its protection. There a hole is mapped anew.
 */
final class AddressRange extends AnonymousRange {
  static final int MAX_RUNS = 4096;

  private static final long GRANULE_BYTES = Libc.PAGE_BYTES;
  private static final AtomicInteger runsInProcess = new AtomicInteger();

  // One bit a granule. Every committed granule is accessible.
  private final BitSet committed = new BitSet();
  private final BitSet accessible = new BitSet();

  /** One bit a huge page: whether it has ever been given a recycled one. */
  private final BitSet hasRecycled = new BitSet();

  private final PageRecycler recycler;
  private final boolean isCharged;

  private AddressRange(
      Headroom headroom, PageRecycler recycler, MemorySegment segment, boolean isCharged) {
    super(headroom, segment, Libc.MADV_HUGEPAGE);
    this.recycler = recycler;
    this.isCharged = isCharged;
  }

  /** Returns null if the process has no such range to spare. */
  static @Nullable AddressRange reserve(Headroom headroom, PageRecycler recycler, long bytes) {
    return reserve(headroom, recycler, bytes, Libc.isOvercommitOff());
  }

  static @Nullable AddressRange reserve(
      Headroom headroom, PageRecycler recycler, long bytes, boolean isCharged) {
    if (bytes / GRANULE_BYTES >= Integer.MAX_VALUE || !Libc.canReserveAhead(bytes)) {
      return null;
    }
    AddressRange range;
    try {
      range = new AddressRange(headroom, recycler, Libc.reserve(bytes, isCharged), isCharged);
    } catch (ErrnoException e) {
      return null;
    }
    try {
      if (!isCharged) { // There the write would split its page off, and keep it charged.
        range.touchOnce();
      }
      return range;
    } catch (ErrnoException e) {
      range.release();
      return null;
    }
  }

  /**
   * The kernel never merges two mappings that were first written apart, as each then has its own
   * {@code anon_vma}. After this write the whole range has one, which its pieces inherit.
   */
  private void touchOnce() throws ErrnoException {
    MemorySegment first = granules(0, 1);
    Libc.mprotect(first, Libc.PROT_READ_WRITE);
    first.set(JAVA_BYTE, 0, (byte) 0);
    Libc.madvise(first, Libc.MADV_DONTNEED);
    Libc.mprotect(first, Libc.PROT_NONE);
  }

  @Override
  public void commit(long offset, long bytes) {
    int from = granuleAt(offset);
    int to = granuleAt(offset + bytes);
    charge(offset, bytes);
    try {
      open(from, to);
    } catch (ErrnoException e) {
      refund(offset, bytes);
      throw refusal(bytes, e);
    }
    committed.set(from, to);
    long huge = PageRecycler.PAGE_BYTES;
    for (long at = alignUp(offset, huge);
        at + huge <= offset + bytes && recycler.hasPages();
        at += huge) {
      int place = (int) (at / huge);
      if (hasRecycled.get(place) || recycler.tryAddPlace()) {
        hasRecycled.set(place);
        recycler.give(segment().asSlice(at, huge));
      }
    }
  }

  @Override
  public boolean decommit(long offset, long bytes) {
    long huge = PageRecycler.PAGE_BYTES;
    for (long at = alignUp(offset, huge);
        at + huge <= offset + bytes && recycler.isRunning();
        at += huge) {
      recycler.take(segment().asSlice(at, huge));
    }
    if (!discard(offset, bytes)) {
      return false;
    }
    makeHole(granuleAt(offset), granuleAt(offset + bytes));
    return true;
  }

  @Override
  public void dropFile(long offset, long bytes) {
    super.dropFile(offset, bytes);
    makeHole(granuleAt(offset), granuleAt(offset + bytes));
  }

  private void makeHole(int from, int to) {
    committed.clear(from, to);
    // Take in the holes on either side, which may have stayed accessible.
    int next = committed.nextSetBit(to);
    fence(committed.previousSetBit(from) + 1, next < 0 ? accessible.length() : next);
  }

  @Override
  public void release() {
    super.release();
    recycler.removePlaces(hasRecycled.cardinality());
    runsInProcess.addAndGet(-runsTouching(0, accessible.length()));
  }

  private void open(int from, int to) throws ErrnoException {
    if (runsInProcess.get() >= MAX_RUNS && runsTouching(from, to) == 0) {
      int below = accessible.previousSetBit(from);
      if (below >= 0) {
        from = below + 1;
      } else {
        to = Math.max(to, accessible.nextSetBit(to));
      }
    }
    Libc.mprotect(granules(from, to), Libc.PROT_READ_WRITE);
    runsInProcess.addAndGet(1 - runsTouching(from, to));
    accessible.set(from, to);
  }

  private void fence(int from, int to) {
    int runsLeft = (from > 0 && accessible.get(from - 1) ? 1 : 0) + (accessible.get(to) ? 1 : 0);
    int newRuns = runsLeft - runsTouching(from, to);
    if (newRuns > 0 && runsInProcess.get() >= MAX_RUNS) {
      return;
    }
    try {
      if (isCharged) {
        Libc.reserveOver(granules(from, to));
        Libc.madvise(granules(from, to), Libc.MADV_HUGEPAGE);
      } else {
        Libc.mprotect(granules(from, to), Libc.PROT_NONE);
      }
    } catch (ErrnoException e) {
      return; // The memory has gone back, and a commit sets the protection whatever it was.
    }
    runsInProcess.addAndGet(newRuns);
    accessible.clear(from, to);
  }

  /** Counts the accessible runs that overlap or adjoin some granules. */
  private int runsTouching(int from, int to) {
    int runs = 0;
    int start = accessible.nextSetBit(Math.max(from - 1, 0));
    while (start >= 0 && start <= to) {
      runs++;
      start = accessible.nextSetBit(accessible.nextClearBit(start));
    }
    return runs;
  }

  private MemorySegment granules(int from, int to) {
    return segment().asSlice(from * GRANULE_BYTES, (to - from) * GRANULE_BYTES);
  }

  private static int granuleAt(long offset) {
    return (int) (offset / GRANULE_BYTES);
  }
}
