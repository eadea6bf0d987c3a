package dev.sluice.examples;

import static dev.sluice.examples.TinyModel.LAYERS;
import static dev.sluice.examples.TinyModel.WIDTH;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.testsupport.TestDrivers;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DecoderTest {
  private static final Device HOST = Pool.HOST.device(0);
  private static final Device DISK = Pool.DISK.device(0);
  private static final int[] PROMPT = {3, 141, 59};
  private static final int TOKENS = 40;
  private static final long LAYER_BYTES = 3L * WIDTH * WIDTH * Float.BYTES;
  private static final long TOKEN_BYTES = 2L * LAYERS * WIDTH * Float.BYTES;

  @TempDir Path folder;

  @Test
  void decodesWithSomeLayersOnTheHost() throws IOException {
    decode(HOST, 3);
  }

  @Test
  void decodesWithSomeLayersInACudaDevicesSharedMemory() throws IOException {
    TestDrivers.require(Pool.CUDA);
    decode(Device.of("cuda:0/shared"), 2);
  }

  @Test
  void refusesLayersThatTheCpuCannotAddress() throws IOException {
    TestDrivers.require(Pool.CUDA);
    Device gpu = Pool.CUDA.device(0);
    Path file = new TinyModel().write(folder.resolve("tiny.gguf"));
    assertThatExceptionOfType(UnsupportedOperationException.class)
        .isThrownBy(() -> Decoder.generate(file, gpu, 1, PROMPT, 100, _ -> true))
        .withMessageContainingAll("'blk.0.attn_q.weight'", "cuda:0");
    assertThat(gpu.stats().liveBytes() + DISK.stats().mappedBytes()).isZero();
  }

  private void decode(Device device, int deviceLayers) throws IOException {
    assumeTrue(HOST.canReserve(), "the cache needs memory that grows in place");
    TinyModel model = new TinyModel();
    Path file = model.write(folder.resolve("tiny.gguf"));
    long fileBytes = Files.size(file);
    List<Integer> tokens = new ArrayList<>();
    List<Long> cacheBytes = new ArrayList<>();

    // Ten million tokens would take 21 GiB.
    Decoder.generate(
        file,
        device,
        deviceLayers,
        PROMPT,
        10_000_000,
        token -> {
          long placed =
              device.holders().stream()
                  .filter(holder -> holder.tag().startsWith("blk."))
                  .mapToLong(holder -> holder.bytes())
                  .sum();
          assertThat(placed).isEqualTo(deviceLayers * LAYER_BYTES);
          assertThat(DISK.stats().mappedBytes()).isEqualTo(fileBytes);
          cacheBytes.add(HOST.stats().liveBytes() - (device.equals(HOST) ? placed : 0));
          tokens.add(token);
          return tokens.size() < TOKENS;
        });

    assertThat(tokens).isEqualTo(model.decode(PROMPT, TOKENS));
    assertThat(tokens.stream().distinct()).as("a model that says something").hasSizeGreaterThan(5);
    assertThat(cacheBytes.stream().distinct())
        .containsExactly(16 * TOKEN_BYTES, 32 * TOKEN_BYTES, 48 * TOKEN_BYTES);
    assertThat(HOST.stats().liveBytes() + device.stats().liveBytes()).isZero();
    assertThat(DISK.stats().mappedBytes()).isZero();
  }
}
