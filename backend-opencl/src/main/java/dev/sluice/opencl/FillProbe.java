package dev.sluice.opencl;

import static java.lang.System.Logger.Level.WARNING;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceFence;
import dev.sluice.spi.Driver;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Tries {@code clEnqueueFillBuffer} once, since Apple's is reported to give wrong bytes. */
final class FillProbe {
  private static final long BYTES = 64 * Sizes.KIB;

  private final Driver memory;
  private final Supplier<CommandQueue> queues;
  private @Nullable Boolean passes; // Guarded by this.

  FillProbe(Driver memory, Supplier<CommandQueue> queues) {
    this.memory = memory;
    this.queues = queues;
  }

  synchronized boolean passes() {
    if (passes == null) {
      try {
        passes = run();
      } catch (OutOfPoolMemoryException full) {
        return false; // For this fill alone.
      }
      if (!passes) {
        System.getLogger(FillProbe.class.getPackageName())
            .log(WARNING, memory.info().name() + " fills wrongly, so fills are uploads");
      }
    }
    return passes;
  }

  private boolean run() {
    Chunk chunk = memory.allocate(BYTES);
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment seen = arena.allocate(BYTES).fill((byte) 1);
      MemorySegment expected = arena.allocate(BYTES).copyFrom(seen);
      Chunk host = HostChunk.pageable(seen);
      CommandQueue queue = queues.get();
      try {
        queue.copy(host, 0, chunk, 0, BYTES);
        // Both sizes of pattern, at offsets that are multiples of nothing larger.
        for (long offset : new long[] {260, BYTES / 2 + 1}) {
          long bytes = BYTES / 4 + 4;
          queue.fill(chunk, offset, bytes, (byte) 0xA5);
          expected.asSlice(offset, bytes).fill((byte) 0xA5);
        }
        queue.copy(chunk, 0, host, 0, BYTES);
        DeviceFence fence = queue.fence();
        try {
          fence.await();
        } finally {
          fence.release();
        }
      } finally {
        queue.drain();
        queue.close();
      }
      return seen.mismatch(expected) < 0;
    } finally {
      chunk.release();
    }
  }
}
