package dev.sluice.core.transfer;

import dev.sluice.Route;
import dev.sluice.core.device.CopyQueues;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.device.DeviceQueue;
import dev.sluice.spi.DeviceInfo;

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
  record OnDevice(DeviceQueue queue, boolean toPeer) implements CopyPath {
    @Override
    public Route route() {
      String command = queue.copyQueues.device.info.copyCommand();
      return new Route(Route.Kind.DIRECT, toPeer ? command + ", peer to peer" : command);
    }
  }

  /** A device's engine reads or writes, in place, memory that the CPU can address. */
  record Attached(DeviceQueue queue, boolean isRegistered) implements CopyPath {
    @Override
    public Route route() {
      DeviceInfo info = queue.copyQueues.device.info;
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

  /** Through the staging ring of a device. */
  record Staged(DeviceContext ringOwner, String reason) implements CopyPath {
    @Override
    public Route route() {
      return new Route(
          Route.Kind.STAGED, "the staging ring of " + ringOwner.id() + ", because " + reason);
    }
  }
}
