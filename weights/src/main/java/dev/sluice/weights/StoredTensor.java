package dev.sluice.weights;

import java.io.UncheckedIOException;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Comparator;
import java.util.Optional;

/**
 * A tensor as it lies in a file, whatever the format. Its range has been checked against the file.
 *
 * @param offset where the bytes start in the file, or in the inflated member that holds them
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared, and boxing would double its size.
record StoredTensor(
    ModelFile file,
    String name,
    DType dtype,
    long[] dimensions,
    long offset,
    long bytes,
    Layout layout)
    implements TensorInfo {
  static final Comparator<StoredTensor> FILE_ORDER =
      (a, b) ->
          a.offset == b.offset ? Long.compare(a.bytes, b.bytes) : Long.compare(a.offset, b.offset);

  /** Returns the size of a tensor that a header describes, or refuses the header. */
  static long sizeOf(ModelFile file, String name, DType dtype, long[] shape)
      throws ModelFileException {
    try {
      return dtype.bytesOf(shape);
    } catch (IllegalArgumentException e) {
      throw file.problem(name, String.valueOf(e.getMessage()));
    }
  }

  /** Returns a member that is listed, has no size, and refuses to load. */
  static StoredTensor unreadable(
      ModelFile file, String name, String type, long[] shape, long offset, Layout why) {
    return new StoredTensor(file, name, new DType(type, 1, 0), shape, offset, 0, why);
  }

  long end() {
    return offset + bytes;
  }

  @Override
  public long[] shape() {
    return dimensions.clone();
  }

  @Override
  public ByteOrder byteOrder() {
    return layout.order();
  }

  @Override
  public boolean isFortranOrder() {
    return layout.isFortran();
  }

  @Override
  public Optional<String> whyUnreadable() {
    return Optional.ofNullable(layout.obstacle()).map(why -> "tensor '" + name + "' " + why);
  }

  /** Refuses a tensor that is only listed, with some advice. */
  void checkReadable(String advice) throws ModelFileException {
    if (layout.obstacle() != null) {
      throw file.problem(name, layout.obstacle() + advice);
    }
  }

  /** Returns this tensor in another handle on its file. */
  StoredTensor in(ModelFile reopened) {
    return new StoredTensor(reopened, name, dtype, dimensions, offset, bytes, layout);
  }

  /** Returns this tensor in a type that it converts to, and little-endian. */
  StoredTensor as(DType type) {
    boolean isSame = dtype.standard().equals(type) && byteOrder() == ByteOrder.LITTLE_ENDIAN;
    long size = bytes / dtype.blockBytes() * type.blockBytes();
    return new StoredTensor(
        file, name, type, dimensions, offset, size, isSame ? layout : Layout.convertedFrom(this));
  }

  /** Returns one of several equal parts along a dimension. */
  StoredTensor slice(int dimension, int rank, int ranks) {
    if (dimension < 0 || dimension >= dimensions.length) {
      throw unsliceable(dimension, ranks, "it has no such dimension");
    }
    if (dimensions[dimension] % ranks != 0) {
      throw unsliceable(dimension, ranks, dimensions[dimension] + " does not divide evenly");
    }
    long[] shape = shape();
    shape[dimension] /= ranks;
    if (bytes == 0 || ranks == 1) {
      return new StoredTensor(file, name, dtype, shape, offset, bytes, layout);
    }
    long rowElements = 1;
    for (int i = 0; i < shape.length; i++) {
      if (isFortranOrder() ? i <= dimension : i >= dimension) {
        rowElements *= shape[i];
      }
    }
    if (rowElements % dtype.blockElements() != 0) {
      throw unsliceable(
          dimension, ranks, "that would cut a block of " + dtype.blockElements() + " elements");
    }
    long rowBytes = rowElements / dtype.blockElements() * dtype.blockBytes();
    long stride = rowBytes * ranks;
    Layout rows = stride == bytes ? layout : layout.inRows(rowBytes, stride);
    return new StoredTensor(
        file, name, dtype, shape, offset + rank * rowBytes, bytes / ranks, rows);
  }

  ModelFileException failure(UncheckedIOException e) {
    return new ModelFileException(
        file.path(), "tensor '" + name + "' cannot be read: " + e.getMessage(), e);
  }

  private IllegalArgumentException unsliceable(int dimension, int ranks, String reason) {
    return new IllegalArgumentException(
        "%s: cannot cut tensor '%s' %s%s into %s parts along dimension %s: %s"
            .formatted(
                file.path(), name, dtype, Arrays.toString(dimensions), ranks, dimension, reason));
  }

  @Override
  public String toString() {
    return name + " " + dtype + Arrays.toString(dimensions);
  }
}
