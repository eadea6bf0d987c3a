package dev.sluice.opencl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Route;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import dev.sluice.testkit.ConformanceTests;
import dev.sluice.testsupport.TestDrivers;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;

/** The backend under core. */
class OpenClPoolTest {
  @BeforeEach
  void requireDriver() {
    TestDrivers.require(Pool.OPENCL);
  }

  /** The tests across modules add every other device and kind of memory. */
  @TestFactory
  Stream<DynamicTest> conforms() {
    return ConformanceTests.of(List.of(Pool.OPENCL.device(0)))
        .filter(test -> !test.getDisplayName().contains("/"));
  }

  @Test
  void twoDevicesAreOnePassApartOnlyIfTheCpuAddressesThem() {
    List<QueueDriver> drivers = Pocl.drivers();
    Device first = Driver.open(Pool.OPENCL, "pocl:0", drivers.get(0));
    Device second = Driver.open(Pool.OPENCL, "pocl:1", drivers.get(1));

    assertThat(first.routeTo(second).kind())
        .isEqualTo(Pocl.DISCRETE ? Route.Kind.STAGED : Route.Kind.DIRECT);
    assertThat(Pool.HOST.device(0).routeTo(first).kind()).isEqualTo(Route.Kind.DIRECT);
  }

  @Test
  void refusesASizePastTheLargestAllocationAndReservesNothing() {
    Device device = Pool.OPENCL.device(0);
    long reserved = device.stats().reservedBytes();

    assertThatThrownBy(() -> device.allocate(device.maxAllocationBytes() + 1))
        .isInstanceOf(OutOfPoolMemoryException.class)
        .hasMessageContaining(device.id());
    assertThat(device.stats().reservedBytes()).isLessThanOrEqualTo(reserved);
  }
}
