package dev.sluice.cuda;

import static dev.sluice.cuda.Framework.ok;
import static dev.sluice.cuda.Simulator.count;
import static dev.sluice.cuda.Simulator.growth;
import static dev.sluice.internal.Sizes.MIB;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static jcuda.driver.CUresult.CUDA_ERROR_ECC_UNCORRECTABLE;
import static jcuda.driver.CUresult.CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
import static jcuda.driver.CUresult.CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
import static jcuda.driver.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS;
import static jcuda.driver.CUresult.CUDA_ERROR_INVALID_CONTEXT;
import static jcuda.driver.CUresult.CUDA_ERROR_INVALID_HANDLE;
import static jcuda.driver.CUresult.CUDA_ERROR_INVALID_VALUE;
import static jcuda.driver.CUresult.CUDA_ERROR_NOT_READY;
import static jcuda.driver.CUresult.CUDA_ERROR_NOT_SUPPORTED;
import static jcuda.driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY;
import static jcuda.driver.CUresult.CUDA_SUCCESS;
import static jcuda.driver.CUstream_flags.CU_STREAM_DEFAULT;
import static jcuda.driver.CUstream_flags.CU_STREAM_NON_BLOCKING;
import static jcuda.driver.JCudaDriver.cuCtxCreate;
import static jcuda.driver.JCudaDriver.cuCtxDestroy;
import static jcuda.driver.JCudaDriver.cuCtxPopCurrent;
import static jcuda.driver.JCudaDriver.cuCtxPushCurrent;
import static jcuda.driver.JCudaDriver.cuCtxSynchronize;
import static jcuda.driver.JCudaDriver.cuDeviceGet;
import static jcuda.driver.JCudaDriver.cuDevicePrimaryCtxRetain;
import static jcuda.driver.JCudaDriver.cuEventCreate;
import static jcuda.driver.JCudaDriver.cuEventDestroy;
import static jcuda.driver.JCudaDriver.cuEventQuery;
import static jcuda.driver.JCudaDriver.cuEventRecord;
import static jcuda.driver.JCudaDriver.cuEventSynchronize;
import static jcuda.driver.JCudaDriver.cuInit;
import static jcuda.driver.JCudaDriver.cuMemAddressFree;
import static jcuda.driver.JCudaDriver.cuMemAlloc;
import static jcuda.driver.JCudaDriver.cuMemAllocFromPoolAsync;
import static jcuda.driver.JCudaDriver.cuMemFree;
import static jcuda.driver.JCudaDriver.cuMemFreeAsync;
import static jcuda.driver.JCudaDriver.cuMemFreeHost;
import static jcuda.driver.JCudaDriver.cuMemGetInfo;
import static jcuda.driver.JCudaDriver.cuMemHostAlloc;
import static jcuda.driver.JCudaDriver.cuMemHostRegister;
import static jcuda.driver.JCudaDriver.cuMemHostUnregister;
import static jcuda.driver.JCudaDriver.cuMemPoolDestroy;
import static jcuda.driver.JCudaDriver.cuMemUnmap;
import static jcuda.driver.JCudaDriver.cuMemcpy;
import static jcuda.driver.JCudaDriver.cuMemcpyDtoD;
import static jcuda.driver.JCudaDriver.cuMemcpyDtoH;
import static jcuda.driver.JCudaDriver.cuMemcpyDtoHAsync;
import static jcuda.driver.JCudaDriver.cuMemcpyHtoD;
import static jcuda.driver.JCudaDriver.cuMemcpyHtoDAsync;
import static jcuda.driver.JCudaDriver.cuMemcpyPeer;
import static jcuda.driver.JCudaDriver.cuMemsetD16;
import static jcuda.driver.JCudaDriver.cuMemsetD32;
import static jcuda.driver.JCudaDriver.cuMemsetD8;
import static jcuda.driver.JCudaDriver.cuMemsetD8Async;
import static jcuda.driver.JCudaDriver.cuModuleLoad;
import static jcuda.driver.JCudaDriver.cuStreamCreate;
import static jcuda.driver.JCudaDriver.cuStreamDestroy;
import static jcuda.driver.JCudaDriver.cuStreamQuery;
import static jcuda.driver.JCudaDriver.cuStreamSynchronize;
import static jcuda.driver.JCudaDriver.cuStreamWaitEvent;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.internal.Libc;
import dev.sluice.testsupport.Outcome;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntSupplier;
import java.util.stream.Stream;
import jcuda.Pointer;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdevice;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUevent;
import jcuda.driver.CUmemoryPool;
import jcuda.driver.CUmodule;
import jcuda.driver.CUstream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The simulated driver itself, through plain JCuda: what it refuses, and what it puts off. */
@ExtendWith(Simulator.class)
class SimulatorTest {
  private static final int SIZE = 1000;

  private final Deque<IntSupplier> cleanUp = new ArrayDeque<>();
  private CUcontext context;
  private CUstream stream;
  private CUdeviceptr memory;

  @BeforeEach
  void enterContext() {
    ok(cuInit(0));
    context = contextOf(0);
    ok(cuCtxPushCurrent(context));
    cleanUp.push(() -> cuCtxPopCurrent(new CUcontext()));
    stream = newStream(CU_STREAM_NON_BLOCKING);
    memory = allocate(SIZE);
    ok(cuMemsetD8(memory, (byte) 0, SIZE));
    ok(cuCtxSynchronize());
  }

  @AfterEach
  void leaveContext() {
    ok(cuCtxSynchronize());
    cleanUp.forEach(step -> ok(step.getAsInt()));
  }

  @Test
  void agreesWithTheRealHeader() throws Exception {
    Path include = Path.of(System.getenv().getOrDefault("CUDA_HOME", "/usr/local/cuda"), "include");
    assumeTrue(Files.exists(include.resolve("cuda.h")), "the CUDA toolkit is not installed");
    List<String> command = new ArrayList<>(List.of("cc", "-fsyntax-only", "-Wall", "-Wextra"));
    command.addAll(List.of("-Werror", "-DCHECK_AGAINST_CUDA_H", "-isystem", include.toString()));
    try (Stream<Path> files = Files.list(Simulator.ROOT.resolve("testkit/src/main/c"))) {
      files.map(Path::toString).filter(name -> name.endsWith(".c")).forEach(command::add);
    }
    assertThat(Outcome.of(Map.of(), command)).isEqualTo(new Outcome(0, "", ""));
  }

  @Test
  void demandsAContextOnTheCallingThread() {
    assertThat(CompletableFuture.supplyAsync(() -> cuMemsetD8(memory, (byte) 1, 1)).join())
        .isEqualTo(CUDA_ERROR_INVALID_CONTEXT);
  }

  @Test
  void deviceAddressesAreForbiddenToTheCpu() throws Exception {
    assertThat(Files.readAllLines(Path.of("/proc/self/maps")))
        .map(line -> line.split("[- ]", 3))
        .filteredOn(
            fields ->
                Long.parseUnsignedLong(fields[1], 16) > Handles.valueOf(memory)
                    && Long.parseUnsignedLong(fields[0], 16) <= Handles.valueOf(memory))
        .singleElement()
        .satisfies(fields -> assertThat(fields[2]).startsWith("---"));
  }

  @Test
  void newMemoryIsNeitherZeroNorBetterAlignedThanPromised() {
    CUdeviceptr fresh = allocate(SIZE);
    assertThat(Handles.valueOf(fresh) % 512).isEqualTo(256);
    assertThat(peek(fresh, SIZE)).doesNotContain(0);
  }

  @Test
  void checksEveryRange() {
    Pointer host = Pointer.to(new byte[2 * SIZE]);
    CUdeviceptr larger = allocate(2 * SIZE);
    Pointer pinned = allocatePinned(SIZE);
    long refusals = count("refusals");
    assertThat(
            List.of(
                cuMemcpyHtoD(memory, host, SIZE + 1),
                cuMemcpyDtoH(host, memory.withByteOffset(1), SIZE),
                cuMemcpyDtoH(pinned, larger, SIZE + 1),
                cuMemcpyDtoD(larger, memory, SIZE + 1),
                cuMemcpy(larger, memory.withByteOffset(SIZE), 1),
                cuMemcpy(larger, memory.withByteOffset(-1), 1),
                cuMemcpyDtoD(memory, memory.withByteOffset(9), 10),
                cuMemcpyHtoD(memory, larger, 1),
                cuMemcpyHtoD(memory, new Pointer(), 1),
                cuMemcpyPeer(memory, context, larger, contextOf(1), 1),
                cuMemsetD8(memory, (byte) 1, SIZE + 1),
                cuMemsetD32(memory.withByteOffset(2), 1, 1),
                cuMemsetD32(memory, 1, (1L << 62) + 1),
                cuMemAlloc(new CUdeviceptr(), 0),
                cuMemFree(memory.withByteOffset(256))))
        .containsOnly(CUDA_ERROR_INVALID_VALUE)
        .hasSize((int) (count("refusals") - refusals));
    ok(cuCtxSynchronize());
    assertThat(peek(memory, SIZE)).containsOnly(0);
  }

  @Test
  void fillsWithPatterns() {
    ok(cuMemsetD32(memory, 0x04030201, 2));
    ok(cuMemsetD16(memory.withByteOffset(6), (short) 0x0605, 3));
    ok(cuCtxSynchronize());
    assertThat(peek(memory, 13)).containsExactly(1, 2, 3, 4, 1, 2, 5, 6, 5, 6, 5, 6, 0);
  }

  @Test
  void aWaitRunsOnlyWhatItDependsOn() {
    CUstream waiting = newStream(CU_STREAM_NON_BLOCKING);
    CUstream unrelated = newStream(CU_STREAM_NON_BLOCKING);
    CUevent event = newEvent();
    mark(0, stream);
    ok(cuEventRecord(event, stream));
    mark(1, stream);
    ok(cuStreamWaitEvent(waiting, event, 0));
    ok(cuEventRecord(event, stream)); // The wait above keeps the earlier point.
    mark(2, waiting);
    mark(3, unrelated);
    assertThat(peek(memory, 4)).containsExactly(0, 0, 0, 0);
    ok(cuStreamSynchronize(waiting));
    assertThat(peek(memory, 4)).containsExactly(1, 0, 1, 0);
    ok(cuEventSynchronize(event));
    assertThat(peek(memory, 4)).containsExactly(1, 1, 1, 0);
  }

  @Test
  void theDefaultStreamWaitsOnlyForBlockingStreams() {
    mark(0, newStream(CU_STREAM_DEFAULT));
    mark(1, stream);
    assertThat(cuStreamQuery(new CUstream())).isEqualTo(CUDA_ERROR_NOT_READY);
    ok(cuStreamQuery(new CUstream()));
    assertThat(peek(memory, 2)).containsExactly(1, 0);
  }

  @Test
  void aPollMustBeRepeated() {
    CUevent event = newEvent();
    ok(cuEventQuery(event));
    mark(0, stream);
    ok(cuEventRecord(event, stream));
    assertThat(cuEventQuery(event)).isEqualTo(CUDA_ERROR_NOT_READY);
    assertThat(peek(memory, 1)).containsExactly(0);
    ok(cuEventQuery(event));
    assertThat(peek(memory, 1)).containsExactly(1);
  }

  @Test
  void pinnedCopiesAreLate() {
    Pointer pinned = allocatePinned(2);
    MemorySegment bytes = MemorySegment.ofBuffer(pinned.getByteBuffer()).fill((byte) 1);
    ok(cuMemcpyHtoDAsync(memory, pinned, 1, stream));
    ok(cuMemcpyDtoHAsync(pinned.withByteOffset(1), memory, 1, stream));
    bytes.set(JAVA_BYTE, 0, (byte) 2);
    assertThat(bytes.toArray(JAVA_BYTE)).containsExactly(2, 1);
    ok(cuStreamSynchronize(stream));
    assertThat(bytes.toArray(JAVA_BYTE)).containsExactly(2, 2);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 200_000})
  void aPageableSourceIsReadAtOnceAndBothDirectionsArriveLate(int size) {
    CUdeviceptr target = allocate(size);
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment bytes = arena.allocate(size).fill((byte) 1);
      Pointer pageable = Pointer.to(bytes.asByteBuffer());
      ok(cuMemcpyHtoDAsync(target, pageable, size, stream));
      bytes.fill((byte) 2);
      assertThat(peek(target.withByteOffset(size - 1), 1)).doesNotContain(1);
      assertThat(peek(target, 1)).doesNotContain(1);
      ok(cuMemcpyDtoHAsync(pageable, target, size, stream));
      assertThat(bytes.toArray(JAVA_BYTE)).containsOnly(2);
      ok(cuStreamSynchronize(stream));
      assertThat(bytes.mismatch(arena.allocate(size).fill((byte) 1))).isEqualTo(-1);
    }
  }

  @Test
  void aFreeWaitsOnlyForWorkOnThatMemoryAndIsCounted() {
    CUdeviceptr doomed = new CUdeviceptr();
    ok(cuMemAlloc(doomed, SIZE));
    mark(0, stream);
    ok(cuMemsetD8Async(doomed, (byte) 1, SIZE, stream));
    mark(1, stream);
    assertThat(growth("busyFrees", () -> ok(cuMemFree(doomed)))).isEqualTo(1);
    assertThat(List.of(cuMemFree(doomed), cuMemsetD8(doomed, (byte) 1, 1)))
        .containsOnly(CUDA_ERROR_INVALID_VALUE);
    assertThat(peek(memory, 2)).containsExactly(1, 0);
  }

  @Test
  void refusesDestroyedHandlesButFinishesTheirWork() {
    CUstream dead = new CUstream();
    CUevent deadEvent = new CUevent();
    ok(cuStreamCreate(dead, CU_STREAM_NON_BLOCKING));
    ok(cuEventCreate(deadEvent, 0));
    mark(0, dead);
    ok(cuStreamDestroy(dead));
    ok(cuEventDestroy(deadEvent));
    assertThat(
            List.of(
                cuStreamSynchronize(dead),
                cuMemsetD8Async(memory, (byte) 2, 1, dead),
                cuStreamDestroy(dead),
                cuEventRecord(deadEvent, stream),
                cuStreamWaitEvent(stream, deadEvent, 0),
                cuEventSynchronize(deadEvent),
                cuEventDestroy(deadEvent)))
        .containsOnly(CUDA_ERROR_INVALID_HANDLE);
    ok(cuCtxSynchronize());
    assertThat(peek(memory, 1)).containsExactly(1);
  }

  @Test
  void refusesAnEventFromAnotherContext() {
    ok(cuCtxPushCurrent(contextOf(1)));
    CUevent foreign = newEvent();
    ok(cuCtxPopCurrent(new CUcontext()));
    assertThat(cuEventRecord(foreign, stream)).isEqualTo(CUDA_ERROR_INVALID_HANDLE);
  }

  @Test
  void hasOnlySoMuchMemory() {
    long[] free = {0};
    ok(cuMemGetInfo(free, new long[1]));
    assertThat(cuMemAlloc(new CUdeviceptr(), free[0] + 1)).isEqualTo(CUDA_ERROR_OUT_OF_MEMORY);
    assertThat(growth("deviceBytes", () -> allocate(free[0]))).isEqualTo(free[0]);
    CUdevice device = new CUdevice();
    ok(cuDeviceGet(device, 0));
    assertThat(
            List.of(
                cuMemAlloc(new CUdeviceptr(), 1),
                cuStreamCreate(new CUstream(), CU_STREAM_NON_BLOCKING),
                cuCtxCreate(new CUcontext(), 0, device)))
        .containsOnly(CUDA_ERROR_OUT_OF_MEMORY);
  }

  @Test
  void pinsOnlySoMuch() throws Exception {
    MemorySegment pages = Libc.mapMemory(2 * MIB);
    assertThat(
            Simulator.withPinningLeft(
                1,
                () ->
                    List.of(
                        cuMemHostAlloc(new Pointer(), 2 * MIB, 0),
                        cuMemHostRegister(Handles.pointer(pages.address()), 2 * MIB, 0))))
        .containsExactly(CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_INVALID_VALUE);
    Libc.munmap(pages);
  }

  @Test
  void failsTheNthCallAndNoOther() {
    Simulator.fail("cuMemsetD8", 2, CUDA_ERROR_ECC_UNCORRECTABLE);
    assertThat(Stream.of(0, 1, 2).map(at -> cuMemsetD8(memory.withByteOffset(at), (byte) 1, 1)))
        .containsExactly(CUDA_SUCCESS, CUDA_ERROR_ECC_UNCORRECTABLE, CUDA_SUCCESS);
    ok(cuCtxSynchronize());
    assertThat(peek(memory, 3)).containsExactly(1, 0, 1);
  }

  @Test
  void refusesToCrossOrOverlapARegistration() throws Exception {
    MemorySegment pages = Libc.mapMemory(3 * 4096);
    CUdeviceptr middle = Handles.pointer(pages.address() + 4096);
    ok(cuMemHostRegister(middle, 4096, 0));
    assertThat(cuMemHostRegister(middle.withByteOffset(-4096), 8192, 0))
        .isEqualTo(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    assertThat(
            List.of(
                cuMemcpy(memory, middle.withByteOffset(-1), 2),
                cuMemcpy(memory, middle.withByteOffset(4095), 2)))
        .containsOnly(CUDA_ERROR_INVALID_VALUE);
    ok(cuMemcpy(memory, middle.withByteOffset(-1), 1));

    ok(cuMemcpyHtoDAsync(memory, middle, 1, stream));
    pages.fill((byte) 2);
    ok(cuStreamSynchronize(stream));
    assertThat(peek(memory, 1)).containsExactly(2);
    ok(cuMemHostUnregister(middle));
    assertThat(cuMemHostUnregister(middle)).isEqualTo(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    Libc.munmap(pages);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void noticesRegisteredPagesThatTheHostHasGivenBack(boolean unmapped) throws Exception {
    MemorySegment pages = Libc.mapMemory(8192);
    CUdeviceptr start = Handles.pointer(pages.address());
    long stale = count("staleRegistrations");
    ok(cuMemHostRegister(start, 8192, 0));
    assertThat(count("staleRegistrations")).isEqualTo(stale);
    if (unmapped) {
      Libc.munmap(pages.asSlice(4096));
    } else {
      assertThat(Libc.madvise(pages.asSlice(4096), Libc.MADV_DONTNEED)).isTrue();
    }
    assertThat(count("staleRegistrations")).isEqualTo(stale + 1);
    pages.set(JAVA_BYTE, 0, (byte) 1);
    ok(cuMemcpy(memory, start, 1));
    assertThat(peek(memory, 1)).containsExactly(0);
    ok(cuMemHostUnregister(start));
    Libc.munmap(unmapped ? pages.asSlice(0, 4096) : pages);
  }

  @Test
  void aMappingNeedsAccessAndIsUnmappedWhole() {
    NativeCalls calls = new NativeCalls(DriverLibrary.load(), null);
    long range = calls.allocate("cuMemAddressReserve", 8 * MIB);
    CUdeviceptr start = Handles.pointer(range);
    long physical = calls.createMemory(4 * MIB, NativeCalls.Location.device(0), false);
    calls.call("cuMemMap", range, 4 * MIB, 0, physical);
    calls.call("cuMemRelease", physical);
    assertThat(cuMemsetD8(start, (byte) 1, 1)).isEqualTo(CUDA_ERROR_INVALID_VALUE);
    calls.allowMappings(range, 4 * MIB, 0);
    assertThat(
            List.of(
                cuMemsetD8(start.withByteOffset(4 * MIB - 1), (byte) 1, 2),
                cuMemUnmap(start, 2 * MIB),
                cuMemUnmap(start.withByteOffset(2 * MIB), 2 * MIB),
                cuMemUnmap(start, 6 * MIB),
                cuMemAddressFree(start, 8 * MIB),
                cuMemFree(start)))
        .containsOnly(CUDA_ERROR_INVALID_VALUE);

    // Unmapping does not wait, and the work then faults.
    CUdevice device = new CUdevice();
    CUcontext doomed = new CUcontext();
    ok(cuDeviceGet(device, 0));
    ok(cuCtxCreate(doomed, 0, device));
    ok(cuMemsetD8(start, (byte) 1, 1));
    assertThat(growth("busyFrees", () -> ok(cuMemUnmap(start, 4 * MIB)))).isEqualTo(1);
    assertThat(cuCtxSynchronize()).isEqualTo(CUDA_ERROR_ILLEGAL_ADDRESS);
    ok(cuCtxDestroy(doomed));
    ok(cuMemAddressFree(start, 8 * MIB));
  }

  @Test
  void countsAUseOfPooledMemoryThatOvertakesItsAllocation() {
    NativeCalls calls = new NativeCalls(DriverLibrary.load(), null);
    CUmemoryPool pool =
        Handles.with(new CUmemoryPool(), calls.createPool(NativeCalls.Location.device(0)));
    CUdeviceptr pooled = new CUdeviceptr();
    ok(cuMemAllocFromPoolAsync(pooled, SIZE, pool, stream));
    assertThat(growth("refusals", () -> peek(pooled, 1))).isEqualTo(1);
    ok(cuStreamSynchronize(stream));
    assertThat(growth("refusals", () -> peek(pooled, 1))).isZero();
    ok(cuMemFreeAsync(pooled, stream));
    ok(cuMemPoolDestroy(pool));
  }

  @Test
  void declinesOtherKernelsWithoutEndingTheProcess() {
    assertThat(cuModuleLoad(new CUmodule(), "kernel.ptx")).isEqualTo(CUDA_ERROR_NOT_SUPPORTED);
  }

  /** Queues the setting of one byte to 1. */
  private void mark(int offset, CUstream on) {
    ok(cuMemsetD8Async(memory.withByteOffset(offset), (byte) 1, 1, on));
  }

  /** Reads device memory as it is now, on a stream that waits for no other. */
  private byte[] peek(CUdeviceptr from, int size) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment into = arena.allocate(size);
      CUstream own = newStream(CU_STREAM_NON_BLOCKING);
      ok(cuMemcpyDtoHAsync(Pointer.to(into.asByteBuffer()), from, size, own));
      ok(cuStreamSynchronize(own));
      return into.toArray(JAVA_BYTE);
    }
  }

  private CUdeviceptr allocate(long bytes) {
    CUdeviceptr pointer = new CUdeviceptr();
    ok(cuMemAlloc(pointer, bytes));
    cleanUp.push(() -> cuMemFree(pointer));
    return pointer;
  }

  private Pointer allocatePinned(long bytes) {
    Pointer pointer = new Pointer();
    ok(cuMemHostAlloc(pointer, bytes, 0));
    cleanUp.push(() -> cuMemFreeHost(pointer));
    return pointer;
  }

  private CUstream newStream(int flags) {
    CUstream created = new CUstream();
    ok(cuStreamCreate(created, flags));
    cleanUp.push(() -> cuStreamDestroy(created));
    return created;
  }

  private CUevent newEvent() {
    CUevent created = new CUevent();
    ok(cuEventCreate(created, 0));
    cleanUp.push(() -> cuEventDestroy(created));
    return created;
  }

  private static CUcontext contextOf(int ordinal) {
    CUdevice device = new CUdevice();
    CUcontext primary = new CUcontext();
    ok(cuDeviceGet(device, ordinal));
    ok(cuDevicePrimaryCtxRetain(primary, device));
    return primary;
  }
}
