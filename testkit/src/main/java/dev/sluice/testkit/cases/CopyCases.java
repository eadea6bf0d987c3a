package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Fixture.LARGE;
import static dev.sluice.testkit.fixture.Fixture.MEDIUM;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Route;
import dev.sluice.Staging;
import dev.sluice.Transfer;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Copy;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;

/** Copies from one device to another, by every route that the pair has. */
record CopyCases(Device from, Device to) {
  void addTo(Suite suite) {
    addEssentialsTo(suite);
    suite.add("stages unaligned slices and spares their neighbours", f -> slices(f, Staging.FORCE));
    suite.add("forced and forbidden staging agree with the route", this::routes);
    suite.add("copies more than fits in a staging piece", this::large);
  }

  void addEssentialsTo(Suite suite) {
    suite.add("copies whole buffers", this::whole);
    suite.add("copies unaligned slices and spares their neighbours", f -> slices(f, Staging.AUTO));
  }

  private void whole(Fixture f) {
    for (long size : new long[] {0, 1, 4099, MEDIUM}) {
      for (Copy copy : Copy.values()) {
        MemorySegment data = f.data(size);
        Buffer source = f.holding(from, data);
        Buffer target = f.allocate(to, size);
        copy.run(source, target);
        Check.holds("the target, " + copy, target, data);
        Check.holds("the source, " + copy, source, data);
      }
      MemorySegment data = f.data(size);
      Buffer created = f.own(f.holding(from, data).copyToNew(to));
      Check.equal("the device of a new copy", created.device(), to);
      Check.holds("a new copy", created, data);
    }
  }

  private void slices(Fixture f, Staging staging) {
    long[][] ranges = {{1, 2, 1}, {3, 1, 6}, {4095, 257, 4099}, {64, 4097, 300_001}};
    for (Copy copy : Copy.values()) {
      MemorySegment data = f.data(310_000);
      MemorySegment expected = f.data(310_000);
      Buffer source = f.holding(from, data);
      Buffer target = f.holding(to, expected);
      for (long[] range : ranges) {
        long sourceOffset = range[0];
        long targetOffset = range[1];
        long bytes = range[2];
        copy.run(
            f.slice(source, sourceOffset, bytes), f.slice(target, targetOffset, bytes), staging);
        MemorySegment.copy(data, sourceOffset, expected, targetOffset, bytes);
        Check.holds(
            "the target after %d bytes to %d, %s".formatted(bytes, targetOffset, copy),
            target,
            expected);
      }
    }
  }

  private void routes(Fixture f) {
    MemorySegment first = f.data(MEDIUM);
    Buffer source = f.holding(from, first);
    Buffer target = f.allocate(to, MEDIUM);
    checkTakes(Route.Kind.STAGED, source.copyToAsync(target, Staging.FORCE));
    Check.holds("the target of a forced staging", target, first);

    Route route = source.routeTo(target);
    Check.equal("the devices' kind of route", from.routeTo(to).kind(), route.kind());
    Check.that(!route.via().isBlank(), "a route says what moves the bytes");
    MemorySegment second = f.data(MEDIUM);
    source.write(0, second);
    if (route.kind() == Route.Kind.DIRECT) {
      checkTakes(Route.Kind.DIRECT, source.copyToAsync(target, Staging.FORBID));
      Check.holds("the target of a direct copy", target, second);
    } else {
      for (Copy copy : Copy.values()) {
        Check.refuses(
            "forbidding " + route,
            UnsupportedOperationException.class,
            () -> copy.run(source, target, Staging.FORBID));
      }
      Check.holds("the target of a refused copy", target, first);
    }
  }

  private static void checkTakes(Route.Kind kind, Transfer transfer) {
    transfer.await();
    Check.equal("the route taken (" + transfer.route().via() + ")", transfer.route().kind(), kind);
  }

  private void large(Fixture f) {
    MemorySegment data = f.data(LARGE + 8);
    MemorySegment expected = f.data(LARGE + 8);
    Buffer source = f.holding(from, data);
    Buffer target = f.holding(to, expected);
    long sourceOffset = 0;
    for (Staging staging : new Staging[] {Staging.AUTO, Staging.FORCE}) {
      for (Copy copy : Copy.values()) {
        sourceOffset++; // So that no copy finds its result already there.
        copy.run(f.slice(source, sourceOffset, LARGE), f.slice(target, 5, LARGE), staging);
        MemorySegment.copy(data, sourceOffset, expected, 5, LARGE);
        Check.holds("the target, " + copy + " with staging " + staging, target, expected);
      }
    }
  }
}
