package dev.sluice.benchmarks.loading;

import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/** A way to read a file into fresh memory by hand, with an equal share for each thread. */
interface FileRead {
  long HUGE_PAGE = 2 * Sizes.MIB;

  /** Returns the nanoseconds that it takes to read the first bytes of a file. */
  long time(Path file, long bytes) throws IOException;

  int threads();

  /** Returns whether it passes the page cache by. */
  boolean direct();

  /** What one thread does. It has a descriptor of its own, as read-ahead goes by descriptor. */
  interface Share {
    void read(int descriptor, long from, long to) throws IOException;
  }

  /** Runs all shares at once, and returns the {@link System#nanoTime} at which the last ended. */
  default long inShares(Path file, long bytes, Share share) throws IOException {
    long shareBytes = Sizes.alignUp(Math.ceilDiv(bytes, threads()), HUGE_PAGE);
    List<Callable<Long>> tasks = new ArrayList<>();
    for (long at = 0; at < bytes; at += shareBytes) {
      long from = at;
      tasks.add(
          () -> {
            int descriptor = Libc.open(file, direct() ? Libc.O_DIRECT : 0);
            try {
              share.read(descriptor, from, Math.min(from + shareBytes, bytes));
              return System.nanoTime();
            } finally {
              Libc.run("close", descriptor);
            }
          });
    }
    try (ExecutorService readers = Executors.newFixedThreadPool(threads())) {
      long end = Long.MIN_VALUE;
      for (Future<Long> ended : readers.invokeAll(tasks)) {
        end = Math.max(end, ended.get());
      }
      return end;
    } catch (ExecutionException | InterruptedException e) {
      throw new IOException(this + " failed", e);
    }
  }

  /** Reads whole pages, as {@code O_DIRECT} demands, and returns how many wanted bytes came. */
  static long pread(int descriptor, long address, long bytes, long offset) throws IOException {
    long got =
        Libc.call("pread", descriptor, address, Sizes.alignUp(bytes, Libc.PAGE_BYTES), offset);
    if (got == 0) {
      throw new IOException("the file ends at byte " + offset);
    }
    return Math.min(got, bytes);
  }

  /** Names a way by its kind and its options. */
  default String describe(String kind, String options) {
    return "%s, %s%s%s"
        .formatted(
            kind,
            threads() == 1 ? "1 thread" : threads() + " threads",
            options,
            direct() ? ", `O_DIRECT`" : "");
  }
}
