package dev.sluice.cuda;

import dev.sluice.cuda.NativeCalls.Location;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.SparseChunk;
import java.util.BitSet;
import java.util.HashSet;
import java.util.OptionalLong;
import java.util.Set;
import java.util.stream.IntStream;
import jcuda.driver.JCudaDriver;
import org.jspecify.annotations.Nullable;

/**
 * A device's address ranges, through the virtual memory API, and who has access to them. Enabling
 * peer access does not cover such memory: each mapping is opened to each device. Thread-safe.
 */
final class Ranges {
  /** A mapping can be unmapped only whole, so each granule is a mapping of its own. */
  private static final long GRANULE = 2 * Sizes.MIB;

  /** From this size on, a commit is worth a look at the free memory first. */
  private static final long LARGE_COMMIT_BYTES = 32 * GRANULE;

  private final Location place;

  // Guarded by this object's monitor, as is each range.
  private final Set<Range> ranges = new HashSet<>();
  private final Set<Integer> devices = new HashSet<>();

  Ranges(int ordinal) {
    place = Location.device(ordinal);
    devices.add(ordinal);
  }

  /** Returns null if the driver's granule is too coarse, or it has no such range to give. */
  synchronized @Nullable SparseChunk reserve(Context context, long bytes) {
    OptionalLong granularity = context.calls().granularity(place);
    if (granularity.isEmpty() || GRANULE % granularity.getAsLong() != 0) {
      return null;
    }
    OptionalLong address = context.calls().reserveAddresses(bytes, GRANULE);
    if (address.isEmpty()) {
      return null;
    }
    Range range = new Range(context, address.getAsLong(), bytes);
    ranges.add(range);
    return range;
  }

  /** Opens all mappings, present and future, to a peer. */
  synchronized void allow(int peer) {
    if (!devices.contains(peer)) {
      for (Range range : ranges) {
        range.forEachRun(range.mapped, (at, bytes) -> range.calls.allowMappings(at, bytes, peer));
      }
      devices.add(peer);
    }
  }

  private interface RunAction {
    void run(long address, long bytes);
  }

  private final class Range implements SparseChunk, CudaChunk.Local {
    private final Context context;
    private final NativeCalls calls;
    private final long address;
    private final long size;
    private final BitSet mapped = new BitSet();

    /** Mapped by a commit that then failed. The next commit there takes them over. */
    private final BitSet stranded = new BitSet();

    Range(Context context, long address, long size) {
      this.context = context;
      this.calls = context.calls();
      this.address = address;
      this.size = size;
    }

    @Override
    public Context context() {
      return context;
    }

    @Override
    public long address() {
      return address;
    }

    @Override
    public long granuleBytes() {
      return GRANULE;
    }

    @Override
    public void commit(long offset, long bytes) {
      synchronized (Ranges.this) {
        int from = granuleAt(offset);
        int to = granuleAt(offset + bytes);
        map(IntStream.range(from, to).filter(granule -> !mapped.get(granule)).toArray());
        devices.forEach(device -> calls.allowMappings(address + offset, bytes, device));
        stranded.clear(from, to);
      }
    }

    /** All is created before any is mapped, so that a full device leaves nothing to unmap. */
    private void map(int[] granules) {
      refuseIfHopeless(granules.length * GRANULE);
      long[] memory = new long[granules.length];
      int created = 0;
      try {
        for (; created < granules.length; created++) {
          memory[created] = calls.createMemory(GRANULE, place);
        }
        for (int i = 0; i < granules.length; i++) {
          // A mapping that a full Java heap left unrecorded would block its granule for good.
          makeRoom(mapped, granules[i]);
          makeRoom(stranded, granules[i]);
          calls.call("cuMemMap", address + granules[i] * GRANULE, GRANULE, 0, memory[i]);
          mapped.set(granules[i]);
          stranded.set(granules[i]);
        }
      } finally {
        for (int i = 0; i < created; i++) {
          calls.callOrLog("cuMemRelease", memory[i]);
        }
      }
    }

    /** Grows a set, so that setting a bit that is clear allocates nothing. */
    private static void makeRoom(BitSet granules, int granule) {
      granules.set(granule);
      granules.clear(granule);
    }

    /**
     * Failing granule by granule would take thousands of calls, and for that time all the memory
     * that others have left. The free bytes do not decide, since the driver can evict to make room.
     */
    private void refuseIfHopeless(long bytes) {
      if (bytes >= LARGE_COMMIT_BYTES && bytes > context.freeBytes()) {
        calls.callOrLog("cuMemRelease", calls.createMemory(bytes, place));
      }
    }

    @Override
    public void undoFailedCommits() {
      synchronized (Ranges.this) {
        Results.orLog(() -> forEachRun(stranded, this::unmap));
      }
    }

    @Override
    public void awaitForeignWork() {
      context.call("cuCtxSynchronize", JCudaDriver::cuCtxSynchronize);
    }

    @Override
    public boolean decommit(long offset, long bytes) {
      synchronized (Ranges.this) {
        unmap(address + offset, bytes);
        undoFailedCommits(); // In case that has failed too.
        return true;
      }
    }

    private void unmap(long start, long bytes) {
      calls.call("cuMemUnmap", start, bytes);
      int from = granuleAt(start - address);
      int to = from + granuleAt(bytes);
      mapped.clear(from, to);
      stranded.clear(from, to);
    }

    @Override
    public void release() {
      synchronized (Ranges.this) {
        ranges.remove(this);
        forEachRun(mapped, (at, bytes) -> calls.callOrLog("cuMemUnmap", at, bytes));
        stranded.clear();
        calls.callOrLog("cuMemAddressFree", address, size);
      }
    }

    private void forEachRun(BitSet granules, RunAction action) {
      for (int from = granules.nextSetBit(0); from >= 0; ) {
        int to = granules.nextClearBit(from);
        action.run(address + from * GRANULE, (to - from) * GRANULE);
        from = granules.nextSetBit(to);
      }
    }

    private static int granuleAt(long offset) {
      return Math.toIntExact(offset / GRANULE);
    }
  }
}
