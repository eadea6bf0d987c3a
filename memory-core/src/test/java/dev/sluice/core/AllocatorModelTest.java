package dev.sluice.core;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.PoolStats;
import dev.sluice.core.heap.SizeClasses;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.SplittableRandom;
import java.util.TreeMap;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Holds the allocator to a simple model: a sorted map of the live buffers. */
class AllocatorModelTest {
  private record Live(Buffer buffer, long alignment) {}

  @ParameterizedTest(name = "one range: {0}, seed {1}")
  @CsvSource({"true,1", "true,2", "true,3", "false,1", "false,2", "false,3"})
  void blocksNeverOverlapAndTheBooksBalance(boolean oneRange, long seed) {
    PaperDriver driver = new PaperDriver(oneRange);
    Device device = driver.open();
    SplittableRandom random = new SplittableRandom(seed);
    NavigableMap<Long, Live> model = new TreeMap<>();
    long live = 0;
    long peak = 0;
    long rounding = 0;
    Map<Long, long[]> classes = new TreeMap<>();
    for (int step = 0; step < 10_000; step++) {
      int dice = random.nextInt(1000);
      if (dice < 2) {
        device.trim();
      } else if (dice < 4) {
        device.trim();
        long before = driver.heldBytes.get();
        device.compact();
        if (!oneRange) {
          assertThat(driver.heldBytes).hasValueLessThanOrEqualTo(before);
        }
        model = placed(model.values());
      } else if (dice < 520 || model.isEmpty()) {
        long size = 1 + random.nextLong(1L << random.nextInt(1, 24));
        long alignment = dice < 40 ? 1L << random.nextInt(23) : 256;
        place(model, new Live(device.allocate(size, alignment), Math.max(256, alignment)));
        live += size;
        peak = Math.max(peak, live);
        rounding += rounding(size);
        long[] counts = classes.computeIfAbsent(classOf(size), _ -> new long[3]);
        counts[0]++;
        counts[2] = Math.max(counts[2], ++counts[1]);
      } else {
        Long victim = model.keySet().stream().skip(random.nextInt(model.size())).findFirst().get();
        Buffer buffer = model.remove(victim).buffer;
        buffer.close();
        live -= buffer.size();
        rounding -= rounding(buffer.size());
        classes.get(classOf(buffer.size()))[1]--;
      }
      PoolStats stats = device.stats();
      long held = driver.heldBytes.get();
      assertThat(
              List.of(
                  stats.liveBytes(),
                  stats.peakLiveBytes(),
                  stats.roundingBytes(),
                  stats.pendingBytes(),
                  stats.freeBytes(),
                  stats.reservedBytes()))
          .isEqualTo(List.of(live, peak, rounding, 0L, held - live - rounding, held));
      assertThat(
              List.of(
                  stats.driverAllocations(),
                  stats.driverReleases(),
                  stats.allocations() - stats.frees()))
          .isEqualTo(List.of(driver.calls.get(), driver.releases.get(), (long) model.size()));
      assertThat(
              stats.sizeClasses().stream()
                  .map(it -> List.of(it.mostBytes(), it.allocations(), it.live(), it.peakLive()))
                  .toList())
          .isEqualTo(
              classes.entrySet().stream()
                  .map(
                      it ->
                          List.of(
                              it.getKey(), it.getValue()[0], it.getValue()[1], it.getValue()[2]))
                  .toList());
    }
    model.values().forEach(it -> it.buffer.close());
    // A chunk goes back only once it has merged into a single free block.
    device.trim();
    assertThat(driver.heldBytes).hasValue(0);
    assertThat(device.stats().reservedBytes()).isZero();
  }

  private static long classOf(long size) {
    return Math.max(64, Long.highestOneBit(2 * size - 1));
  }

  private static long rounding(long size) {
    return SizeClasses.blockSize(size, 256) - size;
  }

  private static NavigableMap<Long, Live> placed(Collection<Live> all) {
    NavigableMap<Long, Live> model = new TreeMap<>();
    all.forEach(live -> place(model, live));
    return model;
  }

  private static void place(NavigableMap<Long, Live> model, Live live) {
    long address = PaperDriver.addressOf(live.buffer);
    assertThat(address % live.alignment).isZero();
    Map.Entry<Long, Live> below = model.lowerEntry(address + live.buffer.size());
    if (below != null) {
      assertThat(below.getKey() + below.getValue().buffer.size()).isLessThanOrEqualTo(address);
    }
    model.put(address, live);
  }

  @ParameterizedTest
  @ValueSource(longs = {64, 256, 4096})
  void eachClassHasOneSizeAndWastesLittle(long alignment) {
    Map<Integer, Long> sizeOfClass = new HashMap<>();
    for (long bytes = 1; bytes <= SizeClasses.LARGEST_SMALL; bytes++) {
      long size = SizeClasses.blockSize(bytes, alignment);
      int sizeClass = SizeClasses.classOf(size);
      assertThat(size).isBetween(bytes, bytes + Math.max(alignment, bytes / 16));
      assertThat(size % alignment).isZero();
      assertThat(sizeClass).isBetween(0, SizeClasses.COUNT - 1);
      assertThat(sizeOfClass.computeIfAbsent(sizeClass, _ -> size)).isEqualTo(size);
    }
    assertThat(SizeClasses.blockSize(33 * MIB + 1, alignment)).isEqualTo(33 * MIB + alignment);
  }
}
