package dev.sluice.core.device;

import dev.sluice.spi.Chunk;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/** Memory that comes from no driver, and the action that releases it. */
public record BorrowedChunk(@Nullable MemorySegment segment, Runnable onRelease) implements Chunk {
  @Override
  public long address() {
    return segment == null ? 0 : segment.address();
  }

  @Override
  public void release() {
    onRelease.run();
  }
}
