package dev.sluice.benchmarks.loading;

import static dev.sluice.internal.Sizes.MIB;
import static java.nio.charset.StandardCharsets.UTF_8;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.weights.DType;
import dev.sluice.weights.LoadOptions;
import dev.sluice.weights.Tensor;
import dev.sluice.weights.Weights;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.StringJoiner;
import java.util.TreeMap;

/** A generated safetensors file, shaped as a Llama model. Closing deletes it. */
record Model(Path file, int tensors, long bytes) implements AutoCloseable {
  // The layers of a model of 1.1 billion parameters.
  private static final int WIDTH = 2048;
  private static final int KEY_WIDTH = 256;
  private static final int MLP_WIDTH = 5632;
  private static final Map<String, List<Integer>> LAYER =
      Map.of(
          "input_layernorm", List.of(WIDTH),
          "post_attention_layernorm", List.of(WIDTH),
          "self_attn.q_proj", List.of(WIDTH, WIDTH),
          "self_attn.k_proj", List.of(KEY_WIDTH, WIDTH),
          "self_attn.v_proj", List.of(KEY_WIDTH, WIDTH),
          "self_attn.o_proj", List.of(WIDTH, WIDTH),
          "mlp.gate_proj", List.of(MLP_WIDTH, WIDTH),
          "mlp.up_proj", List.of(MLP_WIDTH, WIDTH),
          "mlp.down_proj", List.of(WIDTH, MLP_WIDTH));

  /** The data is this, over and over. */
  private static final byte[] NOISE = new byte[(int) MIB];

  static {
    new SplittableRandom(1).nextBytes(NOISE);
  }

  /** Writes a model of about that size through to the disk. */
  static Model generate(Path folder, long bytes) throws IOException {
    return generate(folder, bytes, DType.F16); // NumPy has no BF16.
  }

  /** Likewise in some type, with the shapes that would have that size in F16. */
  static Model generate(Path folder, long bytes, DType type) throws IOException {
    Map<String, List<Integer>> shapes = shapes(bytes);
    StringJoiner json = new StringJoiner(",", "{", "}");
    long end = 0;
    for (var tensor : shapes.entrySet()) {
      long start = end;
      end += size(tensor.getValue()) / Short.BYTES * type.blockBytes();
      json.add(
          "\"%s\":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[%s,%s]}"
              .formatted(tensor.getKey(), type, tensor.getValue(), start, end));
    }
    byte[] header = (json + " ".repeat(-json.length() & 7)).getBytes(UTF_8);
    Path file = Files.createTempFile(folder, "model", ".safetensors");
    file.toFile().deleteOnExit();
    try (FileOutputStream out = new FileOutputStream(file.toFile())) {
      out.write(
          ByteBuffer.allocate(Long.BYTES)
              .order(ByteOrder.LITTLE_ENDIAN)
              .putLong(header.length)
              .array());
      out.write(header);
      for (long left = end; left > 0; left -= NOISE.length) {
        out.write(NOISE, 0, (int) Math.min(left, NOISE.length));
      }
      out.getFD().sync(); // Or the kernel would write it back during the measurement.
    }
    return new Model(file, shapes.size(), end);
  }

  /** Layers take up to nine tenths, and the vocabulary takes the rest. */
  private static Map<String, List<Integer>> shapes(long bytes) {
    long layerBytes = LAYER.values().stream().mapToLong(Model::size).sum();
    long layers = bytes / 10 * 9 / layerBytes;
    long wordBytes = size(List.of(2, WIDTH));
    int vocabulary = Math.clamp((bytes - layers * layerBytes) / wordBytes, 1, Integer.MAX_VALUE);
    Map<String, List<Integer>> shapes = new TreeMap<>();
    shapes.put("model.embed_tokens.weight", List.of(vocabulary, WIDTH));
    shapes.put("model.norm.weight", List.of(WIDTH));
    shapes.put("lm_head.weight", List.of(vocabulary, WIDTH));
    for (long i = 0; i < layers; i++) {
      String layer = "model.layers." + i + ".";
      LAYER.forEach((name, shape) -> shapes.put(layer + name + ".weight", shape));
    }
    return shapes;
  }

  private static long size(List<Integer> shape) {
    return shape.stream().mapToLong(size -> size).reduce(Short.BYTES, Math::multiplyExact);
  }

  /** Returns the nanoseconds that Sluice takes to load a generated file into fresh memory. */
  static long timeLoad(Path file, Device device) throws IOException {
    return timeLoad(file, device, () -> {});
  }

  /** Likewise, with a look at the pools before anything is given back. */
  static long timeLoad(Path file, Device device, Runnable whenLoaded) throws IOException {
    return time(file, device, false, whenLoaded);
  }

  /** Likewise for a BF16 file that is loaded as F32. */
  static long timeWidening(Path file, Device device) throws IOException {
    return time(file, device, true, () -> {});
  }

  private static long time(Path file, Device device, boolean widens, Runnable whenLoaded)
      throws IOException {
    LoadOptions options = LoadOptions.to(device);
    requireEmpty(device);
    long start = System.nanoTime();
    try (Weights weights = Weights.load(file, widens ? options.as(DType.F32) : options)) {
      long nanos = System.nanoTime() - start;
      whenLoaded.run();
      check(weights, widens ? 2 : 1);
      return nanos;
    } finally {
      device.trim();
    }
  }

  static void requireEmpty(Device device) {
    if (device.stats().reservedBytes() != 0) {
      throw new IllegalStateException(device.id() + " has kept memory, so it would not be fresh");
    }
  }

  /** Widening BF16 keeps each element's last byte. */
  private static void check(Weights weights, int growth) {
    long end = 0;
    byte[] last = {0};
    for (Tensor tensor : weights.tensors()) {
      Buffer buffer = tensor.buffer();
      end += buffer.size() / growth;
      buffer.readArray(buffer.size() - 1, last);
      if (last[0] != NOISE[(int) ((end - 1) % NOISE.length)]) {
        throw new IllegalStateException("the end of " + tensor.name() + " did not arrive");
      }
    }
  }

  @Override
  public void close() throws IOException {
    Files.delete(file);
  }
}
