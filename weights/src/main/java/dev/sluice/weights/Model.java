package dev.sluice.weights;

import dev.sluice.Buffer;
import dev.sluice.OutOfPoolMemoryException;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.NoSuchElementException;
import org.jspecify.annotations.Nullable;

/**
 * A model's open files: every header is read and checked, and no tensor is. Whoever opens it closes
 * it. Thread-safe.
 *
 * <p>Formats are told apart by content. A model is one of these:
 *
 * <ul>
 *   <li>a safetensors, GGUF, .npy or .npz file, or any one part of a split GGUF;
 *   <li>a shard index, or a folder with one {@code *.safetensors.index.json}: exactly the tensors
 *       that the index lists, each from the shard that it names;
 *   <li>a folder without an index: all its {@code *.safetensors} files, or else its one GGUF model,
 *       or else all its {@code *.npy} and {@code *.npz} files.
 * </ul>
 *
 * <p>Where the files suggest that this is not the model that was meant, there are {@link
 * #warnings}. A member that {@linkplain TensorInfo#whyUnreadable cannot be read} is listed, and
 * stops only a load that includes it.
 *
 * <p>Only a deflated .npz member has its checksum verified, as it is loaded. All other bytes go
 * from the file to their device unseen.
 *
 * <p>The limits are 100,000,000 bytes for a header or an index (1 MiB for a .npy header), 1,000,000
 * tensors, 4,096 characters in a name, 64 dimensions, 64 levels of nesting, 65,536 metadata keys in
 * a file, and 16,777,216 items in a GGUF file's arrays or characters in a .npz file's types.
 */
public final class Model implements AutoCloseable {
  private final Path path;
  private final Catalog catalog;
  private final List<StoredTensor> inFileOrder;

  /** Sorted when first needed. Threads that race make equal lists. */
  private volatile @Nullable List<StoredTensor> byName;

  private Model(Path path, Catalog catalog, List<StoredTensor> inFileOrder) {
    this.path = path;
    this.catalog = catalog;
    this.inFileOrder = inFileOrder;
  }

  /**
   * Opens a model, which the caller must close. If this throws, nothing stays mapped.
   *
   * @throws ModelFileException if it is missing, damaged, ambiguous, past a limit or in another
   *     format
   */
  public static Model open(Path path) throws IOException {
    Catalog catalog = new Catalog();
    try {
      return new Model(path, catalog, catalog.open(path));
    } catch (UncheckedIOException e) {
      catalog.close();
      throw unreadable(path, e);
    } catch (Throwable failure) {
      catalog.close();
      throw failure;
    }
  }

  /** Returns {@code safetensors}, {@code gguf}, {@code npy} or {@code npz}. */
  public String format() {
    return catalog.format().name().toLowerCase(Locale.ROOT);
  }

  /** Returns the files that make up the model, its index included. */
  public List<Path> files() {
    return catalog.paths();
  }

  /**
   * Returns the signs that this is not all of the model that was meant, or more: a gap in numbered
   * files, say, or files that are left out. They quote names as the files spell them.
   */
  public List<String> warnings() {
    return catalog.warnings();
  }

  /** Returns the tensors, sorted by the code points of their names. */
  public List<TensorInfo> tensors() {
    return List.copyOf(byName());
  }

  private List<StoredTensor> byName() {
    List<StoredTensor> sorted = byName;
    if (sorted == null) {
      sorted = inFileOrder.stream().sorted(Names.ORDER).toList();
      byName = sorted;
    }
    return sorted;
  }

  /** Returns the sum of the tensors' sizes. */
  public long bytes() {
    return inFileOrder.stream().mapToLong(StoredTensor::bytes).sum();
  }

  /**
   * Reads the metadata, in file order. Safetensors has only strings. In GGUF an integer is a {@code
   * Long} (a {@code BigInteger} from 2^63), and the other values are {@code Float}, {@code Double},
   * {@code Boolean}, {@code String} and {@code List}.
   */
  public Map<String, Object> metadata() throws IOException {
    try {
      return Collections.unmodifiableMap(catalog.readMetadata());
    } catch (UncheckedIOException e) {
      throw unreadable(path, e);
    }
  }

  /** Reads the {@linkplain #metadata metadata}, for getters that check each value's type. */
  public Metadata typedMetadata() throws IOException {
    return new Metadata(path, metadata());
  }

  /**
   * Loads tensors, and returns when all have arrived. The caller must close the result, which may
   * outlive this model. If this throws, nothing stays allocated.
   *
   * @throws ModelFileException if a file has shrunk, or a tensor is unreadable or damaged
   * @throws OutOfPoolMemoryException if they do not fit; unless they may spill, before any is read
   * @throws InterruptedIOException if the thread is interrupted, which cancels the load and leaves
   *     the interrupt status set
   * @throws IllegalArgumentException if a tensor cannot be sliced as asked
   */
  public Weights load(LoadOptions options) throws IOException {
    List<String> warnings = new ArrayList<>(warnings());
    List<Tensor> tensors = Loader.load(inFileOrder, (LoadPlan) options, warnings::add);
    return new Weights(tensors, warnings);
  }

  /**
   * Loads one tensor into a buffer of its size in any pool, such as an adapter's slot, and returns
   * when it has arrived. The caller still owns the buffer, whose address does not change. If the
   * load fails part way, the buffer's contents are unspecified.
   *
   * @throws NoSuchElementException if there is no such tensor
   * @throws IllegalArgumentException if the buffer has another size or is read-only
   * @throws ModelFileException if the file has shrunk, or the tensor is unreadable or damaged
   * @throws InterruptedIOException as {@link #load} does
   */
  public void loadInto(String name, Buffer target) throws IOException {
    StoredTensor tensor = Names.get(name, byName());
    tensor.checkReadable("");
    if (target.size() != tensor.bytes()) {
      throw new IllegalArgumentException(
          "%s: tensor '%s' has %s bytes, but the buffer has %s; a larger buffer can be sliced"
              .formatted(tensor.file().path(), name, tensor.bytes(), target.size()));
    }
    Loader.loadInto(tensor, target);
  }

  /** Closes the files. Mapped and spillable tensors keep theirs. A second call does nothing. */
  @Override
  public void close() {
    catalog.close();
  }

  private static ModelFileException unreadable(Path path, UncheckedIOException e) {
    return new ModelFileException(path, "cannot be read: " + e.getMessage(), e);
  }
}
