package dev.sluice.weights;

import static java.util.Objects.requireNonNull;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Optional;

/**
 * A buffer with a name, a type and a shape. It does not own the buffer: whoever loaded or allocated
 * that closes it. Immutable.
 */
public final class Tensor implements TensorInfo {
  private final String name;
  private final DType dtype;
  private final long[] shape;
  private final ByteOrder order;
  private final boolean isFortran;
  private final Buffer buffer;

  Tensor(StoredTensor stored, Buffer buffer) {
    this(
        stored.name(),
        stored.dtype(),
        stored.dimensions(),
        stored.byteOrder(),
        stored.isFortranOrder(),
        buffer);
  }

  private Tensor(
      String name, DType dtype, long[] shape, ByteOrder order, boolean isFortran, Buffer buffer) {
    this.name = name;
    this.dtype = dtype;
    this.shape = shape;
    this.order = order;
    this.isFortran = isFortran;
    this.buffer = buffer;
  }

  /**
   * Describes a row-major, little-endian buffer. The caller still owns the buffer.
   *
   * @throws IllegalArgumentException if the buffer's size is not that of the type and shape
   */
  public static Tensor of(String name, DType dtype, Buffer buffer, long... shape) {
    long[] dimensions = shape.clone();
    long bytes;
    try {
      bytes = dtype.bytesOf(dimensions);
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException("tensor '" + name + "' " + e.getMessage(), e);
    }
    if (bytes != buffer.size()) {
      throw new IllegalArgumentException(
          "tensor '%s' needs %s bytes for %s%s, but its buffer has %s"
              .formatted(name, bytes, dtype, Arrays.toString(dimensions), buffer.size()));
    }
    return new Tensor(
        requireNonNull(name, "name"), dtype, dimensions, ByteOrder.LITTLE_ENDIAN, false, buffer);
  }

  /**
   * Converts this tensor as {@link LoadOptions#as(DType)} does, on the calling thread and into a
   * new buffer, which the caller must close.
   *
   * @throws IllegalArgumentException if there is no conversion between the two types
   * @throws OutOfPoolMemoryException if the device refuses
   */
  public Tensor copyAs(DType type, Device device) {
    if (!Converter.reads(dtype)) {
      throw new IllegalArgumentException(
          "tensor '%s' has the type %s, which does not convert to %s".formatted(name, dtype, type));
    }
    Converter converter = new Converter(this, Converter.target(type));
    Buffer copy = device.allocate(bytes() / dtype.blockBytes() * type.blockBytes());
    try {
      TensorBytes.readRange(buffer, 0, 0, bytes(), (piece, at) -> converter.write(piece, at, copy));
      return new Tensor(name, type, shape, ByteOrder.LITTLE_ENDIAN, isFortran, copy.tag(name));
    } catch (RuntimeException | Error e) {
      copy.close();
      throw e;
    }
  }

  @Override
  public String name() {
    return name;
  }

  @Override
  public DType dtype() {
    return dtype;
  }

  @Override
  public long[] shape() {
    return shape.clone();
  }

  @Override
  public long bytes() {
    return buffer.size();
  }

  @Override
  public ByteOrder byteOrder() {
    return order;
  }

  @Override
  public boolean isFortranOrder() {
    return isFortran;
  }

  @Override
  public Optional<String> whyUnreadable() {
    return Optional.empty();
  }

  /**
   * Returns the bytes. The {@link Weights} of a loaded tensor own this handle: {@link
   * Buffer#retain} it to keep the tensor beyond them, or close it to free the tensor early.
   */
  public Buffer buffer() {
    return buffer;
  }

  @Override
  public String toString() {
    return name + " " + dtype + Arrays.toString(shape);
  }
}
