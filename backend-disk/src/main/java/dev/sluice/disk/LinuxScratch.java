package dev.sluice.disk;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.internal.ErrnoException;
import dev.sluice.internal.ErrnoException.Errno;
import dev.sluice.internal.Libc;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.SparseChunk;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/**
 * A sparse file with no name, mapped shared. A store into a page that has no storage kills the JVM
 * on a full disk, so a commit claims the storage first. The file is only as long as its highest
 * commit, which lets the range exceed the largest file that the volume or the user may have.
 */
final class LinuxScratch implements SparseChunk {
  /**
   * The page cache holds a file in aligned folios of up to a huge page, and a store needs storage
   * for its whole folio. With smaller granules, a store beside a hole would fault on a full disk.
   */
  private static final long GRANULE_BYTES = 2 * Sizes.MIB;

  private static final long ZEROS_BYTES = 256 * Sizes.KIB;

  /** As {@link Libc#posixFallocate}. */
  interface Fallocate {
    void claim(int fd, long offset, long bytes) throws ErrnoException;
  }

  private final ScratchFolder folder;
  private final int fd;
  private final MemorySegment segment;
  private long fileBytes;

  private LinuxScratch(ScratchFolder folder, int fd, MemorySegment segment) {
    this.folder = folder;
    this.fd = fd;
    this.segment = segment;
  }

  static LinuxScratch allocate(ScratchFolder folder, long bytes) {
    LinuxScratch scratch;
    try {
      scratch = create(folder, bytes);
    } catch (ErrnoException e) {
      throw new OutOfPoolMemoryException(
          "the system refused %s of addresses for a file in the scratch folder %s: %s"
              .formatted(Sizes.format(bytes), folder.name(), e.getMessage()),
          e);
    }
    try {
      scratch.commit(0, bytes);
      return scratch;
    } catch (RuntimeException e) {
      scratch.release();
      throw e;
    }
  }

  /** Returns null if the process has no such range of addresses to spare. */
  static @Nullable LinuxScratch reserve(ScratchFolder folder, long bytes) {
    try {
      return create(folder, bytes);
    } catch (ErrnoException e) {
      return null;
    }
  }

  /** The checked exception is for a lack of addresses alone. */
  private static LinuxScratch create(ScratchFolder folder, long bytes) throws ErrnoException {
    int fd;
    try {
      fd = createNameless(folder);
    } catch (IOException e) {
      throw failure(folder, GRANULE_BYTES, e);
    }
    LinuxScratch scratch;
    try {
      scratch = new LinuxScratch(folder, fd, Libc.reserve(bytes));
    } catch (ErrnoException e) {
      Libc.close(fd);
      throw e;
    }
    try {
      Libc.mapFileOver(scratch.segment, fd);
      return scratch;
    } catch (ErrnoException e) {
      scratch.release();
      if (e.errno() == Errno.ENOMEM) {
        throw e;
      }
      throw folder.unusable(e);
    }
  }

  private static int createNameless(ScratchFolder folder) throws IOException {
    try {
      return Libc.open(folder.path(), Libc.O_TMPFILE | Libc.O_RDWR | Libc.O_EXCL);
    } catch (ErrnoException e) {
      return switch (e.errno()) {
        // The file system or the kernel lacks O_TMPFILE.
        case EOPNOTSUPP, EISDIR, EINVAL -> createAndUnlink(folder.uniquePath());
        default -> throw e;
      };
    }
  }

  static int createAndUnlink(Path file) throws IOException {
    int fd = Libc.open(file, Libc.O_CREAT | Libc.O_EXCL | Libc.O_RDWR);
    try {
      Files.delete(file);
      return fd;
    } catch (IOException e) {
      Libc.close(fd);
      throw e;
    }
  }

  private static RuntimeException failure(ScratchFolder folder, long bytes, IOException cause) {
    return switch (cause instanceof ErrnoException e ? e.errno() : Errno.OTHER) {
      case ENOSPC, EDQUOT, EFBIG, ENOMEM -> folder.full(bytes, cause);
      default -> folder.unusable(cause);
    };
  }

  @Override
  public MemorySegment segment() {
    return segment;
  }

  @Override
  public long address() {
    return segment.address();
  }

  @Override
  public long granuleBytes() {
    return GRANULE_BYTES;
  }

  @Override
  public void commit(long offset, long bytes) {
    folder.requireRoom(bytes);
    claim(offset, bytes);
  }

  /** Claims all of a range or, since a file system keeps what it got before it ran out, none. */
  void claim(long offset, long bytes) {
    claim(offset, bytes, Libc::posixFallocate);
  }

  void claim(long offset, long bytes, Fallocate fallocate) {
    try {
      try {
        fallocate.claim(fd, offset, bytes);
      } catch (ErrnoException e) {
        switch (e.errno()) {
          // The file system lacks it, and the C library does not stand in: glibc does, musl not.
          case EOPNOTSUPP, EINVAL -> writeZeros(offset, bytes);
          default -> throw e;
        }
      }
    } catch (ErrnoException e) {
      decommit(offset, bytes);
      try {
        Libc.ftruncate(fd, fileBytes);
      } catch (ErrnoException also) {
        e.addSuppressed(also);
      }
      throw failure(folder, bytes, e);
    }
    fileBytes = Math.max(fileBytes, offset + bytes);
  }

  private void writeZeros(long offset, long bytes) throws ErrnoException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment zeros = arena.allocate(ZEROS_BYTES);
      for (long done = 0; done < bytes; ) {
        done +=
            Libc.pwrite(fd, zeros.asSlice(0, Math.min(ZEROS_BYTES, bytes - done)), offset + done);
      }
    }
    // Only now does a file server say that it has no room.
    Libc.msync(segment.asSlice(offset, bytes));
  }

  @Override
  public boolean decommit(long offset, long bytes) {
    try {
      Libc.punchHole(fd, offset, bytes);
      return true;
    } catch (ErrnoException e) {
      return false; // Not every file system has holes.
    }
  }

  @Override
  public void release() {
    try {
      Libc.munmap(segment);
    } catch (ErrnoException e) {
      throw new DeviceException("cannot give back a scratch file: " + e.getMessage(), e);
    } finally {
      Libc.close(fd);
    }
  }
}
