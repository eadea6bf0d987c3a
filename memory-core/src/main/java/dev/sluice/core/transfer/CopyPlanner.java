package dev.sluice.core.transfer;

import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.Pool;
import dev.sluice.Region;
import dev.sluice.Staging;
import dev.sluice.core.device.CopyQueues;
import dev.sluice.core.device.CopyQueues.Direction;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.device.HostRegistrationCache;
import dev.sluice.core.device.Location;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.util.Regions;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.HostRegistrar;
import dev.sluice.spi.QueueDriver;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Chooses a {@link CopyPath} from what the two ends can do. There is no table of pairs. */
public final class CopyPlanner {
  /** How many commands an overlapping copy on a device may take before staging is faster. */
  private static final int MAX_OVERLAP_STEPS = 256;

  private CopyPlanner() {}

  static CopyPath choose(
      Location from, Location to, List<Region> regions, boolean overlaps, Staging staging) {
    if (staging == Staging.FORCE) {
      return staged(from.backing(), to.backing(), "the caller asked for it");
    }
    if (overlaps) {
      return within(from, to, regions.getFirst().rowBytes());
    }
    CopyPath path = between(from.backing(), to.backing());
    if (!(path instanceof CopyPath.Attached attached)) {
      return path;
    }
    boolean isUpload = to.backing().isOpaque();
    Location host = isUpload ? from : to;
    List<Region> onHost = isUpload ? regions : Regions.reversed(regions);
    long start = onHost.stream().mapToLong(Region::sourceOffset).min().orElse(0);
    long span = onHost.stream().mapToLong(Region::sourceEnd).max().orElse(0) - start;
    if (areScattered(host.plus(start), span, Regions.bytesOf(regions))) {
      return staged(
          from.backing(),
          to.backing(),
          "the regions cover little of the host memory that they span");
    }
    // A ring's slot is no cheaper to reach through another ring.
    boolean mayStage =
        staging == Staging.AUTO && host.backing().origin != ManagedChunk.Origin.STAGING;
    QueueDriver driver = attached.gpu().driver;
    if (mayStage && span > 0 && span < driver.minAttachBytes()) {
      return staged(
          from.backing(),
          to.backing(),
          "importing less than " + Sizes.format(driver.minAttachBytes()) + " costs more");
    }
    HostRegistrar registrar = driver.registrar();
    HostRegistrationCache cache = registrar == null ? null : HostRegistrationCache.of(registrar);
    if (cache == null || !cache.wouldRegister(host.backing(), span)) {
      return new CopyPath.Attached(attached.gpu(), false);
    }
    Location pages = host.plus(start);
    return mayStage && cache.isFirstUse(pages, span)
        ? new CopyPath.Staged(
            attached.gpu().device,
            "host memory is registered only once it is used again",
            () -> cache.noteUse(pages, span))
        : new CopyPath.Attached(attached.gpu(), true);
  }

  /** Attaching costs by the page, whether or not the page is copied. */
  private static boolean areScattered(Location host, long span, long bytes) {
    ManagedChunk.Commitment reservation = host.backing().reservation;
    return (span - 4 * MIB) / 8 > bytes
        || (reservation != null
            && span > 0
            && !reservation.isCommitted(host.offset(), host.offset() + span));
  }

  public static CopyPath between(ManagedChunk from, ManagedChunk to) {
    CopyPath onGpu = onGpu(from, to);
    if (onGpu != null) {
      return onGpu;
    }
    if (from.isOpaque() && to.isOpaque()) {
      return betweenOpaque(from, to);
    }
    if (from.isOpaque()) {
      return withHost(from.device.copyQueues(), to, from, to);
    }
    if (to.isOpaque()) {
      return withHost(to.device.copyQueues(), from, from, to);
    }
    if (from.file != null) {
      return CopyPath.ByCpu.FILE_READ;
    }
    return to.file != null ? CopyPath.ByCpu.FILE_WRITE : CopyPath.ByCpu.MEMORY;
  }

  /** Returns the driver's own copy, if one driver owns both ends or reaches the other's. */
  private static @Nullable CopyPath onGpu(ManagedChunk from, ManagedChunk to) {
    if (!from.device.hasCopyQueues() || !to.device.hasCopyQueues()) {
      return null;
    }
    CopyQueues copyQueues = from.device.copyQueues();
    if (copyQueues != to.device.copyQueues()) {
      boolean arePeers =
          from.isLocalMemory() && to.isLocalMemory() && copyQueues.reaches(to.device.copyQueues());
      return arePeers ? new CopyPath.OnDevice(copyQueues, Direction.LOCAL, true) : null;
    }
    if (!from.isPinned() && !to.isPinned()) {
      return new CopyPath.OnDevice(copyQueues, Direction.LOCAL, false);
    }
    if (!from.isOpaque() && !to.isOpaque()) {
      return null;
    }
    return new CopyPath.OnDevice(
        copyQueues, from.isPinned() ? Direction.UPLOAD : Direction.DOWNLOAD, false);
  }

  private static CopyPath betweenOpaque(ManagedChunk from, ManagedChunk to) {
    for (ManagedChunk exported : List.of(from, to)) {
      CopyQueues importer = (exported == from ? to : from).device.copyQueues();
      if (exported.isExportable() && importer.importsFrom(exported.device.copyQueues())) {
        String refusal = exported.refusals.get(importer.device.serial);
        return refusal == null
            ? new CopyPath.Imported(importer, exported.device)
            : staged(from, to, refusal);
      }
    }
    return staged(from, to, "neither device reaches the other's memory");
  }

  private static CopyPath withHost(
      CopyQueues copyQueues, ManagedChunk host, ManagedChunk from, ManagedChunk to) {
    if (host.file != null) {
      return staged(from, to, "a file that is not declared stable may shrink under the driver");
    }
    if (copyQueues.device.info.hostAccess() == DeviceInfo.HostAccess.IMPORTED
        && host.isReadOnly()) {
      // Intel's i915 accepts the import, pins the pages for writing, and loses the device.
      return staged(from, to, "read-only pages cannot be imported safely");
    }
    String refusal =
        copyQueues.device.info.hostAccess() == DeviceInfo.HostAccess.NONE
            ? copyQueues.device.id() + " cannot import host memory"
            : host.refusals.get(copyQueues.device.serial);
    if (refusal != null) {
      return staged(from, to, refusal);
    }
    HostRegistrar registrar = copyQueues.driver.registrar();
    return new CopyPath.Attached(
        copyQueues, registrar != null && HostRegistrationCache.of(registrar).wouldRegister(host));
  }

  private static CopyPath within(Location from, Location to, long bytes) {
    ManagedChunk backing = from.backing();
    long distance = Math.abs(from.distanceTo(to));
    if (backing.memory != null) {
      return CopyPath.ByCpu.MEMORY;
    }
    if (backing.isOpaque() && distance > 0 && bytes / distance < MAX_OVERLAP_STEPS) {
      return new CopyPath.OnDevice(backing.device.copyQueues(), Direction.LOCAL, false);
    }
    return staged(backing, backing, "the ranges overlap");
  }

  /**
   * Between two opaque ends, the ring is that of the device less able to use the other's. The other
   * device's leg may be staged in turn, and a fixed order of the two rings rules out a deadlock.
   */
  static CopyPath.Staged staged(ManagedChunk from, ManagedChunk to, String reason) {
    DeviceContext owner =
        Stream.of(from, to)
            .filter(ManagedChunk::isOpaque)
            .map(end -> end.device.copyQueues().device)
            .min(
                Comparator.comparing((DeviceContext device) -> device.info.hostAccess())
                    .thenComparingLong(device -> device.serial))
            .orElseGet(() -> DeviceContext.of(Pool.HOST.device(0)));
    return new CopyPath.Staged(owner, reason, null);
  }
}
