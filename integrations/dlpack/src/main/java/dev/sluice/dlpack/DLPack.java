package dev.sluice.dlpack;

import dev.sluice.Buffer;
import java.lang.foreign.MemorySegment;

/**
 * Hands buffers to other native libraries in the process, and takes theirs, with no copy. It
 * follows DLPack 1.1. Thread-safe.
 *
 * <p>DLPack's structs name no stream. An export returns after Sluice's earlier work on the bytes;
 * the other library must finish its own before it calls the deleter, and before an import.
 */
public final class DLPack {
  private DLPack() {}

  /**
   * Returns a {@code DLManagedTensorVersioned} on a host, disk or CUDA buffer, flagged read-only if
   * the buffer is. It holds a lease, so the buffer may be closed at once. The consumer must call
   * the deleter once, from any thread, before the JVM exits.
   *
   * @throws IllegalArgumentException if the layout reaches outside the buffer or is not aligned to
   *     its type, or the buffer is of another pool
   */
  public static MemorySegment export(Buffer buffer, Layout layout) {
    return Exports.create(Struct.VERSIONED, buffer, layout, buffer.isReadOnly());
  }

  /** Exports as {@link #export} does, but always flagged read-only, and under a reading lease. */
  public static MemorySegment exportForReading(Buffer buffer, Layout layout) {
    return Exports.create(Struct.VERSIONED, buffer, layout, true);
  }

  /**
   * Exports as {@link #export} does, as the {@code DLManagedTensor} of DLPack before 1.0.
   *
   * @throws IllegalArgumentException also if the buffer is read-only, which that struct cannot say
   */
  public static MemorySegment exportLegacy(Buffer buffer, Layout layout) {
    if (buffer.isReadOnly()) {
      throw new IllegalArgumentException(
          "a legacy DLPack tensor cannot be flagged read-only; use DLPack.export, or a copy");
    }
    return Exports.create(Struct.LEGACY, buffer, layout, false);
  }

  /**
   * Takes over the {@code DLManagedTensorVersioned} at an address. It is consumed even if it is
   * refused: its deleter has then run. Pinned and managed memory arrive as host buffers. Like any
   * wrapped memory, the bytes count as live and against their device's limit. A read-only CUDA
   * tensor arrives as a writable buffer, so check {@link ImportedTensor#isReadOnly}.
   *
   * @throws IllegalArgumentException for another major version, a device other than the CPU or
   *     CUDA, or fields that make no sense
   */
  public static ImportedTensor importTensor(MemorySegment tensor) {
    return Imports.take(Struct.VERSIONED, tensor);
  }

  /** Takes over a {@code DLManagedTensor}, as {@link #importTensor} does. */
  public static ImportedTensor importLegacy(MemorySegment tensor) {
    return Imports.take(Struct.LEGACY, tensor);
  }

  /**
   * Ends an export, of either struct, that no consumer took. Once it has ended, this does nothing.
   *
   * @param exported the very segment that the export returned
   */
  public static void discard(MemorySegment exported) {
    Exports.end(exported);
  }
}
