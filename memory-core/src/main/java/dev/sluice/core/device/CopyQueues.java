package dev.sluice.core.device;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.MemoryExchange;
import dev.sluice.spi.QueueDriver;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;

/** A GPU's copy queues, which its memory kinds share, and the peers that they can reach. */
public final class CopyQueues {
  /** Copies of different directions never share a queue, so that they overlap. */
  public enum Direction {
    UPLOAD,
    DOWNLOAD,
    LOCAL
  }

  /** The device of the default kind. */
  public final DeviceContext device;

  public final QueueDriver driver;
  public final AtomicInteger workQueues = new AtomicInteger();
  private final QueuePool pool = new QueuePool(this);

  /** By serial, so that a closed peer does not stay reachable. */
  private final Map<Long, Boolean> peers = new ConcurrentHashMap<>();

  CopyQueues(DeviceContext device, QueueDriver driver) {
    this.device = device;
    this.driver = driver;
  }

  /**
   * Queues commands behind earlier submissions to any queue of this device.
   *
   * @param attached chunks to release when the commands have ended; still the caller's if this
   *     throws
   * @param mayBlock whether the caller is going to wait at once, so that this may do so
   */
  public Submission submit(
      Direction direction,
      List<Submission> after,
      List<Chunk> attached,
      boolean mayBlock,
      Consumer<CommandQueue> commands) {
    Object awaited = after.isEmpty() ? null : after.getFirst().queue;
    return pool.submit(
        new QueuePool.Use(direction, mayBlock, awaited),
        queue -> queue.submit(after, attached, mayBlock, commands));
  }

  /** Returns the point after a caller's own event. */
  public Submission submitBehind(Object event) {
    return pool.submit(
        new QueuePool.Use(Direction.LOCAL, false, new Object()),
        queue -> queue.submit(List.of(), List.of(), false, it -> it.waitForHandle(event)));
  }

  public void drain() {
    pool.drain();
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
    pool.close();
    ImportCache.dropAllBy(this);
    driver.close();
  }
}
