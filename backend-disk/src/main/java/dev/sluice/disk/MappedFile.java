package dev.sluice.disk;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import dev.sluice.internal.ErrnoException;
import dev.sluice.internal.ErrnoException.Errno;
import dev.sluice.internal.Mappings;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.FileChunk;
import java.io.EOFException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel.MapMode;
import java.nio.file.Path;

/**
 * A user's file: whole reads and writes out of partial ones, and errors that name the file. The
 * abstract reads and writes take positions in the file, and the rest offsets in the mapped range.
 */
abstract sealed class MappedFile implements FileChunk permits LinuxMappedFile, PortableMappedFile {
  private interface Access {
    void run() throws IOException;
  }

  /**
   * A written page can need storage again: on a copy-on-write file system once it has been written
   * back, and on any once it is cached as part of a larger folio that reaches into a hole.
   */
  private static final long MAX_CLAIM_NANOS = 1_000_000_000;

  final FileRange range;
  private final MemorySegment segment;
  private final FaultedPages readable;
  private final FaultedPages writable;
  private volatile long claimsSince = System.nanoTime();

  MappedFile(FileRange range, MemorySegment segment) {
    this.range = range;
    this.segment = segment;
    this.readable = new FaultedPages(segment, part -> fault(part, false));
    this.writable = new FaultedPages(segment, part -> fault(part, true));
  }

  /** Returns whether {@link #readSome} and {@link #writeSome} take this memory as it is. */
  abstract boolean reaches(MemorySegment memory);

  /** Returns memory that they do take, of at most the given size. */
  abstract MemorySegment bounceBuffer(Arena arena, long bytes);

  /** Returns the count, which is not positive at the end of the file. */
  abstract long readSome(long position, MemorySegment into) throws IOException;

  abstract long writeSome(long position, MemorySegment from) throws IOException;

  abstract long currentLength() throws IOException;

  /** Returns whether the mapping may have holes that take up storage when they are only read. */
  abstract boolean readsTakeStorage() throws IOException;

  /** Returns whether {@link #populate} is the kernel's work, which stores nothing. */
  boolean kernelPopulates() {
    return false;
  }

  /**
   * Takes the page faults of an access. The JVM survives a failed one in a copy, but not in every
   * fill or volatile store, and its compiler drops a plain store of what it has just loaded.
   */
  void populate(MemorySegment part, boolean forWriting) throws IOException {
    byte[] value = new byte[1];
    long at = 0;
    while (at < part.byteSize()) {
      MemorySegment.copy(part, JAVA_BYTE, at, value, 0, 1);
      if (forWriting) {
        MemorySegment.copy(value, 0, part, JAVA_BYTE, at, 1);
      }
      at = Sizes.alignUp(part.address() + at + 1, FaultedPages.PAGE_BYTES) - part.address();
    }
  }

  abstract void sync(MemorySegment part) throws IOException;

  abstract void load(MemorySegment part);

  abstract void unload(MemorySegment part);

  abstract void unmapAndClose() throws IOException;

  @Override
  public final Path path() {
    return range.path();
  }

  @Override
  public final MemorySegment segment() {
    return segment;
  }

  @Override
  public final long address() {
    return segment.address();
  }

  @Override
  public final void read(long offset, MemorySegment into) {
    if (into.isReadOnly()) { // The kernel would not know.
      throw new IllegalArgumentException("cannot read " + path() + " into a read-only segment");
    }
    long bytes = into.byteSize();
    long position = range.start() + offset;
    try {
      // Every way is guarded, since the target may be the mapping of another file.
      guard(
          position + bytes,
          () -> {
            if (range.isPrivate()) {
              requireLength(position + bytes);
              MemorySegment.copy(segment, offset, into, 0, bytes);
            } else if (reaches(into)) {
              readFully(position, into);
            } else {
              readThroughBounce(position, into);
            }
          });
    } catch (IOException e) {
      throw failure("read", e);
    }
  }

  @Override
  public final void write(long offset, MemorySegment from) {
    long bytes = from.byteSize();
    long position = range.start() + offset;
    try {
      if (range.isPrivate()) {
        requireLength(position + bytes);
        guard(position + bytes, () -> MemorySegment.copy(from, 0, segment, offset, bytes));
      } else if (reaches(from)) {
        writeFully(position, from, position + bytes);
      } else {
        writeThroughBounce(position, from);
      }
    } catch (IOException e) {
      throw failure("write", e);
    }
  }

  @Override
  public final void prefault(long offset, long bytes, boolean forWriting) {
    try {
      if (forWriting && range.mode() == MapMode.READ_WRITE) {
        if (System.nanoTime() - claimsSince > MAX_CLAIM_NANOS) {
          expireClaims();
        }
        writable.add(offset, bytes);
      } else if (readsTakeStorage()) { // A private write reads the file's page, and copies it.
        readable.add(offset, bytes);
      }
    } catch (IOException e) {
      throw failure(forWriting ? "write" : "read", e);
    }
  }

  @Override
  public final void force(long offset, long bytes) {
    try {
      requireLength(range.start() + offset + bytes); // What is gone must not pass for durable.
      if (range.mode() == MapMode.READ_WRITE) {
        sync(segment.asSlice(offset, bytes));
        expireClaims();
      }
    } catch (IOException e) {
      throw failure("force", e);
    }
  }

  @Override
  public final void preloadPages(long offset, long bytes) {
    try {
      long end = range.start() + offset + bytes;
      requireLength(end);
      guard(end, () -> load(segment.asSlice(offset, bytes)));
    } catch (IOException e) {
      throw failure("preload", e);
    }
  }

  @Override
  public final void dropPages(long offset, long bytes) {
    unload(segment.asSlice(offset, bytes));
    expireClaims();
  }

  @Override
  public final void release() {
    try {
      unmapAndClose();
    } catch (IOException e) {
      throw failure("unmap", e);
    } finally {
      Mappings.remove();
    }
  }

  /** A second store into a page could undo the write of a transfer that is still under way. */
  private void expireClaims() {
    if (kernelPopulates()) {
      writable.clear();
    }
    claimsSince = System.nanoTime();
  }

  private void fault(MemorySegment part, boolean forWriting) throws IOException {
    long end = range.start() + part.address() - segment.address() + part.byteSize();
    guard(end, () -> populate(part, forWriting));
  }

  /**
   * Runs code that touches a mapping from Java, and then checks the length, since a cut within a
   * page reads as zeros. Where a whole page is missing the JVM throws an error, not at once but
   * when the thread next returns from native code, which the check makes it do.
   */
  private void guard(long end, Access access) throws IOException {
    try {
      access.run();
      requireLength(end);
    } catch (InternalError fault) {
      throw explain(end, fault);
    } catch (ErrnoException e) {
      throw e.errno() == Errno.EFAULT ? explain(end, e) : e;
    }
  }

  /** The system does not say why a page fault failed. */
  private IOException explain(long end, Throwable fault) throws IOException {
    requireLength(end);
    return new IOException(
        "a mapped page has no storage: its volume or quota is full, or its file has shrunk or is unreadable",
        fault);
  }

  private void readThroughBounce(long position, MemorySegment into) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment bounce = bounceBuffer(arena, into.byteSize());
      for (long done = 0; done < into.byteSize(); done += bounce.byteSize()) {
        long step = Math.min(bounce.byteSize(), into.byteSize() - done);
        readFully(position + done, bounce.asSlice(0, step));
        MemorySegment.copy(bounce, 0, into, done, step);
      }
    }
  }

  private void writeThroughBounce(long position, MemorySegment from) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment bounce = bounceBuffer(arena, from.byteSize());
      for (long done = 0; done < from.byteSize(); done += bounce.byteSize()) {
        long step = Math.min(bounce.byteSize(), from.byteSize() - done);
        MemorySegment.copy(from, done, bounce, 0, step);
        writeFully(position + done, bounce.asSlice(0, step), position + from.byteSize());
      }
    }
  }

  private void readFully(long position, MemorySegment into) throws IOException {
    long done = 0;
    while (done < into.byteSize()) {
      long count = readSome(position + done, into.asSlice(done));
      if (count <= 0) {
        throw shrunkTo(Math.min(currentLength(), position + done));
      }
      done += count;
    }
  }

  private void writeFully(long position, MemorySegment from, long end) throws IOException {
    long done = 0;
    while (done < from.byteSize()) {
      // A write past the end would extend the file again. No system call refuses to, so a
      // truncation between this check and the write goes unnoticed.
      requireLength(end);
      done += writeSome(position + done, from.asSlice(done));
    }
  }

  private void requireLength(long end) throws IOException {
    long length = currentLength();
    if (length < end) {
      throw shrunkTo(length);
    }
  }

  private EOFException shrunkTo(long length) {
    return new EOFException(
        "the file has shrunk from "
            + range.fileBytes()
            + " to "
            + length
            + " bytes since it was mapped");
  }

  private UncheckedIOException failure(String verb, IOException cause) {
    return new UncheckedIOException(
        "cannot " + verb + " " + path() + ": " + cause.getMessage(), cause);
  }
}
