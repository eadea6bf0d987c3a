package dev.sluice.core.transfer;

import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.Pool;
import dev.sluice.Region;
import dev.sluice.Staging;
import dev.sluice.core.device.Backing;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.device.DeviceQueue;
import dev.sluice.core.device.Engines;
import dev.sluice.core.device.Place;
import dev.sluice.core.device.Registrations;
import dev.sluice.core.util.Regions;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.HostRegistrar;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Chooses a {@link Way} from what the two ends can do. There is no table of pairs. */
public final class Ways {
  /** How many commands an overlapping copy on a device may take before staging is faster. */
  private static final int MOST_OVERLAP_STEPS = 256;

  private Ways() {}

  static Way choose(Place from, Place to, List<Region> regions, boolean overlaps, Staging staging) {
    if (staging == Staging.FORCE) {
      return staged(from.backing(), to.backing(), "the caller asked for it");
    }
    if (overlaps) {
      return within(from, to, regions.getFirst().rowBytes());
    }
    Way way = between(from.backing(), to.backing());
    if (!(way instanceof Way.Attached attached)) {
      return way;
    }
    boolean isUpload = to.backing().isOpaque();
    Place host = isUpload ? from : to;
    List<Region> onHost = isUpload ? regions : Regions.reversed(regions);
    long start = onHost.stream().mapToLong(Region::sourceOffset).min().orElse(0);
    long span = onHost.stream().mapToLong(Region::sourceEnd).max().orElse(0) - start;
    if (areScattered(host.plus(start), span, Regions.bytesOf(regions))) {
      return staged(
          from.backing(),
          to.backing(),
          "the regions cover little of the host memory that they span");
    }
    HostRegistrar registrar = attached.queue().engines.driver.registrar();
    return new Way.Attached(
        attached.queue(),
        registrar != null && Registrations.of(registrar).wouldRegister(host.backing(), span));
  }

  /** Attaching costs by the page, whether or not the page is copied. */
  private static boolean areScattered(Place host, long span, long bytes) {
    Backing.Commitment growth = host.backing().growth;
    return (span - 4 * MIB) / 8 > bytes
        || (growth != null && span > 0 && !growth.isCommitted(host.offset(), host.offset() + span));
  }

  public static Way between(Backing from, Backing to) {
    Way onGpu = onGpu(from, to);
    if (onGpu != null) {
      return onGpu;
    }
    if (from.isOpaque() && to.isOpaque()) {
      return betweenOpaque(from, to);
    }
    if (from.isOpaque()) {
      return withHost(from.device.engines().downloads, to, from, to);
    }
    if (to.isOpaque()) {
      return withHost(to.device.engines().uploads, from, from, to);
    }
    if (from.file != null) {
      return Way.ByCpu.FILE_READ;
    }
    return to.file != null ? Way.ByCpu.FILE_WRITE : Way.ByCpu.MEMORY;
  }

  /** Returns the driver's own copy, if one driver owns both ends or reaches the other's. */
  private static @Nullable Way onGpu(Backing from, Backing to) {
    if (!from.device.hasEngines() || !to.device.hasEngines()) {
      return null;
    }
    Engines engines = from.device.engines();
    if (engines != to.device.engines()) {
      boolean arePeers =
          from.isLocalMemory() && to.isLocalMemory() && engines.reaches(to.device.engines());
      return arePeers ? new Way.OnDevice(engines.copies, true) : null;
    }
    if (!from.isPinned() && !to.isPinned()) {
      return new Way.OnDevice(engines.copies, false);
    }
    if (!from.isOpaque() && !to.isOpaque()) {
      return null;
    }
    return new Way.OnDevice(from.isPinned() ? engines.uploads : engines.downloads, false);
  }

  private static Way betweenOpaque(Backing from, Backing to) {
    for (Backing exported : List.of(from, to)) {
      Engines importer = (exported == from ? to : from).device.engines();
      if (exported.isExportable() && importer.importsFrom(exported.device.engines())) {
        String refusal = exported.refusals.get(importer.device.serial);
        return refusal == null
            ? new Way.Imported(importer, exported.device)
            : staged(from, to, refusal);
      }
    }
    return staged(from, to, "neither device reaches the other's memory");
  }

  private static Way withHost(DeviceQueue queue, Backing host, Backing from, Backing to) {
    Engines engines = queue.engines;
    if (host.file != null) {
      return staged(from, to, "a file that is not declared stable may shrink under the driver");
    }
    if (engines.device.info.hostAccess() == DeviceInfo.HostAccess.IMPORTED && host.isReadOnly()) {
      // Intel's i915 accepts the import, pins the pages for writing, and loses the device.
      return staged(from, to, "read-only pages cannot be imported safely");
    }
    String refusal =
        engines.device.info.hostAccess() == DeviceInfo.HostAccess.NONE
            ? engines.device.id() + " cannot import host memory"
            : host.refusals.get(engines.device.serial);
    if (refusal != null) {
      return staged(from, to, refusal);
    }
    HostRegistrar registrar = engines.driver.registrar();
    return new Way.Attached(
        queue, registrar != null && Registrations.of(registrar).wouldRegister(host));
  }

  private static Way within(Place from, Place to, long bytes) {
    Backing backing = from.backing();
    long distance = Math.abs(from.distanceTo(to));
    if (backing.memory != null) {
      return Way.ByCpu.MEMORY;
    }
    if (backing.isOpaque() && distance > 0 && bytes / distance < MOST_OVERLAP_STEPS) {
      return new Way.OnDevice(backing.device.engines().copies, false);
    }
    return staged(backing, backing, "the ranges overlap");
  }

  /**
   * Between two opaque ends, the ring is that of the device less able to use the other's. The other
   * device's leg may be staged in turn, and a fixed order of the two rings rules out a deadlock.
   */
  static Way.Staged staged(Backing from, Backing to, String reason) {
    DeviceContext owner =
        Stream.of(from, to)
            .filter(Backing::isOpaque)
            .map(end -> end.device.engines().device)
            .min(
                Comparator.comparing((DeviceContext device) -> device.info.hostAccess())
                    .thenComparingLong(device -> device.serial))
            .orElseGet(() -> DeviceContext.of(Pool.HOST.device(0)));
    return new Way.Staged(owner, reason);
  }
}
