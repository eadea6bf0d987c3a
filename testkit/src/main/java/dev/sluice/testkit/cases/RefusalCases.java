package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Check.refuses;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.PoolStats;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** Bad arguments, each of which is refused before a byte moves. */
record RefusalCases(Device device) {
  private static final long SIZE = 1000;

  void addTo(Suite suite) {
    suite.add("refuses a bad size, alignment or limit", this::badNumbers);
    suite.add("refuses a size past the largest allocation", this::tooLarge);
    suite.add("refuses a range outside the buffer", this::badRanges);
    suite.add("refuses a segment that it may not use", this::badSegments);
    suite.add("refuses a copy between unequal sizes", this::unequalSizes);
  }

  private void badNumbers(Fixture f) {
    for (long size : new long[] {-1, Long.MIN_VALUE}) {
      refuses("allocate " + size, IllegalArgumentException.class, () -> f.allocate(device, size));
      refuses(
          "allocateZeroed " + size,
          IllegalArgumentException.class,
          () -> f.own(device.allocateZeroed(size)));
      refuses(
          "allocate aligned " + size,
          IllegalArgumentException.class,
          () -> f.own(device.allocate(size, 512)));
    }
    for (long alignment : new long[] {0, 3, 768, -512, 1L << 31, Long.MIN_VALUE}) {
      refuses(
          "alignment " + alignment,
          IllegalArgumentException.class,
          () -> f.own(device.allocate(1, alignment)));
    }
    long limit = device.stats().limitBytes();
    f.onClose(() -> device.setLimit(limit));
    refuses("a negative limit", IllegalArgumentException.class, () -> device.setLimit(-1));
    Check.equal("limitBytes", device.stats().limitBytes(), limit);
    refuses(
        "a handle of no known type",
        IllegalArgumentException.class,
        () -> device.handle(Void.class));
  }

  private void tooLarge(Fixture f) {
    PoolStats before = device.stats();
    long justPast = Math.min(device.maxAllocationBytes(), Long.MAX_VALUE - 1) + 1;
    for (long size : new long[] {justPast, Long.MAX_VALUE - 4096, Long.MAX_VALUE}) {
      String message =
          refuses(
              "allocate " + size, OutOfPoolMemoryException.class, () -> f.allocate(device, size));
      Check.that(message.contains(device.id()), "this names the device: " + message);
      refuses(
          "allocateZeroed " + size,
          OutOfPoolMemoryException.class,
          () -> f.own(device.allocateZeroed(size)));
      refuses(
          "allocate aligned " + size,
          OutOfPoolMemoryException.class,
          () -> f.own(device.allocate(size, 1L << 30)));
    }
    Check.atMost("reservedBytes", device.stats().reservedBytes(), before.reservedBytes());
    Check.equal("peakLiveBytes", device.stats().peakLiveBytes(), before.peakLiveBytes());
    MemorySegment data = f.data(SIZE);
    Check.holds("a small buffer afterwards", f.holding(device, data), data);
  }

  private void badRanges(Fixture f) {
    MemorySegment data = f.data(3 * SIZE);
    Buffer block = f.holding(device, data);
    // A slice, whose block goes on at both ends, must keep to its own bounds.
    Buffer slice = f.slice(block, SIZE, SIZE);
    MemorySegment from = f.data(16);
    MemorySegment into = f.zeros(16);
    for (long offset :
        new long[] {-1, SIZE - 15, SIZE, 1L << 32, Long.MAX_VALUE - 8, Long.MIN_VALUE}) {
      refuses(
          "write at " + offset, IndexOutOfBoundsException.class, () -> slice.write(offset, from));
      refuses("read at " + offset, IndexOutOfBoundsException.class, () -> slice.read(offset, into));
      refuses(
          "slice at " + offset, IndexOutOfBoundsException.class, () -> f.slice(slice, offset, 16));
    }
    for (long length : new long[] {-1, SIZE, Long.MAX_VALUE}) {
      refuses(
          "slice of " + length, IndexOutOfBoundsException.class, () -> f.slice(slice, 1, length));
    }
    refuses(
        "an empty write past the end",
        IndexOutOfBoundsException.class,
        () -> slice.write(SIZE + 1, f.zeros(0)));
    Check.holds("the block", block, data);
    Check.holds("the segment", into, f.zeros(16));
  }

  private void badSegments(Fixture f) throws InterruptedException {
    MemorySegment data = f.data(SIZE);
    Buffer buffer = f.holding(device, data);

    MemorySegment readOnly = f.zeros(SIZE).asReadOnly();
    refuses(
        "a read into a read-only segment",
        IllegalArgumentException.class,
        () -> buffer.read(0, readOnly));
    Check.holds("the read-only segment", readOnly, f.zeros(SIZE));

    MemorySegment dead;
    try (Arena arena = Arena.ofShared()) {
      dead = arena.allocate(SIZE);
    }
    refuses(
        "a write from a dead segment", IllegalStateException.class, () -> buffer.write(0, dead));
    refuses("a read into a dead segment", IllegalStateException.class, () -> buffer.read(0, dead));

    MemorySegment confined = f.confinedZeros(SIZE);
    Fixture.runElsewhere(
        () -> {
          refuses(
              "a write from another's segment",
              WrongThreadException.class,
              () -> buffer.write(0, confined));
          refuses(
              "a read into another's segment",
              WrongThreadException.class,
              () -> buffer.read(0, confined));
        });
    Check.holds("the confined segment", confined, f.zeros(SIZE));
    Check.holds("the buffer", buffer, data);
  }

  private void unequalSizes(Fixture f) {
    MemorySegment data = f.data(SIZE);
    Buffer target = f.holding(device, data);
    for (long size : new long[] {0, SIZE - 1, SIZE + 1}) {
      Buffer source = f.holding(device, f.data(size));
      refuses("a copy of " + size, IllegalArgumentException.class, () -> source.copyTo(target));
      refuses(
          "an async copy of " + size,
          IllegalArgumentException.class,
          () -> source.copyToAsync(target));
    }
    Check.holds("the target", target, data);
  }
}
