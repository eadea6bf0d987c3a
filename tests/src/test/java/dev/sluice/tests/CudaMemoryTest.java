package dev.sluice.tests;

import static jcuda.driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY;
import static jcuda.driver.CUresult.CUDA_ERROR_UNKNOWN;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.testsupport.ChildJvm;
import dev.sluice.testsupport.TestDrivers;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import jcuda.Pointer;
import jcuda.driver.CUdeviceptr;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;

/** What the conformance suite cannot see: pointers' values, exact free bytes, failing pools. */
@ExtendWith(DriverComplaints.class)
class CudaMemoryTest {
  private final List<Buffer> open = new ArrayList<>();
  private Device device;

  @BeforeEach
  void findDevice() {
    TestDrivers.require(Pool.CUDA);
    device = Pool.CUDA.device(0);
  }

  @AfterEach
  void closeBuffers() {
    open.forEach(Buffer::close);
  }

  @Test
  void pointersAreAlignedAndExact() {
    for (long alignment : new long[] {1, 512, 1 << 16, 4 << 20}) {
      Buffer buffer = device.allocate(1000, alignment);
      open.add(buffer);
      Buffer slice = buffer.slice(77, 100);
      open.add(slice);

      assertThat(addressOf(buffer) % Math.max(alignment, 256)).as("modulo %d", alignment).isZero();
      assertThat(addressOf(slice)).isEqualTo(addressOf(buffer) + 77);
    }
  }

  @Test
  void theDriverShowsAFilledDeviceFreeAgainAfterTrim() {
    assumeTrue(device.type() == Device.Type.CPU, "other processes change a real GPU's free bytes");
    device.trim();
    long free = device.freeBytes();

    assertThatThrownBy(
            () -> {
              for (int i = 0; i <= 32; i++) {
                open.add(device.allocate(free / 32));
              }
            })
        .isInstanceOf(OutOfPoolMemoryException.class);
    assertThat(device.freeBytes()).isLessThan(free / 8);
    closeBuffers();
    device.trim();

    assertThat(device.freeBytes()).isEqualTo(free);
    open.add(device.allocate(free / 2));
    assertThat(device.freeBytes()).isLessThanOrEqualTo(free / 2);
  }

  /** The simulator counts and fails calls for a whole process, so a sweep takes one of its own. */
  @Test
  void everyCallOfTheDriversPoolsFailsInTurn(@TempDir Path folder) throws Exception {
    TestDrivers.require(Pool.CUDA, 2);
    assumeTrue(SimulatedCuda.isLoaded(), "only the simulated driver takes orders");
    new ChildJvm(folder)
        .option("-Dproject.root=" + System.getProperty("project.root"))
        .option("-Dsluice.cuda.allocator=native")
        .run(SweepTheDriversPools.class);
  }

  static final class SweepTheDriversPools {
    public static void main(String[] arguments) {
      Pool.CUDA.device(0);
      for (String function :
          List.of(
              "cuMemPoolCreate",
              "cuMemPoolSetAttribute",
              "cuMemPoolGetAttribute",
              "cuMemPoolSetAccess",
              "cuStreamCreate",
              "cuMemAllocFromPoolAsync",
              "cuStreamSynchronize",
              "cuMemFreeAsync",
              "cuMemPoolTrimTo")) {
        sweep(Workload.ALLOCATION, function, CUDA_ERROR_UNKNOWN);
      }
      sweep(Workload.ALLOCATION, "cuMemAllocFromPoolAsync", CUDA_ERROR_OUT_OF_MEMORY);
      sweep(Workload.THERE_AND_BACK, "cuMemPoolSetAccess", CUDA_ERROR_UNKNOWN);
    }

    private static void sweep(Workload workload, String function, int error) {
      assertThat(Sweep.run(workload, () -> new CudaRig(function, error)))
          .as("the calls of %s that were failed", function)
          .isPositive();
    }
  }

  private static long addressOf(Buffer buffer) {
    try (Lease lease = buffer.lease()) {
      return new OpenPointer(lease.handle(CUdeviceptr.class)).address();
    }
  }

  /** JCuda shows a pointer's value only to subclasses. */
  private static final class OpenPointer extends Pointer {
    OpenPointer(Pointer pointer) {
      super(pointer);
    }

    long address() {
      return getNativePointer() + getByteOffset();
    }
  }
}
