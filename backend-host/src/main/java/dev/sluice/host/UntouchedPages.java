package dev.sluice.host;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.sluice.internal.ErrnoException;
import dev.sluice.internal.Libc;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;

/**
 * Committed pages that nothing has touched yet. The kernel counts them as free, though it must find
 * memory for each at its first use. Pages that have been seen in memory are not asked about again.
 * Guarded by the {@link Headroom}.
 */
final class UntouchedPages {
  private static final int PAGES_PER_CALL = 16_384;

  /** Pages are forgotten in groups, or a strided access would leave a run for each. */
  private static final int PAGES_PER_GROUP = 64;

  private static final long LOWEST_BITS = 0x0101010101010101L;

  /** The first and the end address of each run that may have such pages. */
  private final NavigableMap<Long, Long> runs = new TreeMap<>();

  void add(MemorySegment pages) {
    long from = pages.address();
    long to = from + pages.byteSize();
    Map.Entry<Long, Long> below = runs.floorEntry(from);
    runs.put(below != null && below.getValue() == from ? below.getKey() : from, to);
  }

  void remove(MemorySegment pages) {
    remove(pages.address(), pages.address() + pages.byteSize());
  }

  private void remove(long from, long to) {
    Map.Entry<Long, Long> run;
    while ((run = runs.lowerEntry(to)) != null && run.getValue() > from) {
      runs.remove(run.getKey());
      if (run.getValue() > to) {
        runs.put(to, run.getValue());
      }
      if (run.getKey() < from) {
        runs.put(run.getKey(), from);
      }
    }
  }

  /** Asks the kernel, and returns the bytes that are still untouched. */
  long count() {
    if (runs.isEmpty()) {
      return 0; // As always on the portable path, which must not load the C library.
    }
    long bytes = 0;
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment answers = arena.allocate(PAGES_PER_CALL + Long.BYTES, Long.BYTES);
      long step = PAGES_PER_CALL * Libc.PAGE_BYTES;
      for (Map.Entry<Long, Long> run : new TreeMap<>(runs).entrySet()) {
        for (long at = run.getKey(); at < run.getValue(); at += step) {
          bytes += count(at, Math.min(at + step, run.getValue()), answers);
        }
      }
    }
    return bytes;
  }

  private long count(long from, long to, MemorySegment answers) {
    int pages = (int) Math.ceilDiv(to - from, Libc.PAGE_BYTES);
    answers.asSlice(pages, Long.BYTES).fill((byte) 0); // They are read a word at a time.
    try {
      Libc.mincore(MemorySegment.ofAddress(from).reinterpret(to - from), answers);
    } catch (ErrnoException e) {
      return 0; // A sandbox forbids the call. Counting the pages twice would refuse falsely.
    }
    long untouched = 0;
    for (int first = 0; first < pages; first += PAGES_PER_GROUP) {
      int end = Math.min(first + PAGES_PER_GROUP, pages);
      int missing = end - first;
      for (int page = first; page < end; page += Long.BYTES) {
        missing -= Long.bitCount(answers.get(JAVA_LONG, page) & LOWEST_BITS);
      }
      untouched += missing;
      if (missing == 0) {
        remove(from + first * Libc.PAGE_BYTES, from + end * Libc.PAGE_BYTES);
      }
    }
    return Math.min(untouched * Libc.PAGE_BYTES, to - from);
  }
}
