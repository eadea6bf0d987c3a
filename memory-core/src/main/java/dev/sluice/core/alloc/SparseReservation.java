package dev.sluice.core.alloc;

import static dev.sluice.internal.Sizes.MIB;
import static dev.sluice.internal.Sizes.alignDown;
import static dev.sluice.internal.Sizes.alignUp;

import dev.sluice.Region;
import dev.sluice.core.device.CommitMap;
import dev.sluice.core.device.CommitMap.Run;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.heap.Block;
import dev.sluice.core.sync.HazardTracker;
import dev.sluice.core.util.Regions;
import dev.sluice.core.util.Uninterruptibles;
import dev.sluice.internal.Mappings;
import dev.sluice.spi.SparseChunk;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The committed parts of a buffer that grows in place.
 *
 * <p>The caller commits bytes, which count as live; the driver backs granules, which count as
 * reserved. An access claims its ranges for as long as it runs, or until it is in the block's
 * access log. A decommit first bars new claims, then waits for the old ones with no lock held, and
 * only then releases the granules that nothing else needs.
 */
public final class SparseReservation implements ManagedChunk.Commitment {
  /** A budget that the block counts against. */
  public interface Payer {
    /** Brings its charge for the block up to date. */
    void recharge(Allocator allocator, Block block, boolean mayRefuse);
  }

  /** The ranges of one access. */
  public final class Claim implements AutoCloseable {
    private final List<Region> sources;

    private Claim(List<Region> sources) {
      this.sources = sources;
    }

    private boolean overlaps(Run run) {
      return sources.stream()
          .anyMatch(region -> run.overlaps(new Run(region.sourceOffset(), region.sourceEnd())));
    }

    @Override
    public void close() {
      synchronized (SparseReservation.this) {
        claims.remove(this);
        SparseReservation.this.notifyAll();
      }
    }
  }

  /** The scopes that the block counts against. */
  public final Set<Payer> budgets = ConcurrentHashMap.newKeySet();

  private final Allocator allocator;
  private final ManagedChunk backing;

  /** Guards itself, is held across driver calls, and comes before this object's monitor. */
  private final CommitMap backed;

  // Guarded by this object's monitor.
  private final CommitMap usable;
  private final Set<Claim> claims = new HashSet<>();
  private final List<Run> draining = new ArrayList<>();

  /**
   * Where it was decommitted between two files. As in {@link Gaps}, that mapping may never merge.
   */
  private final Set<Long> islands = new HashSet<>();

  /** The usable bytes, and those of a commit under way. */
  private final AtomicLong liveBytes = new AtomicLong();

  /** Whether a copy nearby or a capture has kept granules that nothing needs. */
  private volatile boolean isStuck;

  private SparseReservation(Allocator allocator, ManagedChunk backing, SparseChunk chunk) {
    this.allocator = allocator;
    this.backing = backing;
    this.backed = new CommitMap(chunk.granuleBytes());
    this.usable = new CommitMap(1);
  }

  /** Returns addresses with no memory behind them, or null if the driver has none to give. */
  public static @Nullable ManagedChunk reserve(Allocator allocator, long bytes) {
    DeviceContext device = allocator.device;
    long size = alignUp(Math.max(bytes, 1), 2 * MIB);
    SparseChunk chunk = device.driver.reserveForCaller(size);
    if (chunk == null) {
      return null;
    }
    ManagedChunk backing = ManagedChunk.of(device, ManagedChunk.Origin.RESERVED, chunk, size);
    backing.reservation = new SparseReservation(allocator, backing, chunk);
    return backing;
  }

  /** Returns the committed parts of a held block, if it grows in place. */
  public static @Nullable SparseReservation of(Block block) {
    return (SparseReservation) block.backing.reservation;
  }

  @Override
  public long liveBytes() {
    return liveBytes.get();
  }

  @Override
  public long backedBytes() {
    synchronized (backed) {
      return backed.committedBytes();
    }
  }

  List<Run> backedRuns() {
    synchronized (backed) {
      return backed.committedWithin(0, backing.size);
    }
  }

  /** Notes that the {@link SwapMap} has given some granules back. */
  void markUnbacked(Run granules) {
    synchronized (backed) {
      backed.remove(granules);
    }
    allocator.foreign.forget(granules.bytes());
  }

  synchronized void noteIsland(Run granules) {
    if (islands.add(granules.from())) {
      Mappings.change(ChunkExtents.MAPPINGS_EACH);
    }
  }

  synchronized void forgetIslands() {
    Mappings.change(-ChunkExtents.MAPPINGS_EACH * islands.size());
    islands.clear();
  }

  @Override
  public synchronized boolean isCommitted(long from, long to) {
    return usable.covers(from, to);
  }

  /** Claims the sources of some regions, which are not empty. */
  public synchronized Claim claim(List<Region> sources) {
    for (Region region : sources) {
      if (!usable.covers(region.sourceOffset(), region.sourceEnd())) {
        Regions.forEachRow(
            List.of(region), (source, _, bytes) -> checkUsable(source, source + bytes));
      }
    }
    Claim claim = new Claim(sources);
    claims.add(claim);
    return claim;
  }

  private void checkUsable(long from, long to) {
    if (!usable.covers(from, to)) {
      Run missing = usable.missingFor(from, to).getFirst();
      throw new IllegalStateException(
          "%d bytes at offset %d of a reserved buffer on %s are not committed"
              .formatted(missing.bytes(), missing.from(), allocator.device));
    }
  }

  /** Commits a range of the pinned block. */
  public void commit(Block block, Run range) {
    long wanted;
    synchronized (this) {
      wanted = Run.bytesOf(usable.missingFor(range.from(), range.to()));
    }
    if (wanted > 0) {
      allocator.policy.attempt(wanted, ReclaimEffort.FULL, () -> commitOrRefuse(block, range));
      Recorder.resized(allocator.device, block);
    }
  }

  private Run commitOrRefuse(Block block, Run range) {
    try {
      return backAndCharge(block, range);
    } catch (RuntimeException | Error e) {
      sweep(block, range);
      throw e;
    }
  }

  private Run backAndCharge(Block block, Run range) {
    synchronized (backed) {
      List<Run> fresh;
      synchronized (this) {
        fresh = usable.missingFor(range.from(), range.to());
      }
      long bytes = Run.bytesOf(fresh);
      try {
        recharge(block, bytes);
        for (Run run : fresh) {
          backed.missingFor(run.from(), run.to()).forEach(this::back);
        }
      } catch (RuntimeException | Error e) {
        recharge(block, -bytes);
        throw e;
      }
      allocator.cache.addLive(bytes);
      recharge(block, 0); // Only now is it a peak.
      synchronized (this) {
        fresh.forEach(usable::add);
      }
      return range;
    }
  }

  private void recharge(Block block, long change) {
    liveBytes.addAndGet(change);
    budgets.forEach(budget -> budget.recharge(allocator, block, change > 0));
  }

  private void back(Run granules) {
    allocator.foreign.charge(granules.bytes());
    try {
      allocator.chunkManager.commit((SparseChunk) backing.chunk, granules);
    } catch (RuntimeException | Error e) {
      allocator.foreign.refund(granules.bytes());
      throw e;
    }
    backed.add(granules);
  }

  /** Decommits a range of the pinned block. */
  public void decommit(Block block, Run range) {
    long bytes;
    synchronized (this) {
      List<Run> runs = usable.committedWithin(range.from(), range.to());
      runs.forEach(usable::remove);
      bytes = Run.bytesOf(runs);
      draining.add(range);
      List<Claim> earlier = claims.stream().filter(claim -> claim.overlaps(range)).toList();
      Uninterruptibles.awaitOn(
          this, () -> earlier.stream().noneMatch(claims::contains), Long.MAX_VALUE);
    }
    HazardTracker.await(block, range.from(), range.bytes(), HazardTracker.Mode.OVERWRITE);
    synchronized (this) {
      draining.remove(range);
    }
    allocator.cache.addLive(-bytes);
    recharge(block, -bytes);
    sweep(block, range);
    Recorder.resized(allocator.device, block);
  }

  /** Tries again to give back what a decommit could not. */
  void sweepIfStuck(Block block) {
    if (isStuck && block.tryHold(Block.PIN, true)) {
      try {
        isStuck = false;
        sweep(block, new Run(0, backing.size));
      } finally {
        allocator.drop(block, Block.PIN);
      }
    }
  }

  /** Gives back the granules round a range that nothing needs, after any capture. */
  private void sweep(Block block, Run range) {
    Run outer =
        new Run(alignDown(range.from(), backed.granule), alignUp(range.to(), backed.granule));
    block.add(Block.PIN);
    allocator.device.gate.runOutside(
        () -> {
          try {
            if (block.anchor() == null) {
              unbackUnneeded(outer, false);
            } else {
              allocator.swap.locked(() -> unbackUnneeded(outer, true));
            }
          } finally {
            allocator.drop(block, Block.PIN);
          }
        });
  }

  private Run unbackUnneeded(Run outer, boolean mayHaveExtents) {
    synchronized (backed) {
      for (Run granules : unneededIn(outer)) {
        if (mayHaveExtents && !allocator.swap.tryDiscard(backing, granules)) {
          isStuck = true;
        } else {
          backed.committedWithin(granules.from(), granules.to()).forEach(this::unback);
        }
      }
    }
    return outer;
  }

  private synchronized List<Run> unneededIn(Run outer) {
    CommitMap needed = new CommitMap(backed.granule);
    Stream.concat(usable.committedWithin(outer.from(), outer.to()).stream(), draining.stream())
        .forEach(run -> needed.missingFor(run.from(), run.to()).forEach(needed::add));
    return needed.missingFor(outer.from(), outer.to()).stream()
        .flatMap(gap -> backed.committedWithin(gap.from(), gap.to()).stream())
        .toList();
  }

  private void unback(Run granules) {
    if (backing.tryDecommit(granules)) {
      backed.remove(granules);
      allocator.foreign.refund(granules.bytes());
      allocator.chunkManager.driverReleases.incrementAndGet();
    } else {
      isStuck = true;
    }
  }
}
