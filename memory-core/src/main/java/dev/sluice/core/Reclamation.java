package dev.sluice.core;

import dev.sluice.OutOfPoolMemoryException;
import java.util.function.Consumer;
import java.util.function.Supplier;

/** One device's means of making room, wired together. */
final class Reclamation implements ReclaimPolicy {
  final Compactor compactor;
  final Spiller spiller;
  final Ladder ladder;
  final PressureWatch pressure;
  final Census.Recent recentCensus = new Census.Recent();

  private final Allocator allocator;

  /**
   * Serves an allocator that has its heap and its reservoir.
   *
   * @param publish makes the device known to monitoring; it runs at each tick of housekeeping
   */
  Reclamation(Allocator allocator, Runnable publish) {
    this.allocator = allocator;
    this.compactor = new Compactor(allocator);
    this.spiller = new Spiller(allocator);
    this.pressure = new PressureWatch(allocator, compactor, publish);
    this.ladder = new Ladder(allocator, compactor, spiller, pressure);
  }

  static Reclamation of(Allocator allocator) {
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
