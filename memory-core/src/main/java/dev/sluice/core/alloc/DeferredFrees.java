package dev.sluice.core.alloc;

import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.Heap;
import dev.sluice.core.heap.StreamFreeList;
import dev.sluice.core.sync.QueueTimeline;
import dev.sluice.core.util.Gauge;
import dev.sluice.core.util.Uninterruptibles;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import org.jspecify.annotations.Nullable;

/**
 * The closed blocks of one device that wait for operations. One whose last use is on a caller's
 * queue goes on that queue's free list, where work that follows on the queue may reuse it at once.
 */
public final class DeferredFrees {
  public final Gauge pending = new Gauge();

  private final Heap heap;

  /** Guarded by the heap's lock, since the blocks on them merge with their neighbours. */
  private final Map<QueueTimeline, StreamFreeList> freeLists = new HashMap<>();

  /** For each block that is on no such list, a latch that opens once it is free. */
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
  void addToFreeList(Block block, QueueTimeline.TimelinePoint lastUse) {
    synchronized (heap) {
      pending.add(block.size);
      freeLists
          .computeIfAbsent(lastUse.timeline, _ -> new StreamFreeList())
          .put(block, lastUse.number);
    }
  }

  @Nullable Block takeInQueueOrder(QueueTimeline queue, long size) {
    synchronized (heap) {
      StreamFreeList freeList = freeLists.get(queue);
      Block block = freeList == null ? null : freeList.take(size);
      pending.add(block == null ? 0 : -size);
      return block;
    }
  }

  /** Frees the blocks whose last use the queue has now passed. */
  public void freeUpTo(QueueTimeline.TimelinePoint passed) {
    synchronized (heap) {
      StreamFreeList freeList = freeLists.get(passed.timeline);
      for (Block block; freeList != null && (block = freeList.takeDue(passed.number)) != null; ) {
        pending.add(-block.size);
        heap.free(block);
      }
    }
  }

  public void removeFreeList(QueueTimeline queue) {
    synchronized (heap) {
      freeLists.remove(queue);
    }
  }

  public List<QueueTimeline> queuesWithFreeLists() {
    synchronized (heap) {
      return List.copyOf(freeLists.keySet());
    }
  }

  /** Waits until the blocks that are pending now are free. */
  void await() {
    List.copyOf(releases).forEach(Uninterruptibles::await);
    if (pending.get() > 0) {
      queuesWithFreeLists().forEach(QueueTimeline::awaitAll);
    }
  }
}
