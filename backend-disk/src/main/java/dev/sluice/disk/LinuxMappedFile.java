package dev.sluice.disk;

import static dev.sluice.internal.Libc.PAGE_BYTES;
import static dev.sluice.internal.Sizes.alignDown;
import static dev.sluice.internal.Sizes.alignUp;

import dev.sluice.internal.ErrnoException;
import dev.sluice.internal.ErrnoException.Errno;
import dev.sluice.internal.Libc;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel.MapMode;
import java.nio.file.AccessDeniedException;
import java.nio.file.FileSystemException;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** A file behind {@code mmap}, {@code pread} and {@code pwrite}. */
final class LinuxMappedFile extends MappedFile {
  /** Small enough to stay in the processor's cache between the two copies. */
  private static final long BOUNCE_BYTES = 64 * Sizes.KIB;

  /** A call to preload pages holds up every {@code mmap} of the process, so it must be short. */
  private static final long PRELOAD_BYTES = 8 * Sizes.MIB;

  /** The kernel cuts a request to read ahead down to its window, which is this by default. */
  private static final long READ_AHEAD_BYTES = 128 * Sizes.KIB;

  /** Since Linux 5.14. The kernel takes any advice that it knows for an empty range. */
  private static final boolean CAN_POPULATE =
      Libc.madvise(MemorySegment.NULL, Libc.MADV_POPULATE_WRITE);

  private final int fd;

  /** The whole pages that hold the range. */
  private final MemorySegment mapping;

  private final long mappingStart;
  private final @Nullable UncachedReads uncached;

  /** Found out at the first need, since most mappings have none. */
  private volatile @Nullable Boolean readsTakeStorage;

  private LinuxMappedFile(FileRange range, int fd, MemorySegment mapping, MemorySegment content) {
    super(range, content);
    this.fd = fd;
    this.mapping = mapping;
    this.mappingStart = alignDown(range.start(), PAGE_BYTES);
    boolean isWorthIt =
        content.isReadOnly() && content.byteSize() >= UncachedReads.LEAST_FILE_BYTES;
    this.uncached = isWorthIt ? new UncachedReads(fd, mapping, mappingStart) : null;
  }

  static LinuxMappedFile map(Path file, MapMode mode, long offset, long bytes) throws IOException {
    int access = mode == MapMode.READ_WRITE ? Libc.O_RDWR : Libc.O_RDONLY;
    int fd;
    try {
      // The last two flags matter only if a pipe or a terminal has just taken the file's place.
      fd = Libc.open(file, access | Libc.O_NONBLOCK | Libc.O_NOCTTY);
    } catch (ErrnoException e) {
      throw translate(file, e);
    }
    try {
      FileRange range = FileRange.of(file, mode, offset, bytes, Libc.length(fd));
      long lead = offset % PAGE_BYTES;
      // mmap refuses a length of zero, but lets a mapping pass the end of its file.
      long span = alignUp(Math.max(lead + range.bytes(), 1), PAGE_BYTES);
      MemorySegment mapping = Libc.mapFile(fd, mode, offset - lead, span);
      MemorySegment content = mapping.asSlice(lead, range.bytes());
      return new LinuxMappedFile(
          range, fd, mapping, mode == MapMode.READ_ONLY ? content.asReadOnly() : content);
    } catch (ErrnoException e) {
      Libc.close(fd);
      throw translate(file, e);
    } catch (IndexOutOfBoundsException e) {
      Libc.close(fd);
      throw e;
    }
  }

  private static IOException translate(Path file, ErrnoException cause) {
    String name = file.toString();
    IOException usual =
        switch (cause.errno()) {
          case ENOENT -> new NoSuchFileException(name);
          case EACCES -> new AccessDeniedException(name);
          default -> new FileSystemException(name, null, "cannot be mapped: " + cause.getMessage());
        };
    usual.initCause(cause);
    return usual;
  }

  @Override
  boolean reaches(MemorySegment memory) {
    return memory.isNative();
  }

  @Override
  MemorySegment bounceBuffer(Arena arena, long bytes) {
    return arena.allocate(Math.min(bytes, BOUNCE_BYTES));
  }

  @Override
  long readSome(long position, MemorySegment into) throws IOException {
    long count = uncached == null ? 0 : uncached.readSome(position, into);
    return count > 0 ? count : Libc.pread(fd, into, position);
  }

  @Override
  long writeSome(long position, MemorySegment from) throws IOException {
    return Libc.pwrite(fd, from, position);
  }

  @Override
  long currentLength() throws IOException {
    return Libc.length(fd);
  }

  @Override
  boolean readsTakeStorage() throws IOException {
    Boolean known = readsTakeStorage;
    if (known == null) {
      long type = Libc.fileSystemType(fd);
      // An overlay does not tell whether tmpfs is beneath it.
      known = type == Libc.TMPFS_MAGIC || (type == Libc.OVERLAYFS_SUPER_MAGIC && hasHoles());
      readsTakeStorage = known;
    }
    return known;
  }

  private boolean hasHoles() throws ErrnoException {
    return range.bytes() > 0 && Libc.nextHole(fd, mappingStart) < range.start() + range.bytes();
  }

  @Override
  boolean kernelPopulates() {
    return CAN_POPULATE;
  }

  @Override
  void populate(MemorySegment part, boolean forWriting) throws IOException {
    if (!CAN_POPULATE) {
      super.populate(part, forWriting);
      return;
    }
    try {
      Libc.populate(part, forWriting);
    } catch (ErrnoException e) {
      if (e.errno() != Errno.EINVAL) { // EINVAL means a device's memory, which has no holes.
        throw e;
      }
    }
  }

  @Override
  void sync(MemorySegment part) throws IOException {
    Libc.msync(part);
  }

  @Override
  void load(MemorySegment part) {
    long from = alignDown(part.address() - mapping.address(), PAGE_BYTES);
    long to = part.address() + part.byteSize() - mapping.address();
    if (!advise(from, to, PRELOAD_BYTES, Libc.MADV_POPULATE_READ)) { // Since Linux 5.14.
      advise(from, to, READ_AHEAD_BYTES, Libc.MADV_WILLNEED);
    }
  }

  @Override
  void unload(MemorySegment part) {
    long from = alignUp(part.address() - mapping.address(), PAGE_BYTES);
    long to = alignDown(part.address() + part.byteSize() - mapping.address(), PAGE_BYTES);
    if (from < to) {
      // MADV_DONTNEED leaves shared writes in the page cache, but would discard private ones.
      advise(from, to, to - from, range.isPrivate() ? Libc.MADV_PAGEOUT : Libc.MADV_DONTNEED);
      Libc.dropCachedPages(fd, mappingStart + from, to - from);
    }
  }

  /** Returns whether the kernel took the advice for every step. */
  private boolean advise(long from, long to, long step, int advice) {
    for (long at = from; at < to; at += step) {
      if (!Libc.madvise(mapping.asSlice(at, Math.min(step, to - at)), advice)) {
        return false;
      }
    }
    return true;
  }

  @Override
  void unmapAndClose() throws IOException {
    try {
      Libc.munmap(mapping);
      if (uncached != null) {
        uncached.close();
      }
    } finally {
      Libc.close(fd);
    }
  }
}
