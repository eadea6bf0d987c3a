package dev.sluice.core.alloc;

import dev.sluice.core.device.CommitMap.Run;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.Heap;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * Freed addresses between two files on the host, which the heap gets only when one of those goes.
 * Pages first written there would get an {@code anon_vma} of their own. Linux would never merge
 * their mapping again, and a JVM with too many dies. Guarded by the lock of the {@link SwapMap}.
 */
final class Gaps {
  private record End(ManagedChunk chunk, long offset) {}

  private record Gap(Run run, List<Block> blocks) {}

  private final Heap heap;
  private final AtomicLong awayBytes;

  /** Each gap under both its ends. Two never touch. */
  private final Map<End, Gap> byEnd = new HashMap<>();

  /** Counts the gaps among the bytes that the heap takes for used, and that have no memory. */
  Gaps(Heap heap, AtomicLong awayBytes) {
    this.heap = heap;
    this.awayBytes = awayBytes;
  }

  boolean hasEndAt(ManagedChunk chunk, long offset) {
    return byEnd.containsKey(new End(chunk, offset));
  }

  /** Keeps the blocks that make up a run. */
  void add(ManagedChunk chunk, Run run, List<Block> blocks) {
    Gap below = remove(chunk, run.from());
    Gap above = remove(chunk, run.to());
    Gap gap = join(join(new Gap(run, new ArrayList<>(blocks)), below), above);
    byEnd.put(new End(chunk, gap.run.from()), gap);
    byEnd.put(new End(chunk, gap.run.to()), gap);
    awayBytes.addAndGet(run.bytes());
  }

  /** Gives the heap the gaps beside a run that no longer has a file. */
  void freeBeside(ManagedChunk chunk, Run run) {
    for (long end : new long[] {run.from(), run.to()}) {
      Gap gap = remove(chunk, end);
      if (gap != null) {
        gap.blocks.forEach(heap::free);
        awayBytes.addAndGet(-gap.run.bytes());
      }
    }
  }

  private @Nullable Gap remove(ManagedChunk chunk, long end) {
    Gap gap = byEnd.get(new End(chunk, end));
    if (gap != null) {
      byEnd.remove(new End(chunk, gap.run.from()));
      byEnd.remove(new End(chunk, gap.run.to()));
    }
    return gap;
  }

  private static Gap join(Gap gap, @Nullable Gap other) {
    if (other == null) {
      return gap;
    }
    // Into the longer list, or closing a model's tensors in order would take quadratic time.
    if (gap.blocks.size() < other.blocks.size()) {
      return join(other, gap);
    }
    gap.blocks.addAll(other.blocks);
    return new Gap(
        new Run(Math.min(gap.run.from(), other.run.from()), Math.max(gap.run.to(), other.run.to())),
        gap.blocks);
  }
}
