package dev.sluice.cli.report;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.internal.Sizes;
import dev.sluice.traces.Trace;
import java.util.Arrays;
import java.util.Map;
import java.util.NavigableSet;
import java.util.Objects;
import java.util.TreeMap;
import java.util.TreeSet;
import org.jspecify.annotations.Nullable;

/** Finds what a CSV trace lacks, addresses and reserved bytes, by replaying it. */
public final class CsvHistory {
  /** Blocks that are further apart than this are taken to be in different chunks. */
  private static final long CHUNK_GAP_BYTES = 16 * Sizes.MIB;

  private final long[] sizes;
  private final int[] operations;
  private final long[] addresses;
  private final long[] reservedBytes;

  private CsvHistory(Trace trace) {
    sizes = trace.sizes();
    operations = trace.operations();
    History.checkEvents(operations.length);
    addresses = new long[sizes.length];
    reservedBytes = new long[sizes.length];
  }

  /**
   * Fills an empty history from a replay on a device that the CPU addresses. No page is touched.
   */
  public static void fill(Trace trace, Device device, History history) {
    CsvHistory replay = new CsvHistory(trace);
    boolean placed = trace.peakLiveBytes() <= device.totalBytes() && replay.tryOn(device);
    history.notes.add(
        placed
            ? "A CSV trace has no addresses, clock or names. Addresses and reserved bytes are from"
                + " a replay on %s, and holders are sizes.".formatted(device.id())
            : "A CSV trace has no addresses, and this one is too large to replay on %s."
                    .formatted(device.id())
                + " Blocks are packed for the picture only, and reserved bytes are unknown.");
    history.device(placed ? device.id() : "trace", 0);
    replay.tell(history, placed);
  }

  private boolean tryOn(Device device) {
    // A lease alone keeps its block alive, and keeps it from moving.
    @Nullable Lease[] leases = new Lease[sizes.length];
    device.trim();
    long before = device.stats().reservedBytes();
    try {
      for (int operation : operations) {
        if (operation < 0) {
          Objects.requireNonNull(leases[~operation]).close();
          leases[~operation] = null;
          continue;
        }
        try (Buffer buffer = device.allocate(sizes[operation])) {
          Lease lease = buffer.lease();
          leases[operation] = lease;
          addresses[operation] = lease.segment().address();
        }
        reservedBytes[operation] = Math.max(0, device.stats().reservedBytes() - before);
      }
      return true;
    } catch (OutOfPoolMemoryException _) {
      return false;
    } finally {
      for (Lease lease : leases) {
        if (lease != null) {
          lease.close();
        }
      }
      device.trim();
    }
  }

  private void tell(History history, boolean placed) {
    NavigableSet<Long> chunks = placed ? chunkAddresses() : new TreeSet<>();
    String[] sizeNames = new String[Long.SIZE];
    Arrays.setAll(sizeNames, CsvHistory::sizeName);
    int[] allocationOf = new int[sizes.length];
    int allocations = 0;
    for (int time = 0; time < operations.length; time++) {
      int buffer = operations[time];
      if (buffer < 0) {
        history.freed(time, allocationOf[~buffer]);
        continue;
      }
      if (placed) {
        long chunk = Objects.requireNonNullElse(chunks.floor(addresses[buffer]), 0L);
        history.timelines.getFirst().reserveWithNext(reservedBytes[buffer]);
        history.allocated(time, 0, sizes[buffer], chunk, addresses[buffer] - chunk);
      } else {
        history.allocated(time, 0, sizes[buffer], buffer, 0);
      }
      allocationOf[buffer] = allocations;
      int bits = Long.SIZE - Long.numberOfLeadingZeros(sizes[buffer]);
      history.labelled(allocations++, "", sizeNames[bits]);
    }
  }

  private NavigableSet<Long> chunkAddresses() {
    TreeMap<Long, Long> largestAt = new TreeMap<>();
    for (int i = 0; i < sizes.length; i++) {
      if (sizes[i] > 0) {
        largestAt.merge(addresses[i], sizes[i], Math::max);
      }
    }
    NavigableSet<Long> chunks = new TreeSet<>();
    long top = Long.MIN_VALUE;
    for (Map.Entry<Long, Long> block : largestAt.entrySet()) {
      if (block.getKey() - CHUNK_GAP_BYTES > top) {
        chunks.add(block.getKey());
      }
      top = Math.max(top, block.getKey() + block.getValue());
    }
    return chunks;
  }

  /** Names the sizes that have so many bits. */
  private static String sizeName(int bits) {
    if (bits <= 10) {
      return "under 1 KiB";
    }
    String least = Sizes.format(1L << (bits - 1));
    return bits == 63 ? "from " + least : least + " to " + Sizes.format(1L << bits);
  }
}
