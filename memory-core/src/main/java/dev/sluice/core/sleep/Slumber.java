package dev.sluice.core.sleep;

import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Extent;
import dev.sluice.core.alloc.ReclaimEffort;
import dev.sluice.core.alloc.SwapMap;
import dev.sluice.core.device.CommitMap;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.heap.Block;
import dev.sluice.core.sync.HazardTracker;
import dev.sluice.core.util.Uninterruptibles;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BooleanSupplier;

/**
 * Blocks of one device that give up their memory together, and get it back together: those of a
 * scope, or one that is spilled in place. It changes under the lock of the {@link SwapMap}.
 */
public abstract class Slumber {
  /**
   * When a sleep may begin.
   *
   * @param patienceNanos how long to wait for the owner to be vacant, and then for accesses to end
   * @param leavesBusy whether to go on without the blocks that are still accessed after that
   */
  public record Terms(BooleanSupplier isVacant, long patienceNanos, boolean leavesBusy) {}

  private static final long POLL_NANOS = 50_000;

  protected final Allocator allocator;

  private final SwapMap swap;
  private final Pager pager;
  private final Set<Anchor> members = new LinkedHashSet<>();
  private volatile boolean isFalling;
  private volatile boolean isAsleep;

  protected Slumber(Allocator allocator) {
    this.allocator = allocator;
    this.swap = allocator.swap;
    this.pager =
        allocator.device.info.cpuAddressable()
            ? new FilePager(allocator)
            : new UnmappingPager(allocator);
  }

  /** Returns whether its blocks count as spilled, and so come back for a lease. */
  protected abstract boolean isSpill();

  /** Counts bytes of a block that have left, or that have come back if negative. */
  protected abstract void count(Block block, long bytes);

  /** Wakes it for a thread that needs one of its blocks. */
  protected abstract void wakeForAccess();

  /** Deals, under the lock, with an idle block that cannot keep its addresses. */
  protected void leaveOut(Block block, Outcome outcome) {}

  public final boolean isAsleep() {
    return isAsleep;
  }

  /** Returns whether a sleep is under way. It is asleep, if at all, before that ends. */
  public final boolean isFalling() {
    return isFalling;
  }

  /** Counts it as asleep, whether or not a byte has left. The caller holds the lock. */
  protected final void markAsleep() {
    isAsleep = true;
  }

  /**
   * Puts blocks to sleep, on each of which the caller holds an owner.
   *
   * @param then runs under the lock, if the terms were met
   * @return whether they were
   */
  protected final boolean trySleep(
      List<Block> blocks, Terms terms, Outcome outcome, Runnable then) {
    allocator.cache.flush(); // A cached neighbour would keep a granule awake.
    return swap.locked(
        () -> {
          isFalling = true;
          outcome.wasAsleep = isAsleep;
          try {
            boolean hasSlept =
                await(terms.isVacant, terms.patienceNanos) && sleepIfIdle(blocks, terms, outcome);
            if (hasSlept) {
              then.run();
            }
            return hasSlept;
          } finally {
            isFalling = false;
          }
        });
  }

  private static boolean await(BooleanSupplier condition, long nanos) {
    long start = System.nanoTime();
    while (!condition.getAsBoolean()) {
      if (System.nanoTime() - start >= nanos) {
        return false;
      }
      Uninterruptibles.pause(POLL_NANOS);
    }
    return true;
  }

  private boolean sleepIfIdle(List<Block> blocks, Terms terms, Outcome outcome) {
    List<Anchor> barred = new ArrayList<>(blocks.size());
    List<Block> others = new ArrayList<>();
    try {
      blocks.forEach(block -> bar(block, barred));
      Set<Anchor> busy = new LinkedHashSet<>(barred);
      BooleanSupplier areIdle =
          () -> {
            // Pins first: one that ends may leave an operation behind.
            busy.removeIf(it -> !it.block.isAccessed() && !HazardTracker.isBusy(it.block));
            return busy.isEmpty();
          };
      if (!await(areIdle, terms.patienceNanos)) {
        if (!terms.leavesBusy) {
          return false;
        }
        outcome.reasons.add("a copy or a launch is using a block");
      }
      List<Anchor> paged = new ArrayList<>();
      for (Anchor anchor : barred) {
        if (busy.contains(anchor) || (isSpill() && anchor.block.isLeased())) {
          continue;
        }
        if (Pager.canPage(anchor.block)) {
          paged.add(anchor);
        } else {
          others.add(anchor.block);
        }
      }
      pageOut(paged, outcome);
    } finally {
      barred.forEach(this::unbar);
    }
    others.forEach(block -> leaveOut(block, outcome));
    return true;
  }

  private void bar(Block block, List<Anchor> barred) {
    Anchor known = Anchor.of(block);
    if (known == null ? !block.isSpilled() : known.slumber == null) {
      Anchor anchor = known != null ? known : new Anchor(allocator, block);
      barred.add(anchor);
      anchor.isBarred = true;
      block.setAnchor(anchor);
    }
  }

  private void unbar(Anchor anchor) {
    if (swap.under(anchor.block).isEmpty()) {
      anchor.block.clearAnchor();
    }
    anchor.isBarred = false;
  }

  private void pageOut(List<Anchor> anchors, Outcome outcome) {
    Map<ManagedChunk, List<Block>> byChunk = new LinkedHashMap<>();
    for (Anchor anchor : anchors) {
      byChunk.computeIfAbsent(anchor.block.backing, _ -> new ArrayList<>()).add(anchor.block);
    }
    try {
      if (!anchors.isEmpty()) {
        pager.pageOut(byChunk, outcome);
      }
    } finally {
      for (Anchor anchor : anchors) {
        swap.freeSpareFillers(anchor.block);
        admitIfAway(anchor, outcome);
      }
    }
  }

  private void admitIfAway(Anchor anchor, Outcome outcome) {
    if (swap.under(anchor.block).stream().anyMatch(Extent::isAway)) {
      anchor.slumber = this;
      isAsleep = true;
      members.add(anchor);
      recount(anchor);
      outcome.sleptBytes += anchor.awayBytes;
      if (isMostlyAway(anchor)) {
        Recorder.spilled(anchor.block);
      }
    }
  }

  /** Brings a member's away bytes up to date. */
  final void recount(Anchor anchor) {
    Block block = anchor.block;
    long bytes = 0;
    for (Extent extent : swap.under(block)) {
      if (extent.isAway()) {
        long end = Math.min(extent.run().to(), block.offset + block.askedBytes());
        bytes += Math.max(0, end - Math.max(extent.run().from(), block.offset));
      }
    }
    long before = anchor.awayBytes;
    anchor.awayBytes = Math.min(bytes, block.liveBytes());
    allocator.cache.addLive(before - anchor.awayBytes);
    count(block, -before);
    count(block, anchor.awayBytes);
  }

  private static boolean isMostlyAway(Anchor anchor) {
    return 2 * anchor.awayBytes > anchor.block.liveBytes();
  }

  /**
   * Makes room as an allocation does, and brings the blocks back.
   *
   * @return the bytes that have come back, or -1 if it was awake
   */
  protected final long wakeBlocks() {
    long needed =
        swap.locked(
            () ->
                extents().stream().filter(Extent::isAway).mapToLong(it -> it.run().bytes()).sum());
    return allocator.policy.attempt(needed, ReclaimEffort.FULL, () -> swap.locked(this::wakeNow));
  }

  private long wakeNow() {
    if (!isAsleep) {
      return -1;
    }
    pager.pageIn(extents());
    long bytes = 0;
    for (Anchor anchor : List.copyOf(members)) {
      bytes += anchor.awayBytes;
      if (isMostlyAway(anchor)) {
        Recorder.moved(anchor.block);
      }
      dismiss(anchor);
      swap.freeSpareFillers(anchor.block);
      unbar(anchor);
    }
    allocator.cache.addLive(bytes);
    isAsleep = false;
    return bytes;
  }

  /** Returns the extents under its blocks, each once. */
  private List<Extent> extents() {
    Map<ManagedChunk, CommitMap> covered = new LinkedHashMap<>();
    for (Anchor anchor : members) {
      for (Extent extent : swap.under(anchor.block)) {
        CommitMap runs = covered.computeIfAbsent(extent.chunk(), _ -> new CommitMap(1));
        runs.missingFor(extent.run().from(), extent.run().to()).forEach(runs::add);
      }
    }
    List<Extent> extents = new ArrayList<>();
    covered.forEach(
        (chunk, runs) ->
            runs.committedWithin(0, chunk.size)
                .forEach(run -> extents.addAll(swap.within(chunk, run))));
    return extents;
  }

  /** Forgets a block that has woken or closed. */
  final void dismiss(Anchor anchor) {
    members.remove(anchor);
    count(anchor.block, -anchor.awayBytes);
    anchor.awayBytes = 0;
    anchor.slumber = null;
  }
}
