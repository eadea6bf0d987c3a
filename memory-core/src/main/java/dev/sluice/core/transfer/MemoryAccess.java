package dev.sluice.core.transfer;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.alignDown;
import static dev.sluice.internal.Sizes.alignUp;

import dev.sluice.core.device.CopyQueues;
import dev.sluice.core.device.Location;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.util.ParallelRange;
import java.lang.foreign.MemorySegment;
import java.util.List;

/** Reads, writes and fills a location that the caller has pinned, however it is reached. */
public final class MemoryAccess {
  private static final long WORD = 4;
  private static final long PATTERN_BYTES = 256 * KIB;

  private MemoryAccess() {}

  public static void read(Location from, MemorySegment into) {
    if (from.backing().isOpaque()) {
      StagedCopy.read(from, into);
    } else {
      from.prefault(into.byteSize(), false);
      CpuCopy.read(from, into);
    }
  }

  public static void write(MemorySegment from, Location to) {
    if (to.backing().isOpaque()) {
      StagedCopy.write(from, to);
    } else {
      to.prefault(from.byteSize(), true);
      CpuCopy.write(from, to);
    }
  }

  public static void fill(Location place, long bytes, byte value) {
    ManagedChunk backing = place.backing();
    if (backing.memory != null) {
      place.prefault(bytes, true);
      CpuCopy.fill(place.memory(bytes), value);
      return;
    }
    // Devices fill whole words, and files nothing: the rest is written.
    long start = alignUp(place.offset(), WORD);
    long words = alignDown(place.offset() + bytes, WORD) - start;
    if (backing.file != null || words <= 0 || !backing.device.copyQueues().driver.canFill()) {
      writeRepeated(place, bytes, value);
      return;
    }
    backing
        .device
        .copyQueues()
        .submit(
            CopyQueues.Direction.LOCAL,
            List.of(),
            List.of(),
            true,
            queue -> queue.fill(backing.chunk, start, words, value))
        .close();
    long head = start - place.offset();
    writeRepeated(place, head, value);
    writeRepeated(place.plus(head + words), bytes - head - words, value);
  }

  private static void writeRepeated(Location place, long bytes, byte value) {
    MemorySegment pattern = MemorySegment.ofArray(new byte[(int) Math.min(bytes, PATTERN_BYTES)]);
    pattern.fill(value);
    new ParallelRange(bytes, PATTERN_BYTES, false)
        .forEach(1, (at, size) -> write(pattern.asSlice(0, size), place.plus(at)));
  }
}
