package dev.sluice.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.Route;
import dev.sluice.spi.Driver;
import dev.sluice.testkit.ConformanceTests;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.extension.ExtendWith;

@ExtendWith({Simulator.class, Discipline.class})
class CudaConformanceTest {
  @TestFactory
  Stream<DynamicTest> withPeerAccess() {
    assertThat(Pool.CUDA.device(0).routeTo(Pool.CUDA.device(1)).kind())
        .isEqualTo(Route.Kind.DIRECT);
    return ConformanceTests.of(
            Stream.of("host", "disk", "cuda:0", "cuda:1").map(Device::of).toList())
        .filter(test -> test.getDisplayName().contains("cuda:0"));
  }

  @TestFactory
  Stream<DynamicTest> queuesInARange() {
    return adopted("range", false);
  }

  @TestFactory
  Stream<DynamicTest> inChunks() {
    return adopted("chunks", true);
  }

  @TestFactory
  Stream<DynamicTest> inTheDriversPools() {
    return adopted("native", true);
  }

  private static Stream<DynamicTest> adopted(String allocator, boolean allCases) {
    Framework framework = new Framework(0, allocator);
    return Stream.concat(
            allCases ? ConformanceTests.of(List.of(framework.device)) : Stream.empty(),
            ConformanceTests.ofQueues(framework.device, framework::copy))
        .onClose(framework::close);
  }

  @TestFactory
  Stream<DynamicTest> withoutPeerAccess() {
    var drivers = new CudaBackend().open();
    Device first = Driver.open(Pool.CUDA, "lone-cuda:0", drivers.get(0));
    Device second = Driver.open(Pool.CUDA, "lone-cuda:1", drivers.get(1));
    // A device keeps the first answer that it gets about a peer.
    Simulator.withoutPeerAccess(
        () ->
            assertThat(List.of(first.routeTo(second), second.routeTo(first)))
                .extracting(Route::kind)
                .containsOnly(Route.Kind.STAGED));
    return ConformanceTests.of(List.of(first, second))
        .filter(test -> test.getDisplayName().contains(first.id()))
        .filter(test -> test.getDisplayName().contains(second.id()));
  }
}
