package dev.sluice.core.transfer;

import static java.util.Objects.requireNonNull;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Region;
import dev.sluice.Route;
import dev.sluice.Staging;
import dev.sluice.core.device.Backing;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.device.DeviceQueue;
import dev.sluice.core.device.Engines;
import dev.sluice.core.device.Imports;
import dev.sluice.core.device.Place;
import dev.sluice.core.device.Submission;
import dev.sluice.core.event.Flight;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.sync.Work;
import dev.sluice.core.util.Pieces;
import dev.sluice.core.util.Regions;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceInfo;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The moving of regions between two places that the caller keeps still. */
public final class Copy implements Work {
  private final Place from;
  private final Place to;

  /** None is empty. Only the one region of a whole copy may overlap its own source. */
  private final List<Region> regions;

  private final boolean overlaps;
  private final Staging staging;
  private volatile Way way;

  // Set by whoever starts the work, before it can end.
  private boolean hasStarted;
  private long startNanos;
  private Flight.@Nullable SlowTransfer event;

  public Copy(Place from, Place to, long bytes, Staging staging) {
    this(from, to, List.of(Region.of(0, 0, bytes)), from.overlaps(to, bytes), staging);
  }

  public Copy(Place from, Place to, List<Region> regions) {
    this(from, to, regions, false, Staging.AUTO);
  }

  private Copy(Place from, Place to, List<Region> regions, boolean overlaps, Staging staging) {
    this.from = from;
    this.to = to;
    this.regions = regions;
    this.overlaps = overlaps;
    this.staging = requireNonNull(staging, "staging");
    this.way = permitted(Ways.choose(from, to, regions, overlaps, staging), staging);
  }

  private static Way permitted(Way way, Staging staging) {
    if (staging == Staging.FORBID && way instanceof Way.Staged staged) {
      throw new UnsupportedOperationException(
          "staging is forbidden, and there is no direct route because " + staged.reason());
    }
    return way;
  }

  public Route route() {
    return way.route();
  }

  @Override
  public @Nullable DeviceQueue queue() {
    return switch (way) {
      case Way.OnDevice onDevice -> onDevice.queue();
      case Way.Attached attached -> attached.queue();
      case Way.Imported _, Way.ByCpu _, Way.Staged _ -> null;
    };
  }

  @Override
  public boolean isQuickToSubmit() {
    // The other queues also carry pageable copies, which block whoever submits next.
    return way instanceof Way.OnDevice onDevice
        && onDevice.queue() == onDevice.queue().engines.copies;
  }

  /** A driver that is given a plain host pointer may stage the bytes before the call returns. */
  @Override
  public boolean mayReadWhenSubmitted() {
    Backing source = from.backing();
    return switch (way) {
      case Way.Attached attached ->
          !source.isOpaque()
              && attached.queue().engines.device.info.hostAccess()
                  == DeviceInfo.HostAccess.PAGEABLE;
      case Way.OnDevice _ -> source.isPinned() && source.chunk.handle(0) == null;
      case Way.Imported _, Way.ByCpu _, Way.Staged _ -> false;
    };
  }

  public void run() {
    Submission submission = start();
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
      Route.Kind kind = way instanceof Way.Staged ? Route.Kind.STAGED : Route.Kind.DIRECT;
      DeviceContext source = from.backing().device;
      DeviceContext target = to.backing().device;
      count(source, target, kind, bytes, System.nanoTime() - startNanos);
      if (event != null) {
        event.finish(source, target, way.route(), bytes);
      }
    }
  }

  /** Adds any finished copy to the statistics and the recording. */
  public static void count(
      DeviceContext from, DeviceContext to, Route.Kind kind, long bytes, long nanos) {
    from.routes.count(to, kind, bytes, nanos);
    Recorder.copied(from, to, kind, bytes, nanos);
  }

  /** Hands the copy to a device if one can run it all; else runs it here, and returns null. */
  @Nullable Submission start() {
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
    event = Flight.isOn() ? Flight.SlowTransfer.start() : null;
    if (from.backing().isStableMapping() || to.backing().isStableMapping()) {
      Regions.forEachRow(
          regions,
          (source, target, bytes) -> {
            from.plus(source).prefault(bytes, false);
            to.plus(target).prefault(bytes, true);
          });
    }
    return switch (way) {
      case Way.OnDevice onDevice ->
          submit(onDevice.queue(), after, from.backing().chunk, to.backing().chunk);
      case Way.Attached attached -> submitAttached(attached.queue(), after);
      case Way.Imported _, Way.ByCpu _, Way.Staged _ -> null;
    };
  }

  @Override
  public void runHere() {
    if (way instanceof Way.Imported imported) {
      runImported(imported.importer());
    } else if (way instanceof Way.Staged staged) {
      StagedCopy.copy(staged.ringOwner().ring, from, to, regions, overlaps);
    } else {
      Regions.forEachRow(
          regions,
          (source, target, bytes) -> CpuCopy.copy(from.plus(source), to.plus(target), bytes));
    }
  }

  private Submission submit(DeviceQueue queue, List<Submission> after, Chunk source, Chunk target) {
    return queue.submit(
        after,
        List.of(),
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
    new Pieces(regions.getFirst().rowBytes(), Math.abs(distance), distance > 0)
        .forEach(
            1, (at, size) -> queue.copy(chunk, from.offset() + at, chunk, to.offset() + at, size));
  }

  private @Nullable Submission submitAttached(DeviceQueue queue, List<Submission> after) {
    boolean isUpload = to.backing().isOpaque();
    Place host = isUpload ? from : to;
    Attachment attachment;
    try {
      attachment =
          Attachment.of(queue.engines, host, isUpload ? regions : Regions.reversed(regions));
    } catch (DeviceException | OutOfPoolMemoryException | UnsupportedOperationException refusal) {
      fallBack(queue.engines, host.backing(), refusal);
      return null;
    }
    try {
      way = new Way.Attached(queue, attachment.isAllRegistered);
      return queue.submit(
          after,
          attachment.held,
          commands -> attachment.copy(commands, isUpload ? to : from, isUpload));
    } catch (RuntimeException | Error e) {
      Submission.detach(attachment.held);
      // The owner may have registered a part, and CUDA refuses a copy across that edge.
      if (e instanceof DeviceException refusal
          && host.backing().origin == Backing.Origin.WRAPPED
          && queue.engines.driver.registrar() != null) {
        fallBack(queue.engines, host.backing(), refusal);
        return null;
      }
      throw e;
    }
  }

  /** Takes a thread, which passes the memory from one API to the other and back. */
  private void runImported(Engines importer) {
    boolean importsSource = lendsSource();
    Place lent = importsSource ? from : to;
    Backing exported = lent.backing();
    Chunk imported;
    try {
      imported = Imports.of(exported, importer);
    } catch (DeviceException | OutOfPoolMemoryException | UnsupportedOperationException refusal) {
      fallBack(importer, exported, refusal);
      runHere();
      return;
    }
    Chunk source = importsSource ? imported : from.backing().chunk;
    Chunk target = importsSource ? to.backing().chunk : imported;
    List<Region> spans = Regions.sourceSpans(importsSource ? regions : Regions.reversed(regions));
    requireNonNull(exported.device.engines().driver.exchange())
        .lend(
            exported.chunk,
            Regions.shifted(spans, lent.offset(), 0),
            () -> submit(importer.copies, List.of(), source, target).close());
  }

  /** Returns whether the source goes to another API meanwhile, so that its own cannot read it. */
  public boolean lendsSource() {
    return way instanceof Way.Imported imported
        && to.backing().device.engines() == imported.importer();
  }

  private void fallBack(Engines refuser, Backing refused, RuntimeException refusal) {
    String reason =
        "%s refused the memory of %s: %s"
            .formatted(refuser.device, refused.device, refusal.getMessage());
    if (refusal instanceof UnsupportedOperationException) {
      refused.refusals.put(refuser.device.serial, reason); // Any other refusal may pass.
    }
    way = permitted(Ways.staged(from.backing(), to.backing(), reason), staging);
  }
}
