package dev.sluice.weights;

import dev.sluice.internal.Sizes;
import java.nio.ByteOrder;
import org.jspecify.annotations.Nullable;

/**
 * How a tensor's bytes are arranged in its file. Most tensors share one instance.
 *
 * @param deflated the zip member that has to be inflated to reach the bytes, if any
 * @param rowBytes with {@code stride}, the rows that a slice takes; 0 if the bytes are in one piece
 * @param original the tensor that has to be converted to get the bytes, if any
 * @param obstacle why the bytes cannot be read at all, if so; it reads on from the tensor's name
 */
record Layout(
    ByteOrder order,
    boolean isFortran,
    @Nullable ZipMember deflated,
    long rowBytes,
    long stride,
    @Nullable StoredTensor original,
    @Nullable String obstacle) {
  static final Layout PLAIN = of(ByteOrder.LITTLE_ENDIAN, false, null);

  /** Skipping less than a page between rows saves no reading, and costs a call for each row. */
  private static final long GAP_BYTES = 4 * Sizes.KIB;

  static Layout of(ByteOrder order, boolean isFortran, @Nullable ZipMember deflated) {
    return new Layout(order, isFortran, deflated, 0, 0, null, null);
  }

  static Layout convertedFrom(StoredTensor original) {
    return new Layout(
        ByteOrder.LITTLE_ENDIAN, original.isFortranOrder(), null, 0, 0, original, null);
  }

  Layout unreadable(String why) {
    return new Layout(order, isFortran, null, 0, 0, null, why);
  }

  Layout inRows(long bytes, long distance) {
    return new Layout(order, isFortran, deflated, bytes, distance, null, null);
  }

  /** Returns whether the tensor is one range of the file, byte for byte. */
  boolean isOneRange() {
    return deflated == null && rowBytes == 0 && original == null;
  }

  /** Returns whether the gaps between rows are better read than skipped. */
  boolean isDense() {
    return stride - rowBytes < GAP_BYTES;
  }
}
