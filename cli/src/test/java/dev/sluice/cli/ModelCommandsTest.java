package dev.sluice.cli;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.cli.command.Devices;
import dev.sluice.weights.LoadOptions;
import dev.sluice.weights.Progress;
import dev.sluice.weights.Weights;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Path;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ModelCommandsTest {
  private static final Path MODELS = Run.ROOT.resolve("weights/src/test/resources/models");
  private static final String LLAMA = MODELS.resolve("safetensors/llama-bf16").toString();

  @TempDir Path folder;

  private static String load(String path, String... options) throws IOException {
    Run run =
        Run.of(
            Stream.concat(Stream.of("load", path, "--sha256", "--json"), Stream.of(options))
                .toArray(String[]::new));
    assertThat(run.status()).as(run.err()).isZero();
    return run.out().substring(run.out().indexOf("\"tensors\""));
  }

  @Test
  void inspectShowsMetadataOrderAndFit() throws IOException {
    String gguf = MODELS.resolve("gguf/big-endian.gguf").toString();
    assertThat(Run.of("inspect", gguf).out())
        .contains("general.architecture", "F32 big-endian", "gguf: 7 tensors")
        .containsPattern("host:0 .* yes");
    assertThat(Run.of("inspect", MODELS.resolve("npy/fortran.npy").toString()).out())
        .contains("[2, 6, 3] Fortran order");
    Device host = Pool.HOST.device(0);
    host.setLimit(0);
    try {
      assertThat(Run.of("inspect", LLAMA, "--json").out())
          .contains("\"format\":\"safetensors\"", "\"metadata\":{\"format\":\"pt\"}")
          .containsPattern("\"host:0\"[^}]*\"fits\":false,\"reason\":\"[^\"]* short")
          .containsPattern("\"disk:0\"[^}]*\"fits\":true");
    } finally {
      host.setLimit(Long.MAX_VALUE);
    }
  }

  @Test
  void rulesPickAndPlace() throws IOException {
    assertThat(
            load(
                Run.SAMPLE,
                "--to=host",
                "--only=^fc",
                "--place=1\\.bias=host",
                "--place=bias=disk"))
        .doesNotContain("head")
        .containsPattern("fc1.bias[^}]*host:0")
        .containsPattern("fc2.bias[^}]*disk:0")
        .containsPattern("fc2.weight[^}]*host:0");
  }

  @Test
  void slicesAreTheSameOnEveryDevice() throws IOException {
    String mapped = load(Run.SAMPLE, "--map", "--slice=1/2", "--along=fc1=0", "--along=weight=1");
    assertThat(mapped).contains("[48,64]", "[48]", "[32,48]", "[32]", "[10,16]", "[10]");
    for (Device device : Devices.all()) {
      assertThat(
              load(
                  Run.SAMPLE,
                  "--to",
                  device.id(),
                  "--slice=1/2",
                  "--along=fc1=0",
                  "--along=weight=1"))
          .isEqualTo(mapped);
    }
  }

  @Test
  void aLargeTensorReachesEveryDeviceThroughBoundedMemory() throws IOException {
    long bytes = 100L << 20;
    String header =
        "{\"t\":{\"dtype\":\"U8\",\"shape\":[%1$s],\"data_offsets\":[0,%1$s]}}".formatted(bytes);
    Path model = folder.resolve("m");
    try (RandomAccessFile file = new RandomAccessFile(model.toFile(), "rw")) {
      file.writeLong(Long.reverseBytes(header.length()));
      file.writeBytes(header);
      file.setLength(file.length() + bytes);
    }
    Device host = Pool.HOST.device(0);
    for (Device device : Devices.all()) {
      Progress bounded =
          (_, _) -> {
            assertThat(host.stats().liveBytes()).isLessThanOrEqualTo(device == host ? bytes : 0);
            assertThat(device.stats().stagingBytes()).isLessThanOrEqualTo(64L << 20);
          };
      try (Weights weights = Weights.load(model, LoadOptions.to(device).progress(bounded))) {
        assertThat(weights.bytes()).isEqualTo(bytes);
      }
      device.trim();
    }
  }

  @Test
  void whatEveryDeviceSavesLoadsTheSame() throws IOException {
    String saved = folder.resolve("saved").toString();
    for (Device device : Devices.all()) {
      String loaded =
          load(LLAMA, "--to", device.id(), "--spill", "--save", saved, "--shard-size=64K");
      assertThat(load(saved, "--map")).isEqualTo(loaded);
    }
    assertThat(Run.of("inspect", saved, "--json").out()).contains("{\"format\":\"pt\"}");
  }
}
