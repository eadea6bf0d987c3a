package dev.sluice.core.sleep;

import dev.sluice.Staging;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Extent;
import dev.sluice.core.alloc.SwapMap;
import dev.sluice.core.device.CaptureGate;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.heap.Block;
import dev.sluice.core.transfer.CopyTask;
import dev.sluice.spi.SparseChunk;
import java.util.List;
import java.util.Map;

/** Sleep on a GPU: granules are copied out and decommitted, then committed and copied back. */
record UnmappingPager(Allocator allocator) implements Pager {
  @Override
  public void pageOut(Map<ManagedChunk, List<Block>> blocks, Outcome outcome) {
    CaptureGate gate = allocator.device.gate;
    if (!gate.tryEnter()) {
      outcome.reasons.add("a capture bars giving memory back");
      return;
    }
    SwapMap swap = allocator.swap;
    try (Holders holders = new Holders(allocator)) {
      blocks.forEach(
          (chunk, own) -> {
            swap.isolate(chunk, own).forEach(run -> holders.add(chunk, run, 1));
            if (own.stream().anyMatch(Block::isLeased)) {
              ((SparseChunk) chunk.chunk).awaitForeignWork();
            }
          });
      for (Extent extent : holders.extents) {
        new CopyTask(extent.atHome(), extent.inHolder(), extent.run().bytes(), Staging.AUTO).run();
        outcome.writtenBytes += extent.run().bytes();
        if (swap.tryDecommit(extent)) {
          swap.markAway(extent);
        } else {
          outcome.reasons.add("the driver would not take memory back");
        }
      }
    } finally {
      gate.leave();
    }
  }

  @Override
  public void pageIn(List<Extent> extents) {
    SwapMap swap = allocator.swap;
    List<Extent> away = extents.stream().filter(Extent::isAway).toList();
    swap.markBack(away);
    int committed = 0;
    try {
      for (; committed < away.size(); committed++) {
        swap.commit(away.get(committed));
      }
      for (Extent extent : extents) {
        new CopyTask(extent.inHolder(), extent.atHome(), extent.run().bytes(), Staging.AUTO).run();
      }
    } catch (RuntimeException | Error e) {
      away.subList(committed, away.size()).forEach(swap::markAway);
      undoCommits(away.subList(0, committed));
      throw e;
    }
    extents.forEach(swap::remove);
  }

  /** An extent that keeps its new memory is not away, but the next wake still fills it. */
  private void undoCommits(List<Extent> extents) {
    if (allocator.device.gate.tryEnter()) {
      try {
        for (Extent extent : extents) {
          if (allocator.swap.tryDecommit(extent)) {
            allocator.swap.markAway(extent);
          }
        }
      } finally {
        allocator.device.gate.leave();
      }
    }
  }
}
