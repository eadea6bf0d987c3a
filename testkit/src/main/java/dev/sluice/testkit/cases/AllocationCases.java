package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Fixture.KIB;
import static dev.sluice.testkit.fixture.Fixture.MEDIUM;
import static dev.sluice.testkit.fixture.Fixture.MIB;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Copy;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;

/** Sizes, alignment and first contents. */
record AllocationCases(Device device) {
  private static final long[] SIZES = {
    1, 2, 3, 7, 63, 64, 65, 255, 257, 4095, 4097, 65_537, MEDIUM
  };

  void addTo(Suite suite) {
    suite.add("zero bytes is a size, and costs no driver call", this::zeroBytes);
    suite.add("buffers of odd sizes keep their own bytes", this::oddSizes);
    suite.add("has its default alignment", this::defaultAlignment);
    suite.add("honours a chosen alignment", this::chosenAlignment);
    suite.add("zeroed memory is zero after dirty reuse", this::zeroed);
  }

  private void zeroBytes(Fixture f) {
    long calls = device.stats().driverAllocations();
    Buffer empty = f.allocate(device, 0);
    Buffer other = f.own(device.allocateZeroed(0));
    Check.equal("the size", empty.size(), 0);
    Check.equal("the device", empty.device(), device);
    empty.write(0, f.zeros(0));
    empty.read(0, f.zeros(0));
    empty.fill((byte) 1);
    for (Copy copy : Copy.values()) {
      copy.run(empty, other);
    }
    Check.equal("the size of a slice", f.slice(empty, 0, 0).size(), 0);
    Check.equal("the size of a copy", f.own(empty.copyToNew(device)).size(), 0);
    Check.equal("the size when aligned", f.own(device.allocate(0, MIB)).size(), 0);
    Lease lease = f.own(empty.lease());
    Check.equal("the size of a lease", lease.size(), 0);
    Check.refuses("handle", UnsupportedOperationException.class, () -> lease.handle(Object.class));
    if (device.isCpuAddressable()) {
      Check.equal("the size of a segment", lease.segment().byteSize(), 0);
    }
    Check.equal("driverAllocations", device.stats().driverAllocations(), calls);
  }

  private void oddSizes(Fixture f) {
    List<MemorySegment> contents = Arrays.stream(SIZES).mapToObj(f::data).toList();
    List<Buffer> buffers = contents.stream().map(data -> f.holding(device, data)).toList();
    for (int i = 0; i < SIZES.length; i++) {
      Check.holds("a buffer among others", buffers.get(i), contents.get(i));
      Check.equal("the device", buffers.get(i).device(), device);
      Check.that(!buffers.get(i).isReadOnly(), "an allocation is writable");
    }
  }

  private void defaultAlignment(Fixture f) {
    for (long size : SIZES) {
      checkAligned(f.allocate(device, size), leastAlignment());
    }
  }

  private void chosenAlignment(Fixture f) {
    for (long alignment : new long[] {1, 512, 4 * KIB, 64 * KIB, 4 * MIB}) {
      for (long size : new long[] {1, 1000, 70_001}) {
        Buffer buffer = f.own(device.allocate(size, alignment));
        checkAligned(buffer, Math.max(alignment, leastAlignment()));
        MemorySegment data = f.data(size);
        buffer.write(0, data);
        Check.holds("a buffer aligned to " + alignment, buffer, data);
      }
    }
  }

  private void zeroed(Fixture f) {
    for (long size : SIZES) {
      f.holding(device, f.data(size)).close();
      try (Buffer buffer = device.allocateZeroed(size)) {
        Check.holds("a zeroed buffer", buffer, f.zeros(size));
      }
    }
  }

  private long leastAlignment() {
    return hasPlainAddresses() ? 64 : 256;
  }

  private boolean hasPlainAddresses() {
    return device.pool() == Pool.HOST || device.pool() == Pool.DISK;
  }

  /** A device pointer is opaque without its binding, so this cannot check CUDA's. */
  private void checkAligned(Buffer buffer, long alignment) {
    try (Lease lease = buffer.lease()) {
      boolean byAddress = device.isCpuAddressable() && lease.segment().address() % alignment == 0;
      boolean byOffset = !hasPlainAddresses() && lease.offset() % alignment == 0;
      Check.that(
          byAddress || byOffset, "%d bytes are aligned to %d".formatted(buffer.size(), alignment));
    }
  }
}
