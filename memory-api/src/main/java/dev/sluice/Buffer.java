package dev.sluice;

import dev.sluice.internal.Engine;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;

/**
 * One owner's handle on some bytes of a pool. The memory goes back when every handle and lease on
 * it is closed and its transfers have ended.
 *
 * <p>Any thread may use or close a buffer. A use that races with {@link #close} either completes or
 * throws {@link IllegalStateException}; it never touches freed memory. Every access first waits for
 * the transfers, started earlier, that write the bytes it reads or touch the bytes it writes. Those
 * waits ignore interrupts and leave the thread's interrupt status set.
 *
 * <p>Arguments are checked before any byte moves: {@link IndexOutOfBoundsException} for a range,
 * {@link IllegalArgumentException} for unequal sizes or a write to read-only memory.
 */
public interface Buffer extends AutoCloseable {
  /** Maps a whole file read-only, as a buffer of the disk pool that the caller must close. */
  static Buffer map(Path file) throws IOException {
    return Engine.get().map(file, Set.of());
  }

  /** Maps a whole file, as a buffer of the disk pool that the caller must close. */
  static Buffer map(Path file, MapOption... options) throws IOException {
    return Engine.get().map(file, Set.copyOf(List.of(options)));
  }

  /**
   * Maps any range of a file, as a buffer of the disk pool that the caller must close. Its address
   * is aligned only as the offset is.
   *
   * @throws IndexOutOfBoundsException if the range is not within the file
   */
  static Buffer map(Path file, long offset, long length, MapOption... options) throws IOException {
    return Engine.get().map(file, offset, length, Set.copyOf(List.of(options)));
  }

  /**
   * Adopts native memory as a buffer of the host pool, where it counts as live and against the
   * limit. The caller keeps the memory valid until {@code release} runs, which it does once, on any
   * thread, after the last use. If this method throws, the caller still owns the memory. Pages that
   * cannot be written must come as a {@linkplain MemorySegment#asReadOnly read-only} segment.
   *
   * @throws IllegalArgumentException if the segment is on the heap or confined to a thread
   */
  static Buffer wrap(MemorySegment memory, Runnable release) {
    return Engine.get().wrap(memory, release);
  }

  /** Returns the size in bytes, also after close. */
  long size();

  /** Returns the device that holds the bytes, also after close. */
  Device device();

  /** Returns whether this is a read-only mapping or wraps a read-only segment. */
  boolean isReadOnly();

  /** Returns a second handle on the same bytes, which the caller must close. */
  Buffer retain();

  /** Returns a second handle on a part of the bytes, which the caller must close. */
  Buffer slice(long offset, long length);

  /** Copies a whole segment of any kind into this buffer. */
  void write(long offset, MemorySegment from);

  /** Fills a whole segment of any kind from this buffer. */
  void read(long offset, MemorySegment into);

  /** Copies a whole array to a byte offset. */
  default void writeArray(long offset, byte[] from) {
    write(offset, MemorySegment.ofArray(from));
  }

  /** Copies a whole array to a byte offset, in native byte order. */
  default void writeArray(long offset, short[] from) {
    write(offset, MemorySegment.ofArray(from));
  }

  /** Copies a whole array to a byte offset, in native byte order. */
  default void writeArray(long offset, int[] from) {
    write(offset, MemorySegment.ofArray(from));
  }

  /** Copies a whole array to a byte offset, in native byte order. */
  default void writeArray(long offset, long[] from) {
    write(offset, MemorySegment.ofArray(from));
  }

  /** Copies a whole array to a byte offset, in native byte order. */
  default void writeArray(long offset, float[] from) {
    write(offset, MemorySegment.ofArray(from));
  }

  /** Copies a whole array to a byte offset, in native byte order. */
  default void writeArray(long offset, double[] from) {
    write(offset, MemorySegment.ofArray(from));
  }

  /** Fills a whole array from a byte offset. */
  default void readArray(long offset, byte[] into) {
    read(offset, MemorySegment.ofArray(into));
  }

  /** Fills a whole array from a byte offset, in native byte order. */
  default void readArray(long offset, short[] into) {
    read(offset, MemorySegment.ofArray(into));
  }

  /** Fills a whole array from a byte offset, in native byte order. */
  default void readArray(long offset, int[] into) {
    read(offset, MemorySegment.ofArray(into));
  }

  /** Fills a whole array from a byte offset, in native byte order. */
  default void readArray(long offset, long[] into) {
    read(offset, MemorySegment.ofArray(into));
  }

  /** Fills a whole array from a byte offset, in native byte order. */
  default void readArray(long offset, float[] into) {
    read(offset, MemorySegment.ofArray(into));
  }

  /** Fills a whole array from a byte offset, in native byte order. */
  default void readArray(long offset, double[] into) {
    read(offset, MemorySegment.ofArray(into));
  }

  /** Sets every byte to one value. */
  void fill(byte value);

  /**
   * Copies to a buffer of the same size in any pool, and returns when the bytes have arrived.
   * Overlapping parts of one block copy as {@code memmove} does.
   */
  default void copyTo(Buffer target) {
    copyTo(target, Staging.AUTO);
  }

  /** Copies as {@link #copyTo(Buffer)} does, forcing or forbidding staging. */
  void copyTo(Buffer target, Staging staging);

  /**
   * Starts a copy, which runs whether or not anyone awaits it. Both buffers may be used or closed
   * at once: later accesses are ordered after it.
   */
  default Transfer copyToAsync(Buffer target) {
    return copyToAsync(target, Staging.AUTO);
  }

  /** Starts a copy as {@link #copyToAsync(Buffer)} does, forcing or forbidding staging. */
  Transfer copyToAsync(Buffer target, Staging staging);

  /**
   * Starts a copy that waits for the given fences, and not for the earlier work that it conflicts
   * with. Later accesses are still ordered after it.
   */
  Transfer copyAfter(List<? extends Fence> fences, Buffer target);

  /**
   * Copies regions of this buffer to a buffer of any size in any pool, in one submission where a
   * device runs the copy.
   *
   * @throws IllegalArgumentException if a byte would be written twice, or both read and written
   */
  void copyRegionsTo(Buffer target, List<Region> regions);

  /** Starts what {@link #copyRegionsTo} does, as {@link #copyToAsync(Buffer)} starts a copy. */
  Transfer copyRegionsToAsync(Buffer target, List<Region> regions);

  /**
   * Lets Sluice move this buffer's whole block out, from a device to the host and from there to the
   * disk, when memory runs out; and returns this buffer. Reads, writes and copies reach a spilled
   * block where it lies; a lease, a launch or a prefetch brings it back. A block that was then
   * copied whole from a mapped file, and not written since, is dropped and read from that file
   * again, so the file must not change. Memory that Sluice does not pool never spills.
   */
  Buffer allowSpilling();

  /**
   * Names this buffer's whole block in errors, statistics and recordings, and returns this buffer.
   */
  Buffer tag(String tag);

  /**
   * Puts memory behind a range of a buffer from {@link Device#reserve}. Bytes that were committed
   * keep their values, and the others are unspecified. A read, write or copy of bytes that are not
   * committed throws {@link IllegalStateException}.
   *
   * @throws OutOfPoolMemoryException if the device or a scope refuses; nothing has changed
   * @throws UnsupportedOperationException if the buffer was not reserved
   */
  void commit(long offset, long length);

  /**
   * Waits for the accesses and launches that use a range of a reserved buffer, and gives its memory
   * back. It does not wait for leases, through which the range must not be used any more.
   *
   * @throws UnsupportedOperationException if the buffer was not reserved
   */
  void decommit(long offset, long length);

  /** Returns whether the bytes lie outside their device at this moment. */
  boolean isSpilled();

  /** Starts making spilled or shared memory resident on its device. Other memory already is. */
  Fence prefetch();

  /** Allocates on a device and copies this buffer there. The caller must close the result. */
  Buffer copyToNew(Device device);

  /** Returns the route that a copy to the target would take. */
  Route routeTo(Buffer target);

  /** Leases the bytes for reading and writing, or for reading alone if they are read-only. */
  Lease lease();

  /** Leases the bytes for reading, which does not wait for transfers that only read them. */
  Lease leaseForReading();

  /**
   * Writes this range of a writable mapping through to its file's storage. On other buffers, which
   * do not outlive the process, it only waits for earlier transfers into them.
   */
  void force();

  /**
   * Reads this range of a mapped file into memory now, so that its first use does not wait for the
   * disk. It is advice: the system may drop the pages again. On other buffers it does nothing.
   */
  void preloadPages();

  /**
   * Advises the system to take the pages of this range of a mapped file out of memory. No write is
   * lost, leases stay valid, and the next use reads them again. On other buffers it does nothing.
   */
  void dropPages();

  /** Gives up this handle. It never waits for a transfer, and a second call does nothing. */
  @Override
  void close();
}
