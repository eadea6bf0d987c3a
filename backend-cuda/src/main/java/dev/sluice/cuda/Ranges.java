package dev.sluice.cuda;

import dev.sluice.cuda.NativeCalls.Location;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.SparseChunk;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.NavigableSet;
import java.util.OptionalLong;
import java.util.Set;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.stream.LongStream;
import jcuda.driver.JCudaDriver;
import org.jspecify.annotations.Nullable;

/**
 * A device's address ranges, through the virtual memory API, and who has access to them. Enabling
 * peer access does not cover such memory: each mapping is opened to each device. Thread-safe.
 */
final class Ranges {
  /** A mapping can be unmapped only whole, so each granule is a mapping of its own. */
  private static final long GRANULE = 2 * Sizes.MIB;

  /** The driver's cost follows the number of mappings. PyTorch chose this size for large blocks. */
  private static final long LARGE_GRANULE = 10 * GRANULE;

  /** {@code CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED}. */
  private static final int RDMA_SUPPORTED = 110;

  /** From this size on, a commit is worth a look at the free memory first. */
  private static final long LARGE_COMMIT_BYTES = 32 * GRANULE;

  private final Location place;
  private final boolean allowsRdma;

  // Guarded by this object's monitor, as is each range.
  private final Set<Range> ranges = new HashSet<>();
  private final Set<Integer> devices = new HashSet<>();

  Ranges(Gpu gpu) {
    place = Location.device(gpu.ordinal());
    devices.add(gpu.ordinal());
    // WSL2 claims to have it, and then refuses access to such memory.
    allowsRdma =
        gpu.has(RDMA_SUPPORTED)
            && !System.getProperty("os.version").toLowerCase(Locale.ROOT).contains("microsoft");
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

  /** What one {@code cuMemMap} covers. */
  private record Mapping(long offset, long bytes) {}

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

    /** Where large granules start. It is read without the monitor. */
    private final NavigableSet<Long> large = new ConcurrentSkipListSet<>();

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
    public long largeGranuleBytes() {
      return LARGE_GRANULE;
    }

    @Override
    public long largeGranuleAt(long offset) {
      Long start = large.isEmpty() ? null : large.floor(offset);
      return start != null && offset < start + LARGE_GRANULE ? start : -1;
    }

    @Override
    public void commit(long offset, long bytes) {
      commit(offset, bytes, offset, 0);
    }

    @Override
    public void commit(long offset, long bytes, long largeOffset, long largeBytes) {
      synchronized (Ranges.this) {
        if (splits(offset, bytes)) {
          forEachRun(stranded, this::unmap); // Only an undo that has failed leaves a large one.
        }
        List<Mapping> missing = new ArrayList<>();
        for (long at = offset; at < offset + bytes; ) {
          boolean isLarge =
              at >= largeOffset
                  && at + LARGE_GRANULE <= largeOffset + largeBytes
                  && mapped.get(granuleAt(at), granuleAt(at + LARGE_GRANULE)).isEmpty();
          long step = isLarge ? LARGE_GRANULE : GRANULE;
          if (!mapped.get(granuleAt(at))) {
            missing.add(new Mapping(at, step));
          }
          at += step;
        }
        refuseIfHopeless(missing.stream().mapToLong(Mapping::bytes).sum());
        List<Integer> users = List.copyOf(devices);
        List<RuntimeException> leaks = new ArrayList<>();
        try {
          context.run(
              () -> {
                map(missing, leaks);
                users.forEach(
                    it -> context.callsInside().allowMappings(address + offset, bytes, it));
              });
        } finally {
          leaks.forEach(Results::log);
        }
        stranded.clear(granuleAt(offset), granuleAt(offset + bytes));
      }
    }

    private boolean splits(long offset, long bytes) {
      return LongStream.of(offset, offset + bytes)
          .anyMatch(edge -> largeGranuleAt(edge) >= 0 && largeGranuleAt(edge) != edge);
    }

    /**
     * All is created before any is mapped, so that a full device leaves nothing to unmap. It runs
     * inside the context, where it cannot log.
     */
    private void map(List<Mapping> mappings, List<RuntimeException> leaks) {
      NativeCalls inside = context.callsInside();
      long[] memory = new long[mappings.size()];
      int created = 0;
      try {
        for (; created < memory.length; created++) {
          memory[created] = inside.createMemory(mappings.get(created).bytes, place, allowsRdma);
        }
        for (int i = 0; i < memory.length; i++) {
          map(mappings.get(i), memory[i]);
        }
      } finally {
        for (int i = 0; i < created; i++) {
          try {
            inside.call("cuMemRelease", memory[i]);
          } catch (RuntimeException e) {
            leaks.add(e);
          }
        }
      }
    }

    /** A mapping that a full Java heap left unrecorded would block its granules for good. */
    private void map(Mapping mapping, long memory) {
      int from = granuleAt(mapping.offset);
      int to = granuleAt(mapping.offset + mapping.bytes);
      Long start = mapping.offset;
      makeRoom(mapped, to - 1);
      makeRoom(stranded, to - 1);
      try {
        if (mapping.bytes == LARGE_GRANULE) {
          large.add(start);
        }
        context.callsInside().call("cuMemMap", address + start, mapping.bytes, 0, memory);
      } catch (RuntimeException | Error e) {
        large.remove(start);
        throw e;
      }
      mapped.set(from, to);
      stranded.set(from, to);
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
        calls.callOrLog("cuMemRelease", calls.createMemory(bytes, place, allowsRdma));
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
        if (splits(offset, bytes)) {
          return false;
        }
        unmap(address + offset, bytes);
        undoFailedCommits(); // In case that has failed too.
        return true;
      }
    }

    private void unmap(long start, long bytes) {
      Set<Long> inside = large.subSet(start - address, start - address + bytes);
      calls.call("cuMemUnmap", start, bytes);
      inside.clear();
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
