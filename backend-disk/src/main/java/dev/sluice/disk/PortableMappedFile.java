package dev.sluice.disk;

import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.AsynchronousFileChannel;
import java.nio.channels.FileChannel;
import java.nio.channels.FileChannel.MapMode;
import java.nio.file.AccessDeniedException;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.OpenOption;
import java.nio.file.Path;

/**
 * A file behind NIO. Its reads and writes use an asynchronous channel: the one kind of file in the
 * JDK that several threads can read at once and that no interrupt closes.
 */
final class PortableMappedFile extends MappedFile {
  private static final long BOUNCE_BYTES = 256 * Sizes.KIB;

  private final AsynchronousFileChannel channel;
  private final Arena arena;
  private final boolean isOnTmpfs;

  private record Mapping(FileRange range, MemorySegment segment, boolean isOnTmpfs) {}

  private PortableMappedFile(Mapping mapping, AsynchronousFileChannel channel, Arena arena) {
    super(mapping.range(), mapping.segment());
    this.channel = channel;
    this.arena = arena;
    this.isOnTmpfs = mapping.isOnTmpfs();
  }

  @SuppressWarnings("MustBeClosedChecker") // The chunk owns the arena and the channel.
  static PortableMappedFile map(Path file, MapMode mode, long offset, long bytes)
      throws IOException {
    Arena arena = Arena.ofShared();
    try {
      Mapping mapping =
          Uninterruptibly.call(
              () -> {
                try (FileChannel mapper = openToMap(file, mode)) {
                  FileRange range = FileRange.of(file, mode, offset, bytes, mapper.size());
                  return new Mapping(
                      range, mapper.map(mode, offset, range.bytes(), arena), isOnTmpfs(file));
                }
              });
      OpenOption[] options = access(mode == MapMode.READ_WRITE);
      return new PortableMappedFile(mapping, AsynchronousFileChannel.open(file, options), arena);
    } catch (IOException | RuntimeException e) {
      arena.close();
      throw e;
    }
  }

  private static FileChannel openToMap(Path file, MapMode mode) throws IOException {
    try {
      return FileChannel.open(file, access(mode != MapMode.READ_ONLY));
    } catch (FileSystemException e) {
      if (mode == MapMode.PRIVATE && Files.isReadable(file) && !Files.isWritable(file)) {
        throw new AccessDeniedException(
            file.toString(), null, "the JDK maps privately only a file that it may write");
      }
      throw e;
    }
  }

  private static boolean isOnTmpfs(Path file) {
    try {
      return Files.getFileStore(file).type().equals("tmpfs");
    } catch (IOException e) {
      return true; // A file that is on no mount may well be shared memory.
    }
  }

  private static OpenOption[] access(boolean writes) {
    return writes ? new OpenOption[] {READ, WRITE} : new OpenOption[] {READ};
  }

  /** The channel works on other threads, which must not be handed the caller's memory. */
  @Override
  boolean reaches(MemorySegment memory) {
    return false;
  }

  @Override
  MemorySegment bounceBuffer(Arena confined, long bytes) {
    return MemorySegment.ofArray(new byte[(int) Math.min(bytes, BOUNCE_BYTES)]);
  }

  @Override
  long readSome(long position, MemorySegment into) throws IOException {
    return Uninterruptibly.await(channel.read(into.asByteBuffer(), position));
  }

  @Override
  long writeSome(long position, MemorySegment from) throws IOException {
    return Uninterruptibly.await(channel.write(from.asByteBuffer(), position));
  }

  @Override
  long currentLength() throws IOException {
    return channel.size();
  }

  @Override
  boolean readsTakeStorage() {
    return isOnTmpfs;
  }

  @Override
  void sync(MemorySegment part) throws IOException {
    part.force();
    channel.force(false);
  }

  @Override
  void load(MemorySegment part) {
    part.load();
  }

  @Override
  void unload(MemorySegment part) {
    if (!range.isPrivate()) { // It would discard the private writes.
      part.unload();
    }
  }

  @Override
  void unmapAndClose() throws IOException {
    try (channel) {
      arena.close();
    }
  }
}
