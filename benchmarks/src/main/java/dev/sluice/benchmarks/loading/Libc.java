package dev.sluice.benchmarks.loading;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.invoke.MethodHandle;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.LongStream;

/** Slow calls into the C library of 64-bit Linux, where every argument fits a register. */
final class Libc {
  private static final Map<String, MethodHandle> HANDLES = new ConcurrentHashMap<>();

  static final int O_DIRECT = System.getProperty("os.arch").equals("aarch64") ? 0x10000 : 0x4000;
  static final int PAGE_BYTES = (int) invoke("getpagesize");

  private Libc() {}

  /** Calls a function that returns a size or an address, or -1 for a failure. */
  static long call(String name, long... arguments) throws IOException {
    long result = invoke(name, arguments);
    if (result == -1) {
      throw new IOException(name + " failed");
    }
    return result;
  }

  /** Calls a function that returns the int 0 for success. */
  static void run(String name, long... arguments) throws IOException {
    if ((int) invoke(name, arguments) != 0) {
      throw new IOException(name + " failed");
    }
  }

  /** Returns a descriptor for reading, which the caller must close. */
  static int open(Path file, int flags) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      int descriptor = (int) invoke("open", arena.allocateFrom(file.toString()).address(), flags);
      if (descriptor < 0) {
        throw new IOException("cannot open %s with the flags %#x".formatted(file, flags));
      }
      return descriptor;
    }
  }

  private static long invoke(String name, long... arguments) {
    MethodHandle handle = HANDLES.computeIfAbsent(name, _ -> bind(name, arguments.length));
    try {
      return (Long) handle.invokeWithArguments(LongStream.of(arguments).boxed().toList());
    } catch (Throwable e) {
      throw new IllegalStateException(e);
    }
  }

  private static MethodHandle bind(String name, int count) {
    Linker linker = Linker.nativeLinker();
    MemoryLayout[] words = Collections.nCopies(count, JAVA_LONG).toArray(MemoryLayout[]::new);
    return linker.downcallHandle(
        linker.defaultLookup().findOrThrow(name), FunctionDescriptor.of(JAVA_LONG, words));
  }
}
