package dev.sluice.core.transfer;

import dev.sluice.Route;
import dev.sluice.core.device.CopyQueues;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.spi.DeviceInfo;
import org.jspecify.annotations.Nullable;

/** A means of copying bytes, which {@link CopyPlanner} chooses. */
public sealed interface CopyPath {
  Route route();

  /** The CPU reaches both ends. */
  enum ByCpu implements CopyPath {
    MEMORY("memcpy"),
    FILE_READ("file reads into the target, bounced if a large file is uncached"),
    FILE_WRITE("file writes straight from the source");

    private final String via;

    ByCpu(String via) {
      this.via = via;
    }

    @Override
    public Route route() {
      return new Route(Route.Kind.DIRECT, via);
    }
  }

  /** One driver owns both ends, or reaches a peer's. */
  record OnDevice(CopyQueues gpu, CopyQueues.Direction direction, boolean toPeer)
      implements CopyPath {
    @Override
    public Route route() {
      String command = gpu.device.info.copyCommand();
      return new Route(Route.Kind.DIRECT, toPeer ? command + ", peer to peer" : command);
    }
  }

  /** A device's engine reads or writes, in place, memory that the CPU can address. */
  record Attached(CopyQueues gpu, boolean isRegistered) implements CopyPath {
    @Override
    public Route route() {
      DeviceInfo info = gpu.device.info;
      return new Route(
          Route.Kind.DIRECT,
          info.copyCommand()
              + (info.hostAccess() == DeviceInfo.HostAccess.IMPORTED
                  ? " on imported host memory"
                  : isRegistered
                      ? " on registered host memory"
                      : " on pageable host memory, which the driver may stage"));
    }
  }

  /** One API's engine copies memory that another has exported, on one GPU. */
  record Imported(CopyQueues importer, DeviceContext exporter) implements CopyPath {
    @Override
    public Route route() {
      return new Route(
          Route.Kind.DIRECT,
          importer.device.info.copyCommand() + " on memory exported by " + exporter.id());
    }
  }

  /**
   * Through the staging ring of a device.
   *
   * @param onStart what to note when the copy runs, as it may only have been asked about
   */
  record Staged(DeviceContext ringOwner, String reason, @Nullable Runnable onStart)
      implements CopyPath {
    @Override
    public Route route() {
      return new Route(
          Route.Kind.STAGED, "the staging ring of " + ringOwner.id() + ", because " + reason);
    }
  }
}
