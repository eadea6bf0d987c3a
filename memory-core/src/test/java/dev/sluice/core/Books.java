package dev.sluice.core;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Device;
import dev.sluice.PoolStats;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Allocators;
import dev.sluice.core.reclaim.Spiller;

/** What holds of a device once all its buffers are closed, beyond what its statistics show. */
final class Books {
  private Books() {}

  static void assertEmpty(Device device) {
    Allocator allocator = Allocators.of(device);
    allocator.settle();
    assertThat(device.holders()).as("held blocks").isEmpty();
    assertThat(allocator.deferred.pending.get()).as("pending bytes").isZero();
    assertThat(Spiller.of(allocator).candidates.isEmpty()).as("no candidate for spilling").isTrue();
    assertThat(allocator.deferred.queuesWithFreeLists()).as("shelves").isEmpty();
    allocator.heap.forEachBlock(block -> assertThat(block.accessLog()).as("a ledger").isNull());
    device.trim();
    PoolStats stats = device.stats();
    assertThat(stats.frees()).as("frees").isEqualTo(stats.allocations());
    assertThat(stats.liveBytes() | stats.spilledBytes() | stats.reservedBytes()).isZero();
  }
}
