package dev.sluice.weights;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import dev.sluice.Buffer;
import java.lang.foreign.MemorySegment;
import java.nio.ByteOrder;
import java.util.List;

/**
 * Converts floating-point elements, rounding once and to nearest even. Not thread-safe.
 *
 * <p>Elements pass through arrays that fit the processor's cache, as floats unless they go from
 * BF16 to F32.
 */
final class Converter {
  private static final List<DType> TARGETS = List.of(DType.F32, DType.F16, DType.BF16);
  private static final List<DType> SOURCES =
      List.of(DType.F64, DType.F32, DType.F16, DType.BF16, DType.F8_E4M3, DType.F8_E5M2);

  private static final int BATCH_ELEMENTS = 32 << 10;
  private static final int QUIET_BIT = 0x40_0000;

  private static final float[] E4M3 = new float[256];
  private static final float[] E5M2 = new float[256];

  static {
    for (int bits = 0; bits < 256; bits++) {
      // E4M3 is F16 with a bias 8 lower, no infinity, and one NaN of each sign.
      float scaled = Float.float16ToFloat((short) (((bits & 0x80) << 8) | ((bits & 0x7F) << 7)));
      E4M3[bits] = (bits & 0x7F) == 0x7F ? Float.NaN : scaled * 256;
      E5M2[bits] = Float.float16ToFloat((short) (bits << 8));
    }
  }

  private final DType from;
  private final ByteOrder order;
  private final DType to;
  private final int batch;
  private final boolean isInPairs;
  private final float[] floats;
  private final short[] halves;
  private final int[] narrowPairs;
  private final long[] widePairs;

  /** Takes a tensor whose type it {@link #reads}, and a type that {@link #target} accepts. */
  Converter(TensorInfo source, DType to) {
    from = source.dtype().standard();
    order = source.byteOrder();
    this.to = to;
    batch = (int) Math.min(BATCH_ELEMENTS, source.bytes() / from.blockBytes());
    isInPairs = from.equals(DType.BF16) && to.equals(DType.F32);
    floats = new float[isInPairs ? 0 : batch];
    halves = new short[floats.length];
    narrowPairs = new int[isInPairs ? Math.ceilDiv(batch, 2) : 0];
    widePairs = new long[narrowPairs.length];
  }

  static boolean reads(DType type) {
    return SOURCES.contains(type.standard());
  }

  /** Returns a type that can be converted to, or refuses it. */
  static DType target(DType type) {
    if (!TARGETS.contains(type)) {
      throw new IllegalArgumentException("tensors convert to F32, F16 or BF16, not to " + type);
    }
    return type;
  }

  /**
   * Converts whole elements, which start some bytes into the source, to their place in a target.
   */
  void write(MemorySegment piece, long sourceOffset, Buffer target) {
    int width = from.blockBytes();
    for (long done = 0; done < piece.byteSize(); done += (long) batch * width) {
      int count = (int) Math.min(batch, (piece.byteSize() - done) / width);
      target.write(
          (sourceOffset + done) / width * to.blockBytes(),
          convert(piece.asSlice(done), count).asSlice(0, (long) count * to.blockBytes()));
    }
  }

  private MemorySegment convert(MemorySegment source, int count) {
    if (!isInPairs) {
      decode(source, count);
      return encode(count);
    }
    MemorySegment.copy(
        source,
        JAVA_SHORT_UNALIGNED.withOrder(order),
        0,
        MemorySegment.ofArray(narrowPairs),
        JAVA_SHORT_UNALIGNED,
        0,
        count);
    widen(narrowPairs, widePairs, Math.ceilDiv(count, 2));
    return MemorySegment.ofArray(widePairs);
  }

  /**
   * Two at a time, because HotSpot vectorizes a loop from int to long but not from short to int.
   */
  private static void widen(int[] in, long[] out, int count) {
    for (int i = 0; i < count; i++) {
      long pair = in[i];
      out[i] = ((pair & 0xFFFF_0000L) << 32) | ((pair & 0xFFFFL) << 16);
    }
  }

  private void decode(MemorySegment source, int count) {
    switch (from.blockBytes()) {
      case Double.BYTES -> fromF64(source, count);
      case Float.BYTES ->
          MemorySegment.copy(source, JAVA_FLOAT_UNALIGNED.withOrder(order), 0, floats, 0, count);
      case Short.BYTES -> {
        MemorySegment.copy(source, JAVA_SHORT_UNALIGNED.withOrder(order), 0, halves, 0, count);
        if (from.equals(DType.BF16)) {
          fromBf16(halves, floats, count);
        } else {
          fromF16(halves, floats, count);
        }
      }
      default -> fromF8(source, count);
    }
  }

  private MemorySegment encode(int count) {
    if (to.equals(DType.F32)) {
      return MemorySegment.ofArray(floats);
    }
    if (to.equals(DType.BF16)) {
      toBf16(floats, halves, count);
    } else {
      toF16(floats, halves, count);
    }
    return MemorySegment.ofArray(halves);
  }

  private void fromF64(MemorySegment source, int count) {
    boolean isSwapped = order != ByteOrder.nativeOrder();
    boolean isFinal = to.equals(DType.F32);
    for (int i = 0; i < count; i++) {
      long bits = source.getAtIndex(JAVA_LONG_UNALIGNED, i);
      double value = Double.longBitsToDouble(isSwapped ? Long.reverseBytes(bits) : bits);
      floats[i] = isFinal ? (float) value : roundedToOdd(value);
    }
  }

  /** Rounding to nearest twice would take a value that is just past a tie for the tie itself. */
  private static float roundedToOdd(double value) {
    float nearest = (float) value;
    if (nearest == value || Float.isNaN(nearest)) {
      return nearest;
    }
    int bits = Float.floatToRawIntBits(nearest);
    return Float.intBitsToFloat((Math.abs(nearest) > Math.abs(value) ? bits - 1 : bits) | 1);
  }

  private void fromF8(MemorySegment source, int count) {
    float[] table = from.equals(DType.F8_E4M3) ? E4M3 : E5M2;
    for (int i = 0; i < count; i++) {
      floats[i] = table[Byte.toUnsignedInt(source.get(JAVA_BYTE, i))];
    }
  }

  private static void fromBf16(short[] in, float[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = Float.intBitsToFloat(in[i] << 16);
    }
  }

  private static void fromF16(short[] in, float[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = Float.float16ToFloat(in[i]);
    }
  }

  private static void toBf16(float[] in, short[] out, int count) {
    for (int i = 0; i < count; i++) {
      int bits = Float.floatToRawIntBits(in[i]);
      // Rounding could turn a NaN into an infinity or a zero.
      int rounded = Float.isNaN(in[i]) ? bits | QUIET_BIT : bits + 0x7FFF + ((bits >> 16) & 1);
      out[i] = (short) (rounded >> 16);
    }
  }

  private static void toF16(float[] in, short[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = Float.floatToFloat16(in[i]);
    }
  }
}
