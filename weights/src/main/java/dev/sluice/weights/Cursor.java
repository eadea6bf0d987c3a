package dev.sluice.weights;

import java.nio.ByteOrder;

/**
 * Reads the fields of a binary header in turn, and never past the end of the file.
 *
 * <p>A vocabulary is read once, mostly before the JIT compiler has run. So this works on a plain
 * array: a {@code ByteBuffer} would make a dozen calls for each field.
 */
final class Cursor {
  private final ModelFile file;
  private final long fileBytes;
  private final long limit;
  private final byte[] window;
  private long windowStart;
  private long windowEnd;
  private long position;
  private boolean isBigEndian;

  /** Starts little-endian. The window is how much is read at a time. */
  Cursor(ModelFile file, long start, int windowBytes) {
    this.file = file;
    fileBytes = file.size();
    position = start;
    limit = Math.min(fileBytes, start + Limits.HEADER_BYTES);
    window = new byte[windowBytes];
  }

  ByteOrder order() {
    return isBigEndian ? ByteOrder.BIG_ENDIAN : ByteOrder.LITTLE_ENDIAN;
  }

  void order(ByteOrder order) {
    isBigEndian = order == ByteOrder.BIG_ENDIAN;
  }

  long position() {
    return position;
  }

  int u16() throws ModelFileException {
    int at = next(Short.BYTES);
    int little = (window[at] & 0xFF) | ((window[at + 1] & 0xFF) << 8);
    return isBigEndian ? Integer.reverseBytes(little) >>> 16 : little;
  }

  int i32() throws ModelFileException {
    int little = littleEndian(next(Integer.BYTES));
    return isBigEndian ? Integer.reverseBytes(little) : little;
  }

  long u32() throws ModelFileException {
    return Integer.toUnsignedLong(i32());
  }

  long i64() throws ModelFileException {
    int at = next(Long.BYTES);
    long little = (littleEndian(at) & 0xFFFF_FFFFL) | ((long) littleEndian(at + 4) << 32);
    return isBigEndian ? Long.reverseBytes(little) : little;
  }

  private int littleEndian(int at) {
    return (window[at] & 0xFF)
        | ((window[at + 1] & 0xFF) << 8)
        | ((window[at + 2] & 0xFF) << 16)
        | (window[at + 3] << 24);
  }

  byte[] bytes(long count) throws ModelFileException {
    require(count);
    byte[] bytes = new byte[(int) count];
    if (count <= window.length) {
      System.arraycopy(window, next(bytes.length), bytes, 0, bytes.length);
    } else {
      file.read(position, bytes, 0, bytes.length);
      position += count;
    }
    return bytes;
  }

  void skip(long count) throws ModelFileException {
    require(count);
    position += count;
  }

  /** Checks that an unsigned number of bytes follows. */
  void require(long count) throws ModelFileException {
    if (count < 0 || count > limit - position) {
      throw pastTheEnd(count);
    }
  }

  private ModelFileException pastTheEnd(long count) {
    return count < 0 || count > fileBytes - position
        ? file.problem(
            "truncated in the header: expected %s more bytes at byte %s, but the file has %s"
                .formatted(Long.toUnsignedString(count), position, fileBytes))
        : file.problem("the header has more bytes than the limit of " + Limits.HEADER_BYTES);
  }

  /** Passes over some bytes, and returns where they are in the window. */
  private int next(int count) throws ModelFileException {
    if (position + count > windowEnd) {
      require(count);
      int bytes = (int) Math.min(window.length, limit - position);
      file.read(position, window, 0, bytes);
      windowStart = position;
      windowEnd = position + bytes;
    }
    int at = (int) (position - windowStart);
    position += count;
    return at;
  }
}
