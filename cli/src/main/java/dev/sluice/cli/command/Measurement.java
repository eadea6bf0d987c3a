package dev.sluice.cli.command;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Route;
import dev.sluice.Transfer;
import java.util.Arrays;
import java.util.SplittableRandom;

/**
 * The speed of copies between two buffers.
 *
 * @param route the route that the fastest copy took
 * @param gbps 10^9 bytes a second
 * @param verified whether the target held the source's bytes after the last copy
 */
public record Measurement(Route route, double gbps, boolean verified) {
  private static final int TIMED_COPIES = 3;
  private static final int PIECE_BYTES = 1 << 20;

  static Measurement of(Device from, Device to, long bytes) {
    try (Buffer source = from.allocate(bytes);
        Buffer target = to.allocate(bytes)) {
      return of(source, target);
    } finally {
      from.trim();
      to.trim();
    }
  }

  public static Measurement of(Buffer source, Buffer target) {
    long size = source.size();
    SplittableRandom pattern = new SplittableRandom(size);
    for (long offset = 0; offset < size; offset += PIECE_BYTES) {
      source.writeArray(offset, nextPiece(pattern, size - offset));
    }
    source.copyTo(target); // Touches the pages, and sets up queues and staging.
    Route route = source.routeTo(target);
    long bestNanos = Long.MAX_VALUE;
    for (int i = 0; i < TIMED_COPIES; i++) {
      target.fill((byte) 0);
      target.readArray(size - 1, new byte[1]); // Waits for the fill, which must not be timed.
      long start = System.nanoTime();
      Transfer transfer = source.copyToAsync(target);
      transfer.await();
      long nanos = Math.max(1, System.nanoTime() - start);
      if (nanos < bestNanos) {
        bestNanos = nanos;
        route = transfer.route();
      }
    }
    return new Measurement(route, (double) size / bestNanos, holdsPattern(target));
  }

  private static boolean holdsPattern(Buffer buffer) {
    long size = buffer.size();
    SplittableRandom pattern = new SplittableRandom(size);
    for (long offset = 0; offset < size; offset += PIECE_BYTES) {
      byte[] expected = nextPiece(pattern, size - offset);
      byte[] actual = new byte[expected.length];
      buffer.readArray(offset, actual);
      if (!Arrays.equals(expected, actual)) {
        return false;
      }
    }
    return true;
  }

  /** Returns random bytes without a zero, so that every byte that a copy misses shows. */
  private static byte[] nextPiece(SplittableRandom pattern, long remaining) {
    byte[] piece = new byte[(int) Math.min(PIECE_BYTES, remaining)];
    pattern.nextBytes(piece);
    for (int i = 0; i < piece.length; i++) {
      piece[i] |= 1;
    }
    return piece;
  }
}
