package dev.sluice.cuda;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static jcuda.driver.CUresult.CUDA_ERROR_NOT_READY;
import static jcuda.driver.CUresult.CUDA_ERROR_NOT_SUPPORTED;
import static jcuda.driver.CUresult.CUDA_SUCCESS;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Region;
import dev.sluice.internal.Sizes;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.UUID;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.function.IntSupplier;
import java.util.function.LongFunction;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;

/**
 * The calls that JCuda lacks or gets wrong, and those that take their handles, through FFM. All the
 * driver's structures are laid out here. Thread-safe.
 *
 * <p>Every argument is an integer or a pointer, and Linux and Windows pass those alike and ignore
 * any surplus, so one method handle serves.
 */
final class NativeCalls {
  /** A {@code CUmemLocation}. */
  record Location(int type, int id) {
    static Location device(int ordinal) {
      return new Location(1, ordinal);
    }

    static Location hostNode(int node) {
      return new Location(3, node);
    }
  }

  private static final int MAX_ARGUMENTS = 9;
  private static final MethodHandle DOWNCALL =
      Linker.nativeLinker()
          .downcallHandle(
              FunctionDescriptor.of(
                  JAVA_INT,
                  Collections.nCopies(MAX_ARGUMENTS, JAVA_LONG).toArray(MemoryLayout[]::new)))
          .asSpreader(long[].class, MAX_ARGUMENTS);

  // CUDA 13 has dropped the index of the failed copy, which 12.8 gives.
  private static final String BATCH = "cuMemcpyBatchAsync_v2";
  private static final String FIRST_BATCH = "cuMemcpyBatchAsync";
  private static final int SOURCE_IN_STREAM_ORDER = 1;

  private static final int ALLOCATION_TYPE_PINNED = 1;
  private static final int ACCESS_READ_WRITE = 3;
  private static final int GRANULARITY_MINIMUM = 0;
  private static final int HOST_ALLOC_PORTABLE = 1;
  private static final int HANDLE_TYPE_OPAQUE_FD = 1;
  private static final int EXTERNAL_MEMORY_DEDICATED = 1;

  private final DriverLibrary library;
  private final @Nullable Context context;
  private final Map<String, MemorySegment> functions = new ConcurrentSkipListMap<>();

  /** Makes its calls in a context, or with null in none. */
  NativeCalls(DriverLibrary library, @Nullable Context context) {
    this.library = library;
    this.context = context;
  }

  /** JCuda's binding discards the name under {@code -Xcheck:jni}. */
  String deviceName(int device) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment name = arena.allocate(256);
      call("cuDeviceGetName", name.address(), name.byteSize() - 1, device);
      return name.getString(0);
    }
  }

  /** JCuda binds the first version, which gives every MIG instance its parent's UUID. */
  UUID deviceUuid(int device) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment uuid = arena.allocate(16);
      call("cuDeviceGetUuid_v2", uuid.address(), device);
      ByteBuffer bigEndian = uuid.asByteBuffer();
      return new UUID(bigEndian.getLong(), bigEndian.getLong());
    }
  }

  /** Returns nothing for memory that the driver does not know. */
  OptionalLong pointerAttribute(int attribute, long address) {
    return query("cuPointerGetAttribute", out -> new long[] {out, attribute, address});
  }

  /** JCuda's binding leaks 2 GiB or more. */
  long allocatePinned(long bytes) {
    return allocate("cuMemHostAlloc", bytes, HOST_ALLOC_PORTABLE);
  }

  /** JCuda's binding cuts the size to 32 bits on Windows. */
  void prefetch(long address, long bytes, int device, long stream) {
    call("cuMemPrefetchAsync", address, bytes, device, stream);
  }

  /** Queues copies of single rows, in any order. Returns false if the driver has no batches. */
  boolean tryCopyBatch(long source, long target, List<Region> runs, long stream) {
    boolean isCurrent = library.has(BATCH);
    if (!isCurrent && !library.has(FIRST_BATCH)) {
      return false;
    }
    try (Arena arena = Arena.ofConfined()) {
      long targets = column(arena, runs, run -> target + run.targetOffset());
      long sources = column(arena, runs, run -> source + run.sourceOffset());
      long sizes = column(arena, runs, Region::rowBytes);
      MemorySegment attributes = arena.allocate(24, 4); // CUmemcpyAttributes
      attributes.set(JAVA_INT, 0, SOURCE_IN_STREAM_ORDER);
      long fromFirst = arena.allocate(JAVA_LONG).address();
      int result =
          resultOf(
              isCurrent ? BATCH : FIRST_BATCH,
              targets,
              sources,
              sizes,
              runs.size(),
              attributes.address(),
              fromFirst,
              1,
              isCurrent ? stream : arena.allocate(JAVA_LONG).address(),
              stream);
      // The copies are independent, so repeating any that it has queued does no harm.
      return Results.isAnswered(FIRST_BATCH, result);
    }
  }

  private static long column(Arena arena, List<Region> runs, ToLongFunction<Region> value) {
    return arena.allocateFrom(JAVA_LONG, runs.stream().mapToLong(value).toArray()).address();
  }

  /** Returns nothing if the driver has no such memory. */
  OptionalLong granularity(Location place) {
    try (Arena arena = Arena.ofConfined()) {
      long properties = properties(arena, place).address();
      return query(
          "cuMemGetAllocationGranularity",
          out -> new long[] {out, properties, GRANULARITY_MINIMUM});
    }
  }

  /** Returns nothing if the driver has no such range to give. */
  OptionalLong reserveAddresses(long bytes, long alignment) {
    try {
      return query("cuMemAddressReserve", out -> new long[] {out, bytes, alignment});
    } catch (OutOfPoolMemoryException e) {
      return OptionalLong.empty();
    }
  }

  /** Returns memory with no address yet, which lasts until it is both released and unmapped. */
  long createMemory(long bytes, Location place, boolean allowsRdma) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment properties = properties(arena, place);
      properties.set(JAVA_BYTE, 25, (byte) (allowsRdma ? 1 : 0)); // gpuDirectRDMACapable
      return allocate("cuMemCreate", bytes, properties.address());
    }
  }

  /**
   * Under WSL2 memory becomes resident only here, and a full card answers that it is not ready.
   * That is no sticky error, and the call queries no work, so it cannot stand for a failed kernel.
   */
  void allowMappings(long address, long bytes, int device) {
    try (Arena arena = Arena.ofConfined()) {
      int result = resultOf("cuMemSetAccess", address, bytes, access(arena, device), 1);
      if (result == CUDA_ERROR_NOT_READY) {
        throw new OutOfPoolMemoryException(Results.describe("cuMemSetAccess", result));
      }
      Results.check("cuMemSetAccess", result);
    }
  }

  long createPool(Location place) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment out = arena.allocate(JAVA_LONG);
      call("cuMemPoolCreate", out.address(), properties(arena, place).address());
      return out.get(JAVA_LONG, 0);
    }
  }

  void allowPool(long pool, int device) {
    try (Arena arena = Arena.ofConfined()) {
      call("cuMemPoolSetAccess", pool, access(arena, device), 1);
    }
  }

  /** CUDA runs only little-endian, so this also sets an attribute that is an {@code int}. */
  void setPoolAttribute(long pool, int attribute, long value) {
    try (Arena arena = Arena.ofConfined()) {
      call(
          "cuMemPoolSetAttribute", pool, attribute, arena.allocateFrom(JAVA_LONG, value).address());
    }
  }

  OptionalLong poolAttribute(long pool, int attribute) {
    return query("cuMemPoolGetAttribute", out -> new long[] {pool, attribute, out});
  }

  /** The driver owns the descriptor if, and only if, this returns. */
  long importMemory(int descriptor, long bytes, boolean isDedicated) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment handle = arena.allocate(104, 8); // CUDA_EXTERNAL_MEMORY_HANDLE_DESC
      handle.set(JAVA_INT, 0, HANDLE_TYPE_OPAQUE_FD);
      handle.set(JAVA_INT, 8, descriptor);
      handle.set(JAVA_LONG, 24, bytes);
      handle.set(JAVA_INT, 32, isDedicated ? EXTERNAL_MEMORY_DEDICATED : 0);
      return importStep("cuImportExternalMemory", handle.address());
    }
  }

  long mapImported(long memory, long bytes) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment buffer = arena.allocate(88, 8); // CUDA_EXTERNAL_MEMORY_BUFFER_DESC
      buffer.set(JAVA_LONG, 8, bytes);
      return importStep("cuExternalMemoryGetMappedBuffer", memory, buffer.address());
    }
  }

  /** Returns a {@code CUmemPoolProps}, which starts as the shorter {@code CUmemAllocationProp}. */
  private static MemorySegment properties(Arena arena, Location place) {
    MemorySegment properties = arena.allocate(88, 8);
    properties.set(JAVA_INT, 0, ALLOCATION_TYPE_PINNED);
    properties.set(JAVA_INT, 8, place.type());
    properties.set(JAVA_INT, 12, place.id());
    return properties;
  }

  /** Returns a {@code CUmemAccessDesc}. */
  private static long access(Arena arena, int device) {
    Location place = Location.device(device);
    return arena.allocateFrom(JAVA_INT, place.type(), place.id(), ACCESS_READ_WRITE).address();
  }

  /** Calls a function that takes the place for its result, a size, and the rest. */
  long allocate(String function, long bytes, long... rest) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment out = arena.allocate(JAVA_LONG);
      int result = resultOf(function, prepend(out.address(), prepend(bytes, rest)));
      if (result != CUDA_SUCCESS) {
        Results.check(function + " of " + Sizes.format(bytes), result);
      }
      return out.get(JAVA_LONG, 0);
    }
  }

  /**
   * Calls a function that takes the place for its result, and the rest. Only one refusal of an
   * import is final: the others may be for this allocation, or for this moment.
   */
  private long importStep(String function, long... rest) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment out = arena.allocate(JAVA_LONG);
      int result = resultOf(function, prepend(out.address(), rest));
      if (result == CUDA_ERROR_NOT_SUPPORTED) {
        throw new UnsupportedOperationException(Results.describe(function, result));
      }
      Results.check(function, result);
      return out.get(JAVA_LONG, 0);
    }
  }

  private OptionalLong query(String function, LongFunction<long[]> argumentsAround) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment out = arena.allocate(JAVA_LONG);
      return Results.isAnswered(function, resultOf(function, argumentsAround.apply(out.address())))
          ? OptionalLong.of(out.get(JAVA_LONG, 0))
          : OptionalLong.empty();
    }
  }

  void call(String function, long... arguments) {
    Results.check(function, resultOf(function, arguments));
  }

  void callOrLog(String function, long... arguments) {
    Results.orLog(() -> call(function, arguments));
  }

  private int resultOf(String function, long... arguments) {
    // With no lock, since this may run inside a context.
    MemorySegment code = functions.computeIfAbsent(function, library::function);
    long[] all = Arrays.copyOf(arguments, MAX_ARGUMENTS);
    IntSupplier call =
        () -> {
          try {
            return (int) DOWNCALL.invokeExact(code, all);
          } catch (Error e) {
            throw e; // Not the driver's, so no caller may log it and go on.
          } catch (Throwable e) {
            throw new DeviceException(function + " could not be called", e);
          }
        };
    return context == null ? call.getAsInt() : context.resultOf(call);
  }

  private static long[] prepend(long first, long[] rest) {
    long[] all = new long[rest.length + 1];
    all[0] = first;
    System.arraycopy(rest, 0, all, 1, rest.length);
    return all;
  }
}
