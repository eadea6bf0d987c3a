package dev.sluice.cuda;

import static dev.sluice.cuda.Simulator.count;
import static dev.sluice.cuda.Simulator.growth;
import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static jcuda.driver.CUresult.CUDA_ERROR_ECC_UNCORRECTABLE;
import static jcuda.driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY;
import static jcuda.driver.CUresult.CUDA_ERROR_TOO_MANY_PEERS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.PoolUnavailableException;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceFence;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.stream.Stream;
import jcuda.driver.CUcontext;
import jcuda.driver.CUevent;
import jcuda.driver.JCudaDriver;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The backend against the SPI, whichever way the application has set JCuda's exceptions. */
@ExtendWith({Simulator.class, Discipline.class})
@ParameterizedClass(name = "JCuda throws: {0}")
@ValueSource(booleans = {false, true})
class CudaDriverTest {
  @Parameter boolean jcudaThrows;

  private final List<Chunk> chunks = new ArrayList<>();
  private final List<CommandQueue> queues = new ArrayList<>();
  private List<Long> heldBefore;
  private QueueDriver first;
  private QueueDriver second;

  @BeforeEach
  void open() {
    JCudaDriver.setExceptionsEnabled(jcudaThrows);
    List<Driver> drivers = new CudaBackend().open();
    first = (QueueDriver) drivers.get(0);
    second = (QueueDriver) drivers.get(1);
    heldBefore = held();
  }

  @AfterEach
  void nothingIsLeftBehind() {
    queues.forEach(CommandQueue::close);
    chunks.forEach(Chunk::release);
    JCudaDriver.setExceptionsEnabled(false);
    assertThat(held()).isEqualTo(heldBefore);
    assertThat(currentContext()).isEqualTo(new CUcontext());
  }

  @Test
  void listsDevicesWithoutAContext() {
    assertThat(growth("cuDevicePrimaryCtxRetain", () -> new CudaBackend().open())).isZero();
    assertThat(second.info().name()).isEqualTo("Simulated CUDA device 1");
    assertThat(second.info().totalBytes()).isEqualTo(4 * GIB);
  }

  @Test
  void onlyARealDriverIsCalledAGpu() {
    assertThat(first.info().type()).isEqualTo(Device.Type.CPU);
    assertThat(CudaDriver.findAll(unmarkedLibrary()).getFirst().info().type())
        .isEqualTo(Device.Type.DISCRETE_GPU);
  }

  @Test
  void copiesThroughEveryKindOfMemoryAtOddOffsets() {
    int size = 300_001;
    byte[] bytes = new byte[size];
    new Random(1).nextBytes(bytes);
    Chunk pageable = keep(first.attach(Arena.ofAuto().allocate(size + 2).asSlice(1)));
    MemorySegment.copy(bytes, 0, pageable.segment(), JAVA_BYTE, 1, size);
    Chunk own = keep(first.allocate(3 * GIB));
    Chunk peer = keep(second.allocate(MIB));
    Chunk pinned = keep(first.allocatePinned(MIB));
    assertThat(first.reaches(second)).isTrue();

    CommandQueue queue = newQueue();
    queue.copy(pageable, 1, own, 3, size);
    queue.copy(own, 3, own, 2 * GIB + 5, size);
    queue.copy(own, 2 * GIB + 5, peer, 7, size);
    queue.copy(peer, 7, own, GIB + 9, size);
    queue.copy(own, GIB + 9, pinned, 11, size);
    finish(queue);
    assertThat(pinned.segment().asSlice(11, size).toArray(JAVA_BYTE)).isEqualTo(bytes);
  }

  @Test
  void oneQueueWaitsForAnotherOnTheDevice() {
    Chunk memory = keep(first.allocate(12));
    Chunk pinned = keep(first.allocatePinned(12));
    CommandQueue filling = newQueue();
    CommandQueue reading = newQueue();
    filling.fill(memory, 0, 12, (byte) 0);
    filling.fill(memory, 4, 4, (byte) -2);
    DeviceFence filled = filling.fence();
    reading.waitFor(filled);
    assertThat(growth("queuedCommands", reading::handOver)).isEqualTo(1);
    reading.copy(memory, 0, pinned, 0, 12);
    finish(reading);
    filled.release();
    assertThat(pinned.segment().toArray(JAVA_BYTE))
        .containsExactly(0, 0, 0, 0, -2, -2, -2, -2, 0, 0, 0, 0);
  }

  @Test
  void aWaiterSleepsOnlyForMuchWork() {
    Chunk memory = keep(first.allocate(8 * MIB));
    CommandQueue queue = newQueue();
    CommandQueue dependent = newQueue();
    queue.fill(memory, 0, 8 * MIB, (byte) 1);
    DeviceFence large = queue.fence();
    dependent.waitFor(large);
    assertThat(growth("sleepingWaits", () -> finish(dependent))).isEqualTo(1);
    assertThat(growth("sleepingWaits", large::await)).isEqualTo(1);
    large.release();
    queue.fill(memory, 0, 4096, (byte) 1);
    assertThat(growth("sleepingWaits", () -> finish(queue))).isZero();
  }

  @Test
  void reachesAPeerThatTheApplicationHasAlreadyEnabled() {
    List<Driver> others = new CudaBackend().open();
    assertThat(((QueueDriver) others.get(0)).reaches(others.get(1))).isTrue();
    assertThat(first.reaches(second)).isTrue();
  }

  @Test
  void doesNotReachWithoutPeerAccess() {
    Simulator.withoutPeerAccess(() -> assertThat(first.reaches(second)).isFalse());
    Simulator.fail("cuCtxEnablePeerAccess", 1, CUDA_ERROR_TOO_MANY_PEERS);
    assertThat(second.reaches(first)).isFalse();
  }

  @Test
  void reportsALackOfMemoryAsSuch() {
    long free = first.freeBytes();
    keep(first.allocate(GIB));
    assertThat(first.freeBytes()).isEqualTo(free - GIB);
    assertThatThrownBy(() -> first.allocate(4 * GIB))
        .isInstanceOf(OutOfPoolMemoryException.class)
        .hasMessage("cuMemAlloc of 4 GiB failed with CUDA_ERROR_OUT_OF_MEMORY");
  }

  @Test
  void pinsMoreThanJcudaCan() {
    assertThat(keep(first.allocatePinned(2 * GIB)).segment().byteSize()).isEqualTo(2 * GIB);
  }

  @Test
  void triesAgainForAContextThatWasRefused() {
    Simulator.fail("cuDevicePrimaryCtxRetain", 1, CUDA_ERROR_OUT_OF_MEMORY);
    assertThatThrownBy(() -> first.allocate(MIB)).isInstanceOf(OutOfPoolMemoryException.class);
    assertThat(keep(first.allocate(MIB)).address()).isNotZero();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "cuCtxPushCurrent",
        "cuMemAlloc",
        "cuMemHostAlloc",
        "cuStreamCreate",
        "cuMemsetD8Async",
        "cuMemcpyAsync",
        "cuMemcpyPeerAsync",
        "cuEventCreate",
        "cuEventRecord",
        "cuStreamWaitEvent",
        "cuEventSynchronize"
      })
  void aFailureNamesTheCallAndTheErrorAndLeavesNothing(String function) {
    assertThat(first.reaches(second)).isTrue();
    CommandQueue queue = newQueue();
    Simulator.fail(function, 1, CUDA_ERROR_ECC_UNCORRECTABLE);
    assertThatThrownBy(() -> useEverything(queue))
        .isInstanceOf(DeviceException.class)
        .hasMessageStartingWith(function)
        .hasMessageEndingWith("failed with CUDA_ERROR_ECC_UNCORRECTABLE");
    queue.drain();
    assertThat(count("queuedCommands")).isZero();
  }

  @Test
  void anErrorNewerThanJcudaIsGivenByNumber() {
    Simulator.fail("cuMemGetInfo", 1, 990);
    assertThatThrownBy(first::freeBytes).hasMessage("cuMemGetInfo failed with CUDA error 990");
  }

  @Test
  void cleaningUpNeverThrows() {
    CommandQueue queue = first.createQueue();
    DeviceFence fence = queue.fence();
    CUevent event = (CUevent) fence.nativeHandle();
    fence.release();
    Simulator.fail("cuStreamSynchronize", 1, CUDA_ERROR_ECC_UNCORRECTABLE);
    Simulator.fail("cuEventDestroy", 1, CUDA_ERROR_ECC_UNCORRECTABLE);
    assertThat(growth("cuStreamSynchronize", queue::drain)).isEqualTo(1);
    assertThat(growth("events", queue::close)).isZero();
    JCudaDriver.cuCtxPushCurrent((CUcontext) first.handles().getFirst());
    JCudaDriver.cuEventDestroy(event);
    JCudaDriver.cuCtxPopCurrent(new CUcontext());
  }

  @ParameterizedTest
  @ValueSource(strings = {"cuDeviceGetName", "cuDeviceGetAttribute"})
  void aFailureWhileListingMakesThePoolUnavailable(String function) {
    Simulator.fail(function, 2, CUDA_ERROR_ECC_UNCORRECTABLE);
    assertThatThrownBy(() -> new CudaBackend().open())
        .isInstanceOf(PoolUnavailableException.class)
        .hasMessageContaining(function + " failed with CUDA_ERROR_ECC_UNCORRECTABLE");
  }

  @Test
  void leavesTheCallersContextAsItWas() {
    CUcontext callers = (CUcontext) second.handles().getFirst();
    JCudaDriver.cuCtxPushCurrent(callers);
    try {
      assertThat(first.reaches(second)).isTrue();
      useEverything(newQueue());
      assertThat(currentContext()).isEqualTo(callers);
    } finally {
      JCudaDriver.cuCtxPopCurrent(new CUcontext());
    }
  }

  @Test
  void theCallerMayOverwriteAHandle() {
    CUcontext handle = (CUcontext) first.handles().getFirst();
    JCudaDriver.cuCtxGetCurrent(handle);
    assertThat(first.handles().getFirst()).isNotEqualTo(handle);
  }

  @Test
  void probesForEverySymbolThatItCalls() {
    long unprobed = callsToUnprobedSymbols();
    CudaDriver.findAll(unmarkedLibrary());
    assertThat(first.reaches(second)).isTrue();
    assertThat(first.handles()).hasSize(2);
    assertThat(first.freeBytes()).isPositive();
    useEverything(newQueue());
    chunks.forEach(Chunk::release);
    chunks.clear();
    assertThat(callsToUnprobedSymbols()).isEqualTo(unprobed);
  }

  private static long callsToUnprobedSymbols() {
    return count("calls")
        - count("cuDeviceGetUuid")
        - DriverLibrary.REQUIRED_SYMBOLS.stream().mapToLong(Simulator::count).sum();
  }

  private void useEverything(CommandQueue queue) {
    Chunk own = keep(first.allocate(64));
    Chunk peer = keep(second.allocate(64));
    Chunk pinned = keep(first.allocatePinned(64));
    CommandQueue other = newQueue();
    queue.fill(own, 0, 64, (byte) 1);
    queue.copy(own, 0, pinned, 0, 64);
    queue.copy(own, 0, peer, 0, 64);
    DeviceFence fence = queue.fence();
    try {
      other.waitFor(fence);
      other.handOver();
      fence.await();
    } finally {
      queue.drain();
      fence.release();
      other.drain();
    }
  }

  /** Returns the simulator without the symbol that gives it away. */
  private static DriverLibrary unmarkedLibrary() {
    SymbolLookup symbols = DriverLibrary.load().symbols();
    return new DriverLibrary(name -> name.startsWith("cu") ? symbols.find(name) : Optional.empty());
  }

  private CommandQueue newQueue() {
    queues.add(first.createQueue());
    return queues.getLast();
  }

  private Chunk keep(Chunk chunk) {
    chunks.add(chunk);
    return chunk;
  }

  private static void finish(CommandQueue queue) {
    DeviceFence fence = queue.fence();
    fence.await();
    fence.release();
  }

  private static CUcontext currentContext() {
    CUcontext current = new CUcontext();
    Results.check("cuCtxGetCurrent", JCudaDriver.cuCtxGetCurrent(current));
    return current;
  }

  private static List<Long> held() {
    return Stream.of("deviceBytes", "pinnedBytes", "events", "queuedCommands")
        .map(Simulator::count)
        .toList();
  }
}
