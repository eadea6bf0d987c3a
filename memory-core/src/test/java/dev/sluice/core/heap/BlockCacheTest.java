package dev.sluice.core.heap;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.core.PaperDriver;
import dev.sluice.core.device.DeviceContext;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class BlockCacheTest {
  private final Heap heap = new Heap(64);
  private final BlockCache cache = new BlockCache(heap);

  @BeforeEach
  void addChunks() {
    DeviceContext device = DeviceContext.of(new PaperDriver(false).open());
    heap.add(HeapChunk.dense(device, device.none.chunk, GIB), SizeTier.SMALL);
    // A huge empty one would not serve these blocks at once.
    heap.add(HeapChunk.dense(device, device.none.chunk, 30 * MIB), SizeTier.LARGE);
  }

  @Test
  void aSmallBlockServesTheNextRequestOfItsClassAlone() {
    Block block = allocate(250);
    cache.give(block, 256, 250);

    assertThat(cache.take(320, 300)).isNull();
    assertThat(cache.take(256, 200)).isSameAs(block);
    assertThat(cache.take(256, 200)).isNull();
    assertThat(counts().liveBytes()).isEqualTo(200);
    assertThat(counts().peakLiveBytes()).isEqualTo(250);
    assertThat(counts().misses()).isEqualTo(1);
  }

  @Test
  void onlyTheLargeBlockThatWasTakenLastIsKeptAndOnlyUntilAnotherSize() {
    Block first = allocate(MIB);
    Block last = allocate(MIB);
    close(last);
    assertThat(cache.take(MIB, MIB)).isSameAs(last);
    close(first);
    assertThat(counts().cachedBytes()).isZero();
    close(last);
    close(allocate(MIB));
    assertThat(heap.usedBytes()).isEqualTo(MIB);

    assertThat(cache.take(2 * MIB, 2 * MIB)).isNull();
    assertThat(heap.usedBytes()).isZero();
  }

  @Test
  void aHugeBlockIsNeverKept() {
    close(allocate(Stripe.MAX_LARGE_BYTES + 64));

    assertThat(heap.usedBytes()).isZero();
  }

  @Test
  void whatItKeepsIsBoundedAndAFlushReturnsAllOfIt() {
    List<Block> blocks = new ArrayList<>();
    for (long size = 64; size <= SizeClasses.LARGEST_SMALL; size *= 2) {
      blocks.addAll(many(size, 300));
    }
    blocks.forEach(this::close);

    // This thread's stripe, and the depot.
    assertThat(counts().cachedBytes())
        .isBetween(1L, 2 * Stripe.MAX_SMALL_BYTES)
        .isEqualTo(heap.usedBytes());
    assertThat(counts().liveBytes()).isZero();
    assertThat(cache.flush()).isTrue();
    assertThat(heap.usedBytes()).isZero();
    assertThat(cache.flush()).isFalse();
  }

  @Test
  void blocksThatAnotherThreadClosesComeBackThroughTheDepot() {
    List<Block> blocks = many(256, 3 * Stripe.DEPTH);
    CompletableFuture.runAsync(() -> blocks.forEach(this::close)).join();

    assertThat(blocks).containsAll(many(256, 2 * Stripe.DEPTH));
    assertThat(counts().misses()).isEqualTo(blocks.size());
    assertThat(counts().liveBytes()).isEqualTo(2 * Stripe.DEPTH * 256L);
  }

  private Block allocate(long bytes) {
    long size = SizeClasses.blockSize(bytes, 64);
    Block block = cache.take(size, bytes);
    if (block == null) {
      block = heap.takeBacked(size, 64, 1);
      cache.refill(block, null, bytes);
    }
    return block;
  }

  private List<Block> many(long bytes, int count) {
    return Stream.generate(() -> allocate(bytes)).limit(count).toList();
  }

  private void close(Block block) {
    cache.give(block, block.size, block.size);
  }

  private BlockCache.Counts counts() {
    return cache.withAllLocked(counts -> counts);
  }
}
