package dev.sluice.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;
import ai.djl.nn.SymbolBlock;
import ai.djl.pytorch.engine.PtNDArray;
import ai.djl.pytorch.engine.PtSymbolBlock;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;

/**
 * The parameters of the TorchScript modules in a block. The module holds each tensor too, so a new
 * array would not reach it: the values are copied into the tensor that is there.
 */
final class ScriptParameters {
  /** Each with its name in its module. */
  private final Map<Parameter, String> parameters = new HashMap<>();

  /** Finds them, and refuses a module that no assignment could change. */
  ScriptParameters(Block block) {
    collect(block);
  }

  private void collect(Block block) {
    if (block instanceof PtSymbolBlock module) {
      module.getHandle(); // Throws if it is closed.
      if (module.getDirectParameters().isEmpty()) {
        throw new UnsupportedOperationException(
            "the TorchScript module has no parameters; if it is frozen, its weights are constants, so save it without torch.jit.freeze");
      }
      module.getDirectParameters().forEach(each -> parameters.put(each.getValue(), each.getKey()));
    } else if (block instanceof SymbolBlock) {
      throw new UnsupportedOperationException(
          "a %s keeps its parameters in another engine".formatted(block.getClass().getName()));
    }
    block.getChildren().values().forEach(this::collect);
  }

  boolean contains(Parameter parameter) {
    return parameters.containsKey(parameter);
  }

  /**
   * Returns how a checkpoint's names for a parameter's module start, given the name of its tensor.
   * If that was renamed throughout, only its own layer is known.
   */
  String prefixOf(Parameter parameter, String tensor) {
    String own = parameters.get(parameter);
    return own != null && tensor.endsWith(own)
        ? tensor.substring(0, tensor.length() - own.length())
        : tensor.substring(0, tensor.lastIndexOf('.') + 1);
  }

  boolean isBf16(Parameter parameter) {
    return contains(parameter) && Libtorch.get().isBf16(handleOf(parameter.getArray()));
  }

  /** Returns whether a parameter is one of some others by another name, as tied weights are. */
  boolean isTiedTo(Parameter parameter, Collection<Parameter> others) {
    return contains(parameter)
        && others.stream()
            .filter(this::contains)
            .anyMatch(other -> isSame(parameter.getArray(), other.getArray()));
  }

  private static boolean isSame(NDArray one, NDArray other) {
    Libtorch torch = Libtorch.get();
    return one.getShape().equals(other.getShape())
        && torch.address(handleOf(one)) == torch.address(handleOf(other));
  }

  static void overwrite(Parameter parameter, NDArray values) {
    Libtorch.get()
        .copy(handleOf(values), handleOf(parameter.getArray()), values.getShape().getShape());
  }

  private static long handleOf(NDArray array) {
    return ((PtNDArray) array).getHandle();
  }
}
