package dev.sluice.spi;

import java.lang.foreign.MemorySegment;
import java.nio.file.Path;

/**
 * A mapping of a file that Sluice did not create, and that may therefore shrink. A native access to
 * the vanished part of a mapping kills the JVM, so core uses {@link #read} and {@link #write},
 * which throw {@link java.io.UncheckedIOException} instead. They take any segment that the calling
 * thread may use, and run on several threads at once. Offsets count from the start of the mapped
 * range, whose {@link #address} is aligned only as that start is.
 */
public interface FileChunk extends Chunk {
  /** Returns the path that was mapped. */
  Path path();

  /** Returns the mapping, which is read-only unless the file was mapped writable or private. */
  @Override
  MemorySegment segment();

  /** Fills a segment from the file, or from a private mapping and the writes that it holds. */
  void read(long offset, MemorySegment into);

  /** Writes a segment to the file, or to a private mapping alone. */
  void write(long offset, MemorySegment from);

  /**
   * Gives a range whatever storage it needs to be accessed in place. On a full volume, touching a
   * hole of a sparse file would kill the JVM. Core calls it before each access to a stable mapping.
   *
   * @throws java.io.UncheckedIOException if there is no room
   */
  default void prefault(long offset, long bytes, boolean forWriting) {}

  /** Writes a range through to the storage device. */
  void force(long offset, long bytes);

  /** Reads a range into memory, as far as the system agrees. */
  void preloadPages(long offset, long bytes);

  /** Takes a range out of memory, as far as the system agrees and no write would be lost. */
  void dropPages(long offset, long bytes);
}
