package dev.sluice.host;

import dev.sluice.internal.ErrnoException;
import dev.sluice.internal.ErrnoException.Errno;
import dev.sluice.internal.FileBackable;
import dev.sluice.internal.Libc;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * Carries huge pages from where a pool gives them back to where it needs some, with {@code mremap},
 * which spares the fault and the clearing of a new one.
 *
 * <p>A move that fails may leave its target unmapped, where anything could be mapped next. So a
 * page first goes to addresses of its own. That also makes it one mapping, for which the second
 * move has no cause to fail.
 *
 * <p>A page that has moved is a mapping of its own from then on, so the places that have received
 * one are limited. Thread-safe, with one thread at a time in {@link #run}.
 */
final class PageRecycler {
  static final long PAGE_BYTES = FileBackable.HUGE_PAGE_BYTES;

  /** Each costs up to two mappings: together an eighth of what a process has by default. */
  static final int MAX_PLACES = 4096;

  /** Each failure may strand some addresses. */
  private static final int MAX_FAILURES = 64;

  private final AtomicInteger places = new AtomicInteger();
  private volatile @Nullable Thread carrier;

  // Confined to the carrier.
  private final Deque<MemorySegment> pages = new ArrayDeque<>();
  private long recycledBytes;
  private int failures;

  /** Runs steps that may {@link #take} and {@link #give} pages, and returns the bytes given. */
  long run(Runnable steps) {
    carrier = Thread.currentThread();
    recycledBytes = 0;
    try {
      steps.run();
      return recycledBytes;
    } finally {
      while (!pages.isEmpty()) {
        unmap(pages.pop());
      }
      carrier = null;
    }
  }

  boolean isRunning() {
    return carrier == Thread.currentThread() && failures < MAX_FAILURES;
  }

  boolean hasPages() {
    return isRunning() && !pages.isEmpty();
  }

  /** Takes the memory from behind a huge page that is about to be given back, if it can. */
  void take(MemorySegment page) {
    if (pages.size() == MAX_PLACES) {
      return; // Each is a mapping, and no more could be given.
    }
    try {
      MemorySegment own = Libc.reserve(PAGE_BYTES);
      Libc.movePages(page, own);
      pages.push(own);
    } catch (ErrnoException e) {
      failures = e.errno() == Errno.EFAULT ? failures + 1 : MAX_FAILURES;
    }
  }

  /** Counts a place that has not had a page before, unless there are too many. */
  boolean tryAddPlace() {
    return places.getAndUpdate(count -> Math.min(count + 1, MAX_PLACES)) < MAX_PLACES;
  }

  void removePlaces(int count) {
    places.addAndGet(-count);
  }

  /** Puts a page that it has taken behind one that was just committed. */
  void give(MemorySegment page) {
    MemorySegment own = pages.pop();
    try {
      Libc.moveMapping(own, page);
      recycledBytes += PAGE_BYTES;
    } catch (ErrnoException e) {
      // The kernel counts the process's mappings before it unmaps anything.
      failures = MAX_FAILURES;
      unmap(own);
    }
  }

  private static void unmap(MemorySegment own) {
    try {
      Libc.munmap(own);
    } catch (ErrnoException e) {
      Libc.madvise(own, Libc.MADV_DONTNEED);
    }
  }
}
