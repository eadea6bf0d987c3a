package dev.sluice.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.testkit.internal.TestDrivers;
import java.util.ArrayList;
import java.util.List;
import jcuda.Pointer;
import jcuda.driver.CUdeviceptr;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;

/** What the conformance suite cannot see: a pointer's value, and a driver's exact free bytes. */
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
