package dev.sluice.core.transfer;

import static dev.sluice.internal.Sizes.GIB;

import dev.sluice.Region;
import dev.sluice.core.device.BorrowedChunk;
import dev.sluice.core.device.CopyQueues;
import dev.sluice.core.device.HostRegistrationCache;
import dev.sluice.core.device.Location;
import dev.sluice.core.device.Submission;
import dev.sluice.core.util.Regions;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.HostRegistrar;
import java.util.ArrayList;
import java.util.List;
import org.eclipse.collections.impl.list.mutable.primitive.LongArrayList;

/** Host memory that a device's queue can copy in place, for the length of one copy. */
final class HostMapping {
  /** A chunk, and the regions that start in it. */
  private record Part(Chunk chunk, List<Region> regions) {}

  private final List<Part> parts = new ArrayList<>();

  /** What to release when the copy has ended. */
  final List<Chunk> held = new ArrayList<>();

  boolean isAllRegistered;

  private HostMapping() {}

  /** Attaches the sources of some regions. If a driver refuses, nothing stays attached. */
  static HostMapping of(CopyQueues copyQueues, Location host, List<Region> regions) {
    long from = regions.stream().mapToLong(Region::sourceOffset).min().orElseThrow();
    long to = regions.stream().mapToLong(Region::sourceEnd).max().orElseThrow();
    HostMapping mapping = new HostMapping();
    try {
      for (long end : mapping.cuts(copyQueues, host, from, to).toArray()) {
        List<Region> inside = Regions.clipSources(regions, from, end);
        if (!inside.isEmpty()) {
          Chunk chunk = copyQueues.driver.attach(host.plus(from).memory(end - from));
          mapping.held.addFirst(chunk);
          mapping.parts.add(new Part(chunk, inside));
        }
        from = end;
      }
      return mapping;
    } catch (RuntimeException | Error e) {
      Submission.detach(mapping.held);
      throw e;
    }
  }

  /** Returns where each part ends. */
  private LongArrayList cuts(CopyQueues copyQueues, Location host, long from, long to) {
    LongArrayList ends = new LongArrayList();
    HostRegistrar registrar = copyQueues.driver.registrar();
    if (registrar == null) {
      // An import is an allocation of whole pages, which has to stay under the driver's largest.
      long step = Math.min(GIB, copyQueues.device.info.maxAllocationBytes() / 2);
      for (long end = from; end < to; end += step) {
        ends.add(Math.min(to, end + step));
      }
      return ends;
    }
    long base = host.memory(0).address();
    isAllRegistered = true;
    HostRegistrationCache.of(registrar)
        .cover(
            host.plus(from),
            to - from,
            window -> {
              ends.add(Math.min(to, window.to - base));
              isAllRegistered &= window.isRegistered;
              held.add(new BorrowedChunk(null, window::release));
            });
    return ends;
  }

  /** Queues the copy to the regions' targets on a device, or back from them. */
  void copy(CommandQueue queue, Location device, boolean isUpload) {
    for (Part part : parts) {
      List<Region> regions = Regions.shifted(part.regions, 0, device.offset());
      if (isUpload) {
        CopyTask.queueRegions(queue, part.chunk, device.backing().chunk, regions);
      } else {
        CopyTask.queueRegions(queue, device.backing().chunk, part.chunk, Regions.reversed(regions));
      }
    }
  }
}
