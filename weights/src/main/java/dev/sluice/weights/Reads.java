package dev.sluice.weights;

import static java.util.Objects.requireNonNullElse;

import dev.sluice.Buffer;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Region;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The ways from a file to a tensor's buffer.
 *
 * <p>Large ranges and long rows go straight there. Small neighbours and short rows are read as one
 * piece into a host buffer, and copied out from there. That buffer is closed at once and lasts only
 * as long as the transfers that read it, so the window also bounds the host memory in use.
 */
final class Reads implements AutoCloseable {
  static final long PIECE_BYTES = 4 * Sizes.MIB;

  /** A huge tensor goes in steps, so that progress moves and a failure ends the load soon. */
  static final long STEP_BYTES = 64 * Sizes.MIB;

  private final Window window;
  private final Conversions conversions;

  Reads(Window window) {
    this.window = window;
    conversions = new Conversions(window);
  }

  /**
   * Reads one tensor. If it is one range, no transfer is larger than the step. If its file is
   * parked, it has arrived on return.
   */
  void alone(StoredTensor tensor, Buffer target, long stepBytes) throws IOException {
    StoredTensor source = requireNonNullElse(tensor.layout().original(), tensor);
    try {
      if (tensor.file().isParked()) {
        try (ModelFile file = tensor.file().reopen()) {
          start(tensor, source.in(file), target, stepBytes);
          window.drain();
        }
      } else {
        start(tensor, source, target, stepBytes);
      }
    } catch (UncheckedIOException e) {
      throw tensor.failure(e);
    }
  }

  private void start(StoredTensor tensor, StoredTensor source, Buffer target, long stepBytes)
      throws IOException {
    if (tensor.layout().original() != null) {
      conversions.start(source, tensor.dtype(), target);
    } else if (source.layout().deflated() != null) {
      inflate(source, target);
    } else if (source.layout().isOneRange()) {
      range(source, target, stepBytes);
    } else {
      rows(source, target);
    }
  }

  /** Reads neighbours that lie within one piece. Returns false, with nothing read, if it cannot. */
  boolean together(List<StoredTensor> run, List<Buffer> targets) throws IOException {
    StoredTensor head = run.getFirst();
    try (Buffer piece = piece(head.file(), head.offset(), run.getLast().end() - head.offset())) {
      if (piece == null) {
        return false;
      }
      for (int i = 0; i < run.size(); i++) {
        StoredTensor tensor = run.get(i);
        Buffer target = targets.get(i);
        try (Buffer source = piece.slice(tensor.offset() - head.offset(), tensor.bytes())) {
          if (target.device().isCpuAddressable()) {
            source.copyTo(target); // Quicker than handing it to another thread.
            window.arrived(tensor.bytes());
          } else {
            window.start(tensor, tensor.bytes(), () -> source.copyToAsync(target));
          }
        }
      }
      return true;
    }
  }

  private void range(StoredTensor tensor, Buffer whole, long stepBytes) throws IOException {
    for (long done = 0; done < tensor.bytes(); done += stepBytes) {
      long bytes = Math.min(stepBytes, tensor.bytes() - done);
      long offset = tensor.offset() + done;
      try (Buffer source = tensor.file().content(offset + bytes).slice(offset, bytes);
          Buffer target = whole.slice(done, bytes)) {
        window.start(tensor, bytes, () -> source.copyToAsync(target));
      }
    }
  }

  private void rows(StoredTensor tensor, Buffer target) throws IOException {
    long rowBytes = tensor.layout().rowBytes();
    long stride = tensor.layout().stride();
    long rows = tensor.bytes() / rowBytes;
    boolean isDense = tensor.layout().isDense();
    long step = Math.max(1, isDense ? PIECE_BYTES / stride : PIECE_BYTES / rowBytes);
    for (long row = 0; row < rows; row += step) {
      long count = Math.min(step, rows - row);
      Region region =
          new Region(
              tensor.offset() + row * stride, row * rowBytes, rowBytes, count, stride, rowBytes);
      if (!isDense || !gather(tensor, region, target)) {
        window.start(
            tensor,
            count * rowBytes,
            () ->
                tensor
                    .file()
                    .content(region.sourceEnd())
                    .copyRegionsToAsync(target, List.of(region)));
      }
    }
  }

  /** Packs short rows on the host, so that a device gets one range. */
  private boolean gather(StoredTensor tensor, Region rows, Buffer whole) throws IOException {
    long bytes = rows.rows() * rows.rowBytes();
    try (Buffer piece =
            piece(tensor.file(), rows.sourceOffset(), rows.sourceEnd() - rows.sourceOffset());
        Buffer packed = piece == null ? null : onHost(bytes);
        Buffer target = whole.slice(rows.targetOffset(), bytes)) {
      if (piece == null || packed == null) {
        return false;
      }
      piece.copyRegionsTo(
          packed,
          List.of(
              new Region(
                  0, 0, rows.rowBytes(), rows.rows(), rows.sourceStride(), rows.rowBytes())));
      window.start(tensor, bytes, () -> packed.copyToAsync(target));
      return true;
    }
  }

  /**
   * Returns null if the host has no room or the read fails: a direct read then names the tensor.
   */
  private static @Nullable Buffer piece(ModelFile file, long offset, long bytes) {
    try (Buffer source = file.content(offset + bytes).slice(offset, bytes)) {
      return source.copyToNew(Pool.HOST.device(0));
    } catch (OutOfPoolMemoryException | UncheckedIOException _) {
      return null;
    }
  }

  private static @Nullable Buffer onHost(long bytes) {
    try {
      return Pool.HOST.allocate(bytes);
    } catch (OutOfPoolMemoryException _) {
      return null;
    }
  }

  private void inflate(StoredTensor tensor, Buffer target) throws IOException {
    TensorBytes.read(
        tensor,
        0,
        tensor.bytes(),
        (piece, offset) -> {
          target.write(offset, piece);
          window.arrived(piece.byteSize());
        });
  }

  @Override
  public void close() {
    conversions.close();
  }
}
