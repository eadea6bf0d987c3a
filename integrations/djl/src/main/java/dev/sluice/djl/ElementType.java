package dev.sluice.djl;

import ai.djl.ndarray.types.DataType;
import dev.sluice.weights.DType;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Optional;
import java.util.Set;

/**
 * The types that work in DJL's PyTorch engine. {@link DataType} names more, but the engine's JNI
 * aborts the process on BFLOAT16 and the other integers, and gives COMPLEX64 half its size.
 */
@SuppressWarnings("ImmutableEnumChecker")
enum ElementType {
  F16(DataType.FLOAT16, DType.F16),
  F32(DataType.FLOAT32, DType.F32),
  F64(DataType.FLOAT64, DType.F64),
  I8(DataType.INT8, DType.I8),
  I32(DataType.INT32, DType.I32),
  I64(DataType.INT64, DType.I64),
  U8(DataType.UINT8, DType.U8),
  BOOL(DataType.BOOLEAN, DType.BOOL);

  private static final int MAX_RANK = 64;

  /** The engine lacks these, and F32 holds each of their values exactly. */
  private static final Set<DType> WIDENED = Set.of(DType.BF16, DType.F8_E4M3, DType.F8_E5M2);

  final DataType djl;
  final DType stored;
  final dev.sluice.dlpack.DataType dlpack;

  ElementType(DataType djl, DType stored) {
    this.djl = djl;
    this.stored = stored;
    dlpack = dev.sluice.dlpack.DataType.of(stored);
  }

  static ElementType of(DataType type) {
    for (ElementType candidate : values()) {
      if (candidate.djl == type) {
        return candidate;
      }
    }
    throw new IllegalArgumentException("the array " + lacking(type));
  }

  static boolean isWidened(DType type) {
    return WIDENED.contains(type);
  }

  /** Returns the type of the array that a tensor becomes. */
  static Optional<ElementType> find(DType type) {
    DType standard = isWidened(type) ? DType.F32 : type.standard();
    return Arrays.stream(values()).filter(each -> each.stored.equals(standard)).findFirst();
  }

  /** Returns a refusal that reads on from the name of what has the type. */
  static String lacking(Object type) {
    return "has the type %s, which DJL's PyTorch engine lacks; it has %s"
        .formatted(type, Arrays.toString(values()));
  }

  int bytes() {
    return stored.blockBytes();
  }

  /** Returns an array's size, having refused every shape that PyTorch would. */
  long bytesOf(long[] shape) {
    if (shape.length > MAX_RANK) {
      throw new IllegalArgumentException(
          "a shape may have %d dimensions, not %d".formatted(MAX_RANK, shape.length));
    }
    long bytes = bytes();
    boolean isEmpty = false;
    for (long dimension : shape) {
      if (dimension < 0) {
        throw new IllegalArgumentException(describe(shape) + " has a negative dimension");
      }
      isEmpty |= dimension == 0;
      try {
        bytes = Math.multiplyExact(bytes, Math.max(dimension, 1)); // An empty array has strides.
      } catch (ArithmeticException _) {
        throw new IllegalArgumentException(describe(shape) + " has a size that overflows 64 bits");
      }
    }
    return isEmpty ? 0 : bytes;
  }

  void requireSize(long[] shape, long actualBytes) {
    long bytes = bytesOf(shape);
    if (bytes != actualBytes) {
      throw new IllegalArgumentException(
          "%s needs %d bytes, but the data has %d".formatted(describe(shape), bytes, actualBytes));
    }
  }

  String describe(long[] shape) {
    return this + Arrays.toString(shape);
  }

  /** Copies elements into native byte order. The segments may be the same. */
  void copy(MemorySegment from, ByteOrder order, MemorySegment to) {
    ValueLayout element =
        switch (bytes()) {
          case 1 -> ValueLayout.JAVA_BYTE;
          case 2 -> ValueLayout.JAVA_SHORT_UNALIGNED;
          case 4 -> ValueLayout.JAVA_INT_UNALIGNED;
          default -> ValueLayout.JAVA_LONG_UNALIGNED;
        };
    MemorySegment.copy(from, element.withOrder(order), 0, to, element, 0, to.byteSize() / bytes());
  }
}
