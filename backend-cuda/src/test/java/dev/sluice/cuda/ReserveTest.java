package dev.sluice.cuda;

import static dev.sluice.cuda.Simulator.count;
import static dev.sluice.cuda.Simulator.growth;
import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;
import static jcuda.driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED;
import static jcuda.driver.CUresult.CUDA_ERROR_ECC_UNCORRECTABLE;
import static jcuda.driver.CUresult.CUDA_ERROR_NOT_SUPPORTED;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.WorkQueue;
import jcuda.driver.CUdeviceptr;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Buffers that grow in place. Closing a {@link Framework} checks that the driver keeps nothing. */
@ExtendWith({Simulator.class, Discipline.class})
class ReserveTest {
  private static final long STEP = 64 * MIB;

  @ParameterizedTest
  @ValueSource(strings = {"range", "chunks", "native"})
  void aCacheGrowsInPlaceAndOnlyItsCommittedBytesCount(String allocator) {
    try (Framework framework = new Framework(0, allocator)) {
      Device device = framework.device;
      assertThat(device.canReserve()).isTrue();
      long ranges = count("ranges");
      Buffer cache = device.reserve(16 * GIB);
      long address = addressOf(cache);
      for (long at = 0; at < GIB; at += STEP) {
        long offset = at;
        assertThat(growth("deviceBytes", () -> cache.commit(offset, STEP))).isEqualTo(STEP);
        assertThat(device.stats().liveBytes()).isEqualTo(at + STEP);
        assertThat(device.stats().reservedBytes()).isEqualTo(at + STEP);
        cache.writeArray(at + STEP - Long.BYTES, new long[] {at});
      }

      assertThat(growth("deviceBytes", () -> cache.decommit(STEP, STEP))).isEqualTo(-STEP);
      device.compact();
      assertThat(device.stats().reservedBytes()).isEqualTo(GIB - STEP);
      assertThat(addressOf(cache)).isEqualTo(address);
      assertThatThrownBy(() -> longAt(cache, STEP)).isInstanceOf(IllegalStateException.class);
      for (long at = 2 * STEP; at < GIB; at += STEP) {
        assertThat(longAt(cache, at + STEP - Long.BYTES)).isEqualTo(at);
      }
      assertThat(growth("deviceBytes", cache::close)).isEqualTo(STEP - GIB);
      assertThat(count("ranges")).isEqualTo(ranges);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"range", "chunks", "native"})
  void aPeerReachesWhatWasCommittedBeforeAndAfterItsFirstCopy(String allocator) {
    try (Framework first = new Framework(0, allocator);
        Framework second = new Framework(1, allocator);
        Buffer cache = first.device.reserve(GIB);
        Buffer there = second.device.allocate(Long.BYTES)) {
      for (long at : new long[] {2 * MIB - 4, STEP}) {
        cache.commit(at, Long.BYTES);
        try (Buffer part = cache.slice(at, Long.BYTES)) {
          assertThat(there.routeTo(part).via()).contains("peer to peer");
          there.writeArray(0, new long[] {at});
          there.copyToAsync(part);
          there.fill((byte) 0);
          part.copyTo(there);
          assertThat(longAt(there, 0)).isEqualTo(at);
        }
      }
    }
  }

  @Test
  void aCommitThatTheDriverRefusesChangesNothing() {
    try (Framework framework = new Framework(0, "range");
        Buffer cache = framework.device.reserve(16 * GIB);
        Framework neighbour = new Framework(0, "chunks");
        Buffer _ = neighbour.device.allocate(3 * GIB)) {
      cache.commit(0, MIB);
      cache.writeArray(0, new long[] {7});
      long held = count("deviceBytes");
      assertThatThrownBy(() -> cache.commit(0, 2 * GIB))
          .isInstanceOf(OutOfPoolMemoryException.class);
      assertThat(count("deviceBytes")).isLessThanOrEqualTo(held);
      assertThat(framework.device.stats().liveBytes()).isEqualTo(MIB);
      assertThat(framework.device.stats().reservedBytes()).isEqualTo(2 * MIB);
      assertThat(longAt(cache, 0)).isEqualTo(7);
    }
  }

  @Test
  void aHopelessCommitDoesNotFillTheDeviceFirst() {
    try (Framework framework = new Framework(0, "range");
        Buffer cache = framework.device.reserve(16 * GIB);
        Framework neighbour = new Framework(0, "chunks");
        Buffer _ = neighbour.device.allocate(3 * GIB)) {
      long released = count("cuMemRelease");
      assertThatThrownBy(() -> cache.commit(0, 2 * GIB))
          .isInstanceOf(OutOfPoolMemoryException.class)
          .hasMessageContaining("cuMemCreate of 2 GiB");
      assertThat(count("cuMemRelease")).as("granules taken in vain").isEqualTo(released);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"cuMemGetAllocationGranularity", "cuMemAddressReserve"})
  void aFailureIsNotTakenForALackOfAddresses(String function) {
    try (Framework framework = new Framework(0, "range")) {
      Simulator.fail(function, 1, CUDA_ERROR_ECC_UNCORRECTABLE);
      assertThatThrownBy(() -> framework.device.reserve(GIB))
          .isInstanceOf(DeviceException.class)
          .hasMessage(function + " failed with CUDA_ERROR_ECC_UNCORRECTABLE");
      Simulator.fail(function, 1, CUDA_ERROR_NOT_SUPPORTED);
      assertThatThrownBy(() -> framework.device.reserve(GIB))
          .isInstanceOf(OutOfPoolMemoryException.class)
          .hasMessageContaining("no such range of addresses");
    }
  }

  @Test
  void aDecommitWaitsForTheLaunchThatReadsTheRange() {
    try (Framework framework = new Framework(0, "range");
        WorkQueue queue = framework.device.createQueue();
        Buffer cache = framework.device.reserve(GIB);
        Buffer page = cache.slice(0, 2 * MIB);
        Buffer output = framework.device.allocate(2 * MIB)) {
      cache.commit(0, 2 * MIB);
      page.writeArray(0, new long[] {7});
      framework.launchCopy(queue, page, output);
      cache.decommit(0, 2 * MIB);
      assertThat(longAt(output, 0)).isEqualTo(7);
    }
  }

  @Test
  void aDeviceWithoutVirtualMemorySaysSo() {
    try (Framework framework =
        Simulator.without(
            CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
            () -> new Framework(0, "range"))) {
      assertThat(framework.device.canReserve()).isFalse();
      assertThatThrownBy(() -> framework.device.reserve(GIB))
          .isInstanceOf(UnsupportedOperationException.class);
    }
  }

  private static long addressOf(Buffer buffer) {
    try (Lease lease = buffer.lease()) {
      return Handles.valueOf(lease.handle(CUdeviceptr.class));
    }
  }

  private static long longAt(Buffer buffer, long offset) {
    long[] value = {-1};
    buffer.readArray(offset, value);
    return value[0];
  }
}
