package dev.sluice.core.reclaim;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.PoolUnavailableException;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.ReclaimEffort;
import dev.sluice.core.alloc.ReclaimPolicy;
import dev.sluice.core.heap.Block;
import dev.sluice.core.leak.LeakDetector;
import java.io.UncheckedIOException;
import java.util.function.Consumer;
import java.util.function.Supplier;

/** One device's means of making room, wired together. */
public final class Reclamation implements ReclaimPolicy {
  public final Compactor compactor;
  public final Spiller spiller;
  public final ReclaimChain chain;
  public final Housekeeper housekeeper;
  final HeapUsage.Recent recentUsage = new HeapUsage.Recent();

  private final Allocator allocator;

  /**
   * Serves an allocator that has its heap and its chunk manager.
   *
   * @param publish makes the device known to monitoring; it runs at each tick of housekeeping
   */
  public Reclamation(Allocator allocator, Runnable publish) {
    this.allocator = allocator;
    this.compactor = new Compactor(allocator);
    this.spiller = new Spiller(allocator);
    this.housekeeper = new Housekeeper(allocator, compactor, publish);
    this.chain = new ReclaimChain(allocator, compactor, spiller, housekeeper);
  }

  public static Reclamation of(Allocator allocator) {
    return (Reclamation) allocator.policy;
  }

  @Override
  public <T> T retry(
      long bytes, ReclaimEffort effort, OutOfPoolMemoryException refusal, Supplier<T> attempt) {
    return chain.run(bytes, effort, refusal, attempt);
  }

  @Override
  public void tightenChunksFor(long room) {
    try {
      compactor.tightenFor(room);
    } catch (DeviceException | UncheckedIOException | PoolUnavailableException e) {
      // The blocks are whole where they were, and the pool can still grow.
    }
  }

  @Override
  public OutOfPoolMemoryException tooLarge(long bytes, String why) {
    return OomDiagnoser.ofSize(allocator, bytes, why);
  }

  @Override
  public long thresholdBytes() {
    return housekeeper.thresholdBytes();
  }

  @Override
  public void startHousekeeping() {
    housekeeper.wake();
  }

  @Override
  public void startLeakDetection() {
    LeakDetector.start();
  }

  @Override
  public void dropSpareCopies() {
    spiller.dropSpareCopies();
  }

  @Override
  public void forEachSpillable(Consumer<Block> visitor) {
    spiller.owned.forEach(spill -> visitor.accept(spill.block));
  }
}
