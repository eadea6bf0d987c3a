package dev.sluice.cuda;

import static dev.sluice.cuda.Simulator.count;
import static dev.sluice.cuda.Simulator.growth;
import static dev.sluice.internal.Sizes.MIB;
import static jcuda.driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
import static jcuda.driver.CUresult.CUDA_ERROR_ECC_UNCORRECTABLE;
import static jcuda.driver.CUresult.CUDA_SUCCESS;
import static jcuda.driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL;
import static jcuda.driver.JCudaDriver.cuCtxGetCurrent;
import static jcuda.driver.JCudaDriver.cuCtxGetDevice;
import static jcuda.driver.JCudaDriver.cuCtxPopCurrent;
import static jcuda.driver.JCudaDriver.cuCtxPushCurrent;
import static jcuda.driver.JCudaDriver.cuCtxSynchronize;
import static jcuda.driver.JCudaDriver.cuMemcpyDtoH;
import static jcuda.driver.JCudaDriver.cuMemsetD32;
import static jcuda.driver.JCudaDriver.cuPointerGetAttribute;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.Staging;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import jcuda.Pointer;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdevice;
import jcuda.driver.CUdeviceptr;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The pool as a user meets it, judged by what the driver sees. */
@ExtendWith({Simulator.class, Discipline.class})
class CudaPoolTest {
  private Device first;
  private Device second;
  private List<Long> heldBefore;

  @BeforeEach
  void start() {
    first = Pool.CUDA.device(0);
    second = Pool.CUDA.device(1);
    heldBefore = heldAfterTrim();
  }

  @AfterEach
  void nothingIsLeftInTheDriver() {
    assertThat(heldAfterTrim()).isEqualTo(heldBefore);
  }

  @Test
  void aLeasedPointerWorksInPlainJcudaCalls() {
    int[] values = {1, 2, 3, 4};
    ByteBuffer seen = ByteBuffer.allocateDirect(8).order(ByteOrder.nativeOrder());
    ByteBuffer ordinal = ByteBuffer.allocateDirect(4).order(ByteOrder.nativeOrder());
    CUdevice current = new CUdevice();
    try (Buffer buffer = second.allocate(16);
        Buffer middle = buffer.slice(4, 8)) {
      buffer.writeArray(0, values);
      try (Lease lease = middle.lease()) {
        CUdeviceptr pointer = lease.handle(CUdeviceptr.class);
        assertThat(lease.offset()).isZero();
        assertThat(
                List.of(
                    cuCtxPushCurrent(second.handle(CUcontext.class)),
                    cuCtxGetDevice(current),
                    cuPointerGetAttribute(
                        Pointer.to(ordinal), CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, pointer),
                    cuMemcpyDtoH(Pointer.to(seen), pointer, 8),
                    cuMemsetD32(pointer, 9, 2),
                    cuCtxSynchronize(),
                    cuCtxPopCurrent(new CUcontext())))
            .containsOnly(CUDA_SUCCESS);
      }
      buffer.readArray(0, values);
    }
    assertThat(current).isEqualTo(second.handle(CUdevice.class));
    assertThat(ordinal.getInt()).isEqualTo(1);
    assertThat(List.of(seen.getInt(), seen.getInt())).containsExactly(2, 3);
    assertThat(values).containsExactly(1, 9, 9, 4);
  }

  @Test
  void theDriverHoldsWhatTheStatisticsSay() {
    long deviceBytes = count("deviceBytes");
    long pinnedBytes = count("pinnedBytes");
    try (Buffer host = Pool.HOST.allocate(20 * MIB);
        Buffer gpu = first.allocate(host.size())) {
      host.copyTo(gpu, Staging.FORCE);
      assertThat(count("deviceBytes") - deviceBytes).isEqualTo(first.stats().reservedBytes());
      assertThat(count("pinnedBytes") - pinnedBytes)
          .isPositive()
          .isEqualTo(first.stats().stagingBytes());
    }
  }

  @Test
  void warmAllocationMakesNoDriverCall() {
    Runnable step =
        () ->
            Stream.of(1L, 4096L, MIB, 100 * MIB)
                .map(first::allocate)
                .toList()
                .forEach(Buffer::close);
    assertThat(growth("cuMemCreate", step)).isPositive();
    assertThat(growth("calls", step)).isZero();
  }

  @ParameterizedTest
  @CsvSource({
    "cuMemcpyAsync, 1, AUTO",
    "cuEventRecord, 1, AUTO",
    "cuEventSynchronize, 1, FORBID",
    "cuMemHostAlloc, 1, FORCE",
    "cuMemcpyAsync, 2, FORCE",
    "cuEventRecord, 2, FORCE",
    "cuEventSynchronize, 2, FORCE"
  })
  void aFailedCopyNamesTheDriversErrorAndThePoolWorksOn(String function, int n, Staging staging) {
    try (Buffer host = Pool.HOST.allocate(40 * MIB);
        Buffer gpu = first.allocate(host.size())) {
      host.fill((byte) 5);
      Simulator.fail(function, n, CUDA_ERROR_ECC_UNCORRECTABLE);
      assertThatThrownBy(() -> host.copyToAsync(gpu, staging).await())
          .isInstanceOf(DeviceException.class)
          .hasMessageContainingAll(function, "CUDA_ERROR_ECC_UNCORRECTABLE");

      host.copyTo(gpu, staging);
      byte[] last = new byte[1];
      gpu.readArray(gpu.size() - 1, last);
      assertThat(last).containsExactly(5);
    }
  }

  @Test
  void virtualThreadsLeaveNoContextOrCaptureModeOnTheirCarriers() throws Exception {
    List<Callable<CUcontext>> tasks =
        IntStream.range(0, 500).<Callable<CUcontext>>mapToObj(i -> () -> roundTrip(i)).toList();
    try (ExecutorService threads = Executors.newVirtualThreadPerTaskExecutor()) {
      for (Future<CUcontext> left : threads.invokeAll(tasks)) {
        assertThat(left.get()).isEqualTo(new CUcontext());
      }
    }
  }

  /** Sends a value through both devices, and returns the context that is current afterwards. */
  private CUcontext roundTrip(int value) {
    int[] back = {-1};
    try (Buffer here = first.allocate(4);
        Buffer there = second.allocate(4)) {
      here.writeArray(0, new int[] {value});
      here.copyToAsync(there);
      there.readArray(0, back);
    }
    assertThat(back).containsExactly(value);
    assertThat(Simulator.exchangeMode(CU_STREAM_CAPTURE_MODE_GLOBAL))
        .isEqualTo(CU_STREAM_CAPTURE_MODE_GLOBAL);
    CUcontext current = new CUcontext();
    assertThat(cuCtxGetCurrent(current)).isEqualTo(CUDA_SUCCESS);
    return current;
  }

  private List<Long> heldAfterTrim() {
    first.trim();
    second.trim();
    return Stream.of("deviceBytes", "pinnedBytes", "queuedCommands").map(Simulator::count).toList();
  }
}
