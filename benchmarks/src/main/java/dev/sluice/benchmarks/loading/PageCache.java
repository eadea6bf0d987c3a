package dev.sluice.benchmarks.loading;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import dev.sluice.benchmarks.figures.Units;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.Locale;
import java.util.stream.LongStream;

/** Where a file is when a load starts. */
enum PageCache {
  CACHED,
  COLD;

  private static final int POSIX_FADV_DONTNEED = 4;
  private static final int ATTEMPTS = 5;
  private static final double TOLERANCE = 0.001;

  String id() {
    return name().toLowerCase(Locale.ROOT);
  }

  /** Puts a file that has been synced into this state, and confirms it with the kernel. */
  void prepare(Path file) throws IOException {
    try (FileChannel channel = FileChannel.open(file)) {
      for (int attempt = 0; ; attempt++) {
        double cached = cachedShare(channel);
        if ((this == COLD ? cached : 1 - cached) <= TOLERANCE) {
          return;
        } else if (attempt == ATTEMPTS) {
          throw new IOException(
              "%s cannot be made %s: %s%% of it is in the page cache"
                  .formatted(file, id(), Units.number(100 * cached)));
        } else if (this == COLD) {
          evict(file);
        } else {
          try (Arena arena = Arena.ofConfined()) {
            map(channel, arena).load();
          }
        }
      }
    }
  }

  private static void evict(Path file) throws IOException {
    int descriptor = Libc.open(file, 0);
    try {
      Libc.run("posix_fadvise", descriptor, 0, 0, POSIX_FADV_DONTNEED);
    } finally {
      Libc.run("close", descriptor);
    }
  }

  private static double cachedShare(FileChannel channel) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment mapping = map(channel, arena);
      long pages = Math.ceilDiv(mapping.byteSize(), Libc.PAGE_BYTES);
      MemorySegment states = arena.allocate(pages);
      Libc.run("mincore", mapping.address(), mapping.byteSize(), states.address());
      return LongStream.range(0, pages).map(i -> states.get(JAVA_BYTE, i) & 1).average().orElse(0);
    }
  }

  private static MemorySegment map(FileChannel channel, Arena arena) throws IOException {
    return channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size(), arena);
  }
}
