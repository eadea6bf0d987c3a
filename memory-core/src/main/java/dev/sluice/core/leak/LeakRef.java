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
public class LeakRef extends PhantomReference<Object> {
  /** Null once this is cancelled or has fired. */
  @Nullable Block block;

  final Allocator allocator;

  /** Watches a pooled block's first handle. The block keeps this reachable, which is cheap. */
  LeakRef(Object handle, Allocator allocator, Block block) {
    super(handle, LeakDetector.DROPPED);
    this.allocator = allocator;
    this.block = block;
  }

  /** Stops watching. The caller keeps the handle reachable until this returns. */
  public void cancel() {
    Block watched = block;
    if (watched != null) {
      block = null;
      watched.leakRef = null;
    }
  }

  /** Stops watching a handle that was dropped, and describes it. */
  Leak fire(Block watched) {
    cancel();
    return new Leak(
        allocator.device.id(), watched.askedBytes(), false, Optional.empty(), List.of());
  }

  /** Returns how many small unwatched handles this one stands for. */
  int unwatchedPeers() {
    return 0;
  }

  /** Watches anything else. A list keeps it reachable. */
  static final class Listed extends LeakRef {
    @Nullable Listed previous;
    @Nullable Listed next;

    private final LeakRefList list = LeakRefList.ofThisThread();

    private final long bytes;
    private final boolean isLease;

    private final @Nullable Throwable site;
    private final StackSampler.@Nullable Tracker tracker;

    Listed(Object handle, Allocator allocator, Block block, long bytes, @Nullable Throwable site) {
      super(handle, allocator, block);
      this.bytes = bytes;
      this.isLease = handle instanceof Lease;

      this.site = site;
      this.tracker = site == null ? null : StackSampler.tracker();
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
      return tracker == null ? StackSampler.skippedPerSample() : 0;
    }

    private void stop() {
      block = null;
      list.remove(this);
    }

    private Leak describe() {
      return new Leak(
          allocator.device.id(), bytes, isLease, Optional.empty(), StackSampler.framesOf(site));
    }
  }
}
