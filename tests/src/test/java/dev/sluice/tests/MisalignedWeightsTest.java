package dev.sluice.tests;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.testsupport.TestDrivers;
import dev.sluice.weights.Weights;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** The tests of the weights module have only the host and the disk. */
@Tag("discrete")
@ExtendWith(DriverComplaints.class)
class MisalignedWeightsTest {
  private static final String HEADER =
      "{\"x\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,8]}}";
  private static final int DATA_START = 101;

  @ParameterizedTest
  @MethodSource("pools")
  void floatsAtAnOddByteArriveAndAreCounted(Pool pool, @TempDir Path folder) throws IOException {
    TestDrivers.require(pool);
    Device device = pool.device(0);
    byte[] header = (HEADER + " ".repeat(DATA_START - 8 - HEADER.length())).getBytes(US_ASCII);
    ByteBuffer bytes = ByteBuffer.allocate(DATA_START + 8).order(ByteOrder.LITTLE_ENDIAN);
    bytes.putLong(header.length).put(header).putFloat(1.5f).putFloat(-2);
    Path file = Files.write(folder.resolve("odd.safetensors"), bytes.array());
    long live = device.stats().liveBytes();

    try (Weights weights = Weights.load(file, device)) {
      float[] values = new float[2];
      weights.get("x").buffer().readArray(0, values);
      assertThat(values).containsExactly(1.5f, -2);
      assertThat(device.stats().liveBytes()).isEqualTo(live + 8);
    }
    assertThat(device.stats().liveBytes()).isEqualTo(live);
  }

  static List<Pool> pools() {
    return Mode.current().ownPools();
  }
}
