package dev.sluice.djl;

import static ai.djl.ndarray.types.DataType.FLOAT32;
import static java.nio.charset.StandardCharsets.US_ASCII;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;
import ai.djl.nn.core.Linear;
import ai.djl.training.ParameterStore;
import dev.sluice.Buffer;
import dev.sluice.MapOption;
import dev.sluice.weights.DType;
import dev.sluice.weights.LoadOptions;
import dev.sluice.weights.Safetensors;
import dev.sluice.weights.Tensor;
import dev.sluice.weights.Weights;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DjlWeightsTest extends OnPyTorch {
  private static final Path SAMPLE =
      Path.of(System.getProperty("project.root"), "samples/tiny-mlp.safetensors");
  private static final Shape INPUT = new Shape(1, 2);

  @TempDir Path folder;

  @Test
  void theExampleGivesTheOutputsOfDjlsOwnLoading() throws Exception {
    manager.getEngine().setRandomSeed(1);
    Block original = DigitsExample.network();
    original.initialize(manager, FLOAT32, DigitsExample.IMAGE);
    var names = DjlWeights.pyTorchNames(original);
    NDList parameters = new NDList();
    original
        .getParameters()
        .forEach(
            entry -> {
              // None keeps its default, so one that was not assigned would show.
              NDArray initial = entry.getValue().getArray();
              parameters.add(initial.add(manager.randomUniform(0, 0.01f, initial.getShape())));
              parameters.getLast().setName(names.apply(entry.getKey()));
            });
    Path file = folder.resolve("digits.safetensors");
    try (var out = Files.newOutputStream(file)) {
      parameters.encode(out, NDList.Encoding.SAFETENSORS);
    }
    NDList decoded = NDList.decode(manager, Files.readAllBytes(file));
    Block reference = DigitsExample.network();
    reference
        .getParameters()
        .forEach(each -> each.getValue().setArray(decoded.get(names.apply(each.getKey()))));
    NDArray image = manager.randomUniform(0, 1, DigitsExample.IMAGE);

    float[] expected = forward(reference, image);
    assertThat(expected).hasSize(10).doesNotHaveDuplicates();
    assertThat(DigitsExample.classify(file, image.toFloatArray())).containsExactly(expected);
  }

  @Test
  void aListHasNamesTypesAndShapes() throws IOException {
    LoadOptions options = LoadOptions.to(HOST).only(tensor -> tensor.name().startsWith("fc"));
    NDList arrays = DjlWeights.load(manager, SAMPLE, options);
    assertThat(arrays.stream().map(NDArray::getName))
        .containsExactly("fc1.bias", "fc1.weight", "fc2.bias", "fc2.weight");
    assertThat(arrays.get("fc2.weight").getDataType()).isEqualTo(DataType.FLOAT16);
    assertThat(arrays.get("fc2.weight").getShape()).isEqualTo(new Shape(32, 96));
    assertThat(HOST.stats().liveBytes()).isEqualTo(31_168);
  }

  @Test
  void aListSharesItsTensors() throws IOException {
    try (Weights weights = Weights.load(linear(), HOST)) {
      DjlWeights.toList(manager, weights.tensors()).get("weight").muli(2);
      assertThat(read(weights.get("weight").buffer())).containsExactly(2, 4);
    }
  }

  @Test
  void bf16IsWidened() throws IOException {
    NDArray loaded = DjlWeights.load(manager, SAMPLE).get("head.bias");
    NDArray mapped = DjlWeights.load(manager, SAMPLE, LoadOptions.mapped()).get("head.bias");
    try (Weights weights = Weights.load(SAMPLE, HOST)) {
      Tensor bias = weights.get("head.bias");
      short[] bits = new short[10];
      bias.buffer().readArray(0, bits);
      float[] expected = new float[bits.length];
      for (int i = 0; i < bits.length; i++) {
        expected[i] = Float.intBitsToFloat(bits[i] << 16);
      }
      for (NDArray array :
          List.of(loaded, mapped, DjlWeights.toList(manager, List.of(bias)).head())) {
        assertThat(array.toDevice(manager.getDevice(), true).toFloatArray())
            .containsExactly(expected);
      }
    }
    LoadOptions narrowing = LoadOptions.to(HOST).as(DType.BF16);
    assertThat(DjlWeights.load(manager, SAMPLE, narrowing).stream().map(NDArray::getDataType))
        .containsOnly(FLOAT32);
  }

  @Test
  void aTypeThatDjlLacksIsNamed() throws IOException {
    Path file = folder.resolve("shorts.safetensors");
    try (Buffer buffer = floats(0)) {
      Safetensors.save(file, List.of(Tensor.of("ids", DType.I16, buffer, 2)), Map.of());
    }
    assertThatIllegalArgumentException()
        .isThrownBy(() -> DjlWeights.load(manager, file))
        .withMessageContaining("tensor 'ids' has the type I16");
    assertThat(manager.getManagedArrays()).isEmpty();
  }

  @Test
  void aListThatFailsHalfWayLeavesNoArray() throws IOException {
    try (Weights weights = Weights.load(linear(), HOST)) {
      weights.get("weight").buffer().close();
      assertThatIllegalStateException()
          .isThrownBy(() -> DjlWeights.toList(manager, weights.tensors()));
    }
    assertThat(HOST.stats().liveBytes()).isZero();
  }

  @Test
  void bigEndianFortranArraysAreConverted() throws IOException {
    String header = "{'descr': '>f4', 'fortran_order': True, 'shape': (2, 3), }";
    ByteBuffer npy = ByteBuffer.allocate(128 + 24).order(ByteOrder.LITTLE_ENDIAN);
    npy.put((byte) 0x93).put("NUMPY".getBytes(US_ASCII)).put(new byte[] {1, 0});
    npy.putShort((short) 118).put("%-117s\n".formatted(header).getBytes(US_ASCII));
    npy.order(ByteOrder.BIG_ENDIAN).asFloatBuffer().put(new float[] {1, 4, 2, 5, 3, 6});
    Path file = Files.write(folder.resolve("matrix.npy"), npy.array());
    NDArray matrix = DjlWeights.load(manager, file).get("matrix");
    assertThat(matrix.getShape()).isEqualTo(new Shape(2, 3));
    assertThat(matrix.toFloatArray()).containsExactly(1, 2, 3, 4, 5, 6);
  }

  @Test
  void anInPlaceOperationOnMappedWeightsLeavesTheFileAlone() throws IOException {
    Path file = linear();
    byte[] before = Files.readAllBytes(file);
    NDList shared = DjlWeights.load(manager, file, LoadOptions.mapped(MapOption.PRIVATE));
    assertThat(HOST.stats().liveBytes()).isZero();
    NDList copied = DjlWeights.load(manager, file, LoadOptions.mapped());
    for (NDList arrays : List.of(shared, copied)) {
      assertThat(arrays.get("weight").muli(2).toFloatArray()).containsExactly(2, 4);
    }
    assertThat(file).hasBinaryContent(before);
  }

  @Test
  void aTensorPast2GibIsMapped() throws IOException {
    long rows = 3 << 18;
    long bytes = rows * 1024 * Float.BYTES;
    String json =
        "{\"big\":{\"dtype\":\"F32\",\"shape\":[%s,1024],\"data_offsets\":[0,%s]}}"
            .formatted(rows, bytes);
    Path file = folder.resolve("sparse.safetensors");
    try (RandomAccessFile out = new RandomAccessFile(file.toFile(), "rw")) {
      out.writeLong(Long.reverseBytes(120));
      out.writeBytes("%-120s".formatted(json));
      out.seek(128 + bytes - Float.BYTES);
      out.writeInt(Integer.reverseBytes(Float.floatToIntBits(42)));
    }
    NDArray big = DjlWeights.load(manager, file, LoadOptions.mapped(MapOption.PRIVATE)).get("big");
    assertThat(big.get(rows - 1).addi(1).sum().getFloat()).isEqualTo(42 + 1024);
  }

  @Test
  void anInitializedBlockKeepsItsArraysAndTheirGradients() throws IOException {
    Block block = Linear.builder().setUnits(1).build();
    block.initialize(manager, FLOAT32, INPUT);
    NDArray weight = block.getParameters().get("weight").getArray();
    try (Weights weights = Weights.load(linear(), HOST)) {
      DjlWeights.assign(manager, block, weights, key -> key);
    }
    assertThat(HOST.stats().liveBytes()).isEqualTo(12);
    assertThat(weight.toFloatArray()).containsExactly(1, 2);
    try (var collector = manager.getEngine().newGradientCollector()) {
      collector.backward(weight.mul(3).sum());
    }
    assertThat(weight.getGradient().toFloatArray()).containsExactly(3, 3);
    assertThat(forward(block, manager.ones(INPUT))).containsExactly(13);
  }

  @Test
  void everyParameterThatDoesNotFitIsNamedAndNoneChanges() throws IOException {
    Block block = Linear.builder().setUnits(96).build();
    block.initialize(manager, FLOAT32, INPUT);
    try (Weights weights = Weights.load(SAMPLE, HOST)) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> DjlWeights.assign(manager, block, weights, key -> "fc1." + key))
          .withMessageContaining(
              "parameter 'weight': tensor 'fc1.weight' is FLOAT32[96, 64], not FLOAT32[96, 2]");
      Map<String, String> names = Map.of("weight", "head.weight", "bias", "absent");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> DjlWeights.assign(manager, block, weights, names::get))
          .withMessageContaining("parameter 'weight': tensor 'head.weight' is BF16[10, 32], not")
          .withMessageContaining("parameter 'bias': there is no tensor 'absent'");
    }
    assertThat(block.getParameters().get("bias").getArray().toFloatArray()).containsOnly(0);
  }

  @Test
  void aBlockThatWasRefusedIsStillNotInitialized() throws IOException {
    Block block = Linear.builder().setUnits(1).build();
    Parameter bias = block.getParameters().get("bias");
    var initializer = bias.getInitializer();
    try (Weights weights = Weights.load(linear(), HOST)) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> DjlWeights.assign(manager, block, weights, key -> key))
          .withMessageContaining("give the shapes of its inputs");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> DjlWeights.assign(manager, block, weights, key -> key, new Shape(1, 3)))
          .withMessageContaining("not FLOAT32[1, 3]");
      assertThat(bias.isInitialized()).isFalse();
      assertThat(bias.getInitializer()).isSameAs(initializer);
      DjlWeights.assign(manager, block, weights, key -> key, INPUT);
    }
    assertThat(forward(block, manager.ones(INPUT))).containsExactly(13);
  }

  private float[] forward(Block block, NDArray input) {
    ParameterStore store = new ParameterStore(manager, false);
    return block.forward(store, new NDList(input), false).singletonOrThrow().toFloatArray();
  }

  private Path linear() throws IOException {
    Path file = folder.resolve("linear.safetensors");
    try (Buffer weight = floats(1, 2);
        Buffer bias = floats(10)) {
      Safetensors.save(
          file,
          List.of(
              Tensor.of("weight", DType.F32, weight, 1, 2), Tensor.of("bias", DType.F32, bias, 1)),
          Map.of());
    }
    return file;
  }
}
