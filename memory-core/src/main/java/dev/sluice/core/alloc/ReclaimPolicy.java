package dev.sluice.core.alloc;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.core.heap.Block;
import java.util.function.Consumer;
import java.util.function.Supplier;

/** What an {@link Allocator} asks of the layers above it when memory runs short, or may. */
public interface ReclaimPolicy {
  /** Frees what it can, and repeats a refused attempt after each step. */
  <T> T retry(
      long bytes, ReclaimEffort effort, OutOfPoolMemoryException refusal, Supplier<T> attempt);

  /** Makes an attempt, and retries it if the limit or the driver refuses. */
  default <T> T attempt(long bytes, ReclaimEffort effort, Supplier<T> attempt) {
    try {
      return attempt.get();
    } catch (OutOfPoolMemoryException refusal) {
      if (refusal.diagnosis().isPresent()) {
        throw refusal; // A scope's limit, which no step raises.
      }
      return retry(bytes, effort, refusal, attempt);
    }
  }

  /** Moves blocks out of half-empty chunks, so that a new chunk for a block takes their place. */
  void tightenChunksFor(long room);

  /** Returns the diagnosis of a request that no reclaiming can serve. */
  OutOfPoolMemoryException tooLarge(long bytes, String why);

  /** Returns the reserved bytes above which the device is under pressure. */
  long thresholdBytes();

  /** Starts housekeeping, unless it runs. It goes on for as long as the device holds memory. */
  void startHousekeeping();

  /** Starts looking for dropped buffers, unless it has. */
  void startLeakDetection();

  /** Frees the copies that this device keeps for blocks that have gone back to their own. */
  void dropSpareCopies();

  /** Visits the device's spillable blocks. One that is spilled is in no heap. */
  void forEachSpillable(Consumer<Block> visitor);
}
