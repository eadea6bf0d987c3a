package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Fixture.KIB;
import static dev.sluice.testkit.fixture.Fixture.LARGE;
import static dev.sluice.testkit.fixture.Fixture.MEDIUM;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.PoolStats;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.stream.Stream;

/** The counts, and the ways to make a device hold less: reuse, trim and compact. */
record AccountingCases(Device device) {
  void addTo(Suite suite) {
    suite.add("reserved = live + rounding + pending + free", this::equation);
    suite.add("reuses closed memory without asking the driver", this::reuse);
    suite.add("trim gives back all that no live block needs", this::trim);
    suite.add("trim keeps what it is told to", this::trimPartly);
    suite.add("compact keeps every byte, and leased blocks in place", this::compact);
  }

  private void equation(Fixture f) {
    device.trim();
    long live = device.stats().liveBytes();
    SplittableRandom random = new SplittableRandom(1);
    List<Buffer> open = new ArrayList<>();
    for (int step = 0; step < 200; step++) {
      if (open.isEmpty() || random.nextInt(5) < 3) {
        Buffer buffer = f.allocate(device, random.nextLong(2L << random.nextInt(21)));
        open.add(buffer);
        live += buffer.size();
      } else {
        Buffer buffer = open.remove(random.nextInt(open.size()));
        buffer.close();
        live -= buffer.size();
      }
      Check.equal("liveBytes at step " + step, Check.balanced(device).liveBytes(), live);
    }
  }

  private void reuse(Fixture f) {
    for (long size : new long[] {100, MEDIUM}) {
      device.allocate(size).close();
      long calls = device.stats().driverAllocations();
      for (int i = 0; i < 100; i++) {
        device.allocate(size).close();
      }
      Check.equal("driverAllocations", device.stats().driverAllocations(), calls);
    }
  }

  private void trim(Fixture f) {
    device.trim();
    PoolStats before = Check.balanced(device);
    Buffer small = f.allocate(device, 100);
    Buffer source = f.allocate(device, LARGE);
    Buffer target = f.allocate(device, LARGE);
    source.copyToAsync(target);
    List.of(small, source, target).forEach(Buffer::close);
    device.trim();
    PoolStats after = Check.balanced(device);
    Check.equal("pendingBytes after trim", after.pendingBytes(), 0);
    Check.atMost(
        "reservedBytes after trim",
        after.reservedBytes(),
        before.liveBytes() == 0 ? 0 : before.reservedBytes());

    MemorySegment data = f.data(MEDIUM);
    Buffer first = f.allocate(device, LARGE);
    Buffer kept = f.holding(device, data);
    first.close();
    device.trim();
    Check.holds("a live buffer after trim", kept, data);
  }

  private void trimPartly(Fixture f) {
    device.trim();
    long base = device.stats().reservedBytes();
    List<Buffer> burst = Stream.generate(() -> f.allocate(device, LARGE)).limit(4).toList();
    burst.forEach(Buffer::close);
    long reserved = device.stats().reservedBytes();
    device.trim(reserved);
    Check.equal(
        "reservedBytes when all may stay", Check.balanced(device).reservedBytes(), reserved);
    long keep = base + 3 * LARGE;
    device.trim(keep);
    Check.atMost("reservedBytes", Check.balanced(device).reservedBytes(), keep);
    Check.refuses("a negative size", IllegalArgumentException.class, () -> device.trim(-1));
  }

  private void compact(Fixture f) {
    Map<Buffer, MemorySegment> kept = new LinkedHashMap<>();
    List<Buffer> holes = new ArrayList<>();
    for (int i = 0; i < 12; i++) {
      for (long size : new long[] {100 + i, 300 * KIB + i}) {
        holes.add(f.allocate(device, 5 * size));
        MemorySegment data = f.data(size);
        kept.put(f.holding(device, data), data);
      }
    }
    Buffer leased = List.copyOf(kept.keySet()).get(13);
    Lease lease = f.own(leased.lease());
    List<Object> place = Fixture.placeOf(lease, device);
    MemorySegment sliced = f.data(MEDIUM);
    Buffer parent = f.holding(device, sliced);
    kept.put(f.slice(parent, 7, 1000), sliced.asSlice(7, 1000));
    // This transfer may still be running, on a block that only a slice keeps alive.
    Buffer target = f.allocate(device, MEDIUM);
    parent.copyToAsync(target);
    kept.put(target, sliced);
    parent.close();
    holes.forEach(Buffer::close);
    PoolStats before = device.stats();

    device.compact();

    kept.forEach((buffer, data) -> Check.holds("a buffer after compact", buffer, data));
    Check.equal(
        "the place of a leased block", Fixture.placeOf(f.own(leased.lease()), device), place);
    Check.equal("liveBytes after compact", Check.balanced(device).liveBytes(), before.liveBytes());
    Check.atMost(
        "reservedBytes after compact",
        Check.balanced(device).reservedBytes(),
        before.reservedBytes());
  }
}
