package dev.sluice.core.buffer;

import static java.util.Objects.requireNonNull;

import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.heap.Block;
import dev.sluice.core.leak.Watch;
import dev.sluice.core.reclaim.Access;
import dev.sluice.core.reclaim.Spill;
import dev.sluice.core.util.VarHandles;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.Reference;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * One owner of a block: whether it is still open, who watches it, and the pins taken through it.
 */
public abstract sealed class Handle permits CoreBuffer {
  private static final VarHandle STATE =
      VarHandles.of(MethodHandles.lookup(), "state", Object.class);
  private static final Object CLOSED = new Object();

  final Allocator allocator;
  public final Block block;

  /**
   * Who answers for this handle's count on the block: null or a {@link Watch} for the caller, or a
   * {@link CoreScope.Membership}, which ends when its scope closes. Or else CLOSED.
   */
  private volatile @Nullable Object state;

  Handle(Allocator allocator, Block block) {
    this.allocator = allocator;
    this.block = block;
  }

  /** Sets the watch or the membership of a handle that no other thread has yet. */
  final void startWith(@Nullable Object keeper) {
    if (keeper != null) {
      STATE.set(this, keeper);
    }
  }

  final @Nullable CoreScope scope() {
    return scopeOf(state);
  }

  static @Nullable CoreScope scopeOf(@Nullable Object keeper) {
    return keeper instanceof CoreScope.Membership membership ? membership.scope() : null;
  }

  /**
   * Changes who answers for this handle. The successor gets a count of its own, since either scope
   * may close at any moment and drop what it has.
   */
  final void changeKeeper(UnaryOperator<@Nullable Object> successorOf) {
    boolean isChanged = false;
    while (!isChanged) {
      Object before = state;
      hold(Block.OWNER, false);
      Object after;
      try {
        after = successorOf.apply(before);
      } catch (RuntimeException | Error e) {
        allocator.drop(block, Block.OWNER);
        throw e;
      }
      if (after == before) {
        allocator.drop(block, Block.OWNER);
        return;
      }
      isChanged =
          before instanceof CoreScope.Membership membership
              ? membership.whileOpen(() -> STATE.compareAndSet(this, before, after))
              : STATE.compareAndSet(this, before, after);
      dismiss(isChanged ? before : after);
    }
  }

  public final void close() {
    Object before = (Object) STATE.getAndSet(this, CLOSED);
    if (before != CLOSED) {
      dismiss(before);
    }
  }

  /** Drops the count that a keeper had. */
  private void dismiss(@Nullable Object keeper) {
    try {
      if (keeper instanceof Watch watch) {
        watch.cancel();
      } else if (keeper instanceof CoreScope.Membership membership && !membership.end(this)) {
        return;
      }
    } finally {
      Reference.reachabilityFence(this);
    }
    allocator.drop(block, Block.OWNER);
  }

  /**
   * Pins the block for an access, and brings it back first if it is spilled and has to be.
   *
   * @param holdsAnother whether the caller has a pin already, and so must not give way to a restore
   */
  final void pin(Access access, boolean holdsAnother) {
    hold(access.hold, holdsAnother);
    if (block.isSpillable()) {
      admit(access, holdsAnother);
    }
  }

  private void admit(Access access, boolean holdsAnother) {
    Spill spill = requireNonNull(Spill.of(block));
    while (!spill.admit(access)) {
      unpin();
      hold(Block.OWNER, false);
      try {
        if (!spill.restore()) {
          hold(access.hold, holdsAnother);
        } else if (access.needsAddress) {
          block.markLeased();
        }
      } finally {
        allocator.drop(block, Block.OWNER);
      }
    }
  }

  final void unpin() {
    allocator.drop(block, Block.PIN);
  }

  final void hold(long hold, boolean holdsAnother) {
    checkOpen();
    if (!block.tryHold(hold, holdsAnother)) {
      throw closedError();
    }
    if (isClosed()) {
      // What was just held may be the block's next tenant.
      allocator.drop(block, hold);
      throw closedError();
    }
  }

  final void checkOpen() {
    if (isClosed()) {
      throw closedError();
    }
  }

  private boolean isClosed() {
    Object keeper = state;
    // The scope may have closed only after this was handed on.
    return keeper instanceof CoreScope.Membership membership
        ? membership.hasEnded() && (state == keeper || isClosed())
        : keeper == CLOSED;
  }

  private IllegalStateException closedError() {
    return new IllegalStateException("the " + this + " is closed");
  }
}
