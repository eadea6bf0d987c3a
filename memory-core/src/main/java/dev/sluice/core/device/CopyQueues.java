package dev.sluice.core.device;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.spi.MemoryExchange;
import dev.sluice.spi.QueueDriver;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/** A GPU's copy queues, which its memory kinds share, and the peers that they can reach. */
public final class CopyQueues {
  /** The device of the default kind. */
  public final DeviceContext device;

  public final QueueDriver driver;

  // Separate queues, so that the two directions overlap with each other and with local copies.
  public final DeviceQueue copies;
  public final DeviceQueue uploads;
  public final DeviceQueue downloads;

  public final AtomicInteger workQueues = new AtomicInteger();

  /** By serial, so that a closed peer does not stay reachable. */
  private final Map<Long, Boolean> peers = new ConcurrentHashMap<>();

  CopyQueues(DeviceContext device, QueueDriver driver) {
    this.device = device;
    this.driver = driver;
    this.copies = new DeviceQueue(this, "copies", driver::createQueue);
    this.uploads = new DeviceQueue(this, "uploads", driver::createQueue);
    this.downloads = new DeviceQueue(this, "downloads", driver::createQueue);
  }

  public boolean reaches(CopyQueues peer) {
    try {
      return peers.computeIfAbsent(peer.device.serial, _ -> driver.reaches(peer.driver));
    } catch (OutOfPoolMemoryException e) {
      return false; // For this copy alone.
    }
  }

  void forget(DeviceContext closed) {
    peers.remove(closed.serial);
  }

  /** Returns whether this device can import the memory of another API's device on its GPU. */
  public boolean importsFrom(CopyQueues other) {
    MemoryExchange importer = driver.exchange();
    MemoryExchange exporter = other.driver.exchange();
    return importer != null
        && exporter != null
        && importer.imports()
        && exporter.exports()
        && importer.gpu().equals(exporter.gpu());
  }

  public void close() {
    List.of(copies, uploads, downloads).forEach(DeviceQueue::close);
    ImportCache.dropAllBy(this);
    driver.close();
  }
}
