package dev.sluice.weights;

import dev.sluice.Buffer;
import dev.sluice.internal.Sizes;
import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** Takes the bytes of a stored tensor through the CPU, a bounded piece at a time. */
final class TensorBytes {
  /** A multiple of every element's size, and small enough to stay in the processor's cache. */
  static final long PIECE_BYTES = 256 * Sizes.KIB;

  private static final int READ_AHEAD_BYTES = 64 << 10;

  interface Sink<E extends Exception> {
    /** Takes a piece, which starts some bytes into the tensor and lasts only for this call. */
    void accept(MemorySegment piece, long offset) throws E;
  }

  private TensorBytes() {}

  /** Reads a range of a tensor. A deflated one must be read whole. */
  static void read(StoredTensor tensor, long from, long to, Sink<IOException> sink)
      throws IOException {
    Layout layout = tensor.layout();
    ZipMember deflated = layout.deflated();
    if (deflated != null) {
      try (InputStream in = deflated.open(tensor.file())) {
        readRows(tensor, in, from, to, sink);
        in.transferTo(OutputStream.nullOutputStream()); // The checksum covers the rest too.
      }
    } else if (layout.isOneRange()) {
      readRange(tensor.file().content(tensor.offset() + to), tensor.offset(), from, to, sink);
    } else {
      InputStream in = tensor.file().stream(0, tensor.file().size());
      readRows(
          tensor,
          layout.isDense() ? new BufferedInputStream(in, READ_AHEAD_BYTES) : in,
          from,
          to,
          sink);
    }
  }

  /** Reads a range of the bytes that start at some offset in a buffer. */
  static <E extends Exception> void readRange(
      Buffer source, long start, long from, long to, Sink<E> sink) throws E {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment staging = arena.allocate(Math.min(PIECE_BYTES, to - from));
      for (long at = from; at < to; at += PIECE_BYTES) {
        MemorySegment piece = staging.asSlice(0, Math.min(PIECE_BYTES, to - at));
        source.read(start + at, piece);
        sink.accept(piece, at);
      }
    }
  }

  private static void readRows(
      StoredTensor tensor, InputStream in, long from, long to, Sink<IOException> sink)
      throws IOException {
    Layout layout = tensor.layout();
    long rowBytes = layout.rowBytes() == 0 ? Long.MAX_VALUE : layout.rowBytes();
    byte[] piece = new byte[(int) Math.min(PIECE_BYTES, to - from)];
    in.skipNBytes(tensor.offset() + from / rowBytes * layout.stride() + from % rowBytes);
    int filled = 0;
    for (long at = from; at < to; ) {
      if (at > from && at % rowBytes == 0) {
        in.skipNBytes(layout.stride() - rowBytes);
      }
      int count =
          (int) Math.min(piece.length - filled, Math.min(rowBytes - at % rowBytes, to - at));
      filled += in.readNBytes(piece, filled, count);
      at += count;
      if (filled == piece.length || at == to) {
        sink.accept(MemorySegment.ofArray(piece).asSlice(0, filled), at - filled);
        filled = 0;
      }
    }
  }
}
