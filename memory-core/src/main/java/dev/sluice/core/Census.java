package dev.sluice.core;

import dev.sluice.Holder;
import dev.sluice.internal.Names;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Who holds some blocks, and why they cannot go, from one walk over them. */
final class Census {
  long pinnedBlocks;
  long pinnedBytes;

  /** The bytes in blocks that a dropped lease pins for good. */
  long lostBytes;

  /** The bytes in blocks that the safety net would not find if they were dropped. */
  long unwatchedBytes;

  private final Map<List<String>, long[]> byHolder = new HashMap<>();

  static Census of(Allocator allocator) {
    Census census = new Census();
    allocator.heap.forEachBlock(
        block -> {
          if (block.isHeld()) {
            census.add(block);
          }
        });
    allocator.foreignBlocks.forEach(census::add);
    return census;
  }

  void add(Block block) {
    add(block, block.liveBytes());
  }

  void add(Block block, long bytes) {
    Notes notes = block.notes();
    String scope = block.scopeName();
    lostBytes += notes != null && notes.isLost ? bytes : 0;
    long[] sums =
        byHolder.computeIfAbsent(List.of(scope, notes == null ? "" : notes.tag), _ -> new long[2]);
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

  List<Holder> holders(int most) {
    return byHolder.entrySet().stream()
        .map(
            entry ->
                new Holder(
                    entry.getKey().getFirst(),
                    entry.getKey().getLast(),
                    entry.getValue()[0],
                    entry.getValue()[1]))
        .sorted(
            Comparator.comparingLong(Holder::bytes)
                .reversed()
                .thenComparing(Holder::scope)
                .thenComparing(Holder::tag))
        .limit(most)
        .toList();
  }

  static String nameOf(Holder holder) {
    String scope = holder.scope().isEmpty() ? "no scope" : "scope " + Names.quoted(holder.scope());
    return holder.tag().isEmpty() ? scope : scope + ", tag " + Names.quoted(holder.tag());
  }
}
