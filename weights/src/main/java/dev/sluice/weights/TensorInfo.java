package dev.sluice.weights;

import java.nio.ByteOrder;
import java.util.Optional;

/** What is known of a tensor without reading it. Immutable. */
public sealed interface TensorInfo permits Tensor, StoredTensor {
  /** Returns the name, which is unique in its model. */
  String name();

  /** Returns the element type, under the name that its file gives it unless it was converted. */
  DType dtype();

  /** Returns a copy of the dimensions, outermost first. A scalar has none. */
  long[] shape();

  /**
   * Returns the size of the elements together, or 0 if they are {@link #whyUnreadable unreadable}.
   */
  long bytes();

  /**
   * Returns the order of the bytes in an element, which only a conversion changes. A NumPy
   * structure is big-endian if any of its fields is; its type's name says which.
   */
  ByteOrder byteOrder();

  /** Returns whether the first index varies fastest, as only NumPy files can have it. */
  boolean isFortranOrder();

  /**
   * Returns why this member of a model can be listed but not loaded, if so: it is an array of
   * Python objects, say, or of a type that Sluice does not know.
   */
  Optional<String> whyUnreadable();
}
