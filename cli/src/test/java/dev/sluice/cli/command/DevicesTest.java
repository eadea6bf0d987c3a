package dev.sluice.cli.command;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Device;
import dev.sluice.Pool;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.Locale;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class DevicesTest {
  /** Makes a device from a description such as {@code cuda:0:CPU}. */
  private static Device device(String description) {
    String[] parts = description.split(":", -1);
    return (Device)
        Proxy.newProxyInstance(
            Device.class.getClassLoader(),
            new Class<?>[] {Device.class},
            (_, method, _) ->
                switch (method.getName()) {
                  case "pool" -> Pool.valueOf(parts[0].toUpperCase(Locale.ROOT));
                  case "id" -> parts[0] + ":" + parts[1];
                  case "type" -> Device.Type.valueOf(parts[2]);
                  default -> throw new UnsupportedOperationException(method.getName());
                });
  }

  @ParameterizedTest
  @CsvSource({
    "host:0, disk:0:CPU opencl:0:CPU vulkan:0:CPU host:0:CPU",
    "cuda:0, host:0:CPU cuda:0:CPU cuda:1:CPU vulkan:0:CPU",
    "vulkan:0, host:0:CPU cuda:0:CPU vulkan:0:INTEGRATED_GPU",
    "vulkan:1, cuda:0:INTEGRATED_GPU vulkan:0:CPU vulkan:1:DISCRETE_GPU",
    "cuda:0, opencl:0:DISCRETE_GPU cuda:0:DISCRETE_GPU cuda:1:DISCRETE_GPU"
  })
  void picksTheBest(String best, String present) {
    assertThat(
            Devices.best(Arrays.stream(present.split(" ")).map(DevicesTest::device).toList()).id())
        .isEqualTo(best);
  }

  @ParameterizedTest
  @CsvSource({
    "host:0:CPU, host:0",
    "cuda:0:CPU, cuda:0*",
    "vulkan:0:CPU, vulkan:0*",
    "opencl:0:INTEGRATED_GPU, opencl:0"
  })
  void marksWhatCouldPassForAGpu(String description, String label) {
    assertThat(Devices.label(device(description))).isEqualTo(label);
  }
}
