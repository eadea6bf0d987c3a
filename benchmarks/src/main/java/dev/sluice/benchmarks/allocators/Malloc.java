package dev.sluice.benchmarks.allocators;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;

/** The C library through FFM: {@code malloc} and {@code free}, and its {@code memcpy}. */
public final class Malloc implements Allocator {
  /** Names a preloaded library. FFM's default lookup would pass it by. */
  static final String LIBRARY = "bench.malloc";

  private static final MethodHandle MALLOC =
      bind("malloc", FunctionDescriptor.of(ADDRESS, JAVA_LONG));
  private static final MethodHandle FREE = bind("free", FunctionDescriptor.ofVoid(ADDRESS));
  private static final MethodHandle MEMCPY =
      bind("memcpy", FunctionDescriptor.ofVoid(ADDRESS, ADDRESS, JAVA_LONG));

  @Override
  public MemorySegment allocate(long bytes) {
    MemorySegment memory;
    try {
      memory = (MemorySegment) MALLOC.invokeExact(bytes);
    } catch (Throwable e) {
      throw new IllegalStateException(e);
    }
    if (memory.address() == 0) {
      throw new OutOfMemoryError("malloc refused " + bytes + " bytes");
    }
    return memory;
  }

  @Override
  public void free(Object handle) {
    try {
      FREE.invokeExact((MemorySegment) handle);
    } catch (Throwable e) {
      throw new IllegalStateException(e);
    }
  }

  @Override
  public long address(Object handle) {
    return ((MemorySegment) handle).address();
  }

  public static void memcpy(MemorySegment from, MemorySegment to) {
    try {
      MEMCPY.invokeExact(to, from, from.byteSize());
    } catch (Throwable e) {
      throw new IllegalStateException(e);
    }
  }

  private static MethodHandle bind(String name, FunctionDescriptor type) {
    Linker linker = Linker.nativeLinker();
    String library = System.getProperty(LIBRARY);
    SymbolLookup symbols =
        library == null
            ? linker.defaultLookup()
            : SymbolLookup.libraryLookup(library, Arena.global());
    return linker.downcallHandle(symbols.findOrThrow(name), type);
  }
}
