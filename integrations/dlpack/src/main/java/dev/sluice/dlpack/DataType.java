package dev.sluice.dlpack;

import dev.sluice.weights.DType;

/**
 * DLPack's {@code DLDataType}, in native byte order. Elements that are not whole bytes are packed.
 * Immutable.
 *
 * @param code a {@code DLDataTypeCode}; Sluice passes on any
 * @param bits the size of one lane
 * @param lanes 1, or the length of a vector type
 */
public record DataType(int code, int bits, int lanes) {
  private static final int COMPLEX = 5;
  private static final int FLOAT8_E4M3FN = 10;
  private static final int FLOAT8_E4M3FNUZ = 11;
  private static final int FLOAT8_E5M2 = 12;
  private static final int FLOAT8_E5M2FNUZ = 13;
  private static final int FLOAT8_E8M0 = 14;
  private static final int FLOAT6_E2M3 = 15;
  private static final int FLOAT6_E3M2 = 16;
  private static final int FLOAT4_E2M1 = 17;

  public static final DataType INT8 = new DataType(0, 8, 1);
  public static final DataType INT16 = new DataType(0, 16, 1);
  public static final DataType INT32 = new DataType(0, 32, 1);
  public static final DataType INT64 = new DataType(0, 64, 1);
  public static final DataType UINT8 = new DataType(1, 8, 1);
  public static final DataType UINT16 = new DataType(1, 16, 1);
  public static final DataType UINT32 = new DataType(1, 32, 1);
  public static final DataType UINT64 = new DataType(1, 64, 1);
  public static final DataType FLOAT16 = new DataType(2, 16, 1);
  public static final DataType FLOAT32 = new DataType(2, 32, 1);
  public static final DataType FLOAT64 = new DataType(2, 64, 1);
  public static final DataType BFLOAT16 = new DataType(4, 16, 1);
  public static final DataType BOOL = new DataType(6, 8, 1);

  /** Refuses what the C struct cannot hold, and widths that DLPack leaves unspecified. */
  public DataType {
    boolean fits = code >= 0 && code < 256 && bits > 0 && bits < 256 && lanes > 0 && lanes < 65536;
    boolean isSpecified =
        switch (code) {
          case FLOAT6_E2M3, FLOAT6_E3M2 -> bits == 6;
          case FLOAT4_E2M1 -> bits == 4;
          default -> true;
        };
    if (!fits || !isSpecified) {
      throw new IllegalArgumentException(
          "DLPack has no type of code %d with %d bits and %d lanes".formatted(code, bits, lanes));
    }
  }

  /**
   * Returns DLPack's type for a tensor's. A GGUF type does not show its byte order, so check {@link
   * dev.sluice.weights.TensorInfo#byteOrder} too.
   *
   * @throws IllegalArgumentException if the type is quantised, a big-endian one of NumPy, or no
   *     number
   */
  public static DataType of(DType type) {
    if (type.name().startsWith(">") && type.blockBytes() > 1) {
      throw new IllegalArgumentException("DLPack has no big-endian type, such as " + type);
    }
    return switch (type.standard().name()) {
      case "BOOL" -> BOOL;
      case "I8" -> INT8;
      case "I16" -> INT16;
      case "I32" -> INT32;
      case "I64" -> INT64;
      case "U8" -> UINT8;
      case "U16" -> UINT16;
      case "U32" -> UINT32;
      case "U64" -> UINT64;
      case "F16" -> FLOAT16;
      case "F32" -> FLOAT32;
      case "F64" -> FLOAT64;
      case "BF16" -> BFLOAT16;
      case "C64" -> new DataType(COMPLEX, 64, 1);
      case "<c16" -> new DataType(COMPLEX, 128, 1);
      case "F8_E4M3" -> new DataType(FLOAT8_E4M3FN, 8, 1);
      case "F8_E4M3FNUZ" -> new DataType(FLOAT8_E4M3FNUZ, 8, 1);
      case "F8_E5M2" -> new DataType(FLOAT8_E5M2, 8, 1);
      case "F8_E5M2FNUZ" -> new DataType(FLOAT8_E5M2FNUZ, 8, 1);
      case "F8_E8M0" -> new DataType(FLOAT8_E8M0, 8, 1);
      case "F6_E2M3" -> new DataType(FLOAT6_E2M3, 6, 1);
      case "F6_E3M2" -> new DataType(FLOAT6_E3M2, 6, 1);
      case "F4" -> new DataType(FLOAT4_E2M1, 4, 1);
      default -> throw new IllegalArgumentException("DLPack has no type for " + type);
    };
  }

  int elementBits() {
    return bits * lanes;
  }

  /** Returns the alignment that C gives one lane. */
  int alignmentBytes() {
    return Math.max(1, Integer.lowestOneBit(bits) / (code == COMPLEX ? 16 : 8));
  }
}
