package dev.sluice.benchmarks.loading;

import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Into host memory, with {@code pread}. */
public record PlainRead(int threads, boolean hugePages, boolean direct) implements FileRead {
  private static final long CALL_BYTES = 16 * MIB;
  private static final int PROT_READ_WRITE = 3;
  private static final int MAP_PRIVATE_ANONYMOUS = 0x22;
  private static final int MADV_HUGEPAGE = 14;
  private static final int MADV_NOHUGEPAGE = 15;

  static List<PlainRead> candidates(PageCache state) {
    List<PlainRead> all = new ArrayList<>();
    for (int threads : List.of(1, 2, 4)) {
      all.add(new PlainRead(threads, false, false));
      all.add(new PlainRead(threads, true, false));
      if (state == PageCache.COLD) {
        all.add(new PlainRead(threads, true, true));
      }
    }
    return all;
  }

  /** Returns the nanoseconds of the fastest way to read the start of a cached file. */
  public static long fastest(Path file, long bytes) throws IOException {
    long least = Long.MAX_VALUE;
    for (PlainRead read : candidates(PageCache.CACHED)) {
      least = Math.min(least, read.time(file, bytes));
    }
    return least;
  }

  @Override
  public long time(Path file, long bytes) throws IOException {
    long mapped = Sizes.alignUp(bytes, HUGE_PAGE) + HUGE_PAGE;
    long start = System.nanoTime();
    long mapping = Libc.call("mmap", 0, mapped, PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, -1, 0);
    try {
      Libc.run("madvise", mapping, mapped, hugePages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
      long memory = Sizes.alignUp(mapping, HUGE_PAGE);
      Share share =
          (descriptor, from, to) -> {
            for (long at = from; at < to; ) {
              at += FileRead.pread(descriptor, memory + at, Math.min(to - at, CALL_BYTES), at);
            }
          };
      return inShares(file, bytes, share) - start;
    } finally {
      Libc.run("munmap", mapping, mapped);
    }
  }

  @Override
  public String toString() {
    return describe("pread", hugePages ? ", huge pages" : "");
  }
}
