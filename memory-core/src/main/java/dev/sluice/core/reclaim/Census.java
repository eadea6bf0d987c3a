package dev.sluice.core.reclaim;

import dev.sluice.Holder;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.Notes;
import dev.sluice.core.leak.SafetyNet;
import dev.sluice.internal.Names;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Who holds some blocks, and why they cannot go, from one walk over them. */
public final class Census {
  long pinnedBlocks;
  long pinnedBytes;

  /** The bytes in blocks that a dropped lease pins for good. */
  long lostBytes;

  /** The bytes in blocks that the safety net would not find if they were dropped. */
  long unwatchedBytes;

  private long blocks;

  /** The bytes and the blocks, by scope and then by tag. */
  private final Map<String, Map<String, long[]>> byHolder = new HashMap<>();

  private volatile @Nullable List<Holder> holders;

  /**
   * The census for refusals. An overloaded server meets many, so one of many blocks serves for a
   * second, unless the live bytes or the leaks have changed. Thread-safe.
   */
  public static final class Recent {
    private static final int MIN_BLOCKS = 1024;
    private static final long MAX_AGE_NANOS = TimeUnit.SECONDS.toNanos(1);

    private record Taken(Census census, long liveBytes, long leaks, long at) {}

    private volatile @Nullable Taken last;

    public Census orTake(long liveBytes, long leaks, Supplier<Census> walk) {
      Taken known = last;
      if (known != null
          && known.leaks == leaks
          && Math.abs(known.liveBytes - liveBytes) <= liveBytes / 16
          && System.nanoTime() - known.at < MAX_AGE_NANOS) {
        return known.census;
      }
      Census census = walk.get();
      last =
          census.blocks < MIN_BLOCKS
              ? null
              : new Taken(census, liveBytes, leaks, System.nanoTime());
      return census;
    }
  }

  static Census recentOf(Allocator allocator) {
    return Reclamation.of(allocator)
        .recentCensus
        .orTake(allocator.usedBytes(), allocator.device.leaks.found.get(), () -> of(allocator));
  }

  public static Census of(Allocator allocator) {
    Census census = new Census();
    allocator.heap.forEachBlock(
        block -> {
          if (block.isHeld()) {
            census.add(block);
          }
        });
    allocator.foreign.blocks.forEach(census::add);
    return census;
  }

  void add(Block block) {
    add(block, block.liveBytes());
  }

  public void add(Block block, long bytes) {
    Notes notes = block.notes();
    String scope = block.scopeName();
    lostBytes += notes != null && notes.isLost ? bytes : 0;
    long[] sums =
        byHolder
            .computeIfAbsent(scope, _ -> new HashMap<>())
            .computeIfAbsent(notes == null ? "" : notes.tag, _ -> new long[2]);
    blocks++;
    sums[0] += bytes;
    sums[1]++;
    if (block.isPinned()) {
      pinnedBlocks++;
      pinnedBytes += bytes;
    }
    if (scope.isEmpty() && block.askedBytes() < SafetyNet.LEAST_WATCHED_BYTES) {
      unwatchedBytes += bytes;
    }
  }

  /** Returns the largest holders, once all blocks have been added. */
  public List<Holder> holders(int most) {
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
    return List.copyOf(sorted.subList(0, Math.min(most, sorted.size())));
  }

  public static String nameOf(Holder holder) {
    String scope = holder.scope().isEmpty() ? "no scope" : "scope " + Names.quoted(holder.scope());
    return holder.tag().isEmpty() ? scope : scope + ", tag " + Names.quoted(holder.tag());
  }
}
