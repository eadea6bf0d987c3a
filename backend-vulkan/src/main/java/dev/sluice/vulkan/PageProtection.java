package dev.sluice.vulkan;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.sluice.DeviceException;
import dev.sluice.internal.Libc;
import dev.sluice.internal.Platform;
import dev.sluice.internal.Symbols;
import java.io.FileReader;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.nio.file.Path;
import java.util.Scanner;

/**
 * Asks Linux whether pages are writable, and touches none. A segment does not know: one made from a
 * raw address always claims that they are. Thread-safe.
 */
final class PageProtection {
  private static final Path MAPS = Path.of("/proc/self/maps");
  private static final boolean IS_LINUX = "Linux".equals(System.getProperty("os.name"));
  private static final boolean USES_LIBC = Platform.usesLibc();

  // The ioctl, its flag, and the fields of its struct procmap_query as indices of longs.
  private static final long PROCMAP_QUERY = 0xC0686611L;
  private static final long VMA_WRITABLE = 2;
  private static final int QUERY_BYTES = 104;
  private static final int SIZE = 0;
  private static final int QUERY_FLAGS = 1;
  private static final int QUERY_ADDR = 2;
  private static final int VMA_END = 4;

  /** Bound on first use, since other systems lack it. */
  private static final class Ioctl {
    static final MethodHandle HANDLE =
        Linker.nativeLinker()
            .downcallHandle(
                Symbols.inLibc("ioctl"),
                FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_LONG, ADDRESS),
                Linker.Option.firstVariadicArg(2));
  }

  private PageProtection() {}

  /**
   * Throws unless all pages are writable. Intel's i915 accepts the import of others, pins them for
   * writing at the submission, and loses the device. Protection can change, so the refusal may
   * pass.
   */
  static void requireWritable(PageRange pages) {
    try {
      if (IS_LINUX && !(USES_LIBC && isQueriedWritable(pages)) && !isListedWritable(pages)) {
        throw new DeviceException("pages that are not writable cannot be imported safely");
      }
    } catch (IOException e) {
      throw new DeviceException("cannot tell whether pages are writable: " + e.getMessage(), e);
    }
  }

  /** Takes one call for each mapping in the range. Always false before Linux 6.11. */
  static boolean isQueriedWritable(PageRange pages) throws IOException {
    int maps = Libc.open(MAPS, Libc.O_RDONLY);
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment query = arena.allocate(QUERY_BYTES, Long.BYTES);
      query.setAtIndex(JAVA_LONG, SIZE, QUERY_BYTES);
      query.setAtIndex(JAVA_LONG, QUERY_FLAGS, VMA_WRITABLE);
      for (long at = pages.address(); at < pages.end(); at = query.getAtIndex(JAVA_LONG, VMA_END)) {
        query.setAtIndex(JAVA_LONG, QUERY_ADDR, at);
        if (!tryQuery(maps, query)) {
          return false;
        }
      }
      return true;
    } finally {
      Libc.close(maps);
    }
  }

  /** Reads the list of mappings, lines like {@code 7f00-7f10 rw-p}, as far as the range's end. */
  static boolean isListedWritable(PageRange pages) throws IOException {
    // No channel, which an interrupt would close; no readLine, for a path may hold a '\r'.
    try (var lines = new Scanner(new FileReader(MAPS.toFile(), ISO_8859_1)).useDelimiter("\n")) {
      long at = pages.address();
      while (at < pages.end() && lines.hasNext()) {
        String line = lines.next();
        int dash = line.indexOf('-');
        int space = line.indexOf(' ');
        long end = Long.parseUnsignedLong(line, dash + 1, space, 16);
        if (end > at) {
          if (Long.parseUnsignedLong(line, 0, dash, 16) > at || line.charAt(space + 2) != 'w') {
            return false;
          }
          at = end;
        }
      }
      return at >= pages.end();
    }
  }

  private static boolean tryQuery(int maps, MemorySegment query) {
    try {
      return (int) Ioctl.HANDLE.invokeExact(maps, PROCMAP_QUERY, query) == 0;
    } catch (RuntimeException | Error unchecked) {
      throw unchecked;
    } catch (Throwable impossible) {
      throw new AssertionError(impossible);
    }
  }
}
