package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Check.refuses;
import static dev.sluice.testkit.fixture.Fixture.MEDIUM;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;
import dev.sluice.SharedLease;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.util.List;

/** Leases: what they keep alive, what they hand out, and which threads may use them. */
record LeaseCases(Device device) {
  private static final long SIZE = 4099;

  void addTo(Suite suite) {
    suite.add("a lease outlives its buffer and closes on any thread", this::outlivesBuffer);
    suite.add("an open lease holds no transfer back", this::holdsNothingBack);
    if (device.pool() == Pool.HOST || device.pool() == Pool.DISK) {
      suite.add("a lease has no handle", this::noHandle);
    } else {
      suite.add("a lease gives the handle and offset of its bytes", this::handles);
    }
    if (device.isCpuAddressable() || device.pool() == Pool.CUDA) {
      suite.add("a lease gives the address of its bytes, and stays unbound", this::address);
    } else {
      suite.add("a lease has no address", this::noAddress);
    }
    if (device.isCpuAddressable()) {
      suite.add("a leased segment is the buffer's own bytes", this::segment);
      suite.add("a leased segment outlives its buffer and dies with its lease", this::segmentLife);
      suite.add("a leased segment binds its lease to one thread", this::confinement);
      suite.add("taking a lease waits for earlier transfers", this::waitsForTransfers);
      suite.add("a shared lease covers many buffers on any thread", this::shared);
    } else {
      suite.add("a lease has no segment", this::noSegment);
    }
  }

  private void outlivesBuffer(Fixture f) throws InterruptedException {
    long live = device.stats().liveBytes();
    Buffer buffer = f.allocate(device, SIZE);
    Lease first = f.own(buffer.lease());
    Lease second = f.own(buffer.leaseForReading());
    buffer.close();
    Check.equal("the size of a lease", first.size(), SIZE);
    first.close();
    first.close();
    Check.equal("liveBytes under a lease", device.stats().liveBytes(), live + SIZE);
    Fixture.runElsewhere(second::close);
    Check.equal("liveBytes after the last lease", device.stats().liveBytes(), live);
  }

  private void holdsNothingBack(Fixture f) {
    MemorySegment data = f.data(SIZE);
    Buffer source = f.holding(device, data);
    Buffer target = f.allocate(device, SIZE);
    f.own(source.lease());
    f.own(target.lease());
    Check.eventually(source.copyToAsync(target)::isDone, "a copy between leased buffers ends");
    Check.holds("the target", target, data);
  }

  private void address(Fixture f) throws InterruptedException {
    Buffer buffer = f.allocate(device, SIZE);
    Lease whole = f.own(buffer.lease());
    Lease part = f.own(f.slice(buffer, 77, 100).leaseForReading());
    long address = whole.address();
    Check.that(address != 0, "an address is not null");
    Check.equal("the address of a slice", part.address(), address + 77);
    if (device.isCpuAddressable()) {
      Check.equal("the address of the segment", part.segment().address(), address + 77);
    }
    Fixture.runElsewhere(whole::close);
    refuses("the address of a closed lease", IllegalStateException.class, whole::address);
  }

  private void noAddress(Fixture f) {
    Lease lease = f.own(f.allocate(device, SIZE).lease());
    refuses("address", UnsupportedOperationException.class, lease::address);
  }

  private void noHandle(Fixture f) {
    Lease lease = f.own(f.allocate(device, SIZE).lease());
    refuses("handle", UnsupportedOperationException.class, () -> lease.handle(Object.class));
  }

  private void handles(Fixture f) throws InterruptedException {
    Buffer buffer = f.allocate(device, SIZE);
    Lease whole = f.own(buffer.lease());
    Lease part = f.own(f.slice(buffer, 77, 100).lease());
    Check.equal("the size of a slice's lease", part.size(), 100);
    Object handle;
    try {
      handle = whole.handle(Object.class);
    } catch (UnsupportedOperationException e) {
      Check.that(
          device.pool() == Pool.OPENCL && device.kind() == MemoryKind.PINNED,
          "only OpenCL's pinned memory may be closed to kernels, but " + e.getMessage());
      return;
    }
    Object partHandle = part.handle(handle.getClass());
    if (device.pool() == Pool.CUDA) {
      Check.equal("the offset into a pointer", part.offset(), 0);
    } else {
      Check.equal("a slice's handle", partHandle, handle);
      Check.equal("a slice's offset", part.offset(), whole.offset() + 77);
    }
    refuses(
        "a handle of another type", IllegalArgumentException.class, () -> whole.handle(Void.class));
    Fixture.runElsewhere(whole::close);
    refuses("handle after close", IllegalStateException.class, () -> whole.handle(Object.class));
  }

  private void segment(Fixture f) {
    MemorySegment expected = f.data(SIZE);
    Buffer buffer = f.holding(device, expected);
    try (Lease lease = f.slice(buffer, 77, 100).lease()) {
      Check.holds("a slice's segment", lease.segment(), expected.asSlice(77, 100));
      lease.segment().copyFrom(expected.asSlice(77, 100).copyFrom(f.data(100)));
    }
    Check.holds("a buffer written through a lease", buffer, expected);
    MemorySegment forReading = f.own(buffer.leaseForReading()).segment();
    Check.holds("a segment for reading", forReading, expected);
    Check.that(forReading.isReadOnly(), "a segment for reading is read-only");
  }

  private void segmentLife(Fixture f) {
    MemorySegment data = f.data(SIZE);
    Buffer buffer = f.holding(device, data);
    Lease lease = f.own(buffer.lease());
    MemorySegment segment = lease.segment();
    buffer.close();
    device.trim();
    f.holding(device, f.data(SIZE));
    Check.holds("the segment of a closed buffer", segment, data);
    lease.close();
    refuses(
        "a dead segment", IllegalStateException.class, () -> segment.set(JAVA_BYTE, 0, (byte) 1));
    refuses("segment after close", IllegalStateException.class, lease::segment);
  }

  private void confinement(Fixture f) throws InterruptedException {
    MemorySegment data = f.data(SIZE);
    Buffer buffer = f.holding(device, data);
    Lease lease = f.own(buffer.lease());
    MemorySegment segment = lease.segment();
    buffer.close();
    Fixture.runElsewhere(
        () -> {
          refuses("a bound segment", WrongThreadException.class, () -> segment.fill((byte) 0));
          refuses("closing a bound lease", WrongThreadException.class, lease::close);
        });
    f.holding(device, f.data(SIZE));
    Check.holds("the segment after a refused close", segment, data);
  }

  private void waitsForTransfers(Fixture f) {
    MemorySegment data = f.data(MEDIUM);
    Buffer buffer = f.allocate(device, MEDIUM);
    Buffer target = f.allocate(device, MEDIUM);
    f.holding(device, data).copyToAsync(buffer);
    try (Lease lease = buffer.leaseForReading()) {
      Check.holds("a segment leased after a transfer into it", lease.segment(), data);
    }
    buffer.copyToAsync(target);
    try (Lease lease = buffer.lease()) {
      lease.segment().fill((byte) 0);
    }
    Check.holds("the target of a source that was then leased", target, data);
  }

  private void shared(Fixture f) throws InterruptedException {
    List<MemorySegment> contents = List.of(f.data(SIZE), f.data(0), f.data(MEDIUM));
    List<Buffer> buffers = contents.stream().map(data -> f.holding(device, data)).toList();
    Buffer kept = f.own(buffers.getFirst().retain());
    SharedLease lease = f.own(SharedLease.of(buffers));
    List<MemorySegment> segments = lease.segments();
    Check.equal("the number of segments", segments.size(), buffers.size());
    buffers.forEach(Buffer::close);
    refuses(
        "sharing a closed buffer",
        IllegalStateException.class,
        () -> f.own(SharedLease.of(List.of(kept, buffers.getLast()))));
    device.trim();
    MemorySegment next = f.data(SIZE);
    Fixture.runElsewhere(
        () -> {
          for (int i = 0; i < segments.size(); i++) {
            Check.holds("shared segment " + i, segments.get(i), contents.get(i));
          }
          segments.getFirst().copyFrom(next);
          lease.close();
        });
    Check.holds("a buffer written through a shared lease", kept, next);
    refuses(
        "a dead segment", IllegalStateException.class, () -> segments.getFirst().fill((byte) 0));
  }

  private void noSegment(Fixture f) throws InterruptedException {
    Buffer buffer = f.allocate(device, SIZE);
    Lease lease = f.own(buffer.lease());
    refuses("segment", UnsupportedOperationException.class, lease::segment);
    Fixture.runElsewhere(lease::close);
    List<Buffer> mixed = List.of(f.allocate(Pool.HOST.device(0), SIZE), buffer);
    refuses(
        "a shared lease", UnsupportedOperationException.class, () -> f.own(SharedLease.of(mixed)));
  }
}
