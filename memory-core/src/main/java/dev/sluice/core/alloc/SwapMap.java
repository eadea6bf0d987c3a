package dev.sluice.core.alloc;

import static dev.sluice.internal.Sizes.alignDown;
import static dev.sluice.internal.Sizes.alignUp;
import static java.util.Objects.requireNonNull;

import dev.sluice.DeviceException;
import dev.sluice.Pool;
import dev.sluice.core.device.CommitMap;
import dev.sluice.core.device.CommitMap.Run;
import dev.sluice.core.device.HostRegistrationCache;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.BlockExtras;
import dev.sluice.core.heap.HeapChunk;
import dev.sluice.core.util.Log;
import dev.sluice.internal.FileBackable;
import dev.sluice.internal.Mappings;
import dev.sluice.spi.SparseChunk;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * The granules of one device whose bytes lie elsewhere while their blocks keep their addresses.
 *
 * <p>An {@link Extent} holds only anchored blocks and {@link Fillers}, so the heap never hands its
 * granules out or decommits them, and its commit map goes on calling them committed. A granule
 * leaves its extent when the last of its blocks closes.
 *
 * <p>One lock covers the map and all moving of bytes. It comes after the spiller's and the
 * compactor's, and before a reservation's and the chunk manager's. Its holder allocates only on the
 * devices below. Closing a block never waits for it: whoever has it then does the release.
 */
public final class SwapMap {
  /** The devices above whose extents have holders on this one, or lately had. */
  public final Set<Allocator> tenants = ConcurrentHashMap.newKeySet();

  private final Allocator allocator;
  private final ReentrantLock lock = new ReentrantLock(true);
  private final AtomicLong awayBytes = new AtomicLong();

  /** Each returns false if it has to be tried again. */
  private final Queue<BooleanSupplier> releases = new ConcurrentLinkedQueue<>();

  private final Queue<BooleanSupplier> stuckReleases = new ConcurrentLinkedQueue<>();

  private volatile boolean isReleasing;

  // Guarded by the lock.
  private final Map<ManagedChunk, ChunkExtents> chunks = new HashMap<>();
  private final Fillers fillers = new Fillers();
  private final Gaps gaps;

  SwapMap(Allocator allocator) {
    this.allocator = allocator;
    this.gaps = new Gaps(allocator.heap, awayBytes);
  }

  /** Returns the size of the granules that have given up their memory. It takes no lock. */
  long awayBytes() {
    return awayBytes.get();
  }

  /** Runs an action under the lock, which the methods on extents and fillers need. */
  public <T> T locked(Supplier<T> action) {
    lock.lock();
    try {
      return action.get();
    } finally {
      lock.unlock();
      runReleases();
    }
  }

  /** Returns the parts of extents that lie in a range of a chunk. */
  public List<Extent> within(ManagedChunk chunk, Run range) {
    ChunkExtents extents = chunks.get(chunk);
    return extents == null ? List.of() : extents.within(range);
  }

  public Stream<Extent> all() {
    return chunks.keySet().stream().flatMap(it -> within(it, new Run(0, it.size)).stream());
  }

  /** Returns the parts of extents in the granules that a block touches. */
  public List<Extent> under(Block block) {
    return chunks.containsKey(block.backing) ? within(block.backing, granulesOf(block)) : List.of();
  }

  private static Run granulesOf(Block block) {
    long granule = granuleOf(block.backing);
    return new Run(alignDown(block.offset, granule), alignUp(block.end(), granule));
  }

  private static long granuleOf(ManagedChunk chunk) {
    return ((SparseChunk) chunk.chunk).granuleBytes();
  }

  /** Returns whether the process can afford the mappings of more extents on the host. */
  public static boolean canMap(int extents) {
    return Mappings.hasRoomFor(extents * ChunkExtents.MAPPINGS_EACH);
  }

  /** Adds or changes an extent whose memory has gone. */
  public void markAway(Extent extent) {
    put(extent.withAway(true));
    allocator.chunkManager.refund(extent.run().bytes());
  }

  /** Counts extents as reserved again, or throws if the limit refuses. */
  public void markBack(List<Extent> extents) {
    allocator.chunkManager.charge(extents.stream().mapToLong(it -> it.run().bytes()).sum());
    extents.forEach(extent -> put(extent.withAway(false)));
  }

  /** Has the driver back an extent's granules again. */
  public void commit(Extent extent) {
    synchronized (allocator.chunkManager) {
      allocator.chunkManager.commit((SparseChunk) extent.chunk().chunk, extent.run());
    }
  }

  /** Has it give their memory back, and returns whether it did. */
  public boolean tryDecommit(Extent extent) {
    synchronized (allocator.chunkManager) {
      boolean isGone = extent.chunk().tryDecommit(extent.run());
      allocator.chunkManager.driverReleases.addAndGet(isGone ? 1 : 0);
      return isGone;
    }
  }

  /** Adds an extent in place of what it overlaps, and charges or refunds nothing. */
  public void put(Extent extent) {
    if (extent.holder().backing.device.pool() == Pool.HOST) {
      Allocators.of(extent.holder().backing.device.owner).swap.tenants.add(allocator);
    }
    chunks.computeIfAbsent(extent.chunk(), _ -> new ChunkExtents(awayBytes)).put(extent);
  }

  /** Forgets an extent, whose granules are ordinary ones from now on. */
  public void remove(Extent extent) {
    ChunkExtents extents = requireNonNull(chunks.get(extent.chunk()));
    extents.remove(extent.run());
    if (extents.isEmpty()) {
      chunks.remove(extent.chunk());
    }
    if (chunks.isEmpty() && extent.chunk().isOpaque()) {
      Allocators.of(Pool.HOST.device(0)).swap.tenants.remove(allocator);
    }
  }

  /**
   * Returns the granules that some anchored blocks of one chunk have to themselves, and fills the
   * holes in them. The caller must call {@link #freeSpareFillers} for each block.
   */
  public List<Run> isolate(ManagedChunk chunk, List<Block> blocks) {
    if (chunk.reservation instanceof SparseReservation reservation) {
      return blocks.isEmpty() ? List.of() : reservation.backedRuns();
    }
    long granule = granuleOf(chunk);
    CommitMap own = new CommitMap(granule);
    long edgeGranule = -1;
    long edgeBytes = 0;
    for (Block block : blocks.stream().sorted(Comparator.comparingLong(it -> it.offset)).toList()) {
      fillers.add(allocator.heap.takeBelow(block, granule), granule);
      fillers.add(allocator.heap.takeAbove(block, granule), granule);
      Run inner = new Run(alignUp(block.offset, granule), alignDown(block.end(), granule));
      if (inner.bytes() > 0) {
        own.add(inner);
      }
      for (Run edge : edgesOf(block)) {
        long offset = alignDown(edge.from(), granule);
        edgeBytes = (offset == edgeGranule ? edgeBytes : 0) + edge.bytes();
        edgeGranule = offset;
        if (edgeBytes + fillers.bytesIn(chunk, offset) == granule) {
          own.add(new Run(offset, offset + granule));
        }
      }
    }
    return own.committedWithin(0, chunk.size).stream()
        .map(chunk::unsplit)
        .filter(run -> run.bytes() > 0)
        .toList();
  }

  /** Returns the parts of a block, at most two, that lie in granules which it does not fill. */
  private static List<Run> edgesOf(Block block) {
    long granule = granuleOf(block.backing);
    long headEnd = Math.min(block.end(), alignUp(block.offset, granule));
    long tailStart = Math.max(headEnd, alignDown(block.end(), granule));
    List<Run> edges =
        new ArrayList<>(List.of(new Run(block.offset, headEnd), new Run(tailStart, block.end())));
    edges.removeIf(edge -> edge.bytes() == 0);
    return edges;
  }

  /** Frees the fillers beside a block of a sparse chunk that are in no extent. */
  public void freeSpareFillers(Block block) {
    removeSpareFillers(block).forEach(allocator.heap::free);
  }

  private List<Block> removeSpareFillers(Block block) {
    List<Block> spare = new ArrayList<>();
    for (Run edge : edgesOf(block)) {
      if (within(block.backing, edge).isEmpty()) {
        spare.addAll(
            fillers.remove(block.backing, alignDown(edge.from(), granuleOf(block.backing))));
      }
    }
    return spare;
  }

  /** Takes over an anchored block that has lost its last holder, and has no operation. */
  void release(Block block, BlockExtras.Anchor anchor) {
    releases.add(() -> tryRelease(block, anchor));
    runReleases();
  }

  private void runReleases() {
    while (!releases.isEmpty() && !lock.isHeldByCurrentThread() && lock.tryLock()) {
      try {
        runQueued();
      } finally {
        lock.unlock();
      }
    }
  }

  private boolean runQueued() {
    isReleasing = true;
    try {
      for (BooleanSupplier release; (release = releases.poll()) != null; ) {
        if (!release.getAsBoolean()) {
          stuckReleases.add(release);
        }
      }
      return true;
    } finally {
      isReleasing = false;
    }
  }

  /** Tries again, unless another thread has the lock, the releases that have failed. */
  public void retryReleases() {
    for (int left = stuckReleases.size(); left > 0; left--) {
      BooleanSupplier release = stuckReleases.poll();
      if (release != null) {
        releases.add(release);
      }
    }
    runReleases();
  }

  /** Does so too, and waits for the releases that are under way. */
  void settle() {
    retryReleases();
    if (!releases.isEmpty() || isReleasing) {
      locked(this::runQueued);
    }
  }

  private boolean tryRelease(Block block, BlockExtras.Anchor anchor) {
    boolean hasExtents = !under(block).isEmpty();
    long residentBytes = block.liveBytes() - anchor.awayBytes();
    ManagedChunk chunk = block.backing;
    Run run = !hasExtents ? new Run(0, 0) : block.isPooled() ? lastIn(block) : granulesOf(block);
    boolean isGap = isBetweenFiles(chunk, run);
    if (hasExtents && !tryDiscard(chunk, run)) {
      return false;
    }
    anchor.retire();
    allocator.countClosed(block, residentBytes);
    if (!block.isPooled()) {
      allocator.foreign.release(block.backing);
    } else if (isGap) {
      gaps.add(chunk, run, cutOutOfExtents(block));
    } else if (hasExtents) {
      cutOutOfExtents(block).forEach(allocator.heap::free);
      if (run.bytes() > 0) {
        gaps.freeBeside(chunk, run);
      }
    } else {
      allocator.heap.free(block);
    }
    return true;
  }

  /** Returns the granules in which a block is the last one open. */
  private Run lastIn(Block block) {
    long granule = granuleOf(block.backing);
    long from = granulesOf(block).from();
    long to = granulesOf(block).to();
    for (Run edge : edgesOf(block)) {
      long offset = alignDown(edge.from(), granule);
      if (edge.bytes() + fillers.bytesIn(block.backing, offset) < granule) {
        if (offset == from) {
          from += granule;
        } else {
          to -= granule;
        }
      }
    }
    return new Run(from, to);
  }

  /** Returns whether a run is all on a file, and has a file or a gap on either side. */
  private boolean isBetweenFiles(ManagedChunk chunk, Run run) {
    return !chunk.isOpaque()
        && run.bytes() > 0
        && within(chunk, run).stream().mapToLong(it -> it.run().bytes()).sum() == run.bytes()
        && (hasExtentAt(chunk, run.from() - 1) || gaps.hasEndAt(chunk, run.from()))
        && (hasExtentAt(chunk, run.to()) || gaps.hasEndAt(chunk, run.to()));
  }

  private boolean hasExtentAt(ManagedChunk chunk, long offset) {
    return !within(chunk, new Run(offset, offset + 1)).isEmpty();
  }

  /** Returns a block and its fillers, but for the edges that a neighbour's extent still covers. */
  private List<Block> cutOutOfExtents(Block block) {
    List<Block> pieces = removeSpareFillers(block);
    ManagedChunk chunk = block.backing;
    for (Run edge : edgesOf(block)) {
      if (!within(chunk, edge).isEmpty()) {
        if (edge.bytes() == block.size) {
          fillers.add(block, granuleOf(chunk));
          return pieces;
        }
        boolean isHead = edge.from() == block.offset;
        Block upper =
            allocator.heap.split(block, (isHead ? edge.to() : edge.from()) - block.offset);
        fillers.add(isHead ? block : upper, granuleOf(chunk));
        block = isHead ? upper : block;
      }
    }
    pieces.add(block);
    return pieces;
  }

  /** Ends the extents in some granules whose bytes nobody needs. Returns false if one stays. */
  boolean tryDiscard(ManagedChunk chunk, Run granules) {
    if (isBetweenFiles(chunk, granules)) {
      if (!gaps.hasEndAt(chunk, granules.from())
          && !gaps.hasEndAt(chunk, granules.to())
          && !canMap(1)) {
        return false;
      }
      if (chunk.reservation instanceof SparseReservation reservation) {
        reservation.noteIsland(granules);
      }
    }
    for (Extent extent : within(chunk, granules)) {
      boolean isFile = !chunk.isOpaque();
      if (isFile && !tryDropFile(extent)) {
        return false;
      }
      remove(extent);
      // Otherwise a wake that failed has left ordinary memory behind them.
      if (isFile || extent.isAway()) {
        markUncommitted(chunk, extent.run());
        allocator.chunkManager.refund(extent.isAway() ? 0 : extent.run().bytes());
      }
    }
    return true;
  }

  private boolean tryDropFile(Extent extent) {
    Run run = extent.run();
    try {
      return HostRegistrationCache.tryRemap(
          extent.atHome().memory(run.bytes()),
          false,
          () -> {
            synchronized (allocator.chunkManager) {
              ((FileBackable) extent.chunk().chunk).dropFile(run.from(), run.bytes());
            }
          });
    } catch (DeviceException e) {
      Log.warn("giving back memory on " + allocator.device.id() + " failed", e);
      return false;
    }
  }

  private void markUncommitted(ManagedChunk chunk, Run run) {
    if (chunk.reservation instanceof SparseReservation reservation) {
      reservation.markUnbacked(run);
    } else {
      allocator.heap.markUncommitted(requireNonNull(((HeapChunk) chunk).commits), run);
    }
  }
}
