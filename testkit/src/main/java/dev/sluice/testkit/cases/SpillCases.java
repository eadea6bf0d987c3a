package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Fixture.MEDIUM;
import static dev.sluice.testkit.fixture.Fixture.MIB;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;

/** Buffers that leave their device under a limit, and come back. */
record SpillCases(Device device) {
  private static final long ROOM = 8 * MIB;

  void addTo(Suite suite) {
    if (device.usesDriverPool()) {
      suite.add("refuses at its limit, as a block of the driver's pool never spills", this::stays);
      return;
    }
    suite.add("spills the least recently used, and never a leased or plain buffer", this::order);
    suite.add("reaches a spilled buffer where it lies", this::inPlace);
    suite.add("a lease or a prefetch brings a spilled buffer back", this::restores);
    suite.add("drops unchanged weights and reads their file again", this::weights);
  }

  private void stays(Fixture f) throws IOException {
    f.limitToRoom(device, ROOM);
    long spilled = device.stats().spilledBytes();
    MemorySegment data = f.data(MEDIUM);
    Buffer written = f.holding(device, data).allowSpilling();
    Buffer weights = f.allocate(device, MEDIUM).allowSpilling();
    f.own(Buffer.map(f.file(data))).copyTo(weights);
    Check.refuses(
        "asking for what only a spill would free",
        OutOfPoolMemoryException.class,
        () -> f.allocate(device, ROOM - MEDIUM));
    Check.equal("spilledBytes", device.stats().spilledBytes(), spilled);
    for (Buffer buffer : List.of(written, weights)) {
      Check.that(!buffer.isSpilled(), "the buffer is still there");
      Check.holds("a buffer that stayed", buffer, data);
      buffer.close();
    }
    f.allocate(device, ROOM - MEDIUM);
  }

  private void order(Fixture f) {
    f.limitToRoom(device, ROOM);
    long spilled = device.stats().spilledBytes();
    Buffer plain = f.allocate(device, MEDIUM);
    Buffer leased = f.allocate(device, MEDIUM).allowSpilling();
    f.own(leased.lease());
    Buffer busy = f.allocate(device, MEDIUM).allowSpilling();
    Buffer idle = f.allocate(device, MEDIUM).allowSpilling();
    busy.fill((byte) 1);
    pushOut(f, idle);
    Check.that(!busy.isSpilled(), "the buffer used last is still there");
    Check.equal("spilledBytes", device.stats().spilledBytes(), spilled + MEDIUM);
    Check.refuses(
        "asking for all of the limit",
        OutOfPoolMemoryException.class,
        () -> f.allocate(device, device.stats().limitBytes()));
    Check.that(!plain.isSpilled() && !leased.isSpilled(), "plain and leased buffers stay");
    List.of(idle, busy).forEach(Buffer::close);
    Check.equal("spilledBytes after close", device.stats().spilledBytes(), spilled);
  }

  private void inPlace(Fixture f) {
    f.limitToRoom(device, ROOM);
    MemorySegment expected = f.data(MEDIUM);
    Buffer buffer = f.holding(device, expected).allowSpilling();
    pushOut(f, buffer);
    Check.holds("a spilled buffer", buffer, expected);
    buffer.write(7, expected.asSlice(7, 100).copyFrom(f.data(100)));
    f.holding(device, expected.asSlice(4097, 999).copyFrom(f.data(999)))
        .copyToAsync(f.slice(buffer, 4097, 999));
    Check.holds("a copy of a spilled buffer", f.own(buffer.copyToNew(device)), expected);
    Check.that(buffer.isSpilled(), "reads, writes and copies leave it spilled");
    Check.equal("its device", buffer.device(), device);
  }

  private void restores(Fixture f) {
    f.limitToRoom(device, ROOM);
    MemorySegment expected = f.data(MEDIUM);
    Buffer buffer = f.holding(device, expected).allowSpilling();
    for (Runnable restore :
        List.<Runnable>of(() -> buffer.lease().close(), () -> buffer.prefetch().await())) {
      pushOut(f, buffer);
      restore.run();
      Check.that(!buffer.isSpilled(), "the buffer is back");
      Check.holds("a restored buffer", buffer, expected);
      // The next spill must not fall back on the bytes of this one.
      buffer.write(0, expected.copyFrom(f.data(MEDIUM)));
    }
  }

  private void weights(Fixture f) throws IOException {
    f.limitToRoom(device, ROOM);
    MemorySegment data = f.data(MEDIUM);
    Buffer file = f.own(Buffer.map(f.file(data)));
    Buffer weights = f.allocate(device, MEDIUM).allowSpilling();
    file.copyTo(weights);
    long below = liveBytesBelow();
    pushOut(f, weights);
    Check.equal("liveBytes of the host and the disk", liveBytesBelow(), below);
    Check.holds("dropped weights", weights, data);

    MemorySegment changed = f.zeros(MEDIUM).copyFrom(data);
    weights.write(9, changed.asSlice(9, 100).copyFrom(f.data(100)));
    pushOut(f, weights);
    Check.holds("changed weights", weights, changed);
    Check.holds("their file", file, data);
  }

  private long liveBytesBelow() {
    long host = device.pool() == Pool.HOST ? 0 : Pool.HOST.device(0).stats().liveBytes();
    return host + Pool.DISK.device(0).stats().liveBytes();
  }

  /** Allocates until a buffer spills, and then closes what it allocated. */
  private void pushOut(Fixture f, Buffer buffer) {
    List<Buffer> crowd = new ArrayList<>();
    while (!buffer.isSpilled()) {
      Check.atMost("the bytes that fit", crowd.size() * MEDIUM, device.stats().limitBytes());
      crowd.add(f.allocate(device, MEDIUM));
    }
    crowd.forEach(Buffer::close);
  }
}
