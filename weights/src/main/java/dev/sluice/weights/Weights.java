package dev.sluice.weights;

import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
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
  private final List<String> warnings;

  Weights(List<Tensor> loaded, List<String> warnings) {
    this.warnings = List.copyOf(warnings);
    loaded.sort(Names.ORDER);
    tensors = Collections.unmodifiableList(loaded);
    bytes = loaded.stream().mapToLong(tensor -> tensor.buffer().size()).sum();
  }

  /**
   * Takes over tensors of any pools: closing the result closes their buffers. {@linkplain
   * dev.sluice.Buffer#retain Retain} one to keep it. If this throws, the caller still owns them
   * all.
   *
   * @throws IllegalArgumentException if two have one name
   */
  public static Weights of(Collection<Tensor> tensors) {
    Weights weights = new Weights(new ArrayList<>(tensors), List.of());
    for (int i = 1; i < weights.tensors.size(); i++) {
      String name = weights.tensors.get(i).name();
      if (name.equals(weights.tensors.get(i - 1).name())) {
        throw new IllegalArgumentException("tensor '" + name + "' is there twice");
      }
    }
    return weights;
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

  /**
   * Opens a model, loads from it as {@link Model#load} does, and closes it. The {@link #warnings}
   * are also logged, to the {@link System.Logger} {@code dev.sluice}.
   */
  public static Weights load(Path model, LoadOptions options) throws IOException {
    try (Model open = Model.open(model)) {
      Weights weights = open.load(options);
      for (String warning : weights.warnings) {
        // Names come from files, and a log may be a terminal.
        String line = warning.replaceAll("[\\p{Cc}\\p{Cf}\\p{Zl}\\p{Zp}]", "?");
        System.getLogger("dev.sluice").log(System.Logger.Level.WARNING, line);
      }
      return weights;
    }
  }

  /** Returns the {@linkplain Model#warnings model's warnings}, and then those of the load. */
  public List<String> warnings() {
    return warnings;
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
