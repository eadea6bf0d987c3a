package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Check.refuses;
import static dev.sluice.testkit.fixture.Fixture.KIB;
import static dev.sluice.testkit.fixture.Fixture.MIB;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.PoolStats;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.util.List;

/** Buffers that grow in place, on the devices that have them. */
record GrowthCases(Device device) {
  private static final long RESERVED = 1024 * MIB;
  private static final long PART = 100 * KIB + 7;

  /** The largest unit in which a driver commits. */
  private static final long GRANULE = 2 * MIB;

  void addTo(Suite suite) {
    suite.add("only a reserved buffer commits", this::plainBuffer);
    if (!device.canReserve()) {
      suite.add("says that it cannot reserve", this::cannot);
      return;
    }
    suite.add("a reserved buffer keeps its place and its bytes as it grows", this::grows);
    suite.add("a reserved buffer refuses the bytes that are not committed", this::uncommitted);
    suite.add("a decommit waits for the copies of its range", this::decommitWaits);
    suite.add("only committed bytes count against the limit", this::limit);
  }

  private void plainBuffer(Fixture f) {
    Buffer plain = f.allocate(device, 100);
    refuses("commit", UnsupportedOperationException.class, () -> plain.commit(0, 1));
    refuses("decommit", UnsupportedOperationException.class, () -> plain.decommit(0, 1));
  }

  private void cannot(Fixture f) {
    String message =
        refuses("reserve", UnsupportedOperationException.class, () -> f.own(device.reserve(MIB)));
    Check.that(message.contains(device.id()), "this names the device: " + message);
    Check.that(message.contains("canReserve"), "this says what to ask: " + message);
  }

  private void grows(Fixture f) {
    device.trim();
    PoolStats before = device.stats();
    Buffer cache = f.own(device.reserve(RESERVED));
    Check.equal("the size", cache.size(), RESERVED);
    Check.equal("reservedBytes at first", device.stats().reservedBytes(), before.reservedBytes());
    List<Object> place = placeOf(cache);

    MemorySegment data = f.data(3 * PART);
    long start = GRANULE - PART - 3;
    for (long at = 0; at < data.byteSize(); at += PART) {
      cache.commit(start, at + PART);
      cache.write(start + at, data.asSlice(at, PART));
    }
    cache.commit(RESERVED - 1, 1);
    cache.write(RESERVED - 1, f.data(1));
    Check.equal("liveBytes", Check.balanced(device).liveBytes(), before.liveBytes() + 3 * PART + 1);
    Check.atMost(
        "reservedBytes", device.stats().reservedBytes(), before.reservedBytes() + 3 * GRANULE);
    device.compact();
    Check.holds("the committed bytes", f.slice(cache, start, 3 * PART), data);
    Check.equal("the place", placeOf(cache), place);

    cache.decommit(start + PART, PART);
    Check.holds("the part below", f.slice(cache, start, PART), data.asSlice(0, PART));
    Check.holds("the part above", f.slice(cache, start + 2 * PART, PART), data.asSlice(2 * PART));
    cache.decommit(0, RESERVED);
    Check.equal("liveBytes at last", Check.balanced(device).liveBytes(), before.liveBytes());
    Check.atMost("reservedBytes at last", device.stats().reservedBytes(), before.reservedBytes());
  }

  private List<Object> placeOf(Buffer buffer) {
    try (Lease lease = buffer.lease()) {
      return Fixture.placeOf(lease, device);
    }
  }

  private void uncommitted(Fixture f) {
    Buffer cache = f.own(device.reserve(RESERVED));
    MemorySegment data = f.data(PART);
    cache.commit(0, PART);
    cache.write(0, data);
    Buffer other = f.holding(device, f.data(PART));
    // The first of these passes the end by one byte, which the driver has backed all the same.
    for (long offset : new long[] {1, 5 * GRANULE}) {
      Buffer part = f.slice(cache, offset, PART);
      List<Runnable> uses =
          List.of(
              () -> part.write(0, f.zeros(PART)),
              () -> part.read(0, f.zeros(PART)),
              () -> part.fill((byte) 0),
              () -> part.copyTo(other),
              () -> other.copyToAsync(part));
      for (Runnable use : uses) {
        String message = refuses("a use at " + offset, IllegalStateException.class, use);
        Check.that(message.contains("not committed"), "this names the cause: " + message);
      }
    }
    refuses(
        "a commit past the end", IndexOutOfBoundsException.class, () -> cache.commit(RESERVED, 1));
    refuses("a negative length", IndexOutOfBoundsException.class, () -> cache.decommit(1, -1));
    refuses("a negative size", IllegalArgumentException.class, () -> f.own(device.reserve(-1)));
    refuses(
        "too many addresses",
        OutOfPoolMemoryException.class,
        () -> f.own(device.reserve(Long.MAX_VALUE)));
    Check.holds("the committed bytes", f.slice(cache, 0, PART), data);
  }

  private void decommitWaits(Fixture f) {
    Buffer page = f.slice(f.own(device.reserve(RESERVED)), GRANULE, MIB);
    MemorySegment data = f.data(MIB);
    Buffer saved = f.allocate(Pool.HOST.device(0), MIB);
    page.commit(0, MIB);
    page.write(0, data);
    page.copyToAsync(saved);
    page.decommit(0, MIB);
    Check.holds("the copy of a page that is gone", saved, data);
    refuses("the page", IllegalStateException.class, () -> page.fill((byte) 0));
  }

  private void limit(Fixture f) {
    f.limitToRoom(device, 2 * GRANULE);
    Buffer cache = f.own(device.reserve(RESERVED));
    MemorySegment data = f.data(PART);
    cache.commit(0, PART);
    cache.write(0, data);
    PoolStats before = device.stats();
    refuses("committing it all", OutOfPoolMemoryException.class, () -> cache.commit(0, RESERVED));
    Check.equal(
        "liveBytes after a refusal", Check.balanced(device).liveBytes(), before.liveBytes());
    Check.atMost(
        "reservedBytes after a refusal", device.stats().reservedBytes(), before.reservedBytes());
    cache.commit(0, 2 * GRANULE);
    Check.holds("the first part", f.slice(cache, 0, PART), data);
  }
}
