package dev.sluice.cuda;

import static dev.sluice.cuda.Framework.ok;
import static dev.sluice.cuda.Simulator.count;
import static dev.sluice.cuda.Simulator.exchangeMode;
import static dev.sluice.cuda.Simulator.growth;
import static dev.sluice.internal.Sizes.MIB;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static jcuda.driver.CUmemorytype.CU_MEMORYTYPE_DEVICE;
import static jcuda.driver.CUresult.*;
import static jcuda.driver.CUstreamCaptureMode.*;
import static jcuda.driver.CUstreamCaptureStatus.*;
import static jcuda.driver.CUstream_flags.CU_STREAM_DEFAULT;
import static jcuda.driver.CUstream_flags.CU_STREAM_NON_BLOCKING;
import static jcuda.driver.JCudaDriver.*;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Pool;
import dev.sluice.cuda.NativeCalls.Location;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntSupplier;
import jcuda.Pointer;
import jcuda.driver.*;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The simulated driver's captures and graphs, through plain JCuda. */
@ExtendWith(Simulator.class)
class SimulatedCaptureTest {
  private static final int GLOBAL = CU_STREAM_CAPTURE_MODE_GLOBAL;
  private static final int LOCAL = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
  private static final int RELAXED = CU_STREAM_CAPTURE_MODE_RELAXED;
  private static final int UNSUPPORTED = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;

  private final CUcontext context = new CUcontext();
  private final CUdeviceptr memory = new CUdeviceptr();
  private final CUevent event = new CUevent();
  private final CUgraph graph = new CUgraph();
  private final CUstream legacy = new CUstream();
  private CUstream stream;
  private CUstream other;
  private long graphsBefore;

  @BeforeEach
  void createContext() {
    Pool.HOST.device(0).trim(); // Else housekeeping could unregister what earlier tests left.
    ok(cuInit(0));
    ok(cuCtxCreate(context, 0, new Gpu(DriverLibrary.load(), 0).handle()));
    stream = newStream(CU_STREAM_NON_BLOCKING);
    other = newStream(CU_STREAM_NON_BLOCKING);
    ok(cuEventCreate(event, 0));
    ok(cuMemAlloc(memory, 1024));
    ok(cuMemsetD8(memory, (byte) 0, 1024));
    ok(cuCtxSynchronize());
    graphsBefore = count("graphs");
  }

  @AfterEach
  void destroyContext() {
    exchangeMode(GLOBAL);
    ok(cuCtxDestroy(context));
    assertThat(count("captures")).isZero();
    assertThat(count("graphs")).isEqualTo(graphsBefore);
  }

  @Test
  void capturedWorkRunsAtEachLaunchOnTheBytesOfThatTime() {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment input = arena.allocate(2);
      CUDA_MEMCPY2D rows = new CUDA_MEMCPY2D();
      rows.srcMemoryType = CU_MEMORYTYPE_DEVICE;
      rows.dstMemoryType = CU_MEMORYTYPE_DEVICE;
      rows.srcDevice = memory;
      rows.dstDevice = memory.withByteOffset(3);
      rows.srcPitch = 512;
      rows.dstPitch = 512;
      rows.WidthInBytes = 1;
      rows.Height = 2;
      ok(cuStreamBeginCapture(stream, GLOBAL));
      assertThat(statusOf(stream)).isEqualTo(CU_STREAM_CAPTURE_STATUS_ACTIVE);
      ok(cuMemcpyHtoDAsync(memory, Handles.pointer(input.address()), 2, stream));
      ok(cuMemsetD8Async(memory.withByteOffset(2), (byte) 9, 1, stream));
      ok(cuMemcpy2DAsync(rows, stream));
      CUgraphExec executable = endAndInstantiate();
      assertThat(statusOf(stream)).isEqualTo(CU_STREAM_CAPTURE_STATUS_NONE);
      assertThat(firstBytes(stream)).containsExactly(0, 0, 0, 0);

      for (byte value = 1; value <= 2; value++) {
        input.fill(value);
        ok(cuGraphLaunch(executable, stream));
        assertThat(firstBytes(other)[0]).as("before any wait").isEqualTo((byte) (value - 1));
        assertThat(firstBytes(stream)).containsExactly(value, value, 9, value);
      }
      ok(cuGraphExecDestroy(executable));
      assertThat(cuGraphLaunch(executable, stream)).isEqualTo(CUDA_ERROR_INVALID_VALUE);
    }
  }

  @Test
  void aGraphKeepsNoMemoryAlive() {
    ok(cuStreamBeginCapture(stream, GLOBAL));
    ok(cuMemsetD8Async(memory, (byte) 1, 1, stream));
    CUgraphExec executable = endAndInstantiate();
    ok(cuMemFree(memory));
    assertThat(cuGraphLaunch(executable, stream)).isEqualTo(CUDA_ERROR_ILLEGAL_ADDRESS);
    ok(cuGraphExecDestroy(executable));
  }

  @Test
  void aForkIsCapturedAndMustJoinAfterItsLastCommand() {
    fork();
    assertThat(statusOf(other)).isEqualTo(CU_STREAM_CAPTURE_STATUS_ACTIVE);
    join();
    ok(cuMemsetD8Async(memory, (byte) 1, 1, other));
    assertThat(cuStreamEndCapture(stream, graph)).isEqualTo(CUDA_ERROR_STREAM_CAPTURE_UNJOINED);

    fork();
    ok(cuMemsetD8Async(memory, (byte) 2, 2, other));
    join();
    ok(cuMemcpyDtoDAsync(memory.withByteOffset(2), memory, 1, stream));
    CUgraphExec executable = endAndInstantiate();
    assertThat(statusOf(other)).isEqualTo(CU_STREAM_CAPTURE_STATUS_NONE);
    ok(cuGraphLaunch(executable, stream));
    ok(cuGraphExecDestroy(executable));
    assertThat(firstBytes(stream)).containsExactly(2, 2, 2, 0);
  }

  /** The table is that of {@code cuThreadExchangeStreamCaptureMode}: global, local, relaxed. */
  @ParameterizedTest
  @CsvSource({
    "0, 0, false, false", "0, 1, false, true", "0, 2, true, true",
    "1, 0, false, true", "1, 1, false, true", "1, 2, true, true",
    "2, 0, true, true", "2, 1, true, true", "2, 2, true, true"
  })
  void theModesDecideWhoMayMakeUnsafeCalls(int mode, int callers, boolean own, boolean another) {
    List<IntSupplier> unsafeCalls =
        List.of(
            () -> cuMemAlloc(new CUdeviceptr(), 1),
            () -> cuMemHostAlloc(new Pointer(), 1, 0),
            () -> cuStreamSynchronize(other),
            () -> cuStreamQuery(other),
            () -> cuEventSynchronize(event),
            () -> cuEventQuery(event));
    for (IntSupplier unsafe : unsafeCalls) {
      IntSupplier call = () -> inMode(callers, unsafe);
      assertBesideCapture(mode, call, own ? CUDA_SUCCESS : UNSUPPORTED);
      assertBesideCapture(mode, () -> elsewhere(call), another ? CUDA_SUCCESS : UNSUPPORTED);
    }
  }

  @Test
  void noModeAllowsWaitingForWhatIsCaptured() {
    assertAlwaysForbidden(() -> cuStreamSynchronize(stream), UNSUPPORTED);
    assertAlwaysForbidden(() -> cuStreamQuery(stream), UNSUPPORTED);
    assertAlwaysForbidden(JCudaDriver::cuCtxSynchronize, UNSUPPORTED);
    assertAlwaysForbidden(() -> cuStreamDestroy(stream), UNSUPPORTED);
    assertAlwaysForbidden(() -> cuEventSynchronize(recordedOn(stream)), CUDA_ERROR_CAPTURED_EVENT);
    assertAlwaysForbidden(() -> cuEventQuery(recordedOn(stream)), CUDA_ERROR_CAPTURED_EVENT);
    ok(cuEventSynchronize(recordedOn(stream)));
  }

  @Test
  void noModeAllowsGivingMemoryBack() {
    NativeCalls calls = new NativeCalls(DriverLibrary.load(), null);
    long range = calls.allocate("cuMemAddressReserve", 2 * MIB);
    long physical = calls.createMemory(2 * MIB, Location.device(0), false);
    calls.call("cuMemMap", range, 2 * MIB, 0, physical);
    calls.call("cuMemRelease", physical);
    CUmemoryPool pool = Handles.with(new CUmemoryPool(), calls.createPool(Location.device(0)));
    CUdeviceptr pooled = new CUdeviceptr();
    ok(cuMemAllocFromPoolAsync(pooled, 1, pool, other));
    Pointer pinned = new Pointer();
    ok(cuMemHostAlloc(pinned, 1, 0));
    try (Arena arena = Arena.ofShared()) {
      Pointer registered = Handles.pointer(arena.allocate(4096, 4096).address());
      ok(cuMemHostRegister(registered, 4096, 0));
      List<IntSupplier> frees =
          List.of(
              () -> cuMemFree(memory),
              () -> cuMemFreeHost(pinned),
              () -> cuMemHostUnregister(registered),
              () -> cuMemUnmap(Handles.pointer(range), 2 * MIB),
              () -> cuMemAddressFree(Handles.pointer(range), 2 * MIB),
              () -> cuMemFreeAsync(pooled, other),
              () -> cuMemPoolTrimTo(pool, 0),
              () -> cuMemPoolDestroy(pool));
      for (IntSupplier free : frees) {
        assertAlwaysForbidden(free, UNSUPPORTED);
        ok(free.getAsInt());
      }
    }
  }

  @Test
  void noWaitCrossesTheEdgeOfACapture() {
    assertAlwaysForbidden(
        () -> cuStreamWaitEvent(stream, recordedOn(other), 0), CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    assertAlwaysForbidden(
        () -> cuStreamWaitEvent(legacy, recordedOn(stream), 0), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    assertThat(cuStreamWaitEvent(other, event, 0)).isEqualTo(CUDA_ERROR_CAPTURED_EVENT);

    ok(cuStreamBeginCapture(other, RELAXED));
    assertAlwaysForbidden(
        () -> cuStreamWaitEvent(stream, recordedOn(other), 0), CUDA_ERROR_STREAM_CAPTURE_MERGE);
    assertThat(statusOf(other)).isEqualTo(CU_STREAM_CAPTURE_STATUS_INVALIDATED);
  }

  @Test
  void theLegacyStreamIsUnusableOnlyWhileABlockingOneIsCaptured() {
    IntSupplier use = () -> cuMemsetD8Async(memory, (byte) 1, 1, legacy);
    assertThat(cuStreamBeginCapture(legacy, GLOBAL)).isEqualTo(UNSUPPORTED);
    assertBesideCapture(GLOBAL, use, CUDA_SUCCESS);

    stream = newStream(CU_STREAM_DEFAULT);
    assertAlwaysForbidden(use, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    assertAlwaysForbidden(() -> cuStreamQuery(legacy), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    assertAlwaysForbidden(
        () -> cuMemcpy(memory, memory.withByteOffset(1), 1), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    ok(cuStreamBeginCapture(stream, GLOBAL));
    assertThat(cuStreamIsCapturing(legacy, new int[1]))
        .isEqualTo(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    assertThat(statusOf(stream)).isEqualTo(CU_STREAM_CAPTURE_STATUS_ACTIVE);
  }

  @Test
  void aCaptureEndsWhereItBegan() {
    assertThat(cuStreamEndCapture(stream, graph)).isEqualTo(CUDA_ERROR_ILLEGAL_STATE);
    assertBesideCapture(
        LOCAL,
        () -> elsewhere(() -> cuStreamEndCapture(stream, graph)),
        CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    ok(cuStreamBeginCapture(stream, RELAXED));
    assertThat(cuStreamBeginCapture(stream, RELAXED)).isEqualTo(CUDA_ERROR_ILLEGAL_STATE);
    ok(elsewhere(() -> cuStreamEndCapture(stream, graph)));
    ok(cuGraphDestroy(graph));
    fork();
    assertThat(cuStreamEndCapture(other, graph)).isEqualTo(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  }

  private void assertAlwaysForbidden(IntSupplier call, int error) {
    assertBesideCapture(RELAXED, () -> elsewhere(() -> inMode(RELAXED, call)), error);
  }

  /** Checks what a call returns during a capture, and that only an error invalidates that. */
  private void assertBesideCapture(int mode, IntSupplier call, int expected) {
    ok(cuStreamBeginCapture(stream, mode));
    long refusals = growth("refusals", () -> assertThat(call.getAsInt()).isEqualTo(expected));
    if (expected == CUDA_SUCCESS) {
      assertThat(refusals).isZero();
      ok(cuGraphExecDestroy(endAndInstantiate()));
    } else {
      assertThat(refusals).isOne();
      assertThat(statusOf(stream)).isEqualTo(CU_STREAM_CAPTURE_STATUS_INVALIDATED);
      assertThat(List.of(cuEventRecord(event, stream), cuStreamEndCapture(stream, graph)))
          .containsOnly(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
      assertThat(Handles.valueOf(graph)).isZero();
    }
  }

  private void fork() {
    ok(cuStreamBeginCapture(stream, GLOBAL));
    ok(cuStreamWaitEvent(other, recordedOn(stream), 0));
  }

  private void join() {
    ok(cuStreamWaitEvent(stream, recordedOn(other), 0));
  }

  private CUevent recordedOn(CUstream on) {
    ok(cuEventRecord(event, on));
    return event;
  }

  private CUgraphExec endAndInstantiate() {
    CUgraphExec executable = new CUgraphExec();
    ok(cuStreamEndCapture(stream, graph));
    ok(cuGraphInstantiate(executable, graph, 0));
    ok(cuGraphDestroy(graph));
    return executable;
  }

  private int elsewhere(IntSupplier call) {
    return CompletableFuture.supplyAsync(
            () -> {
              ok(cuCtxSetCurrent(context));
              return call.getAsInt();
            },
            task -> new Thread(task).start())
        .join();
  }

  private static int inMode(int mode, IntSupplier call) {
    int before = exchangeMode(mode);
    int result = call.getAsInt();
    assertThat(exchangeMode(before)).isEqualTo(mode);
    return result;
  }

  private static int statusOf(CUstream stream) {
    int[] status = {-1};
    ok(cuStreamIsCapturing(stream, status));
    return status[0];
  }

  private byte[] firstBytes(CUstream after) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment into = arena.allocate(4);
      ok(cuMemcpyDtoHAsync(Handles.pointer(into.address()), memory, 4, after));
      ok(cuStreamSynchronize(after));
      return into.toArray(JAVA_BYTE);
    }
  }

  private static CUstream newStream(int flags) {
    CUstream created = new CUstream();
    ok(cuStreamCreate(created, flags));
    return created;
  }
}
