package dev.sluice.core.alloc;

import static dev.sluice.internal.Sizes.alignDown;

import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.heap.Block;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Blocks that nobody owns, and that keep allocations out of the free parts of granules in an
 * extent. Each lies within one granule. Guarded by the lock of the {@link SwapMap}.
 */
final class Fillers {
  private record Granule(ManagedChunk chunk, long offset) {}

  private static final class Filling {
    final List<Block> blocks = new ArrayList<>(2);
    long bytes;
  }

  private final Map<Granule, Filling> fillings = new HashMap<>();

  void add(@Nullable Block filler, long granuleBytes) {
    if (filler != null) {
      Granule granule = new Granule(filler.backing, alignDown(filler.offset, granuleBytes));
      Filling filling = fillings.computeIfAbsent(granule, _ -> new Filling());
      filling.blocks.add(filler);
      filling.bytes += filler.size;
    }
  }

  long bytesIn(ManagedChunk chunk, long granule) {
    Filling filling = fillings.get(new Granule(chunk, granule));
    return filling == null ? 0 : filling.bytes;
  }

  List<Block> remove(ManagedChunk chunk, long granule) {
    Filling filling = fillings.remove(new Granule(chunk, granule));
    return filling == null ? List.of() : filling.blocks;
  }
}
