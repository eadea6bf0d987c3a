package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Fixture.MEDIUM;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.MemoryKind;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.util.List;

/** How a device stands to the other kinds of memory on its hardware. */
record MemoryKindCases(Device device) {
  void addTo(Suite suite) {
    suite.add("says beforehand which kinds of memory it has", this::supports);
    suite.add("a prefetch keeps the bytes and the order of copies", this::prefetch);
    if (!Fixture.otherKindsOf(device).isEmpty()) {
      suite.add("is counted and limited apart from the other kinds", this::apart);
    }
  }

  private void supports(Fixture f) {
    Check.equal("its own kind", device.memory(device.kind()), device);
    for (MemoryKind kind : MemoryKind.values()) {
      if (device.supports(kind)) {
        Device memory = device.memory(kind);
        Check.equal("the kind", memory.kind(), kind);
        Check.equal("the pool", memory.pool(), device.pool());
        Check.equal("the way back", memory.memory(device.kind()), device);
        Check.equal("a buffer's device", f.allocate(memory, 1).device(), memory);
        Check.that(
            kind == MemoryKind.DEVICE || memory.isCpuAddressable(), "the CPU addresses " + kind);
      } else {
        String message =
            Check.refuses(
                "asking for " + kind,
                UnsupportedOperationException.class,
                () -> device.memory(kind));
        Check.that(message.contains(device.id()), "this names the device: " + message);
      }
    }
  }

  private void prefetch(Fixture f) {
    MemorySegment data = f.data(MEDIUM);
    Buffer buffer = f.allocate(device, MEDIUM);
    f.holding(Pool.HOST.device(0), data).copyToAsync(buffer);
    f.slice(buffer, 4097, 70_001).prefetch().await();
    f.slice(buffer, 1, 0).prefetch().await();
    buffer.prefetch();
    Check.holds("a prefetched buffer", buffer, data);
  }

  private void apart(Fixture f) {
    List<Device> others = Fixture.otherKindsOf(device);
    List<Long> before = liveBytes(others);
    long live = device.stats().liveBytes();
    f.allocate(device, MEDIUM);
    Check.equal("liveBytes", device.stats().liveBytes(), live + MEDIUM);
    Check.equal("liveBytes of " + others, liveBytes(others), before);

    long limit = f.limitToRoom(device, 0);
    Check.refuses(
        "passing the limit", OutOfPoolMemoryException.class, () -> f.allocate(device, limit + 1));
    for (Device other : others) {
      Check.that(other.stats().limitBytes() != limit, other.id() + " keeps its own limit");
      try {
        f.allocate(other, MEDIUM);
      } catch (OutOfPoolMemoryException e) {
        Check.that(
            other.kind() == MemoryKind.SHARED
                && String.valueOf(e.getMessage()).contains("limit of " + device.id()),
            "the limit covers no other kind but shared memory, and then says so: "
                + e.getMessage());
      }
    }
  }

  private static List<Long> liveBytes(List<Device> devices) {
    return devices.stream().map(each -> each.stats().liveBytes()).toList();
  }
}
