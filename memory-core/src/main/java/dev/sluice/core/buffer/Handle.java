package dev.sluice.core.buffer;

import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.heap.Block;
import dev.sluice.core.leak.LeakRef;
import dev.sluice.core.reclaim.Access;
import dev.sluice.core.reclaim.Spill;
import dev.sluice.core.sleep.Anchor;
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
   * The custodian of this handle's count on the block: null or a {@link LeakRef} for the caller, or
   * a {@link CoreScope.Membership}, which ends when its scope closes. Or else CLOSED.
   */
  private volatile @Nullable Object state;

  Handle(Allocator allocator, Block block) {
    this.allocator = allocator;
    this.block = block;
  }

  /** Sets the leak reference or the membership of a handle that no other thread has yet. */
  final void startWith(@Nullable Object custodian) {
    if (custodian != null) {
      STATE.set(this, custodian);
    }
  }

  final @Nullable CoreScope scope() {
    return scopeOf(state);
  }

  static @Nullable CoreScope scopeOf(@Nullable Object custodian) {
    return custodian instanceof CoreScope.Membership membership ? membership.scope() : null;
  }

  /**
   * Changes this handle's custodian. The successor gets a count of its own, since either scope may
   * close at any moment and drop what it has.
   */
  final void changeCustodian(UnaryOperator<@Nullable Object> successorOf) {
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

  /** Drops the count that a custodian had. */
  private void dismiss(@Nullable Object custodian) {
    try {
      if (custodian instanceof LeakRef leakRef) {
        leakRef.cancel();
      } else if (custodian instanceof CoreScope.Membership membership) {
        membership.end(this);
        return;
      }
    } finally {
      Reference.reachabilityFence(this);
    }
    allocator.drop(block, Block.OWNER);
  }

  /** Pins the block for an access, and first brings it back or wakes it if that has to be. */
  final void pin(Access access) {
    hold(access.hold, false);
    if (block.needsAdmission()) {
      admit(access, null);
    }
  }

  /**
   * Pins it for reading, for a caller who has a pin already and so must not give way to a restore.
   */
  final void pinBeside(Handle pinned) {
    hold(Access.READ.hold, true);
    if (block.needsAdmission()) {
      admit(Access.READ, pinned);
    }
  }

  private void admit(Access access, @Nullable Handle pinned) {
    Anchor.Need need = access.needsAddress ? Anchor.Need.ADDRESS : Anchor.Need.BYTES;
    while (true) {
      Anchor anchor = Anchor.of(block);
      Spill spill = Spill.of(block);
      if (anchor != null && !anchor.admits(need)) {
        allocator.drop(block, access.hold);
        awaitBeside(anchor, need, pinned);
        hold(access.hold, pinned != null);
      } else if (spill != null && !spill.admit(access)) {
        allocator.drop(block, access.hold);
        restore(spill, access, pinned != null);
      } else {
        return;
      }
    }
  }

  /**
   * A wake makes room, and must not wait there for the caller's own pin. No one waits for a lease.
   */
  private static void awaitBeside(Anchor anchor, Anchor.Need need, @Nullable Handle pinned) {
    if (pinned == null) {
      anchor.await(need);
      return;
    }
    pinned.block.add(Block.LEASE);
    try {
      anchor.await(need);
    } finally {
      pinned.unlease();
    }
  }

  private void restore(Spill spill, Access access, boolean holdsAnother) {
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

  final void unpin() {
    allocator.drop(block, Block.PIN);
  }

  /** Drops a pin that was taken for an address. */
  final void unlease() {
    allocator.drop(block, Block.LEASE);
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
    Object custodian = state;
    // The scope may have closed only after this was handed on.
    return custodian instanceof CoreScope.Membership membership
        ? membership.hasEnded() && (state == custodian || isClosed())
        : custodian == CLOSED;
  }

  private IllegalStateException closedError() {
    return new IllegalStateException("the " + this + " is closed");
  }
}
