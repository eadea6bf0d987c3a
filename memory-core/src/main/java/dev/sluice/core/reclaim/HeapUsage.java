package dev.sluice.core.reclaim;

import dev.sluice.Holder;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.BlockExtras;
import dev.sluice.core.leak.LeakDetector;
import dev.sluice.internal.Names;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** The holders of some blocks, and the pinned and leaked bytes among them, from one walk. */
public final class HeapUsage {
  long pinnedBlocks;
  long pinnedBytes;

  /** The bytes in blocks that a dropped lease pins for good. */
  long lostBytes;

  /** The bytes in blocks that the leak detector would not find if they were dropped. */
  long unwatchedBytes;

  private long blocks;

  /** The bytes and the blocks, by scope and then by tag. */
  private final Map<String, Map<String, long[]>> byHolder = new HashMap<>();

  private volatile @Nullable List<Holder> holders;

  /**
   * Caches the usage for refusals, of which an overloaded server meets many. A walk over many
   * blocks serves for a second, unless the live bytes or the leaks have changed. Thread-safe.
   */
  public static final class Recent {
    private static final int MIN_BLOCKS = 1024;
    private static final long MAX_AGE_NANOS = TimeUnit.SECONDS.toNanos(1);

    private record Taken(HeapUsage usage, long liveBytes, long leaks, long at) {}

    private volatile @Nullable Taken last;

    public HeapUsage orTake(long liveBytes, long leaks, Supplier<HeapUsage> walk) {
      Taken known = last;
      if (known != null
          && known.leaks == leaks
          && Math.abs(known.liveBytes - liveBytes) <= liveBytes / 16
          && System.nanoTime() - known.at < MAX_AGE_NANOS) {
        return known.usage;
      }
      HeapUsage usage = walk.get();
      last =
          usage.blocks < MIN_BLOCKS ? null : new Taken(usage, liveBytes, leaks, System.nanoTime());
      return usage;
    }
  }

  static HeapUsage recentOf(Allocator allocator) {
    return Reclamation.of(allocator)
        .recentUsage
        .orTake(allocator.usedBytes(), allocator.device.leaks.found.get(), () -> of(allocator));
  }

  public static HeapUsage of(Allocator allocator) {
    HeapUsage usage = new HeapUsage();
    allocator.heap.forEachBlock(
        block -> {
          if (block.isHeld()) {
            usage.add(block);
          }
        });
    allocator.foreign.blocks.forEach(usage::add);
    return usage;
  }

  void add(Block block) {
    long bytes = block.residentBytes();
    if (bytes > 0 || block.anchor() == null) {
      add(block, bytes);
    }
  }

  public void add(Block block, long bytes) {
    BlockExtras extras = block.extras();
    String scope = block.scopeName();
    lostBytes += extras != null && extras.isLost ? bytes : 0;
    long[] sums =
        byHolder
            .computeIfAbsent(scope, _ -> new HashMap<>())
            .computeIfAbsent(extras == null ? "" : extras.tag, _ -> new long[2]);
    blocks++;
    sums[0] += bytes;
    sums[1]++;
    if (block.isPinned()) {
      pinnedBlocks++;
      pinnedBytes += bytes;
    }
    if (scope.isEmpty() && block.askedBytes() < LeakDetector.MIN_WATCHED_BYTES) {
      unwatchedBytes += bytes;
    }
  }

  /** Returns the largest holders, once all blocks have been added. */
  public List<Holder> holders(int max) {
    List<Holder> sorted = holders;
    if (sorted == null) {
      List<Holder> all = new ArrayList<>();
      byHolder.forEach(
          (scope, tags) ->
              tags.forEach((tag, sums) -> all.add(new Holder(scope, tag, sums[0], sums[1]))));
      all.sort(
          Comparator.comparingLong(Holder::bytes)
              .reversed()
              .thenComparing(Holder::scope)
              .thenComparing(Holder::tag));
      holders = sorted = all;
    }
    return List.copyOf(sorted.subList(0, Math.min(max, sorted.size())));
  }

  public static String nameOf(Holder holder) {
    String scope = holder.scope().isEmpty() ? "no scope" : "scope " + Names.quoted(holder.scope());
    return holder.tag().isEmpty() ? scope : scope + ", tag " + Names.quoted(holder.tag());
  }
}
