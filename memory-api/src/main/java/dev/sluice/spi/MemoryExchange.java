package dev.sluice.spi;

import dev.sluice.Region;
import java.util.List;
import java.util.UUID;

/** Passes device memory between two APIs on one GPU. Thread-safe. */
public interface MemoryExchange {
  /**
   * A whole allocation as an opaque file descriptor.
   *
   * @param bytes the allocation's size, which may be more than its chunk's; the chunk starts at 0
   * @param isDedicated whether it is a dedicated allocation
   */
  record Exported(int descriptor, long bytes, boolean isDedicated) {}

  /** Returns the GPU's UUID, which is the same in every API. */
  UUID gpu();

  /** Returns whether {@link #export} works on chunks that the device has allocated. */
  default boolean exports() {
    return false;
  }

  /** Returns whether {@link #importMemory} works. */
  default boolean imports() {
    return false;
  }

  /**
   * Exports a chunk. The caller owns the descriptor. If this throws {@link
   * dev.sluice.DeviceException} or runs out of memory, core stages that one copy.
   *
   * @throws UnsupportedOperationException if memory of this kind can never be exported. Core then
   *     stages all copies between the importer and that wrapped memory, or that whole pool.
   */
  default Exported export(Chunk chunk) {
    throw new UnsupportedOperationException("this device exports no memory");
  }

  /**
   * Passes the ownership of parts of an exported chunk to the importer, runs its work to the end,
   * and takes them back. No work of this device is queued on those parts meanwhile.
   *
   * @param parts runs that do not overlap, given by their sources
   */
  default void lend(Chunk chunk, List<Region> parts, Runnable work) {
    work.run();
  }

  /**
   * Makes exported memory a chunk that this device's queues copy as their own. It owns the
   * descriptor even if it throws. Core releases the result before the exported chunk. A refusal
   * means what it does from {@link #export}.
   *
   * @throws UnsupportedOperationException if memory of this kind can never be imported
   */
  default Chunk importMemory(Exported memory) {
    throw new UnsupportedOperationException("this device imports no memory");
  }
}
