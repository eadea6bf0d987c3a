package dev.sluice.dlpack;

import dev.sluice.Buffer;

/**
 * Another library's tensor. The caller must close it, or its buffer. The producer's deleter runs
 * once, on any thread, after the last handle, lease and transfer on the bytes. Thread-safe.
 *
 * @param buffer the bytes from the lowest element to the highest
 * @param isReadOnly whether the producer forbids writes. A host buffer then refuses them; a CUDA
 *     buffer does not, so the caller must refrain, and pass it on only with {@link
 *     DLPack#exportForReading}.
 */
public record ImportedTensor(Buffer buffer, Layout layout, boolean isReadOnly)
    implements AutoCloseable {
  /** Closes the buffer. */
  @Override
  public void close() {
    buffer.close();
  }
}
