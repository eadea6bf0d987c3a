package dev.sluice.core;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.spi.MemoryExchange;
import dev.sluice.spi.QueueDriver;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/** What the memory kinds of one GPU share: its copy queues, and what they can reach. */
final class Engines {
  /** The device of the default kind. */
  final DeviceContext device;

  final QueueDriver driver;

  // Separate queues, so that the two directions overlap with each other and with local copies.
  final DeviceQueue copies;
  final DeviceQueue uploads;
  final DeviceQueue downloads;

  final AtomicInteger workQueues = new AtomicInteger();

  /** By serial, so that a closed peer does not stay reachable. */
  private final Map<Long, Boolean> peers = new ConcurrentHashMap<>();

  Engines(DeviceContext device, QueueDriver driver) {
    this.device = device;
    this.driver = driver;
    this.copies = new DeviceQueue(this, "copies", driver::createQueue);
    this.uploads = new DeviceQueue(this, "uploads", driver::createQueue);
    this.downloads = new DeviceQueue(this, "downloads", driver::createQueue);
  }

  boolean reaches(Engines peer) {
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
  boolean importsFrom(Engines other) {
    MemoryExchange importer = driver.exchange();
    MemoryExchange exporter = other.driver.exchange();
    return importer != null
        && exporter != null
        && importer.imports()
        && exporter.exports()
        && importer.gpu().equals(exporter.gpu());
  }

  void close() {
    List.of(copies, uploads, downloads).forEach(DeviceQueue::close);
    Imports.dropAllBy(this);
    driver.close();
  }
}
