package dev.sluice.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import dev.sluice.Buffer;
import dev.sluice.weights.Weights;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.logging.Level;
import java.util.logging.Logger;
import org.assertj.core.data.Offset;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The real PyTorch, with symbols hidden as other builds lack them. */
class MissingSymbolsTest extends OnPyTorch {
  private static final String C_FUNCTION = "aoti_torch_get_strides";
  private static final Path FILES =
      Path.of(System.getProperty("project.root"), "integrations/djl/src/test/resources");

  private final Logger log = Logger.getLogger("dev.sluice.djl");
  private final List<String> warnings = new ArrayList<>();

  @BeforeEach
  void collectWarnings() {
    log.setFilter(
        entry -> {
          assertThat(entry.getLevel()).isEqualTo(Level.WARNING);
          warnings.add(entry.getMessage());
          return false;
        });
  }

  @AfterEach
  void restore() {
    log.setFilter(null);
    Libtorch.hide(_ -> false);
  }

  @ParameterizedTest
  @ValueSource(strings = {Libtorch.FROM_DLPACK, C_FUNCTION})
  void arraysAreCopiesAndOneWarningSaysSo(String symbol) {
    Libtorch.hide(symbol::equals);
    NDArray array;
    try (Buffer buffer = floats(1, 2, 3, 4, 5, 6)) {
      array = Djl.toArray(manager, buffer, new Shape(2, 3), DataType.FLOAT32);
      buffer.fill((byte) 0);
    }
    assertThat(HOST.stats().liveBytes()).isZero();
    refillPool(24);
    assertThat(array.getManager()).isSameAs(manager);
    assertThat(array.toFloatArray()).containsExactly(1, 2, 3, 4, 5, 6);
    try (Buffer back = Djl.toBuffer(array.transpose());
        Buffer none = Djl.toBuffer(manager.create(new Shape(0)))) {
      assertThat(read(back)).containsExactly(1, 4, 2, 5, 3, 6);
      assertThat(none.size()).isZero();
    }
    manager.close();
    assertThat(array.isReleased()).isTrue();
    assertThatIllegalStateException().isThrownBy(() -> Djl.toBuffer(array));
    assertThat(warnings).singleElement().asString().contains(symbol, "cop");
  }

  @Test
  void aCappedManagerGetsNoArray() {
    Libtorch.hide(Libtorch.FROM_DLPACK::equals);
    try (Buffer buffer = floats(1);
        NDManager capped = manager.newSubManager()) {
      capped.cap();
      assertThatIllegalStateException()
          .isThrownBy(() -> Djl.toArray(capped, buffer, new Shape(1), DataType.FLOAT32));
      assertThat(capped.getManagedArrays()).isEmpty();
    }
  }

  @Test
  void aTorchScriptModuleNeedsOnlyTheCInterface() throws Exception {
    Libtorch.hide(C_FUNCTION::equals);
    NDList known = DjlWeights.load(manager, FILES.resolve("encoder-outputs.safetensors"));
    try (Model model = Scripts.encoder();
        Weights weights = Weights.load(FILES.resolve("encoder-bf16.safetensors"), HOST)) {
      Block block = model.getBlock();
      Runnable assign =
          () -> DjlWeights.assign(manager, block, weights, DjlWeights.pyTorchNames(block));
      assertThatThrownBy(assign::run)
          .isInstanceOf(UnsupportedOperationException.class)
          .hasMessageContaining(C_FUNCTION);
      assertOutput(model, known, "own_weights");

      Libtorch.hide(Libtorch.FROM_DLPACK::equals);
      assign.run();
      assertOutput(model, known, "bf16_weights_as_f32");
    }
  }

  private static void assertOutput(Model model, NDList known, String name) {
    assertThat(Scripts.forward(model, known.get("input")).toFloatArray())
        .containsExactly(known.get(name).toFloatArray(), Offset.offset(1e-4f));
  }
}
