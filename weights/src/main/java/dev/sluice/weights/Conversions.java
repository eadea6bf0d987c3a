package dev.sluice.weights;

import dev.sluice.Buffer;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.jspecify.annotations.Nullable;

/**
 * Reads the tensors of one load that change their type, on threads that end with the load. Each
 * thread reads, converts and writes its own part, so a piece never leaves the cache of one core.
 */
final class Conversions implements AutoCloseable {
  private static final int THREADS = Math.min(Runtime.getRuntime().availableProcessors(), 8);

  /** Several huge pages, since two threads that share one would each clear it. */
  private static final long TASK_BYTES = 16 * Sizes.MIB;

  private final Window window;
  private @Nullable ExecutorService threads;

  Conversions(Window window) {
    this.window = window;
  }

  /** Starts filling a buffer with a stored tensor's elements in another type. */
  void start(StoredTensor source, DType type, Buffer target) throws IOException {
    int sourceWidth = source.dtype().blockBytes();
    int width = type.blockBytes();
    // A deflated tensor cannot be divided, and a small one is not worth handing over.
    if (source.layout().deflated() != null || source.bytes() <= TensorBytes.PIECE_BYTES) {
      Converter converter = new Converter(source, type);
      TensorBytes.read(
          source,
          0,
          source.bytes(),
          (piece, offset) -> {
            converter.write(piece, offset, target);
            window.arrived(piece.byteSize() / sourceWidth * width);
          });
      return;
    }
    for (long done = 0; done < target.size(); done += TASK_BYTES) {
      long bytes = Math.min(TASK_BYTES, target.size() - done);
      long from = done / width * sourceWidth;
      long to = from + bytes / width * sourceWidth;
      Runnable task = () -> convert(source, from, to, type, target);
      window.startTask(source, bytes, () -> CompletableFuture.runAsync(task, threads()));
    }
  }

  private static void convert(StoredTensor source, long from, long to, DType type, Buffer target) {
    Converter converter = new Converter(source, type);
    try {
      TensorBytes.read(source, from, to, (piece, offset) -> converter.write(piece, offset, target));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private ExecutorService threads() {
    if (threads == null) {
      threads =
          Executors.newFixedThreadPool(
              THREADS, Thread.ofPlatform().name("sluice-convert").daemon().factory());
    }
    return threads;
  }

  @Override
  public void close() {
    if (threads != null) {
      threads.close();
    }
  }
}
