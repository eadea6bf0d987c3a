package dev.sluice.disk;

import static java.nio.file.StandardOpenOption.CREATE_NEW;
import static java.nio.file.StandardOpenOption.DELETE_ON_CLOSE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.internal.Mappings;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.Chunk;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.attribute.FileAttribute;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Set;

/**
 * A mapped file whose storage is claimed by writing zeros. {@code DELETE_ON_CLOSE} outlasts a kill:
 * on Unix the JDK unlinks the file as it opens it, and Windows deletes it with its last handle.
 */
record PortableScratch(Arena arena, MemorySegment segment) implements Chunk {
  private static final long STEP_BYTES = 256 * Sizes.KIB;

  static PortableScratch allocate(ScratchFolder folder, long bytes) {
    if (!Mappings.tryAdd()) {
      throw new OutOfPoolMemoryException(Mappings.refusal());
    }
    try {
      return Uninterruptibly.call(() -> create(folder, bytes));
    } catch (IOException e) {
      Mappings.remove();
      throw folder.unusable(e);
    } catch (RuntimeException | Error e) {
      Mappings.remove();
      throw e;
    }
  }

  @SuppressWarnings("MustBeClosedChecker") // The chunk owns the arena.
  private static PortableScratch create(ScratchFolder folder, long bytes) throws IOException {
    Path file = folder.uniquePath();
    try (FileChannel channel =
        FileChannel.open(file, Set.of(CREATE_NEW, READ, WRITE, DELETE_ON_CLOSE), ownerOnly(file))) {
      folder.requireRoom(bytes);
      try {
        writeZeros(channel, bytes);
        Arena arena = Arena.ofShared();
        return new PortableScratch(
            arena, channel.map(FileChannel.MapMode.READ_WRITE, 0, bytes, arena));
      } catch (IOException e) {
        // NIO tells a full disk from other failures only in the words of the system's locale.
        throw folder.full(bytes, e);
      }
    }
  }

  /** On Windows a file inherits its folder's access list instead. */
  private static FileAttribute<?>[] ownerOnly(Path file) {
    return file.getFileSystem().supportedFileAttributeViews().contains("posix")
        ? new FileAttribute<?>[] {
          PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rw-------"))
        }
        : new FileAttribute<?>[0];
  }

  private static void writeZeros(FileChannel channel, long bytes) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      ByteBuffer zeros = arena.allocate(Math.min(bytes, STEP_BYTES)).asByteBuffer();
      long left = bytes;
      while (left > 0) {
        left -= channel.write(zeros.clear().limit((int) Math.min(left, STEP_BYTES)));
      }
    }
  }

  @Override
  public long address() {
    return segment.address();
  }

  @Override
  public void release() {
    arena.close();
    Mappings.remove();
  }
}
