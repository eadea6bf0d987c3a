package dev.sluice.weights;

import java.util.Arrays;

/**
 * An element type, under the name that its file gives it. Elements are stored in blocks of whole
 * bytes: one {@code F32} in four bytes, four {@code F6_E2M3} in three, 32 {@code Q4_0} in 18.
 * Immutable.
 */
public record DType(String name, int blockElements, int blockBytes) {
  public static final DType F4 = new DType("F4", 2, 1);
  public static final DType F6_E2M3 = new DType("F6_E2M3", 4, 3);
  public static final DType F6_E3M2 = new DType("F6_E3M2", 4, 3);
  public static final DType BOOL = new DType("BOOL", 1, 1);
  public static final DType U8 = new DType("U8", 1, 1);
  public static final DType I8 = new DType("I8", 1, 1);
  public static final DType F8_E5M2 = new DType("F8_E5M2", 1, 1);
  public static final DType F8_E4M3 = new DType("F8_E4M3", 1, 1);
  public static final DType F8_E8M0 = new DType("F8_E8M0", 1, 1);
  public static final DType F8_E4M3FNUZ = new DType("F8_E4M3FNUZ", 1, 1);
  public static final DType F8_E5M2FNUZ = new DType("F8_E5M2FNUZ", 1, 1);
  public static final DType I16 = new DType("I16", 1, 2);
  public static final DType U16 = new DType("U16", 1, 2);
  public static final DType F16 = new DType("F16", 1, 2);
  public static final DType BF16 = new DType("BF16", 1, 2);
  public static final DType I32 = new DType("I32", 1, 4);
  public static final DType U32 = new DType("U32", 1, 4);
  public static final DType F32 = new DType("F32", 1, 4);
  public static final DType I64 = new DType("I64", 1, 8);
  public static final DType U64 = new DType("U64", 1, 8);
  public static final DType F64 = new DType("F64", 1, 8);
  public static final DType C64 = new DType("C64", 1, 8);

  /** Refuses a block of no elements or a negative size. */
  public DType {
    if (blockElements < 1 || blockBytes < 0) {
      throw new IllegalArgumentException(
          name + " cannot have " + blockElements + " elements in " + blockBytes + " bytes");
    }
  }

  /**
   * Returns the constant that a NumPy type stands for in either byte order, such as {@link #F32}
   * for {@code <f4}. Any other type returns itself.
   */
  public DType standard() {
    boolean hasOrder = !name.isEmpty() && "<>|=".indexOf(name.charAt(0)) >= 0;
    return switch (hasOrder ? name.substring(1) : name) {
      case "b1" -> BOOL;
      case "u1" -> U8;
      case "i1" -> I8;
      case "u2" -> U16;
      case "i2" -> I16;
      case "f2" -> F16;
      case "u4" -> U32;
      case "i4" -> I32;
      case "f4" -> F32;
      case "u8" -> U64;
      case "i8" -> I64;
      case "f8" -> F64;
      case "c8" -> C64;
      default -> this;
    };
  }

  /** Returns a tensor's size. The message of a refusal reads on from the tensor's name. */
  long bytesOf(long[] shape) {
    try {
      long elements = 1;
      for (long dimension : shape) {
        if (dimension < 0) {
          throw refusal("has a negative dimension", shape);
        }
        elements = Math.multiplyExact(elements, dimension);
      }
      if (elements % blockElements != 0) {
        throw refusal("ends in the middle of a " + (blockElements < 8 ? "byte" : "block"), shape);
      }
      return Math.multiplyExact(elements / blockElements, blockBytes);
    } catch (ArithmeticException _) {
      throw refusal("has a size that overflows 64 bits", shape);
    }
  }

  private IllegalArgumentException refusal(String problem, long[] shape) {
    return new IllegalArgumentException(problem + ": " + name + Arrays.toString(shape));
  }

  @Override
  public String toString() {
    return name;
  }
}
