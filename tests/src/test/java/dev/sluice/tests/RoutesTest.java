package dev.sluice.tests;

import static dev.sluice.Route.Kind.DIRECT;
import static dev.sluice.Route.Kind.STAGED;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.params.provider.Arguments.argumentSet;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.MapOption;
import dev.sluice.Pool;
import dev.sluice.Route;
import dev.sluice.Transfer;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** The route that each pair of test drivers plans and takes. A real GPU's depend on the model. */
@Tag("discrete")
@Tag("portable")
@ExtendWith(DriverComplaints.class)
class RoutesTest {
  private static final int BYTES = 5 << 20;

  @TempDir Path folder;

  @ParameterizedTest
  @MethodSource("devices")
  void theCpuAddressesWhatTheModeAllows(Device device) {
    assertThat(device.isCpuAddressable()).as(device.id()).isEqualTo(!isHidden(device));
  }

  @ParameterizedTest
  @MethodSource("pairs")
  void aPairIsStagedOnlyIfNeitherEndReachesTheOther(Device from, Device to) {
    boolean peers = from.equals(to) || (from.pool() == Pool.CUDA && to.pool() == Pool.CUDA);
    Route.Kind expected = isHidden(from) && isHidden(to) && !peers ? STAGED : DIRECT;

    assertThat(from.routeTo(to).kind()).as("%s to %s", from.id(), to.id()).isEqualTo(expected);
    try (Buffer source = from.allocate(BYTES)) {
      assertTakes(expected, source, to);
    }
  }

  @ParameterizedTest
  @MethodSource("devices")
  void noDriverReadsAFileThatMayShrink(Device to) throws IOException {
    try (Buffer file = Buffer.map(file())) {
      assertTakes(isHidden(to) ? STAGED : DIRECT, file, to);
    }
  }

  @ParameterizedTest
  @MethodSource("devices")
  void aStableFileIsReadInPlaceButImportedOnlyIfWritable(Device to) throws IOException {
    try (Buffer file = Buffer.map(file(), MapOption.STABLE)) {
      assertTakes(to.pool() == Pool.VULKAN && isHidden(to) ? STAGED : DIRECT, file, to);
    }
    try (Buffer file = Buffer.map(file(), MapOption.STABLE, MapOption.PRIVATE)) {
      assertTakes(DIRECT, file, to);
    }
  }

  private static void assertTakes(Route.Kind expected, Buffer source, Device to) {
    try (Buffer target = to.allocate(source.size())) {
      source.copyTo(target); // CUDA stages the first use of host pages.
      Route planned = source.routeTo(target);
      Transfer transfer = source.copyToAsync(target);
      transfer.await();
      assertThat(List.of(planned, transfer.route()))
          .as("planned and taken from %s to %s", source.device().id(), to.id())
          .allMatch(route -> route.kind() == expected, expected.name());
    }
  }

  private Path file() throws IOException {
    return Files.write(folder.resolve("weights"), new byte[BYTES]);
  }

  private static boolean isHidden(Device device) {
    return switch (device.pool()) {
      case HOST, DISK -> false;
      case CUDA -> true;
      case OPENCL, VULKAN -> Mode.current() == Mode.DISCRETE;
    };
  }

  static Stream<Device> devices() {
    return Mode.current().devices().stream().filter(device -> device.type() == Device.Type.CPU);
  }

  static Stream<Arguments> pairs() {
    return devices()
        .flatMap(from -> devices().map(to -> argumentSet(from.id() + " -> " + to.id(), from, to)));
  }
}
