package dev.sluice.core.scope;

import static java.util.Objects.requireNonNull;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.ScopeStats;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.SparseReservation;
import dev.sluice.core.heap.Block;
import dev.sluice.core.reclaim.HeapUsage;
import dev.sluice.core.reclaim.OomDiagnoser;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.eclipse.collections.impl.map.mutable.primitive.ObjectLongHashMap;
import org.jspecify.annotations.Nullable;

/** A scope's budget, which a block counts against once, however many handles there are on it. */
public final class ScopeBudget implements SparseReservation.Payer {
  /** What is charged on one device. */
  private static final class Share {
    final Allocator allocator;
    long bytes;
    long blocks;
    @Nullable BlockOwners sole;

    Share(Allocator allocator) {
      this.allocator = allocator;
    }
  }

  public final String name;
  final @Nullable ScopeBudget parent;

  /** Shared by a whole tree of scopes, and guards all their state. It comes before a block's. */
  public final Object lock;

  public final ScopeContents contents = new ScopeContents(this);

  public final ScopeSleep sleep;

  /** Changed by {@link BlockOwners}, without the lock. */
  final AtomicLong spilledBytes = new AtomicLong();

  private final Map<Allocator, Share> shares = new HashMap<>();
  private @Nullable Share lastShare;

  /** Made when needed, since opening the library's signed jar takes a third of a second. */
  private @Nullable ObjectLongHashMap<Block> growing;

  private long limitBytes = Long.MAX_VALUE;
  private long liveBytes;
  private long peakBytes;
  private long allocations;
  private HeapUsage.@Nullable Recent recentUsage;

  // What this scope is charged for parts of others' blocks, and where. It counts as one block.
  private long looseBytes;
  private @Nullable Allocator looseAllocator;

  public ScopeBudget(String name, @Nullable ScopeBudget parent) {
    this.name = parent == null ? name : parent.name + "/" + name;
    this.parent = parent;
    this.lock = parent == null ? new Object() : parent.lock;
    this.sleep = new ScopeSleep(this, parent == null ? null : parent.sleep);
  }

  public void setLimit(long bytes) {
    synchronized (lock) {
      limitBytes = bytes;
    }
  }

  public long liveBytes() {
    synchronized (lock) {
      return liveBytes;
    }
  }

  long bytesOn(Allocator allocator) {
    synchronized (lock) {
      Share share = shares.get(allocator);
      return share == null ? 0 : share.bytes;
    }
  }

  /** Returns the devices on which this scope or a child has a block. */
  List<Allocator> devices() {
    synchronized (lock) {
      return shares.entrySet().stream()
          .filter(share -> share.getValue().blocks > 0)
          .map(Map.Entry::getKey)
          .toList();
    }
  }

  public void resetPeak() {
    synchronized (lock) {
      peakBytes = liveBytes;
    }
  }

  public ScopeStats stats() {
    synchronized (lock) {
      Map<String, Long> byDevice = new HashMap<>();
      shares.forEach(
          (allocator, share) -> {
            if (share.blocks > 0) {
              byDevice.merge(allocator.device.id(), share.bytes, Long::sum);
            }
          });
      long frees = allocations - shares.values().stream().mapToLong(share -> share.blocks).sum();
      return new ScopeStats(
          liveBytes, peakBytes, limitBytes, spilledBytes.get(), allocations, frees, byDevice);
    }
  }

  /** Returns the charges for blocks that grow in place. That for any other is its live bytes. */
  private ObjectLongHashMap<Block> growing() {
    if (growing == null) {
      growing = new ObjectLongHashMap<>();
    }
    return growing;
  }

  private long chargeFor(Block block) {
    return SparseReservation.of(block) == null ? block.liveBytes() : growing().get(block);
  }

  /** Returns the budget, this or a parent's, that a block would pass. A null block is a new one. */
  public @Nullable ScopeBudget refuserOf(long bytes, @Nullable Block block) {
    for (ScopeBudget budget = this; budget != null; budget = budget.parent) {
      if (!budget.hasRoom(bytes) && (block == null || !BlockOwners.include(budget, block))) {
        return budget;
      }
    }
    return null;
  }

  /** Guesses without the lock. Whoever relies on it asks again. */
  public boolean seemsToHaveRoom(long bytes) {
    return refuserOf(bytes, null) == null;
  }

  private boolean hasRoom(long bytes) {
    return bytes <= 0 || bytes <= limitBytes - liveBytes;
  }

  public OutOfPoolMemoryException refusal(Allocator allocator, long bytes) {
    synchronized (lock) {
      if (recentUsage == null) {
        recentUsage = new HeapUsage.Recent();
      }
      HeapUsage usage = recentUsage.orTake(liveBytes, 0, this::measureUsage);
      return OomDiagnoser.ofScope(allocator, bytes, name, stats(), usage);
    }
  }

  private HeapUsage measureUsage() {
    HeapUsage usage = new HeapUsage();
    contents.blocksWithChildren().forEach(block -> usage.add(block, chargeFor(block)));
    return usage;
  }

  /** Counts one more handle on a held block, under the lock. Returns whether it is the first. */
  boolean join(Allocator allocator, Block block) {
    SparseReservation reservation = SparseReservation.of(block);
    for (ScopeBudget budget = this; reservation != null && budget != null; budget = budget.parent) {
      reservation.budgets.add(budget); // First, so that no commit goes unseen.
    }
    long bytes = block.liveBytes();
    ScopeBudget refuser = refuserOf(bytes, block);
    if (refuser != null) {
      throw refuser.refusal(allocator, bytes);
    }
    BlockOwners sole = soleOn(allocator);
    for (ScopeBudget budget = this;
        budget != null && !BlockOwners.include(budget, block);
        budget = budget.parent) {
      budget.allocations++;
      budget.charge(allocator, 1, bytes);
      if (reservation != null) {
        budget.growing().put(block, bytes);
      }
    }
    return BlockOwners.add(this, sole, block);
  }

  /**
   * Opens a block that was just taken, with one handle in this scope, under the lock. Returns
   * false, and leaves it alone, if a limit refuses.
   */
  boolean tryOpen(Allocator allocator, Block block, long bytes) {
    if (refuserOf(bytes, null) != null) {
      return false;
    }
    BlockOwners sole = soleOn(allocator);
    for (ScopeBudget budget = this; budget != null; budget = budget.parent) {
      budget.allocations++;
      budget.charge(allocator, 1, bytes);
    }
    block.openIn(sole, bytes);
    return true;
  }

  /** Undoes that under the lock, if nothing about the block has changed. It is unheld then. */
  boolean tryClose(Allocator allocator, Block block) {
    BlockOwners sole = shareOf(allocator).sole;
    long bytes = block.requestedBytes();
    if (sole == null || bytes <= 0 || !block.tryDropSoleOwner(sole.sharedExtras())) {
      return false;
    }
    for (ScopeBudget budget = this; budget != null; budget = budget.parent) {
      budget.charge(allocator, -1, -bytes);
    }
    return true;
  }

  private BlockOwners soleOn(Allocator allocator) {
    Share own = shareOf(allocator);
    if (own.sole == null) {
      own.sole = BlockOwners.sole(this, allocator);
    }
    return own.sole;
  }

  /** Counts fewer handles on a held block, under the lock. Returns whether they were the last. */
  boolean leave(Allocator allocator, Block block, int handles) {
    SparseReservation reservation = SparseReservation.of(block);
    boolean wereLast = BlockOwners.remove(this, block, handles);
    for (ScopeBudget budget = this;
        budget != null && !BlockOwners.include(budget, block);
        budget = budget.parent) {
      budget.charge(allocator, -1, -budget.chargeFor(block));
      if (reservation != null) {
        budget.growing().remove(block);
        reservation.budgets.remove(budget);
      }
    }
    return wereLast;
  }

  /** Brings the charge for a block that grows in place up to date, in this budget alone. */
  @Override
  public void recharge(Allocator allocator, Block block, boolean mayRefuse) {
    synchronized (lock) {
      if (growing().containsKey(block)) {
        long change = block.liveBytes() - growing().get(block);
        if (mayRefuse && !hasRoom(change)) {
          throw refusal(allocator, change);
        }
        long peak = peakBytes;
        growing().addToValue(block, change);
        charge(allocator, 0, change);
        peakBytes = mayRefuse ? peak : peakBytes; // A parent or the device may yet refuse.
      }
    }
  }

  /** Charges this open scope and its parents for bytes with no block, if their limits allow. */
  public boolean tryChargeBytes(Allocator allocator, long bytes) {
    synchronized (lock) {
      contents.checkOpen();
      if (refuserOf(bytes, null) != null) {
        return false;
      }
      looseAllocator = allocator;
      changeLooseBytes(bytes);
      return true;
    }
  }

  /** Takes back such a charge, or as much as is left of it. */
  public void refundBytes(long bytes) {
    synchronized (lock) {
      if (looseBytes > 0) {
        changeLooseBytes(-Math.min(bytes, looseBytes));
      }
    }
  }

  private void changeLooseBytes(long change) {
    int blocks = Long.signum(looseBytes + change) - Long.signum(looseBytes);
    looseBytes += change;
    for (ScopeBudget budget = this; budget != null; budget = budget.parent) {
      budget.allocations += Math.max(blocks, 0);
      budget.charge(requireNonNull(looseAllocator), blocks, change);
    }
  }

  private void charge(Allocator allocator, int blocks, long bytes) {
    Share share = shareOf(allocator);
    share.blocks += blocks;
    share.bytes += bytes;
    liveBytes += bytes;
    peakBytes = Math.max(peakBytes, liveBytes);
  }

  private Share shareOf(Allocator allocator) {
    Share last = lastShare;
    if (last == null || last.allocator != allocator) {
      lastShare = null; // The look-up may drop it.
      last = lookUpShare(allocator);
      lastShare = last;
    }
    return last;
  }

  private Share lookUpShare(Allocator allocator) {
    if (!shares.containsKey(allocator)) {
      // Only now, so that a buffer that comes and goes finds its share, but closed devices go.
      shares.values().removeIf(share -> share.blocks == 0);
    }
    return shares.computeIfAbsent(allocator, Share::new);
  }
}
