package dev.sluice.opencl;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.MemoryKind;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.opencl.Interposer.Call;
import dev.sluice.opencl.Interposer.Seen;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import org.jocl.CL;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Drivers that promise everything, and fail at first use. */
class LazyDriverTest {
  private static final int NO_MEMORY = CL.CL_MEM_OBJECT_ALLOCATION_FAILURE;

  private final byte[] data = Contents.random(1000);

  enum Failure {
    THE_FIRST_COMMAND_IS_REFUSED,
    THE_FIRST_COMMAND_FAILS
  }

  @ParameterizedTest
  @EnumSource
  void aLackOfMemoryShowsAtAllocationAndLeaksNothing(Failure failure) {
    for (MemoryKind kind : MemoryKind.values()) {
      assertAllocationFailsCleanly(
          Pocl.newDevice().memory(kind),
          driver -> {
            switch (failure) {
              case THE_FIRST_COMMAND_IS_REFUSED -> driver.refuse(Call.FILL_BUFFER, NO_MEMORY);
              case THE_FIRST_COMMAND_FAILS -> driver.failCommands(NO_MEMORY);
            }
          });
    }
  }

  @Test
  void soDoesALackOfPinnedMemoryThatOnlyTheMapFinds() {
    assertAllocationFailsCleanly(
        Pocl.olderDevice(false).memory(MemoryKind.PINNED),
        driver -> driver.refuseToCreate(Call.MAP_BUFFER, NO_MEMORY));
  }

  @Test
  void aDriverThatIgnoresMigrationsStillMakesThePoolSpill() {
    Device device = Pocl.olderDevice(false);
    byte[] large = Contents.random((int) (12 * MIB));
    try (Interposer driver = Pocl.interpose()) {
      runOutAtFirstUse(driver, 20 * MIB);
      try (Buffer first = Contents.on(device, large)) {
        first.allowSpilling();
        try (Buffer second = Contents.on(device, large)) {
          assertThat(device.stats().spilledBytes()).isEqualTo(large.length);
          assertThat(Contents.of(second)).isEqualTo(large);
        }
        assertThat(Contents.of(first)).isEqualTo(large);
      }
    }
    device.trim();
  }

  @ParameterizedTest
  @ValueSource(ints = {NO_MEMORY, CL.CL_OUT_OF_HOST_MEMORY, CL.CL_OUT_OF_RESOURCES})
  void aLackOfMemoryThatOnlyACopyFindsIsStillOne(int status) {
    try (Buffer host = Contents.on(Pool.HOST.device(0), data);
        Buffer buffer = Pocl.olderDevice(false).allocate(data.length)) {
      try (Interposer driver = Pocl.interpose()) {
        driver.refuse(Call.WRITE_BUFFER, status);
        assertThatThrownBy(host.copyToAsync(buffer)::await)
            .isInstanceOf(OutOfPoolMemoryException.class)
            .hasMessageContainingAll("clEnqueueWriteBuffer", CL.stringFor_errorCode(status));
      }
      host.copyTo(buffer);
      assertThat(Contents.of(buffer)).isEqualTo(data);
    }
  }

  /** NVIDIA's driver gives this answer to every command once a kernel has crashed. */
  @Test
  void aDeviceThatRunsNothingAnyMoreDoesNotLackMemory() {
    try (Buffer host = Contents.on(Pool.HOST.device(0), data);
        Buffer buffer = Pocl.olderDevice(false).allocate(data.length);
        Interposer driver = Pocl.interpose()) {
      driver.refuse(Call.WRITE_BUFFER, CL.CL_OUT_OF_RESOURCES);
      driver.refuse(Call.FILL_BUFFER, CL.CL_OUT_OF_RESOURCES);
      assertThatThrownBy(host.copyToAsync(buffer)::await)
          .isInstanceOf(DeviceException.class)
          .hasMessageContainingAll("clEnqueueWriteBuffer", "CL_OUT_OF_RESOURCES");
    }
  }

  @Test
  void aDeviceWhoseContextFailsSaysSoAndIsTriedAgain() {
    Device device = Pocl.newDevice();
    try (Interposer driver = Pocl.interpose()) {
      driver.refuseToCreate(Call.CREATE_CONTEXT, CL.CL_DEVICE_NOT_AVAILABLE);
      assertThatThrownBy(() -> device.allocate(1))
          .isInstanceOf(DeviceException.class)
          .hasMessageContainingAll("clCreateContext", "CL_DEVICE_NOT_AVAILABLE");
    }
    assertWorksOn(device);
  }

  /**
   * As Intel's driver: a buffer takes the device's memory when a command first touches it, which a
   * migration does not, and a command that finds none is refused with {@code CL_OUT_OF_RESOURCES}.
   */
  private static void runOutAtFirstUse(Interposer driver, long capacity) {
    Map<Long, Long> sizes = new ConcurrentHashMap<>();
    Set<Long> resident = ConcurrentHashMap.newKeySet();
    driver.replace(
        Call.CREATE_BUFFER,
        (arguments, real) -> {
          long mem = real.applyAsLong(arguments);
          sizes.put(mem, (arguments[1] & CL.CL_MEM_ALLOC_HOST_PTR) == 0 ? arguments[2] : 0);
          return mem;
        });
    driver.replace(
        Call.RELEASE_MEM_OBJECT,
        (arguments, real) -> {
          resident.remove(arguments[0]);
          return real.applyAsLong(arguments);
        });
    for (Call call : List.of(Call.FILL_BUFFER, Call.WRITE_BUFFER)) {
      driver.replace(
          call,
          (arguments, real) -> {
            resident.add(arguments[1]);
            if (resident.stream().mapToLong(mem -> sizes.getOrDefault(mem, 0L)).sum() > capacity) {
              resident.remove(arguments[1]);
              return CL.CL_OUT_OF_RESOURCES;
            }
            return real.applyAsLong(arguments);
          });
    }
  }

  private void assertAllocationFailsCleanly(Device device, Consumer<Interposer> fault) {
    try (Interposer driver = Pocl.interpose()) {
      List<Seen> created = driver.record(Call.CREATE_BUFFER);
      List<Seen> released = driver.record(Call.RELEASE_MEM_OBJECT);
      List<Seen> svmAllocated = driver.record(Call.SVM_ALLOC);
      List<Seen> svmFreed = driver.record(Call.SVM_FREE);
      fault.accept(driver);

      assertThatThrownBy(() -> device.allocate(MIB))
          .isInstanceOf(OutOfPoolMemoryException.class)
          .hasMessageContainingAll(device.id(), "CL_MEM_OBJECT_ALLOCATION_FAILURE");

      assertThat(created).isNotEmpty();
      assertThat(leaked(created, released, 0)).isEmpty();
      assertThat(leaked(svmAllocated, svmFreed, 1)).isEmpty();
    }
    assertWorksOn(device);
  }

  /** More may be freed than was made, since a lack of memory also trims other devices. */
  private static List<Long> leaked(List<Seen> made, List<Seen> freed, int parameter) {
    List<Long> left = new ArrayList<>(made.stream().map(Seen::result).toList());
    freed.forEach(call -> left.remove(call.arguments().get(parameter)));
    return left;
  }

  private void assertWorksOn(Device device) {
    assertThat(device.stats().reservedBytes()).isZero();
    try (Buffer buffer = Contents.on(device, data)) {
      assertThat(Contents.of(buffer)).isEqualTo(data);
    }
    device.trim();
  }
}
