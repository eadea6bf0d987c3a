package dev.sluice.core.reclaim;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Reach;
import dev.sluice.core.alloc.ReclaimPolicy;
import dev.sluice.core.heap.Block;
import dev.sluice.core.leak.SafetyNet;
import java.util.function.Consumer;
import java.util.function.Supplier;

/** One device's means of making room, wired together. */
public final class Reclamation implements ReclaimPolicy {
  public final Compactor compactor;
  public final Spiller spiller;
  public final Ladder ladder;
  public final PressureWatch pressure;
  final Census.Recent recentCensus = new Census.Recent();

  private final Allocator allocator;

  /**
   * Serves an allocator that has its heap and its reservoir.
   *
   * @param publish makes the device known to monitoring; it runs at each tick of housekeeping
   */
  public Reclamation(Allocator allocator, Runnable publish) {
    this.allocator = allocator;
    this.compactor = new Compactor(allocator);
    this.spiller = new Spiller(allocator);
    this.pressure = new PressureWatch(allocator, compactor, publish);
    this.ladder = new Ladder(allocator, compactor, spiller, pressure);
  }

  public static Reclamation of(Allocator allocator) {
    return (Reclamation) allocator.policy;
  }

  @Override
  public <T> T retry(
      long bytes, Reach reach, OutOfPoolMemoryException refusal, Supplier<T> attempt) {
    return ladder.climb(bytes, reach, refusal, attempt);
  }

  @Override
  public OutOfPoolMemoryException tooLarge(long bytes, String why) {
    return Diagnoses.ofSize(allocator, bytes, why);
  }

  @Override
  public long thresholdBytes() {
    return pressure.thresholdBytes();
  }

  @Override
  public void startHousekeeping() {
    pressure.wake();
  }

  @Override
  public void startLeakDetection() {
    SafetyNet.start();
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
