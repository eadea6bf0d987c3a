package dev.sluice.core.sleep;

import static dev.sluice.internal.Sizes.MIB;
import static dev.sluice.internal.Sizes.alignDown;

import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Extent;
import dev.sluice.core.alloc.SwapMap;
import dev.sluice.core.device.CommitMap.Run;
import dev.sluice.core.device.HostRegistrationCache;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.heap.Block;
import dev.sluice.core.util.ParallelRange;
import dev.sluice.core.util.Workers;
import dev.sluice.internal.FileBackable;
import dev.sluice.internal.Libc;
import dev.sluice.internal.Mappings;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Sleep on the host. The first sleep moves pages into the disk pool, whose file then stays mapped
 * at their addresses until they are freed. From then on a sleep only unmaps the cached pages and a
 * wake maps them. Nothing is copied, so no write can be lost, and the kernel writes only the pages
 * that have changed.
 */
record FilePager(Allocator allocator) implements Pager {
  private static final long SLICE_BYTES = 8 * MIB;

  @Override
  public void pageOut(Map<ManagedChunk, List<Block>> blocks, Outcome outcome) {
    SwapMap swap = allocator.swap;
    boolean hasLeases = blocks.values().stream().flatMap(List::stream).anyMatch(Block::isLeased);
    String noBarrier =
        hasLeases ? backable(blocks.keySet().iterator().next()).whyNoWriteBarrier() : null;
    if (noBarrier != null) {
      outcome.reasons.add("leased memory cannot move without a write barrier: " + noBarrier);
    }
    Map<ManagedChunk, List<Run>> movable = new LinkedHashMap<>();
    // What is on the file goes first, since it needs no room on the disk.
    blocks.forEach(
        (chunk, own) -> {
          List<Run> runs = swap.isolate(chunk, own);
          for (Run run : runs) {
            swap.within(chunk, run).forEach(extent -> unmap(extent, outcome, () -> {}));
          }
          movable.put(
              chunk,
              noBarrier == null
                  ? runs
                  : swap.isolate(chunk, own.stream().filter(it -> !it.isLeased()).toList()));
        });
    try (Holders holders = new Holders(allocator)) {
      movable.forEach((chunk, runs) -> runs.forEach(run -> holdGaps(chunk, run, holders, outcome)));
      boolean usesBarrier = hasLeases && noBarrier == null;
      // A recycled huge page is a mapping of its own, and older kernels protect one at a time.
      long sliceBytes = usesBarrier ? FileBackable.HUGE_PAGE_BYTES : SLICE_BYTES;
      for (Extent slice : slicesOf(holders.extents, sliceBytes)) {
        Runnable move =
            () -> {
              backable(slice.chunk())
                  .moveToFile(
                      slice.run().from(),
                      slice.inHolder().memory(slice.run().bytes()),
                      usesBarrier);
              outcome.writtenBytes += slice.run().bytes();
            };
        unmap(slice, outcome, move);
      }
    }
  }

  private void holdGaps(ManagedChunk chunk, Run run, Holders holders, Outcome outcome) {
    List<Run> gaps = new ArrayList<>();
    long from = run.from();
    for (Extent extent : allocator.swap.within(chunk, run)) {
      gaps.add(new Run(from, extent.run().from()));
      from = extent.run().to();
    }
    gaps.add(new Run(from, run.to()));
    gaps.removeIf(gap -> gap.bytes() == 0);
    if (SwapMap.canMap(holders.extents.size() + gaps.size())) {
      for (Run gap : gaps) {
        // Huge pages wake fifty times faster, and spare the TLB as those that they replace did.
        boolean isLarge = gap.bytes() >= 2 * FileBackable.HUGE_PAGE_BYTES;
        holders.add(chunk, gap, isLarge ? FileBackable.HUGE_PAGE_BYTES : Libc.PAGE_BYTES);
      }
    } else {
      outcome.reasons.add(Mappings.refusal());
    }
  }

  private void unmap(Extent extent, Outcome outcome, Runnable first) {
    Run run = extent.run();
    Runnable remap =
        () -> {
          first.run();
          allocator.swap.markAway(extent);
          backable(extent.chunk()).pageOut(run.from(), run.bytes());
        };
    if (!HostRegistrationCache.tryRemap(extent.atHome().memory(run.bytes()), true, remap)) {
      outcome.reasons.add("a GPU's driver keeps pages registered");
    }
  }

  @Override
  public void pageIn(List<Extent> extents) {
    List<Extent> away = extents.stream().filter(Extent::isAway).toList();
    allocator.swap.markBack(away);
    try {
      List<Extent> slices = slicesOf(away, SLICE_BYTES);
      long bytes = away.stream().mapToLong(extent -> extent.run().bytes()).sum();
      new ParallelRange(slices.size(), 1, false)
          .forEach(
              Math.clamp(bytes / SLICE_BYTES, 1, Workers.MAX_LANES),
              (index, _) -> {
                Extent slice = slices.get((int) index);
                backable(slice.chunk()).pageIn(slice.run().from(), slice.run().bytes());
              });
    } catch (RuntimeException | Error e) {
      away.forEach(allocator.swap::markAway);
      throw e;
    }
  }

  private static List<Extent> slicesOf(List<Extent> extents, long sliceBytes) {
    List<Extent> slices = new ArrayList<>();
    for (Extent extent : extents) {
      for (long from = extent.run().from(), to; from < extent.run().to(); from = to) {
        to = Math.min(extent.run().to(), alignDown(from, sliceBytes) + sliceBytes);
        slices.add(extent.part(from, to));
      }
    }
    return slices;
  }

  private static FileBackable backable(ManagedChunk chunk) {
    return (FileBackable) chunk.chunk;
  }
}
