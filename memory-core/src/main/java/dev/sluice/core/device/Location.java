package dev.sluice.core.device;

import static java.util.Objects.requireNonNull;

import dev.sluice.spi.FileChunk;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Where some bytes start. It holds only while their block is pinned or has an access log.
 *
 * @param block null in a staging slot
 */
public record Location(ManagedChunk backing, long offset, @Nullable Tenant block) {
  /** The block that some bytes belong to. */
  public interface Tenant {
    /** Widens some of its pages until they split no leased block, or returns null if it cannot. */
    CommitMap.@Nullable Run widenOverLeases(CommitMap.Run pages, long page);
  }

  public Location plus(long bytes) {
    return new Location(backing, offset + bytes, block);
  }

  /** Returns bytes that the CPU may copy at will. */
  public MemorySegment memory(long bytes) {
    return requireNonNull(backing.memory).asSlice(offset, bytes);
  }

  /** Makes bytes of a stable mapping safe to touch in place, or throws. */
  public void prefault(long bytes, boolean forWriting) {
    if (backing.isStableMapping()) {
      ((FileChunk) backing.chunk).prefault(offset, bytes, forWriting);
    }
  }

  /** Returns how far above this place the other starts, if the two are in one address space. */
  public long distanceTo(Location other) {
    if (backing == other.backing) {
      return other.offset - offset;
    }
    MemorySegment mine = backing.memory;
    MemorySegment theirs = other.backing.memory;
    if (mine == null || theirs == null) {
      return Long.MAX_VALUE;
    }
    // Wrapped memory can be a second name for any other.
    return (theirs.address() + other.offset) - (mine.address() + offset);
  }

  public boolean overlaps(Location other, long bytes) {
    return Math.abs(distanceTo(other)) < bytes;
  }
}
