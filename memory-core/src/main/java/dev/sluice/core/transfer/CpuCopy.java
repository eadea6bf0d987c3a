package dev.sluice.core.transfer;

import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.core.device.Location;
import dev.sluice.core.util.ParallelRange;
import dev.sluice.core.util.Workers;
import dev.sluice.spi.FileChunk;
import java.io.UncheckedIOException;
import java.lang.foreign.MemorySegment;

/** Copies and fills by the CPU, on several threads where that is faster. */
public final class CpuCopy {
  /** Up to this size, waking another thread gains nothing. */
  public static final long SMALL_BYTES = 4 * MIB;

  /** The JVM reaches no safepoint during one copy, so a piece also bounds the collector's wait. */
  private static final long PIECE_BYTES = 2 * MIB;

  /**
   * With AVX-512, HotSpot writes past the caches from 2.5 MiB, which suits a copy too big for them.
   */
  private static final long UNCACHED_PIECE_BYTES = 2 * PIECE_BYTES;

  private static final long MIN_UNCACHED_BYTES = 32 * MIB;

  private static final Thread ANOTHER_THREAD = new Thread(null, null, "sluice-probe", 0, false);

  private CpuCopy() {}

  /** Returns whether a segment is not confined to one thread. */
  public static boolean isShared(MemorySegment segment) {
    return segment.isAccessibleBy(ANOTHER_THREAD);
  }

  /** Copies memory that is not opaque to a segment. */
  static void read(Location from, MemorySegment into) {
    FileChunk file = from.backing().file;
    if (file == null) {
      copy(from.memory(into.byteSize()), into);
    } else if (into.asOverlappingSlice(file.segment().asSlice(from.offset(), into.byteSize()))
        .isPresent()) {
      // The segment is a lease on these very bytes, so pieces could overrun each other.
      MemorySegment.copy(file.segment(), from.offset(), into, 0, into.byteSize());
    } else {
      inPieces(
          into,
          Workers.THREADS,
          (at, bytes) -> file.read(from.offset() + at, into.asSlice(at, bytes)));
    }
  }

  /** Copies a segment to memory that is not opaque. */
  static void write(MemorySegment from, Location to) {
    FileChunk file = to.backing().file;
    if (file == null) {
      copy(from, to.memory(from.byteSize()));
    } else if (from.asOverlappingSlice(file.segment()).isPresent()) {
      // The segment is a lease on this very mapping, so the kernel's copy could overrun itself.
      MemorySegment.copy(from, 0, file.segment(), to.offset(), from.byteSize());
    } else {
      inPieces(
          from,
          Workers.MAX_LANES,
          (at, bytes) -> file.write(to.offset() + at, from.asSlice(at, bytes)));
    }
  }

  /** Copies between places that are not opaque. */
  static void copy(Location from, Location to, long bytes) {
    FileChunk targetFile = to.backing().file;
    if (targetFile == null) {
      read(from, to.memory(bytes));
    } else if (from.backing().file == null) {
      write(from.memory(bytes), to);
    } else {
      // A file read that finds its target's pages gone fails; it does not raise a signal.
      try {
        read(from, targetFile.segment().asSlice(to.offset(), bytes));
      } catch (UncheckedIOException e) {
        targetFile.prefault(to.offset(), bytes, true); // Names the target, if its volume is full.
        throw e;
      }
    }
  }

  /** Copies as {@code memmove} does. */
  static void copy(MemorySegment from, MemorySegment to) {
    long bytes = from.byteSize();
    if (bytes <= SMALL_BYTES || from.asOverlappingSlice(to).isPresent()) {
      MemorySegment.copy(from, 0, to, 0, bytes);
    } else {
      inPieces(
          isShared(from) ? to : from,
          bytes < MIN_UNCACHED_BYTES ? PIECE_BYTES : UNCACHED_PIECE_BYTES,
          Workers.MAX_LANES,
          (at, size) -> MemorySegment.copy(from, at, to, at, size));
    }
  }

  static void fill(MemorySegment memory, byte value) {
    inPieces(memory, Workers.MAX_LANES, (at, bytes) -> memory.asSlice(at, bytes).fill(value));
  }

  private static void inPieces(MemorySegment segment, int lanes, ParallelRange.Action action) {
    inPieces(segment, PIECE_BYTES, lanes, action);
  }

  private static void inPieces(
      MemorySegment segment, long pieceBytes, int lanes, ParallelRange.Action action) {
    long bytes = segment.byteSize();
    if (bytes <= SMALL_BYTES) {
      action.run(0, bytes);
      return;
    }
    // Cut at the edges of huge pages, or two threads would each clear the one that they share.
    long lead = segment.address() & (PIECE_BYTES - 1);
    new ParallelRange(lead + bytes, pieceBytes, false)
        .forEach(
            isShared(segment) ? lanes : 1,
            (at, size) -> {
              long from = Math.max(at, lead);
              action.run(from - lead, at + size - from);
            });
  }
}
