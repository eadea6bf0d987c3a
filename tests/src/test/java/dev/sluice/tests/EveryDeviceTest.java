package dev.sluice.tests;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.testkit.ConformanceTests;
import dev.sluice.testsupport.TestDrivers;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** The conformance suite on all devices of all pools at once, and so on every pair of them. */
@Tag("discrete")
@Tag("portable")
@ExtendWith(DriverComplaints.class)
class EveryDeviceTest {
  @TestFactory
  Stream<DynamicTest> conforms() {
    List<Pool> own = Mode.current().ownPools();
    return ConformanceTests.of(Mode.current().devices())
        .filter(
            test -> own.stream().anyMatch(pool -> test.getDisplayName().contains(pool.id() + ":")));
  }

  /** The suite runs on whatever is there, so this is the test that shows what was not. */
  @ParameterizedTest
  @MethodSource("pools")
  void takesPart(Pool pool) {
    TestDrivers.require(pool, pool == Pool.CUDA || pool == Pool.OPENCL ? 2 : 1);

    List<Device> devices = pool.devices();
    for (int i = 0; i < devices.size(); i++) {
      assertThat(devices.get(i).id()).isEqualTo(pool.id() + ":" + i);
      assertThat(Device.of(pool.id() + ":" + i)).isSameAs(devices.get(i));
    }
  }

  static List<Pool> pools() {
    return Mode.current().pools();
  }
}
