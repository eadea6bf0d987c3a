package dev.sluice.core.reclaim;

import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Allocators;
import dev.sluice.core.heap.Block;
import dev.sluice.core.util.Handlers;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** One attempt to move a block, which gives back whatever it has taken, however it ends. */
final class Move {
  private final Allocator home;
  private final Block block;
  private @Nullable Spiller countedBy;
  private boolean hasOwner;
  private boolean isMoving;
  private boolean isDraining;
  private boolean keepsPin;

  /** Where on its own device the block is to go. It is freed unless this is reset. */
  @Nullable Block place;

  /** The pinned block, on another device, that is to hold the bytes; likewise. */
  @Nullable Block holder;

  private Move(Allocator home, Block block) {
    this.home = home;
    this.block = block;
  }

  /** Runs the steps, and returns their result. */
  static boolean run(Allocator home, Block block, Predicate<Move> steps) {
    Move move = new Move(home, block);
    return Handlers.tryFinally(() -> steps.test(move), move::end);
  }

  /** Has a device's evictions wait for this, since it will leave room or a block that can go. */
  void countAt(Spiller spiller) {
    spiller.movesInFlight.incrementAndGet();
    countedBy = spiller;
  }

  /** Holds an owner until the end. Returns false if the block has none any more. */
  boolean tryHold() {
    hasOwner = block.tryHold(Block.OWNER, false);
    return hasOwner;
  }

  /** Drains the pins of a block whose owner is held, and keeps new ones back until the end. */
  Block.Drain drainPins() {
    isDraining = true;
    return block.drainPins();
  }

  boolean tryBegin(boolean mayBeBusy) {
    isMoving = block.tryBeginMove(mayBeBusy);
    return isMoving;
  }

  /** Leaves the move's pin to the caller. */
  void keepPin() {
    keepsPin = true;
  }

  private void end() {
    if (isMoving) {
      block.endMove();
    }
    if (isDraining) {
      block.admitPins();
    }
    if (place != null) {
      home.heap.free(place);
    }
    if (countedBy != null) {
      countedBy.movesInFlight.decrementAndGet();
    }
    // These come last, since a release can fail.
    if (holder != null) {
      Allocators.of(holder.backing.device.owner).drop(holder, Block.PIN);
    }
    if (isMoving && !keepsPin) {
      home.drop(block, Block.PIN);
    }
    if (hasOwner) {
      home.drop(block, Block.OWNER);
    }
  }
}
