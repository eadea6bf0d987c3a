package dev.sluice.core.transfer;

import static java.util.Objects.requireNonNull;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Region;
import dev.sluice.Route;
import dev.sluice.Staging;
import dev.sluice.core.device.CopyQueues;
import dev.sluice.core.device.CopyQueues.Direction;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.device.ImportCache;
import dev.sluice.core.device.Location;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.device.Submission;
import dev.sluice.core.event.JfrEvents;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.sync.DeviceTask;
import dev.sluice.core.util.ParallelRange;
import dev.sluice.core.util.Regions;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceInfo;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Copies regions between two locations that the caller has pinned. */
public final class CopyTask implements DeviceTask {
  private final Location from;
  private final Location to;

  /** None is empty. Only the one region of a whole copy may overlap its own source. */
  private final List<Region> regions;

  private final boolean overlaps;
  private final Staging staging;
  private volatile CopyPath path;

  // Set by whoever starts the work, before it can end.
  private boolean hasStarted;
  private boolean mayBlock;
  private long startNanos;
  private JfrEvents.@Nullable SlowTransfer event;

  public CopyTask(Location from, Location to, long bytes, Staging staging) {
    this(from, to, List.of(Region.of(0, 0, bytes)), from.overlaps(to, bytes), staging);
  }

  public CopyTask(Location from, Location to, List<Region> regions) {
    this(from, to, regions, false, Staging.AUTO);
  }

  private CopyTask(
      Location from, Location to, List<Region> regions, boolean overlaps, Staging staging) {
    this.from = from;
    this.to = to;
    this.regions = regions;
    this.overlaps = overlaps;
    this.staging = requireNonNull(staging, "staging");
    this.path = permitted(CopyPlanner.choose(from, to, regions, overlaps, staging), staging);
  }

  private static CopyPath permitted(CopyPath path, Staging staging) {
    if (staging == Staging.FORBID && path instanceof CopyPath.Staged staged) {
      throw new UnsupportedOperationException(
          "staging is forbidden, and there is no direct route because " + staged.reason());
    }
    return path;
  }

  public Route route() {
    return path.route();
  }

  @Override
  public @Nullable CopyQueues gpu() {
    return switch (path) {
      case CopyPath.OnDevice onDevice -> onDevice.gpu();
      case CopyPath.Attached attached -> attached.gpu();
      case CopyPath.Imported _, CopyPath.ByCpu _, CopyPath.Staged _ -> null;
    };
  }

  @Override
  public boolean isQuickToSubmit() {
    // The other directions also have pageable copies, which block whoever submits next.
    return path instanceof CopyPath.OnDevice onDevice && onDevice.direction() == Direction.LOCAL;
  }

  /** A driver that is given a plain host pointer may stage the bytes before the call returns. */
  @Override
  public boolean mayReadWhenSubmitted() {
    ManagedChunk source = from.backing();
    return switch (path) {
      case CopyPath.Attached attached ->
          !source.isOpaque()
              && attached.gpu().device.info.hostAccess() == DeviceInfo.HostAccess.PAGEABLE;
      case CopyPath.OnDevice _ -> source.isPinned() && source.chunk.handle(0) == null;
      case CopyPath.Imported _, CopyPath.ByCpu _, CopyPath.Staged _ -> false;
    };
  }

  @Override
  public boolean isPageable() {
    return path instanceof CopyPath.Attached attached
        && !attached.isRegistered()
        && attached.gpu().device.info.hostAccess() == DeviceInfo.HostAccess.PAGEABLE;
  }

  public void run() {
    Submission submission = start(true);
    if (submission != null) {
      submission.close();
    }
    count();
  }

  /**
   * Adds this to its route's statistics, once it has ended well. The legs of a staged copy are not
   * added.
   */
  void count() {
    if (hasStarted) {
      long bytes = Regions.bytesOf(regions);
      Route.Kind kind = path instanceof CopyPath.Staged ? Route.Kind.STAGED : Route.Kind.DIRECT;
      DeviceContext source = from.backing().device;
      DeviceContext target = to.backing().device;
      count(source, target, kind, bytes, System.nanoTime() - startNanos);
      if (event != null) {
        event.finish(source, target, path.route(), bytes);
      }
    }
  }

  /** Adds any finished copy to the statistics and the recording. */
  public static void count(
      DeviceContext from, DeviceContext to, Route.Kind kind, long bytes, long nanos) {
    from.routes.count(to, kind, bytes, nanos);
    Recorder.copied(from, to, kind, bytes, nanos);
  }

  /**
   * Hands the copy to a device if one can run it all; else runs it here, and returns null.
   *
   * @param mayBlock whether the caller has nothing to do but wait for it
   */
  @Nullable Submission start(boolean mayBlock) {
    this.mayBlock = mayBlock;
    Submission submission = submit(List.of());
    if (submission == null) {
      runHere();
    }
    return submission;
  }

  @Override
  public @Nullable Submission submit(List<Submission> after) {
    hasStarted = true;
    startNanos = System.nanoTime();
    event = JfrEvents.isOn() ? JfrEvents.SlowTransfer.start() : null;
    if (from.backing().isStableMapping() || to.backing().isStableMapping()) {
      Regions.forEachRow(
          regions,
          (source, target, bytes) -> {
            from.plus(source).prefault(bytes, false);
            to.plus(target).prefault(bytes, true);
          });
    }
    return switch (path) {
      case CopyPath.OnDevice onDevice ->
          submit(
              onDevice.gpu(),
              onDevice.direction(),
              after,
              from.backing().chunk,
              to.backing().chunk);
      case CopyPath.Attached attached -> submitAttached(attached.gpu(), after);
      case CopyPath.Imported _, CopyPath.ByCpu _, CopyPath.Staged _ -> null;
    };
  }

  @Override
  public void runHere() {
    if (path instanceof CopyPath.Imported imported) {
      runImported(imported.importer());
    } else if (path instanceof CopyPath.Staged staged) {
      if (staged.onStart() != null) {
        staged.onStart().run();
      }
      StagedCopy.copy(staged.ringOwner().ring, from, to, regions, overlaps);
    } else {
      Regions.forEachRow(
          regions,
          (source, target, bytes) -> CpuCopy.copy(from.plus(source), to.plus(target), bytes));
    }
  }

  private Submission submit(
      CopyQueues gpu, Direction direction, List<Submission> after, Chunk source, Chunk target) {
    return gpu.submit(
        direction,
        after,
        List.of(),
        mayBlock,
        commands -> {
          if (overlaps) {
            queueInSteps(commands, source);
          } else {
            queueRegions(
                commands, source, target, Regions.shifted(regions, from.offset(), to.offset()));
          }
        });
  }

  static void queueRegions(CommandQueue queue, Chunk source, Chunk target, List<Region> regions) {
    Region first = regions.getFirst();
    if (regions.size() == 1 && first.rows() == 1) {
      queue.copy(source, first.sourceOffset(), target, first.targetOffset(), first.rowBytes());
    } else {
      queue.copy(source, target, regions);
    }
  }

  /** Drivers refuse overlapping ranges, so those go in steps no longer than their distance. */
  private void queueInSteps(CommandQueue queue, Chunk chunk) {
    long distance = from.distanceTo(to);
    new ParallelRange(regions.getFirst().rowBytes(), Math.abs(distance), distance > 0)
        .forEach(
            1, (at, size) -> queue.copy(chunk, from.offset() + at, chunk, to.offset() + at, size));
  }

  private @Nullable Submission submitAttached(CopyQueues gpu, List<Submission> after) {
    boolean isUpload = to.backing().isOpaque();
    Location host = isUpload ? from : to;
    HostMapping mapping;
    try {
      mapping = HostMapping.of(gpu, host, isUpload ? regions : Regions.reversed(regions));
    } catch (DeviceException | OutOfPoolMemoryException | UnsupportedOperationException refusal) {
      fallBack(gpu, host.backing(), refusal);
      return null;
    }
    try {
      path = new CopyPath.Attached(gpu, mapping.isAllRegistered);
      return gpu.submit(
          isUpload ? Direction.UPLOAD : Direction.DOWNLOAD,
          after,
          mapping.held,
          mayBlock,
          isPageable(),
          commands -> mapping.copy(commands, isUpload ? to : from, isUpload));
    } catch (RuntimeException | Error e) {
      Submission.detach(mapping.held);
      // The owner may have registered a part, and CUDA refuses a copy across that edge.
      if (e instanceof DeviceException refusal
          && host.backing().origin == ManagedChunk.Origin.WRAPPED
          && gpu.driver.registrar() != null) {
        fallBack(gpu, host.backing(), refusal);
        return null;
      }
      throw e;
    }
  }

  /** Takes a thread, which passes the memory from one API to the other and back. */
  private void runImported(CopyQueues importer) {
    boolean importsSource = lendsSource();
    Location lent = importsSource ? from : to;
    ManagedChunk exported = lent.backing();
    Chunk imported;
    try {
      imported = ImportCache.of(exported, importer);
    } catch (DeviceException | OutOfPoolMemoryException | UnsupportedOperationException refusal) {
      fallBack(importer, exported, refusal);
      runHere();
      return;
    }
    Chunk source = importsSource ? imported : from.backing().chunk;
    Chunk target = importsSource ? to.backing().chunk : imported;
    List<Region> spans = Regions.sourceSpans(importsSource ? regions : Regions.reversed(regions));
    requireNonNull(exported.device.copyQueues().driver.exchange())
        .lend(
            exported.chunk,
            Regions.shifted(spans, lent.offset(), 0),
            () -> submit(importer, Direction.LOCAL, List.of(), source, target).close());
  }

  /** Returns whether the source goes to another API meanwhile, so that its own cannot read it. */
  public boolean lendsSource() {
    return path instanceof CopyPath.Imported imported
        && to.backing().device.copyQueues() == imported.importer();
  }

  private void fallBack(CopyQueues refuser, ManagedChunk refused, RuntimeException refusal) {
    String reason =
        "%s refused the memory of %s: %s"
            .formatted(refuser.device, refused.device, refusal.getMessage());
    if (refusal instanceof UnsupportedOperationException) {
      refused.refusals.put(refuser.device.serial, reason); // Any other refusal may pass.
    }
    path = permitted(CopyPlanner.staged(from.backing(), to.backing(), reason), staging);
  }
}
