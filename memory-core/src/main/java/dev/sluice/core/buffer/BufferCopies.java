package dev.sluice.core.buffer;

import dev.sluice.Region;
import dev.sluice.Route;
import dev.sluice.Staging;
import dev.sluice.Transfer;
import dev.sluice.core.alloc.SparseReservation;
import dev.sluice.core.device.Location;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.device.RouteCounts;
import dev.sluice.core.heap.Block;
import dev.sluice.core.reclaim.Access;
import dev.sluice.core.reclaim.Spill;
import dev.sluice.core.sync.HazardTracker;
import dev.sluice.core.sync.Operation;
import dev.sluice.core.transfer.CopyTask;
import dev.sluice.core.transfer.CoreTransfer;
import dev.sluice.core.transfer.CpuCopy;
import dev.sluice.core.util.Regions;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.BiFunction;
import org.jspecify.annotations.Nullable;

/**
 * From a call on two buffers to a {@link CopyTask}: checks them, pins both, and waits for
 * conflicts.
 */
final class BufferCopies {
  private BufferCopies() {}

  static void run(CoreBuffer from, CoreBuffer to, Staging staging) {
    pinEqual(from, to, Access.WRITE);
    try (var _ = from.claim(0, from.size);
        var _ = to.claim(0, to.size)) {
      if (staging == Staging.AUTO && tryMemcpy(from, to)) {
        return;
      }
      CopyTask copy = plan(from, to, staging);
      if (from.size > 0) {
        HazardTracker.await(from.block, from.start, from.size, sourceMode(copy));
        HazardTracker.await(to.block, to.start, to.size, HazardTracker.Mode.OVERWRITE);
        copy.run();
      }
    } finally {
      unpin(from, to);
    }
  }

  /** Runs a small memcpy with nothing to wait for, since planning it would cost as much. */
  private static boolean tryMemcpy(CoreBuffer from, CoreBuffer to) {
    Block source = from.block;
    Block target = to.block;
    MemorySegment bytes = source.backing.memory;
    MemorySegment into = target.backing.memory;
    if (from.size == 0
        || from.size > CpuCopy.SMALL_BYTES
        || bytes == null
        || into == null
        || from.allocator.device.hasCopyQueues()
        || source.backing.isStableMapping()
        || target.backing.isStableMapping()
        || source.hasAccessLog()
        || target.hasAccessLog()
        || target.isSpillable()) {
      return false;
    }
    boolean isTimed = ThreadLocalRandom.current().nextInt(RouteCounts.SAMPLE) == 0;
    long began = isTimed ? System.nanoTime() : 0;
    MemorySegment.copy(
        bytes, source.offset + from.start, into, target.offset + to.start, from.size);
    long nanos = isTimed ? RouteCounts.SAMPLE * (System.nanoTime() - began) : 0;
    CopyTask.count(
        source.backing.device, target.backing.device, Route.Kind.DIRECT, from.size, nanos);
    return true;
  }

  /** Starts a copy after the given fences or, if null, after what it conflicts with. */
  static Transfer start(
      CoreBuffer from, CoreBuffer to, Staging staging, @Nullable Set<Operation> fences) {
    pinEqual(from, to, Access.WRITE);
    try (var _ = from.claim(0, from.size);
        var _ = to.claim(0, to.size)) {
      List<Region> all = from.size == 0 ? List.of() : List.of(Region.of(0, 0, from.size));
      CopyTask copy = plan(from, to, staging);
      return new CoreTransfer(copy).start(usesOf(from, sourceMode(copy), to, all), fences);
    } finally {
      unpin(from, to);
    }
  }

  /** Plans a copy that is about to run, and notes when its target can be read again from a file. */
  private static CopyTask plan(CoreBuffer from, CoreBuffer to, Staging staging) {
    CopyTask copy = new CopyTask(locationOf(from), locationOf(to), from.size, staging);
    Spill spill = Spill.of(to.block);
    if (spill != null
        && from.size == spill.bytes
        && from.block.backing.origin == ManagedChunk.Origin.MAPPED
        && from.isReadOnly()) {
      spill.remember(from.block, from.start);
    }
    return copy;
  }

  static Route route(CoreBuffer from, CoreBuffer to) {
    pinEqual(from, to, Access.READ);
    try {
      return new CopyTask(locationOf(from), locationOf(to), from.size, Staging.AUTO).route();
    } finally {
      unpin(from, to);
    }
  }

  static void run(CoreBuffer from, CoreBuffer to, List<Region> regions) {
    withRegions(
        from,
        to,
        regions,
        (copy, uses) -> {
          if (!uses.isEmpty()) {
            HazardTracker.await(uses);
            copy.run();
          }
          return copy;
        });
  }

  static Transfer start(CoreBuffer from, CoreBuffer to, List<Region> regions) {
    return withRegions(from, to, regions, (copy, uses) -> new CoreTransfer(copy).start(uses, null));
  }

  private static <T> T withRegions(
      CoreBuffer from,
      CoreBuffer to,
      List<Region> given,
      BiFunction<CopyTask, List<HazardTracker.Use>, T> action) {
    List<Region> all = List.copyOf(given);
    for (Region region : all) {
      from.checkRange(region.sourceOffset(), region.sourceEnd() - region.sourceOffset());
      to.checkRange(region.targetOffset(), region.targetEnd() - region.targetOffset());
    }
    List<Region> regions = Regions.simplified(all);
    pin(from, to, Access.WRITE);
    try (var _ = claim(from, regions, false);
        var _ = claim(to, regions, true)) {
      Regions.checkDisjoint(regions, locationOf(from).distanceTo(locationOf(to)));
      CopyTask copy = new CopyTask(locationOf(from), locationOf(to), regions);
      return action.apply(copy, usesOf(from, sourceMode(copy), to, regions));
    } finally {
      unpin(from, to);
    }
  }

  private static SparseReservation.@Nullable Claim claim(
      CoreBuffer end, List<Region> regions, boolean isTarget) {
    SparseReservation reservation = SparseReservation.of(end.block);
    return reservation == null
        ? null
        : reservation.claim(
            Regions.shifted(isTarget ? Regions.reversed(regions) : regions, end.start, 0));
  }

  /** A strided region uses all that it spans, but overwrites only its rows. */
  private static List<HazardTracker.Use> usesOf(
      CoreBuffer from, HazardTracker.Mode reading, CoreBuffer to, List<Region> regions) {
    boolean isSolid = regions.stream().allMatch(region -> region.rows() == 1);
    List<HazardTracker.Use> uses = new ArrayList<>();
    for (Region span : Regions.sourceSpans(regions)) {
      uses.add(from.use(span.sourceOffset(), span.sourceEnd(), reading));
    }
    for (Region span : Regions.sourceSpans(Regions.reversed(regions))) {
      uses.add(
          to.use(
              span.sourceOffset(),
              span.sourceEnd(),
              isSolid ? HazardTracker.Mode.OVERWRITE : HazardTracker.Mode.UPDATE));
    }
    return uses;
  }

  private static HazardTracker.Mode sourceMode(CopyTask copy) {
    return copy.lendsSource() ? HazardTracker.Mode.BORROW : HazardTracker.Mode.READ;
  }

  private static Location locationOf(CoreBuffer pinned) {
    return pinned.block.locationAt(pinned.start);
  }

  private static void pinEqual(CoreBuffer from, CoreBuffer to, Access access) {
    from.checkOpen();
    to.checkOpen();
    if (to.size != from.size) {
      throw new IllegalArgumentException(
          "cannot copy %d bytes to a buffer of %d: slice the larger one"
              .formatted(from.size, to.size));
    }
    pin(from, to, access);
  }

  /** The target comes first: only it may need a restore, which must not wait behind a pin. */
  private static void pin(CoreBuffer from, CoreBuffer to, Access access) {
    to.checkWritable();
    to.pin(access);
    while (from.block.isWanted()) {
      // A restore is waiting for the source's pins to go, so this must not add to them for ever.
      to.unpin();
      from.pin(Access.READ);
      from.unpin();
      to.pin(access);
    }
    try {
      from.pinBeside(to);
    } catch (RuntimeException | Error e) {
      to.unpin();
      throw e;
    }
  }

  private static void unpin(CoreBuffer from, CoreBuffer to) {
    try {
      to.unpin();
    } finally {
      from.unpin();
    }
  }
}
