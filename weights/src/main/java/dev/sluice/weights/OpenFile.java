package dev.sluice.weights;

import static java.util.Objects.requireNonNull;

import dev.sluice.Buffer;
import java.io.EOFException;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * A file that is held open, and mapped when its tensors are first needed. Thread-safe.
 *
 * <p>A process's first mapping starts the pools and links native functions, which takes longer than
 * reading any header. It can wait only where a file that has lost its name can still be mapped.
 */
final class OpenFile implements AutoCloseable {
  private final Path path;
  private final BasicFileAttributes attributes;
  private final long size;

  /** One of the two is there until this is closed. No channel, which an interrupt would close. */
  private @Nullable RandomAccessFile reader;

  private @Nullable Buffer mapping;

  /** Takes over a mapping of the whole file. */
  OpenFile(Path path, BasicFileAttributes attributes, Buffer mapping) {
    this.path = path;
    this.attributes = attributes;
    this.mapping = mapping;
    size = mapping.size();
  }

  private OpenFile(Path path, BasicFileAttributes attributes, RandomAccessFile reader) {
    this.path = path;
    this.attributes = attributes;
    this.reader = reader;
    size = attributes.size();
  }

  static OpenFile open(Path path) throws IOException {
    BasicFileAttributes attributes = attributesOf(path);
    RandomAccessFile reader = readerOf(path);
    if (reader != null) {
      if (isFile(path, attributes)) {
        return new OpenFile(path, attributes, reader);
      }
      reader.close(); // It was replaced just now.
    }
    return new OpenFile(path, attributes, Buffer.map(path).tag(path.toString()));
  }

  private static @Nullable RandomAccessFile readerOf(Path path) {
    Path absolute = path.toAbsolutePath();
    if (!Descriptors.HAVE_PATHS
        || !path.getFileSystem().equals(FileSystems.getDefault())
        || !FileNames.isDecoded(absolute)) {
      return null;
    }
    try {
      return new RandomAccessFile(absolute.toFile(), "r");
    } catch (FileNotFoundException _) {
      return null; // Mapping it gives the cause, by its type.
    }
  }

  static BasicFileAttributes attributesOf(Path path) throws IOException {
    return Files.readAttributes(path, BasicFileAttributes.class);
  }

  private static boolean isFile(Path path, BasicFileAttributes wanted) {
    try {
      return Objects.equals(attributesOf(path).fileKey(), wanted.fileKey());
    } catch (IOException _) {
      return false;
    }
  }

  /** Returns the attributes that it had when it was opened. */
  BasicFileAttributes attributes() {
    return attributes;
  }

  /** Returns the size that it had when it was opened. */
  long size() {
    return size;
  }

  /** Reads some bytes, or throws {@link UncheckedIOException}. */
  void read(long position, byte[] into, int offset, int length) {
    if (!readUnmapped(position, into, offset, length)) {
      mapping(position + length)
          .read(position, MemorySegment.ofArray(into).asSlice(offset, length));
    }
  }

  private synchronized boolean readUnmapped(long position, byte[] into, int offset, int length) {
    if (reader == null) {
      return false;
    }
    try {
      reader.seek(position);
      reader.readFully(into, offset, length);
      return true;
    } catch (EOFException _) {
      throw shrunk(position + length);
    } catch (IOException e) {
      throw failure(e);
    }
  }

  /**
   * Returns the mapping, which this owns, or throws {@link UncheckedIOException}.
   *
   * @param end how far it must reach, since the file may have shrunk before it was mapped
   */
  synchronized Buffer mapping(long end) {
    if (reader != null) {
      try {
        mapping = map().tag(path.toString());
      } catch (IOException e) {
        throw failure(e);
      }
      closeReader();
    }
    if (mapping == null) {
      throw new IllegalStateException(path + ": the model is closed");
    }
    if (end > mapping.size()) {
      throw shrunk(end);
    }
    return mapping;
  }

  private Buffer map() throws IOException {
    Buffer byName = mapIfSame(path);
    if (byName != null) {
      return byName;
    }
    for (Path descriptor : Descriptors.paths()) {
      Buffer byDescriptor = mapIfSame(descriptor);
      if (byDescriptor != null) {
        return byDescriptor;
      }
    }
    throw new IOException("it has been replaced since the model was opened; open it again");
  }

  private @Nullable Buffer mapIfSame(Path candidate) throws IOException {
    if (!isFile(candidate, attributes)) {
      return null;
    }
    try {
      Buffer whole = Buffer.map(candidate);
      if (isFile(candidate, attributes)) {
        return whole;
      }
      whole.close();
    } catch (IOException e) {
      if (isFile(candidate, attributes)) {
        throw e;
      }
    }
    return null;
  }

  private UncheckedIOException shrunk(long end) {
    return failure(new EOFException("the file has shrunk to less than " + end + " bytes"));
  }

  private UncheckedIOException failure(IOException cause) {
    return new UncheckedIOException("cannot read " + path + ": " + cause.getMessage(), cause);
  }

  private void closeReader() {
    try {
      requireNonNull(reader).close();
    } catch (IOException _) {
      // Nothing was written, so nothing is lost.
    }
    reader = null;
  }

  @Override
  public synchronized void close() {
    if (reader != null) {
      closeReader();
    }
    if (mapping != null) {
      mapping.close();
      mapping = null;
    }
  }
}
