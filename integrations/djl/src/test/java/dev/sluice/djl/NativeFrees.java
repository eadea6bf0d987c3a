package dev.sluice.djl;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.assertj.core.api.Assertions.assertThat;

import ai.djl.ndarray.NDArray;
import ai.djl.pytorch.engine.PtNDArray;
import ai.djl.pytorch.jni.LibUtils;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.nio.file.Path;
import java.util.Collections;

/** Has native code free memory where the JVM cannot see it. */
final class NativeFrees {
  private NativeFrees() {}

  /** Closes an array, and drops the last reference to its tensor on a new native thread. */
  static void onNativeThread(NDArray array) throws Throwable {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment thread = arena.allocate(JAVA_LONG);
      libc("pthread_create", thread.address(), 0L, deleter(), takeOver(array));
      libc("pthread_join", thread.get(JAVA_LONG, 0), 0L);
    }
  }

  /** Closes an array, and leaves the last reference to its tensor to a static destructor. */
  static void atExit(NDArray array) throws Throwable {
    libc("__cxa_atexit", deleter(), takeOver(array), 0L);
  }

  /** Allocates as oneDNN does, from whichever allocator is current. */
  static long rawAllocate(long bytes) throws Throwable {
    try (Arena arena = Arena.ofConfined()) {
      MemoryLayout dataPtr = MemoryLayout.structLayout(JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG);
      var result =
          (MemorySegment)
              Linker.nativeLinker()
                  .downcallHandle(virtual(2), FunctionDescriptor.of(dataPtr, JAVA_LONG, JAVA_LONG))
                  .invoke(arena, allocator(), bytes);
      return result.get(JAVA_LONG, 0);
    }
  }

  /** Frees as oneDNN does, through whichever allocator is current. */
  static void rawFree(long address) throws Throwable {
    long deleter = (long) call(virtual(4), JAVA_LONG, allocator());
    call(MemorySegment.ofAddress(deleter), JAVA_LONG, address);
  }

  private static long allocator() throws Throwable {
    return (long) call(torch("_ZN3c1015GetCPUAllocatorEv"), JAVA_LONG);
  }

  private static MemorySegment virtual(int slot) throws Throwable {
    MemorySegment table = MemorySegment.ofAddress(allocator()).reinterpret(8).get(ADDRESS, 0);
    return table.reinterpret(64).getAtIndex(ADDRESS, slot);
  }

  private static long takeOver(NDArray array) {
    try (array) {
      return Libtorch.get().retain(((PtNDArray) array).getHandle());
    }
  }

  private static long deleter() {
    return torch("aoti_torch_delete_tensor_object").address();
  }

  private static MemorySegment torch(String name) {
    Path library = Path.of(LibUtils.getLibtorchPath(), "libtorch_cpu.so");
    return SymbolLookup.libraryLookup(library, Arena.global()).findOrThrow(name);
  }

  private static void libc(String name, Object... words) throws Throwable {
    MemorySegment function = Linker.nativeLinker().defaultLookup().findOrThrow(name);
    assertThat(call(function, JAVA_INT, words)).as(name).isEqualTo(0);
  }

  private static Object call(MemorySegment function, MemoryLayout result, Object... words)
      throws Throwable {
    MemoryLayout[] types =
        Collections.nCopies(words.length, JAVA_LONG).toArray(MemoryLayout[]::new);
    return Linker.nativeLinker()
        .downcallHandle(function, FunctionDescriptor.of(result, types))
        .invokeWithArguments(words);
  }
}
