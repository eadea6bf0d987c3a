package dev.sluice.benchmarks.harness;

import dev.sluice.benchmarks.allocators.Allocator;
import dev.sluice.benchmarks.allocators.Contender;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;

/** The allocator that all the threads of one JVM share. */
@State(Scope.Benchmark)
@SuppressWarnings("NullAway.Init")
public class Subject {
  @Param("SLUICE")
  public Contender contender;

  public Allocator allocator;

  @Setup
  public void open() {
    allocator = contender.open();
    allocator.free(allocator.allocate(1)); // Or loading its classes would eat the warm-up.
  }
}
