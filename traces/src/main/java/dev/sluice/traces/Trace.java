package dev.sluice.traces;

import java.io.BufferedInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.AccessDeniedException;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.zip.GZIPInputStream;
import java.util.zip.ZipException;
import org.jspecify.annotations.Nullable;

/**
 * The allocations and frees of a real program, in the order in which to replay them. Immutable.
 *
 * <p>A trace is a CSV file, plain or gzipped, with a row for each buffer and the columns {@code
 * lower}, {@code upper} and {@code size}; others are ignored. A buffer of {@code size} bytes lives
 * from the time {@code lower} up to, not including, {@code upper}. One whose times are equal never
 * lives, and is left out.
 *
 * <p>A recording, which the setting {@code sluice.record} writes, holds a trace for each device.
 * There a spill is a free, a return from it is a new buffer, and what was live at the end is freed
 * last.
 */
public final class Trace {
  /**
   * Gives a live buffer a scope and a tag, either of which may be empty, in place of those it had.
   *
   * @param operation the index in {@link #operations} before which this happens
   * @param buffer the index in {@link #sizes}
   */
  public record Label(int operation, int buffer, String scope, String tag) {}

  /** Two operations for each must fit in an array. */
  static final int MAX_BUFFERS = 1 << 29;

  private static final int GZIP_MAGIC = 0x1f8b;

  private final @Nullable String device;
  private final long[] sizes;
  private final int[] operations;
  private final BitSet refused;
  private final List<Label> labels;
  private final long peakLiveBytes;

  Trace(
      @Nullable String device, long[] sizes, int[] operations, BitSet refused, List<Label> labels) {
    this.device = device;
    this.sizes = sizes;
    this.operations = operations;
    this.refused = refused;
    this.labels = List.copyOf(labels);
    long live = 0;
    long peak = 0;
    for (int operation : operations) {
      if (!refused.get(operation >= 0 ? operation : ~operation)) {
        live = Math.addExact(live, operation >= 0 ? sizes[operation] : -sizes[~operation]);
        peak = Math.max(peak, live);
      }
    }
    this.peakLiveBytes = peak;
  }

  /**
   * Reads a CSV trace, or the {@linkplain #busiest busiest} device of a recording.
   *
   * @throws IOException with a message that names the file, the line or byte, and the cause
   */
  public static Trace read(Path file) throws IOException {
    return busiest(readAll(file, new RecordingListener() {}));
  }

  /**
   * Reads a CSV trace, or every device of a recording, whose records the listener also hears. The
   * content tells the two apart. The result has at least one trace.
   *
   * @throws IOException with a message that names the file, the line or byte, and the cause
   */
  public static List<Trace> readAll(Path file, RecordingListener listener) throws IOException {
    try (InputStream stored = new BufferedInputStream(Files.newInputStream(file));
        InputStream bytes = unzipped(stored)) {
      return RecordingFile.begins(bytes)
          ? RecordingFile.read(bytes, listener)
          : List.of(of(CsvFile.read(bytes)));
    } catch (IOException e) {
      throw new IOException(file + ": " + describe(e), e);
    }
  }

  /** Returns the trace with the highest peak; among those with a refusal, if there are any. */
  public static Trace busiest(List<Trace> traces) {
    return Collections.max(
        traces,
        Comparator.comparing((Trace trace) -> !trace.refused.isEmpty())
            .thenComparingLong(Trace::peakLiveBytes));
  }

  /** Returns the id of the device that was recorded. A CSV trace names none. */
  public Optional<String> device() {
    return Optional.ofNullable(device);
  }

  /**
   * Returns the buffers that the recorded program asked for and did not get. Each is freed straight
   * after its allocation, and none counts towards {@link #peakLiveBytes}.
   */
  public BitSet refused() {
    return (BitSet) refused.clone();
  }

  /** Returns each buffer's size in bytes, in the file's order. */
  public long[] sizes() {
    return sizes.clone();
  }

  /**
   * Returns the operations: {@code i} allocates buffer {@code i} of {@link #sizes}, and {@code ~i},
   * which is negative, frees it. At equal times frees come first; then the file's order decides.
   */
  public int[] operations() {
    return operations.clone();
  }

  /** Returns the changes of scopes and tags, in order. A CSV trace has none. */
  public List<Label> labels() {
    return labels;
  }

  /** Returns the highest sum of the sizes of the buffers that live at one time. */
  public long peakLiveBytes() {
    return peakLiveBytes;
  }

  private static InputStream unzipped(InputStream stored) throws IOException {
    stored.mark(2);
    int magic = stored.read() << 8 | stored.read();
    stored.reset();
    return magic == GZIP_MAGIC ? new BufferedInputStream(new GZIPInputStream(stored)) : stored;
  }

  private static @Nullable String describe(IOException failure) {
    return switch (failure) {
      case NoSuchFileException _ -> "no such file";
      case AccessDeniedException _ -> "permission denied";
      case FileSystemException e -> e.getReason();
      case EOFException _ -> "the gzip data is cut short";
      case ZipException e -> "the gzip data is damaged (" + e.getMessage() + ")";
      default -> failure.getMessage();
    };
  }

  private static Trace of(CsvFile.Columns columns) throws IOException {
    try {
      return new Trace(
          null, columns.size(), order(columns.lower(), columns.upper()), new BitSet(), List.of());
    } catch (ArithmeticException e) {
      throw new IOException("the buffers that live at one time exceed 2^63 bytes", e);
    }
  }

  /** Sorts keys that hold the rank of a time, then a bit that is set to allocate, then a buffer. */
  private static int[] order(long[] lower, long[] upper) {
    int buffers = lower.length;
    long[] times = Arrays.copyOf(lower, 2 * buffers);
    System.arraycopy(upper, 0, times, buffers, buffers);
    Arrays.sort(times);
    long[] keys = new long[times.length];
    for (int i = 0; i < buffers; i++) {
      keys[2 * i] = (long) Arrays.binarySearch(times, lower[i]) << 32 | 1L << 31 | i;
      keys[2 * i + 1] = (long) Arrays.binarySearch(times, upper[i]) << 32 | i;
    }
    Arrays.sort(keys);
    return Arrays.stream(keys)
        .mapToInt(key -> (int) key < 0 ? (int) key & Integer.MAX_VALUE : ~(int) key)
        .toArray();
  }
}
