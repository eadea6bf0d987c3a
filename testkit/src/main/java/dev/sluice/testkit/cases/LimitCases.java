package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Fixture.LARGE;
import static dev.sluice.testkit.fixture.Fixture.MEDIUM;
import static dev.sluice.testkit.fixture.Fixture.MIB;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/** Running out of memory, under a limit that leaves a little room above what others hold. */
record LimitCases(Device device) {
  private static final long ROOM = 64 * MIB;
  private static final Pattern SIZE = Pattern.compile("([0-9]+(?:\\.[0-9]+)?)(?: ([KMGT])iB)?");

  void addTo(Suite suite) {
    suite.add("a lower limit takes idle memory and spares live buffers", this::lowering);
    suite.add("fills to its limit, gives it all back and works on", this::fillAndTrim);
    suite.add("serves 60% of its limit again and again beside small buffers", this::rounds);
    suite.add("a refusal gives the numbers and the cure, which works", this::advice);
  }

  private void lowering(Fixture f) {
    long base = f.limitToRoom(device, ROOM);
    f.allocate(device, LARGE).close();
    device.setLimit(base);
    Check.equal("limitBytes", device.stats().limitBytes(), base);
    Check.atMost("reservedBytes under a lower limit", device.stats().reservedBytes(), base);

    device.setLimit(Long.MAX_VALUE);
    Check.equal("the default limit", device.stats().limitBytes(), device.totalBytes());
    MemorySegment data = f.data(MEDIUM);
    Buffer live = f.holding(device, data);
    device.setLimit(0);
    Check.holds("a live buffer over the limit", live, data);
  }

  private void fillAndTrim(Fixture f) {
    long base = f.limitToRoom(device, ROOM);
    List<Buffer> buffers = new ArrayList<>();
    Check.refuses(
        "allocating more than the limit",
        OutOfPoolMemoryException.class,
        () -> {
          while (buffers.size() * MIB <= base + ROOM) {
            buffers.add(f.allocate(device, MIB));
            Check.atMost("reservedBytes", device.stats().reservedBytes(), base + ROOM);
          }
        });
    Check.atMost("the room left unused", ROOM - buffers.size() * MIB, ROOM / 8);
    buffers.forEach(Buffer::close);
    device.trim();
    Check.atMost("reservedBytes after trim", device.stats().reservedBytes(), base);
    MemorySegment data = f.data(MEDIUM);
    Check.holds("a buffer afterwards", f.holding(device, data), data);
  }

  private void rounds(Fixture f) {
    long base = f.limitToRoom(device, ROOM);
    Map<Buffer, MemorySegment> kept = new LinkedHashMap<>();
    for (int round = 0; round < 6; round++) {
      device.allocate(ROOM * 6 / 10).close();
      for (long size : new long[] {100, 5000, 300_000}) {
        MemorySegment data = f.data(size);
        kept.put(f.holding(device, data), data);
      }
      Check.atMost("reservedBytes", device.stats().reservedBytes(), base + ROOM);
    }
    kept.forEach((buffer, data) -> Check.holds("a small buffer", buffer, data));
  }

  private void advice(Fixture f) {
    long limit = f.limitToRoom(device, ROOM) + ROOM;
    f.allocate(device, 5 * MIB);
    long live = device.stats().liveBytes();
    long request = limit - live + 2 * MIB;
    String message =
        Check.refuses(
            "exceeding the limit",
            OutOfPoolMemoryException.class,
            () -> f.allocate(device, request));
    Check.that(message.contains(device.id()), "this names the device: " + message);
    Check.that(mentions(message, request), "this gives the request: " + message);
    Check.that(mentions(message, live), "this gives the bytes in use: " + message);
    Check.that(mentions(message, limit), "this gives the limit: " + message);
    Check.that(message.contains("setLimit"), "this says how to raise the limit: " + message);
    Check.equal("liveBytes after a refusal", device.stats().liveBytes(), live);

    device.setLimit(limit + request);
    Check.equal("the size under a higher limit", f.allocate(device, request).size(), request);
  }

  /** Returns whether a text has the size in it, in bytes or rounded as in {@code 1.44 MiB}. */
  private static boolean mentions(String text, long bytes) {
    return SIZE.matcher(text)
        .results()
        .anyMatch(
            size -> {
              int power = size.group(2) == null ? 0 : 1 + "KMGT".indexOf(size.group(2));
              double inUnits = Math.scalb((double) bytes, -10 * power);
              return Math.abs(Double.parseDouble(size.group(1)) - inUnits) < 0.01;
            });
  }
}
