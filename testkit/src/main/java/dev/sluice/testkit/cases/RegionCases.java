package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Check.refuses;
import static dev.sluice.testkit.fixture.Fixture.KIB;
import static dev.sluice.testkit.fixture.Fixture.MIB;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Region;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Copy;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.stream.LongStream;

/** Copies of parts and rows, between buffers of different sizes. */
record RegionCases(Device from, Device to) {
  private static final long SOURCE_BYTES = 70_001;
  private static final long TARGET_BYTES = 90_003;

  void addTo(Suite suite) {
    addEssentialsTo(suite);
    suite.add("copies rows that span more than a staging piece", this::large);
    suite.add("regions take their turn among other copies", this::ordered);
    suite.add("refuses bad regions before a byte moves", this::refusals);
    if (from.equals(to)) {
      suite.add("copies interleaved rows within a block, but no overlap", this::withinBlock);
    }
  }

  void addEssentialsTo(Suite suite) {
    suite.add("copies offset, strided and many regions", this::shapes);
  }

  private void shapes(Fixture f) {
    List<List<Region>> shapes =
        List.of(
            List.of(),
            List.of(Region.of(SOURCE_BYTES, TARGET_BYTES, 0), new Region(1, 2, 3, 0, 4, 5)),
            List.of(Region.of(SOURCE_BYTES - 4099, TARGET_BYTES - 4099, 4099)),
            List.of(new Region(3, 5, 7, 33, 101, 7)),
            List.of(new Region(0, 256, 256, 20, 256, 1024)),
            // Its rows cross multiples of their strides, which rectangle copies count in.
            List.of(new Region(90, 50, 60, 9, 100, 61), Region.of(90, 5000, 60)),
            // The last rows end with the buffers, so a whole last stride would not fit.
            List.of(new Region(SOURCE_BYTES - 2010, TARGET_BYTES - 4010, 10, 3, 1000, 2000)),
            LongStream.range(0, 200)
                .mapToObj(i -> Region.of(i * 37 % 200 * 300, i * 400 + i % 3, 1 + i))
                .toList());
    for (Copy copy : Copy.values()) {
      check(f, copy, SOURCE_BYTES, TARGET_BYTES, shapes);
    }
  }

  private void large(Fixture f) {
    Region rows = new Region(1, 2, MIB + 1, 5, MIB + 7, MIB + 4 * KIB);
    check(f, Copy.ASYNC, rows.sourceEnd(), rows.targetEnd(), List.of(List.of(rows)));
  }

  /** Both ends are slices, from whose starts the regions must count. */
  private void check(
      Fixture f, Copy copy, long sourceBytes, long targetBytes, List<List<Region>> shapes) {
    MemorySegment data = f.data(sourceBytes + 3);
    MemorySegment expected = f.data(targetBytes + 9);
    Buffer source = f.slice(f.holding(from, data), 3, sourceBytes);
    Buffer block = f.holding(to, expected);
    Buffer target = f.slice(block, 5, targetBytes);
    for (List<Region> regions : shapes) {
      copy.run(source, target, regions);
      Fixture.copyRegions(data.asSlice(3), expected.asSlice(5), regions);
      Check.holds(
          "the target after shape %d, %s".formatted(shapes.indexOf(regions), copy),
          block,
          expected);
    }
  }

  private void ordered(Fixture f) {
    List<Region> rows = List.of(new Region(0, 100, 100, 300, 200, 200));
    MemorySegment data = f.data(SOURCE_BYTES);
    MemorySegment expected = f.data(SOURCE_BYTES);
    Buffer source = f.allocate(from, SOURCE_BYTES);
    Buffer target = f.allocate(to, SOURCE_BYTES);
    Buffer background = f.holding(from, expected);
    f.holding(to, data).copyToAsync(source);
    background.copyToAsync(target);
    source.copyRegionsToAsync(target, rows);
    source.fill((byte) 0);
    Fixture.copyRegions(data, expected, rows);
    Check.holds("the target", target, expected);
  }

  private void refusals(Fixture f) {
    MemorySegment expected = f.data(1000);
    Buffer source = f.slice(f.holding(from, f.data(1000)), 0, 500);
    Buffer block = f.holding(to, expected);
    Buffer target = f.slice(block, 0, 600);
    Region good = Region.of(0, 0, 10);
    for (Copy copy : Copy.values()) {
      for (Region bad :
          List.of(
              Region.of(491, 10, 10),
              Region.of(0, 591, 10),
              new Region(0, 10, 1, 6, 100, 1),
              new Region(0, 100, 1, 6, 1, 100),
              Region.of(1L << 32, 10, 1))) {
        refuses(
            bad.toString(),
            IndexOutOfBoundsException.class,
            () -> copy.run(source, target, List.of(good, bad)));
      }
      refuses(
          "writing a byte twice",
          IllegalArgumentException.class,
          () -> copy.run(source, target, List.of(good, new Region(0, 9, 1, 3, 1, 50))));
    }
    Check.holds("the target", block, expected);
  }

  private void withinBlock(Fixture f) {
    List<Region> evenToOdd = List.of(new Region(0, 100, 100, 20, 200, 200));
    List<Region> overlapping = List.of(new Region(0, 99, 100, 20, 200, 200));
    for (Copy copy : Copy.values()) {
      MemorySegment expected = f.data(4000);
      Buffer block = f.holding(from, expected);
      refuses(
          "reading and writing a byte",
          IllegalArgumentException.class,
          () -> copy.run(block, block, overlapping));
      copy.run(block, block, evenToOdd);
      Fixture.copyRegions(expected, expected, evenToOdd);
      Check.holds("the block, " + copy, block, expected);
    }
  }
}
