package dev.sluice.djl;

import static ai.djl.ndarray.types.DataType.FLOAT32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.within;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.AbstractBlock;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.Blocks;
import ai.djl.nn.Parameter;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.convolutional.Conv2d;
import ai.djl.nn.core.Linear;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.nn.norm.LayerNorm;
import ai.djl.nn.recurrent.LSTM;
import ai.djl.nn.transformer.IdEmbedding;
import ai.djl.training.ParameterStore;
import ai.djl.util.PairList;
import dev.sluice.Pool;
import dev.sluice.weights.DType;
import dev.sluice.weights.Tensor;
import dev.sluice.weights.Weights;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Checkpoints from PyTorch, into DJL's blocks and into TorchScript modules. */
class AssignTest extends OnPyTorch {
  private static final Path FILES =
      Path.of(System.getProperty("project.root"), "integrations/djl/src/test/resources");

  @Test
  void aBf16CheckpointGivesPyTorchsOutputInDjlsBlocks() throws IOException {
    Block block =
        new SequentialBlock()
            .add(Conv2d.builder().setFilters(2).setKernelShape(new Shape(3, 3)).build())
            .add(BatchNorm.builder().build())
            .add(Activation.reluBlock())
            .add(Blocks.batchFlattenBlock())
            .add(
                new SequentialBlock()
                    .add(Linear.builder().setUnits(4).build())
                    .add(LayerNorm.builder().build()));
    try (Weights weights = Weights.load(FILES.resolve("sequential-bf16.safetensors"), HOST)) {
      assertThat(weights.get("4.0.weight").dtype()).isEqualTo(DType.BF16);
      NDArray input = DjlWeights.toList(manager, List.of(weights.get("input"))).head();
      DjlWeights.assign(manager, block, weights, DjlWeights.pyTorchNames(block), input.getShape());
      NDList output = block.forward(new ParameterStore(manager, false), new NDList(input), false);
      assertThat(output.head().toFloatArray())
          .containsExactly(read(weights.get("output").buffer()), within(1e-5f));
    }
  }

  @Test
  void namedChildrenKeepTheirNames() {
    Block block = new Named();
    assertThat(block.getParameters().keys().stream().map(DjlWeights.pyTorchNames(block)))
        .contains(
            "gamma",
            "embed_tokens.weight",
            "2nd.weight_ih_l0",
            "2nd.bias_hh_l1_reverse",
            "layers.0.bias",
            "layers.100.weight")
        .doesNotHaveDuplicates();
  }

  @ParameterizedTest
  @EnumSource(names = {"FLOAT16", "FLOAT32", "FLOAT64"})
  void aBlockKeepsItsType(DataType type) {
    for (DType stored : List.of(DType.BF16, DType.F16, DType.F32)) {
      Block block = Linear.builder().setUnits(1).optBias(false).build();
      block.initialize(manager, type, new Shape(1, 2));
      try (Weights weights = Weights.of(List.of(tensor("weight", stored, 1, 2)))) {
        DjlWeights.assign(manager, block, weights, key -> key);
      }
      NDArray weight = block.getParameters().valueAt(0).getArray();
      assertThat(weight.getDataType()).isEqualTo(type);
      assertThat(weight.toType(FLOAT32, true).toFloatArray()).containsExactly(1, 2);
    }
  }

  @Test
  void integersAreNotConverted() {
    Block block = Linear.builder().setUnits(1).optBias(false).build();
    block.initialize(manager, FLOAT32, new Shape(1, 2));
    try (Weights weights =
        Weights.of(List.of(Tensor.of("weight", DType.I32, floats(1, 2), 1, 2)))) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> DjlWeights.assign(manager, block, weights, key -> key))
          .withMessageContaining("is INT32[1, 2], not FLOAT32[1, 2]");
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aTorchScriptModuleGivesPyTorchsOutputWithNewWeights(boolean trains) throws Exception {
    NDList known = DjlWeights.load(manager, FILES.resolve("encoder-outputs.safetensors"));
    Path checkpoint = FILES.resolve("encoder-bf16.safetensors");
    long live = HOST.stats().liveBytes();
    try (Model model = script("encoder.pt", trains)) {
      for (int run = 0; run < 3; run++) { // Enough for PyTorch to optimize the graph.
        assertThat(Scripts.forward(model, known.get("input")).toFloatArray())
            .containsExactly(known.get("own_weights").toFloatArray(), within(1e-4f));
      }
      Block block = model.getBlock();
      try (Weights weights = Weights.load(checkpoint, Pool.HOST.device(0))) {
        DjlWeights.assign(model.getNDManager(), block, weights, DjlWeights.pyTorchNames(block));
      }
      assertThat(HOST.stats().liveBytes()).isEqualTo(live);
      refillPool(4096);
      assertThat(Scripts.forward(model, known.get("input")).toFloatArray())
          .containsExactly(known.get("bf16_weights_as_f32").toFloatArray(), within(1e-4f));
    }
  }

  @Test
  void tiedStridedBf16AndScalarParametersAreAssigned() throws Exception {
    try (Model model = script("awkward.pt", false);
        Weights weights = awkward()) {
      assign(model, weights);
      assertThat(Scripts.forward(model, manager.eye(3)).toFloatArray())
          .containsExactly(3, 6, 7, 10, 11, 14);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"running_mean", "layer.without.parameters.running_var"})
  void runningStatisticsThatWouldStayOldAreRefused(String name) throws Exception {
    try (Model model = script("awkward.pt", false);
        Weights weights = awkward(tensor(name, DType.F32, 2))) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> assign(model, weights))
          .withMessageContaining("tensor '%s' is for a buffer", name);
      assertUnchanged(model);
    }
  }

  @Test
  void theStatisticsOfAnotherModelInTheCheckpointAreIgnored() throws Exception {
    try (Model model = script("awkward.pt", false);
        Weights weights =
            Weights.of(
                List.of(
                    tensor("student.first", DType.F32, 3, 2),
                    tensor("student.narrow", DType.BF16, 2),
                    tensor("student.gamma", DType.F16),
                    tensor("teacher.running_mean", DType.F32, 2)))) {
      DjlWeights.assign(manager, model.getBlock(), weights, key -> "student." + key);
      assertThat(Scripts.forward(model, manager.eye(3)).toFloatArray())
          .containsExactly(3, 6, 7, 10, 11, 14);
    }
  }

  @Test
  void ofTwoTensorsForTiedParametersTheLastCountsAsInPyTorch() throws Exception {
    for (int run = 0; run < 10; run++) { // An order by hash codes would differ between runs.
      try (Model model = script("awkward.pt", false);
          Weights weights = awkward(Tensor.of("tied", DType.F32, floats(7, 7, 7, 7, 7, 7), 3, 2))) {
        assign(model, weights);
        assertThat(Scripts.forward(model, manager.eye(3)).toFloatArray())
            .containsExactly(15, 16, 15, 16, 15, 16);
      }
    }
  }

  @Test
  void aFailedConversionChangesNoParameter() throws Exception {
    try (Model model = script("awkward.pt", false);
        Weights weights = awkward()) {
      weights.get("gamma").buffer().close();
      assertThatIllegalStateException().isThrownBy(() -> assign(model, weights));
      assertUnchanged(model);
    }
  }

  @Test
  void aModuleThatIsClosedOrHasNoParametersIsRefused() throws Exception {
    try (Weights weights = awkward();
        Model frozen = Scripts.forking()) {
      assertThatExceptionOfType(UnsupportedOperationException.class)
          .isThrownBy(() -> assign(frozen, weights))
          .withMessageContaining("has no parameters");
      Block closed;
      try (Model model = script("awkward.pt", false)) {
        closed = model.getBlock();
      }
      assertThatIllegalStateException()
          .isThrownBy(() -> DjlWeights.assign(manager, closed, weights, key -> key));
    }
  }

  private void assign(Model model, Weights weights) {
    Block block = model.getBlock();
    DjlWeights.assign(manager, block, weights, DjlWeights.pyTorchNames(block));
  }

  private static void assertUnchanged(Model model) {
    assertThat(model.getBlock().getParameters().get("first").getArray().toFloatArray())
        .containsOnly(0);
  }

  private static Model script(String file, boolean trains) throws Exception {
    Model model = Model.newInstance(file, "PyTorch");
    model.load(FILES.resolve(file), null, Map.of("trainParam", String.valueOf(trains)));
    return model;
  }

  private static Weights awkward(Tensor... more) {
    List<Tensor> tensors = new ArrayList<>(List.of(more));
    tensors.add(tensor("first", DType.F32, 3, 2));
    tensors.add(tensor("narrow", DType.BF16, 2));
    tensors.add(tensor("gamma", DType.F16));
    return Weights.of(tensors);
  }

  /** Holds 1, 2, 3 and so on. */
  private static Tensor tensor(String name, DType type, long... shape) {
    float[] values = new float[(int) new Shape(shape).size()];
    for (int i = 0; i < values.length; i++) {
      values[i] = i + 1;
    }
    try (var buffer = floats(values)) {
      return Tensor.of(name, DType.F32, buffer, shape).copyAs(type, HOST);
    }
  }

  private static final class Named extends AbstractBlock {
    Named() {
      addParameter(Parameter.builder().setName("gamma").setType(Parameter.Type.GAMMA).build());
      addChildBlock(
          "embed_tokens",
          new IdEmbedding.Builder().setDictionarySize(4).setEmbeddingSize(2).build());
      addChildBlock(
          "2nd", LSTM.builder().setStateSize(2).setNumLayers(2).optBidirectional(true).build());
      SequentialBlock layers = addChildBlock("layers", new SequentialBlock());
      for (int i = 0; i <= 100; i++) {
        layers.add(Linear.builder().setUnits(1).build());
      }
    }

    @Override
    protected NDList forwardInternal(
        ParameterStore store, NDList inputs, boolean training, PairList<String, Object> options) {
      return inputs;
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
      return inputShapes;
    }
  }
}
