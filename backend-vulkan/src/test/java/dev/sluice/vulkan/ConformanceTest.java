package dev.sluice.vulkan;

import dev.sluice.Pool;
import dev.sluice.testkit.ConformanceTests;
import dev.sluice.testsupport.TestDrivers;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.extension.ExtendWith;

@ExtendWith(Lavapipe.class)
class ConformanceTest {
  @TestFactory
  Stream<DynamicTest> hostDiskAndTwoDevices() {
    TestDrivers.require(Pool.VULKAN, 2);
    return ConformanceTests.of(
            List.of(
                Pool.HOST.device(0),
                Pool.DISK.device(0),
                Pool.VULKAN.device(0),
                Pool.VULKAN.device(1)))
        .filter(test -> test.getDisplayName().contains("vulkan:0"));
  }
}
