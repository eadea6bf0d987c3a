package dev.sluice.core.alloc;

import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.Heap;
import dev.sluice.core.heap.Shelf;
import dev.sluice.core.sync.QueueTimeline;
import dev.sluice.core.util.Gauge;
import dev.sluice.core.util.Waits;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import org.jspecify.annotations.Nullable;

/**
 * The closed blocks of one device that wait for operations. One whose last use is on a caller's
 * queue goes on that queue's shelf, where work that follows on the queue may reuse it at once.
 */
public final class DeferredFrees {
  public final Gauge pending = new Gauge();

  private final Heap heap;

  /** Guarded by the heap's lock, since shelved blocks merge with their neighbours. */
  private final Map<QueueTimeline, Shelf> shelves = new HashMap<>();

  /** For each block that is on no shelf, a latch that opens once it is free. */
  private final Set<CountDownLatch> releases = ConcurrentHashMap.newKeySet();

  DeferredFrees(Heap heap) {
    this.heap = heap;
  }

  /** Counts some bytes as pending until the result, which does the release, has run. */
  public Runnable whilePending(long bytes, Runnable release) {
    CountDownLatch freed = new CountDownLatch(1);
    Runnable end =
        () -> {
          try {
            pending.add(-bytes);
            release.run();
          } finally {
            releases.remove(freed);
            freed.countDown();
          }
        };
    releases.add(freed); // Last of what can fail, or a trim would wait for it for ever.
    pending.add(bytes);
    return end;
  }

  /** Keeps a closed block for the queue that has its last use. It still counts as used. */
  void shelve(Block block, QueueTimeline.Mark lastUse) {
    synchronized (heap) {
      pending.add(block.size);
      shelves.computeIfAbsent(lastUse.timeline, _ -> new Shelf()).put(block, lastUse.number);
    }
  }

  @Nullable Block takeShelved(QueueTimeline queue, long size) {
    synchronized (heap) {
      Shelf shelf = shelves.get(queue);
      Block block = shelf == null ? null : shelf.take(size);
      pending.add(block == null ? 0 : -size);
      return block;
    }
  }

  /** Frees the shelved blocks that waited for no later mark than this. */
  public void freeUpTo(QueueTimeline.Mark passed) {
    synchronized (heap) {
      Shelf shelf = shelves.get(passed.timeline);
      for (Block block; shelf != null && (block = shelf.takeDue(passed.number)) != null; ) {
        pending.add(-block.size);
        heap.free(block);
      }
    }
  }

  public void removeShelf(QueueTimeline queue) {
    synchronized (heap) {
      shelves.remove(queue);
    }
  }

  public List<QueueTimeline> queuesWithShelves() {
    synchronized (heap) {
      return List.copyOf(shelves.keySet());
    }
  }

  /** Waits until the blocks that are pending now are free. */
  void await() {
    List.copyOf(releases).forEach(Waits::await);
    if (pending.get() > 0) {
      queuesWithShelves().forEach(QueueTimeline::awaitMarks);
    }
  }
}
