package dev.sluice.disk;

import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.BitSet;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The pages of a mapping that have been faulted in, and so have storage. Thread-safe. */
final class FaultedPages {
  interface Fault {
    void run(MemorySegment part) throws IOException;
  }

  /** No system has smaller pages. */
  static final long PAGE_BYTES = 4 * Sizes.KIB;

  /**
   * A call that faults pages in holds up every {@code mmap} of the process, so it must be short.
   */
  private static final long STEP_BYTES = 8 * Sizes.MIB;

  /** One bit a page, for each step that has been accessed. Each set guards itself. */
  private final Map<Long, BitSet> steps = new ConcurrentHashMap<>();

  private final MemorySegment mapping;
  private final Fault fault;

  FaultedPages(MemorySegment mapping, Fault fault) {
    this.mapping = mapping;
    this.fault = fault;
  }

  /** Runs the fault on the parts of a range that lie in new pages, and on no byte outside it. */
  void add(long offset, long bytes) throws IOException {
    long from = mapping.address() + offset;
    long end = from + bytes;
    while (from < end) {
      long step = Sizes.alignDown(from, STEP_BYTES);
      long to = Math.min(end, step + STEP_BYTES);
      addWithin(step, from, to);
      from = to;
    }
  }

  private void addWithin(long step, long from, long to) throws IOException {
    BitSet pages = steps.computeIfAbsent(step / STEP_BYTES, _ -> new BitSet());
    int limit = (int) Math.ceilDiv(to - step, PAGE_BYTES);
    synchronized (pages) {
      int first = pages.nextClearBit((int) ((from - step) / PAGE_BYTES));
      while (first < limit) {
        int next = pages.nextSetBit(first);
        int last = next < 0 ? limit : Math.min(next, limit);
        long start = Math.max(from, step + first * PAGE_BYTES);
        long end = Math.min(to, step + last * PAGE_BYTES);
        fault.run(mapping.asSlice(start - mapping.address(), end - start));
        pages.set(first, last);
        first = pages.nextClearBit(last);
      }
    }
  }

  void clear() {
    steps.clear();
  }
}
