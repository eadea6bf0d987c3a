package dev.sluice.core.device;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.MemoryExchange;
import dev.sluice.spi.QueueDriver;
import java.util.List;
import java.util.Map;
import java.util.Set;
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
    return submit(direction, after, attached, mayBlock, false, commands);
  }

  /**
   * Does so for a copy of host memory.
   *
   * @param isPageable whether the driver may not return before the copy has ended
   */
  public Submission submit(
      Direction direction,
      List<Submission> after,
      List<Chunk> attached,
      boolean mayBlock,
      boolean isPageable,
      Consumer<CommandQueue> commands) {
    Map<Object, Submission> awaited = Submission.callersWorkBefore(after);
    Submission copy =
        pool.submit(
            new QueuePool.Use(
                direction, mayBlock || (isPageable && !awaited.isEmpty()), awaited.keySet()),
            queue -> queue.submit(after, attached, mayBlock, commands));
    copy.callersWork = awaited;
    return copy;
  }

  /** Returns the point after a caller's own event. */
  public Submission submitBehind(Object event) {
    Object source = new Object(); // The caller may record the same event again.
    Submission point =
        pool.submit(
            new QueuePool.Use(Direction.LOCAL, false, Set.of(source)),
            queue -> queue.submit(List.of(), List.of(), false, it -> it.waitForHandle(event)));
    point.source = source;
    return point;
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
