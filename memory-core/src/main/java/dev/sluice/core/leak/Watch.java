package dev.sluice.core.leak;

import dev.sluice.Leak;
import dev.sluice.Lease;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.heap.Block;
import java.lang.ref.PhantomReference;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** A phantom reference that notices when a handle or a lease is dropped without being closed. */
public class Watch extends PhantomReference<Object> {
  /** Null once the watch is cancelled or has fired. */
  @Nullable Block block;

  final Allocator allocator;

  /** Watches a pooled block's first handle. The block keeps this reachable, which is cheap. */
  Watch(Object handle, Allocator allocator, Block block) {
    super(handle, SafetyNet.DROPPED);
    this.allocator = allocator;
    this.block = block;
  }

  /** Stops watching. The caller keeps the handle reachable until this returns. */
  public void cancel() {
    Block watched = block;
    if (watched != null) {
      block = null;
      watched.watch = null;
    }
  }

  /** Stops watching a handle that was dropped, and describes it. */
  Leak fire(Block watched) {
    cancel();
    return new Leak(
        allocator.device.id(), watched.askedBytes(), false, Optional.empty(), List.of());
  }

  /** Returns how many small handles with no watch this one stands for. */
  int unwatchedPeers() {
    return 0;
  }

  /** Watches anything else. A list keeps it reachable. */
  static final class Listed extends Watch {
    @Nullable Listed previous;
    @Nullable Listed next;

    private final WatchList list = WatchList.ofThisThread();

    private final long bytes;
    private final boolean isLease;

    private final @Nullable Throwable site;
    private final Sites.@Nullable Tracker tracker;

    Listed(Object handle, Allocator allocator, Block block, long bytes, @Nullable Throwable site) {
      super(handle, allocator, block);
      this.bytes = bytes;
      this.isLease = handle instanceof Lease;

      this.site = site;
      this.tracker = site == null ? null : Sites.tracker();
      if (tracker != null) {
        tracker.unclosed.put(this, this::describe);
      }
      list.add(this);
    }

    @Override
    public void cancel() {
      if (tracker != null) {
        tracker.unclosed.remove(this);
      }
      stop();
    }

    @Override
    Leak fire(Block watched) {
      stop();
      return describe();
    }

    @Override
    int unwatchedPeers() {
      return tracker == null ? Sites.skippedPerSample() : 0;
    }

    private void stop() {
      block = null;
      list.remove(this);
    }

    private Leak describe() {
      return new Leak(
          allocator.device.id(), bytes, isLease, Optional.empty(), Sites.framesOf(site));
    }
  }
}
