package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Fixture.LARGE;
import static dev.sluice.testkit.fixture.Fixture.MIB;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Staging;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Copy;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;

/** Copies within one block, which behave as {@code memmove} does. */
record OverlapCases(Device device) {
  void addTo(Suite suite) {
    suite.add(
        "small overlapping ranges copy as memmove",
        f -> move(f, Staging.AUTO, 4099, 0, 1, 4, 257, 4098, 4099));
    suite.add(
        "large overlapping ranges copy as memmove",
        f -> move(f, Staging.AUTO, LARGE, 3, 5 * MIB + 1));
    suite.add(
        "overlapping ranges copy as memmove when staged", f -> move(f, Staging.FORCE, LARGE, 4099));
  }

  private void move(Fixture f, Staging staging, long bytes, long... distances) {
    MemorySegment expected = f.data(1 + distances[distances.length - 1] + bytes + 1);
    Buffer block = f.holding(device, expected);
    for (long distance : distances) {
      for (Copy copy : Copy.values()) {
        for (boolean up : new boolean[] {true, false}) {
          long from = up ? 1 : 1 + distance;
          long to = up ? 1 + distance : 1;
          // A move up and one down leave repeated bytes, among which a wrong move could hide.
          MemorySegment edge = expected.asSlice(from, Math.min(bytes, 4096));
          block.write(from, edge.copyFrom(f.data(edge.byteSize())));
          copy.run(f.slice(block, from, bytes), f.slice(block, to, bytes), staging);
          MemorySegment.copy(expected, from, expected, to, bytes);
          Check.holds(
              "the block after a move from %d to %d, %s".formatted(from, to, copy),
              block,
              expected);
        }
      }
    }
  }
}
