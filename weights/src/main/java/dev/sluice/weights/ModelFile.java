package dev.sluice.weights;

import dev.sluice.Buffer;
import dev.sluice.MapOption;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.Objects;
import java.util.Set;

/**
 * One file of a model. Header and tensors come from one file, even if its name is reused: it stays
 * open, or it is parked, and then checked each time that it is opened again. Thread-safe.
 */
final class ModelFile implements AutoCloseable {
  private final Path path;
  private final OpenFile file;
  private volatile boolean isParked;
  private volatile boolean isClosed;

  private ModelFile(Path path, OpenFile file) {
    this.path = path;
    this.file = file;
  }

  /** Opens a file, which the caller must close. */
  static ModelFile open(Path path) throws IOException {
    if (Files.notExists(path)) {
      throw new ModelFileException(
          path,
          Files.isSymbolicLink(path)
              ? "a symbolic link to the missing file " + Files.readSymbolicLink(path)
              : "no such file or folder");
    }
    if (Files.exists(path) && !Files.isRegularFile(path)) {
      throw new ModelFileException(path, "not a regular file");
    }
    return new ModelFile(path, OpenFile.open(path));
  }

  Path path() {
    return path;
  }

  /** Returns the bytes of a file that is not parked, of which those up to some end are needed. */
  Buffer content(long end) {
    return file.mapping(end);
  }

  /** Gives up the descriptor, for a model of more files than the process may hold open. */
  void park() {
    isParked = true;
    file.close();
  }

  boolean isParked() {
    return isParked;
  }

  /** Returns a parked file open again. The caller must close the result. */
  ModelFile reopen() throws IOException {
    return new ModelFile(path, new OpenFile(path, file.attributes(), mapAgain(Set.of())));
  }

  /** Returns a second mapping of this very file, which the caller must close. */
  Buffer mapAgain(Set<MapOption> options) throws IOException {
    if (isClosed) {
      throw new IllegalStateException(path + ": the model is closed");
    }
    Buffer again;
    try {
      again = Buffer.map(path, options.toArray(MapOption[]::new));
    } catch (NoSuchFileException e) {
      throw new ModelFileException(path, "has been deleted since the model was opened", e);
    }
    try {
      BasicFileAttributes attributes = file.attributes();
      BasicFileAttributes now = OpenFile.attributesOf(path);
      // A new file may get the key of one that nobody holds open.
      if (again.size() != size()
          || !Objects.equals(now.fileKey(), attributes.fileKey())
          || (isParked && !now.lastModifiedTime().equals(attributes.lastModifiedTime()))) {
        throw problem("has been replaced or resized since the model was opened; open it again");
      }
      return again.tag(path.toString());
    } catch (Throwable failure) {
      again.close();
      throw failure;
    }
  }

  long size() {
    return file.size();
  }

  void read(long position, byte[] into, int offset, int length) {
    file.read(position, into, offset, length);
  }

  /** Returns the first bytes, or all of them if there are fewer. */
  byte[] head(int bytes) {
    byte[] head = new byte[(int) Math.min(bytes, size())];
    read(0, head, 0, head.length);
    return head;
  }

  /** Returns a range as a stream that needs no closing. */
  InputStream stream(long start, long end) {
    return new InputStream() {
      private long position = start;

      @Override
      public int read() {
        byte[] one = new byte[1];
        return read(one, 0, 1) < 0 ? -1 : Byte.toUnsignedInt(one[0]);
      }

      @Override
      public int read(byte[] into, int offset, int length) {
        int count = (int) Math.min(length, end - position);
        if (count == 0) {
          return length == 0 ? 0 : -1;
        }
        file.read(position, into, offset, count);
        position += count;
        return count;
      }

      @Override
      public long skip(long bytes) {
        long count = Math.clamp(bytes, 0, end - position);
        position += count;
        return count;
      }
    };
  }

  ModelFileException truncated(long expectedBytes, String tensor) {
    return problem(
        "truncated: expected %s bytes, found %s; the first incomplete tensor is '%s'"
            .formatted(expectedBytes, size(), tensor));
  }

  ModelFileException problem(String problem) {
    return new ModelFileException(path, problem);
  }

  ModelFileException problem(String tensor, String problem) {
    return problem("tensor '" + tensor + "' " + problem);
  }

  @Override
  public void close() {
    isClosed = true;
    file.close();
  }
}
