package dev.sluice.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import dev.sluice.Pool;
import dev.sluice.weights.DType;
import dev.sluice.weights.LoadOptions;
import dev.sluice.weights.Tensor;
import dev.sluice.weights.TensorInfo;
import dev.sluice.weights.Weights;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;

/**
 * Weight files as DJL's arrays and parameters. Each tensor is shared or copied as in {@link
 * Djl#toArray}, a big-endian one is converted, and one of BF16, F8_E4M3 or F8_E5M2, which DJL
 * lacks, is widened to F32. The arrays outlive the {@link Weights}, which stay the caller's. A call
 * that fails leaves no array behind. Thread-safe, except that a block must not run while its
 * parameters are assigned.
 */
public final class DjlWeights {
  private DjlWeights() {}

  /** Loads a model into the host pool, as {@link #load(NDManager, Path, LoadOptions)} does. */
  public static NDList load(NDManager manager, Path model) throws IOException {
    return load(manager, model, LoadOptions.to(Pool.HOST.device(0)));
  }

  /**
   * Loads a model as named arrays, sorted by name, which the manager owns.
   *
   * @throws IllegalArgumentException if DJL lacks a tensor's type, before any tensor is read
   */
  public static NDList load(NDManager manager, Path model, LoadOptions options) throws IOException {
    Djl.checked(manager);
    LoadOptions checking =
        options.only(
            tensor -> {
              if (tensor.whyUnreadable().isEmpty()) {
                typeOf(tensor);
              }
              return true;
            });
    LoadOptions widening = checking.as(DType.F32, tensor -> ElementType.isWidened(tensor.dtype()));
    try (Weights weights = Weights.load(model, widening)) {
      return toList(manager, weights.tensors());
    }
  }

  /**
   * Returns tensors as named arrays, in the same order, which the manager owns.
   *
   * @throws IllegalArgumentException if DJL lacks a tensor's type
   */
  public static NDList toList(NDManager manager, List<Tensor> tensors) {
    Djl.checked(manager);
    tensors.forEach(DjlWeights::typeOf);
    NDList arrays = new NDList(tensors.size());
    try {
      tensors.forEach(tensor -> arrays.add(toArray(manager, tensor)));
      return arrays;
    } catch (RuntimeException | Error e) {
      arrays.close();
      throw e;
    }
  }

  /**
   * Makes tensors the parameters of a block: all of them, or none. Other tensors are ignored.
   *
   * <p>A block that is initialized keeps its arrays, their types and their managers, so its
   * predictors see the new values, and floating-point tensors are converted to those types. Any
   * other is initialized here, without drawing random values: its arrays take the types of the
   * tensors, and belong to {@code manager}.
   *
   * <p>A TorchScript module gets the values copied into its own tensors. DJL cannot reach its
   * buffers, so they stay as they are, and weights that hold its running statistics are refused.
   *
   * @param names gives the tensor's name for each key of {@link Block#getParameters}, as {@link
   *     #pyTorchNames} does
   * @param inputShapes as for {@link Block#initialize}; an initialized block needs none
   * @throws IllegalArgumentException if a parameter has no tensor, or one of another shape or of a
   *     type that does not convert; it names them
   * @throws UnsupportedOperationException if the block is, or holds, a frozen TorchScript module or
   *     another engine's
   */
  public static void assign(
      NDManager manager,
      Block block,
      Weights weights,
      UnaryOperator<String> names,
      Shape... inputShapes) {
    Djl.checked(manager);
    new Assignment(block, weights, names).run(manager, inputShapes);
  }

  /**
   * Returns, for {@link #assign}, the names that a block's parameters have in a checkpoint of the
   * same network in PyTorch: {@code 0.weight} for {@code 01Linear_weight}, and {@code 1.bias} for
   * {@code 02BatchNorm_beta}. A child that was added under a name keeps it, and so do the
   * parameters of a TorchScript module.
   */
  public static UnaryOperator<String> pyTorchNames(Block block) {
    Map<String, String> names = PyTorchNames.of(block);
    return key -> names.getOrDefault(key, key);
  }

  private static NDArray toArray(NDManager manager, Tensor tensor) {
    return toArray(manager, tensor, typeOf(tensor));
  }

  /** Takes the tensor's own type, or for a floating-point tensor any such type. */
  static NDArray toArray(NDManager manager, Tensor tensor, ElementType type) {
    if (type.stored.equals(tensor.dtype().standard())) {
      return unconverted(manager, tensor);
    }
    if (type == ElementType.F64) {
      try (NDArray narrow = toArray(manager, tensor)) {
        return narrow.toType(type.djl, true);
      }
    }
    Tensor converted = tensor.copyAs(type.stored, Pool.HOST.device(0));
    try (var _ = converted.buffer()) {
      return unconverted(manager, converted);
    }
  }

  private static NDArray unconverted(NDManager manager, Tensor tensor) {
    long[] shape = tensor.shape();
    boolean isTransposed = tensor.isFortranOrder() && shape.length > 1;
    long[] stored = isTransposed ? reversed(shape) : shape;
    NDArray array =
        Djl.toArray(manager, tensor.buffer(), tensor.byteOrder(), stored, typeOf(tensor));
    if (isTransposed) {
      try (NDArray rowMajor = array) {
        array = rowMajor.transpose();
      }
    }
    array.setName(tensor.name());
    return array;
  }

  private static long[] reversed(long[] shape) {
    return IntStream.rangeClosed(1, shape.length).mapToLong(i -> shape[shape.length - i]).toArray();
  }

  private static ElementType typeOf(TensorInfo tensor) {
    return ElementType.find(tensor.dtype())
        .orElseThrow(
            () ->
                new IllegalArgumentException(
                    "tensor '%s' %s"
                        .formatted(tensor.name(), ElementType.lacking(tensor.dtype()))));
  }
}
