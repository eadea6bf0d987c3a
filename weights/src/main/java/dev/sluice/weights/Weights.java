package dev.sluice.weights;

import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.Optional;

/**
 * A model's tensors, each in a buffer of its own, which this owns until it is closed. Thread-safe.
 *
 * {@snippet :
 * try (Weights weights = Weights.load(Path.of("model.safetensors"), Pool.CUDA.device(0))) {
 *   Buffer embedding = weights.get("embed.weight").buffer();
 * }
 * }
 *
 * <p>{@link Model} says which files are read, and {@link LoadOptions} has the other ways to load.
 */
public final class Weights implements AutoCloseable {
  private final List<Tensor> tensors;
  private final long bytes;

  Weights(List<Tensor> loaded) {
    loaded.sort(Names.ORDER);
    tensors = Collections.unmodifiableList(loaded);
    bytes = loaded.stream().mapToLong(tensor -> tensor.buffer().size()).sum();
  }

  /**
   * Loads a model into a device, and returns when all of it has arrived. The caller must close the
   * result, which does not need the files any more. If this throws, nothing stays allocated or
   * mapped.
   *
   * @throws ModelFileException if the model is missing, damaged, or in another format
   * @throws OutOfPoolMemoryException if it does not fit, before any tensor is read
   */
  public static Weights load(Path model, Device device) throws IOException {
    return load(model, LoadOptions.to(device));
  }

  /** Opens a model, loads from it as {@link Model#load} does, and closes it. */
  public static Weights load(Path model, LoadOptions options) throws IOException {
    try (Model open = Model.open(model)) {
      return open.load(options);
    }
  }

  /** Returns all the tensors, sorted by the code points of their names. */
  public List<Tensor> tensors() {
    return tensors;
  }

  /**
   * Returns the tensor of that name.
   *
   * @throws NoSuchElementException if there is none
   */
  public Tensor get(String name) {
    return Names.get(name, tensors);
  }

  /** Returns the tensor of that name, if there is one. */
  public Optional<Tensor> find(String name) {
    int index = Names.indexOf(name, tensors);
    return index < 0 ? Optional.empty() : Optional.of(tensors.get(index));
  }

  /**
   * Leases every tensor that is mapped or otherwise {@linkplain Device#isCpuAddressable
   * addressable}, for all threads. The caller must close the result, which may outlive these
   * weights.
   *
   * @throws IllegalStateException if one of those tensors has been closed
   */
  public LeasedWeights lease() {
    return new LeasedWeights(tensors);
  }

  /** Returns the sum of the tensors' sizes. */
  public long bytes() {
    return bytes;
  }

  /** Closes every tensor's buffer. A second call does nothing. */
  @Override
  public void close() {
    tensors.forEach(tensor -> tensor.buffer().close());
  }
}
