package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Fixture.LARGE;
import static dev.sluice.testkit.fixture.Fixture.MEDIUM;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.Transfer;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Handles: who keeps the bytes alive, and what a closed one may do. */
record OwnershipCases(Device device) {
  private static final long SIZE = 1001;

  void addTo(Suite suite) {
    suite.add("retained handles and slices share the bytes", this::sharing);
    suite.add("the last handle frees the block, however often others close", this::lastHandle);
    suite.add("a closed handle never reaches the next tenant", this::useAfterClose);
    suite.add("a buffer passes between threads", f -> handOver(f, Thread.ofPlatform().daemon()));
    suite.add("a buffer passes between virtual threads", f -> handOver(f, Thread.ofVirtual()));
    suite.add("a source closed and reused during a copy still arrives", this::closeDuringCopy);
  }

  private void sharing(Fixture f) {
    MemorySegment expected = f.data(SIZE);
    Buffer buffer = f.holding(device, expected);
    Buffer second = f.own(buffer.retain());
    Buffer inner = f.slice(f.slice(buffer, 100, 500), 7, 33);
    Check.holds("a slice of a slice", inner, expected.asSlice(107, 33));
    Check.equal("the device of a slice", inner.device(), device);
    Check.equal("the size of a slice at the end", f.slice(buffer, SIZE, 0).size(), 0);

    inner.write(1, expected.asSlice(108, 32).copyFrom(f.data(32)));
    Check.holds("the first handle", buffer, expected);
    Check.holds("the retained handle", second, expected);
  }

  private void lastHandle(Fixture f) {
    long live = device.stats().liveBytes();
    MemorySegment data = f.data(SIZE);
    Buffer buffer = f.holding(device, data);
    Buffer second = f.own(buffer.retain());
    Buffer slice = f.slice(second, 1, 10);
    for (Buffer handle : List.of(buffer, buffer, second, second)) {
      handle.close();
      Check.equal("liveBytes while a slice is open", device.stats().liveBytes(), live + SIZE);
    }
    Buffer next = f.holding(device, f.data(SIZE));
    Check.holds("the slice", slice, data.asSlice(1, 10));
    next.close();
    slice.close();
    Check.equal("liveBytes after the last close", device.stats().liveBytes(), live);
  }

  private void useAfterClose(Fixture f) {
    Buffer stale = f.allocate(device, SIZE);
    stale.close();
    MemorySegment data = f.data(SIZE);
    Buffer tenant = f.holding(device, data);
    checkClosed(f, stale, tenant);
    stale.close();
    Check.holds("the next tenant", tenant, data);

    Buffer second = tenant.retain();
    second.close();
    checkClosed(f, second, tenant);
    Check.holds("a block with another handle closed", tenant, data);
  }

  private void checkClosed(Fixture f, Buffer closed, Buffer open) {
    Check.equal("the size after close", closed.size(), SIZE);
    Check.equal("the device after close", closed.device(), device);
    Map.<String, Runnable>ofEntries(
            Map.entry("retain", () -> f.own(closed.retain())),
            Map.entry("slice", () -> f.slice(closed, 0, 1)),
            Map.entry("write", () -> closed.write(0, f.data(SIZE))),
            Map.entry("read", () -> closed.read(0, f.zeros(SIZE))),
            Map.entry("fill", () -> closed.fill((byte) 1)),
            Map.entry("a copy from it", () -> closed.copyTo(open)),
            Map.entry("a copy to it", () -> open.copyTo(closed)),
            Map.entry("an async copy from it", () -> closed.copyToAsync(open)),
            Map.entry("an async copy to it", () -> open.copyToAsync(closed)),
            Map.entry("copyToNew", () -> f.own(closed.copyToNew(device))),
            Map.entry("lease", () -> f.own(closed.lease())),
            Map.entry("leaseForReading", () -> f.own(closed.leaseForReading())),
            Map.entry("force", closed::force))
        .forEach(
            (use, call) -> Check.refuses("after close, " + use, IllegalStateException.class, call));
  }

  private void handOver(Fixture f, Thread.Builder threads) throws InterruptedException {
    MemorySegment data = f.data(MEDIUM);
    Buffer source = f.holding(Pool.HOST.device(0), data);
    List<Buffer> acquired = new ArrayList<>();
    Fixture.runOn(threads, () -> acquired.add(f.allocate(device, MEDIUM)));
    Buffer target = acquired.getFirst();
    Fixture.runOn(threads, () -> source.copyTo(target));
    Fixture.runOn(threads, () -> Check.holds("the buffer", target, data));
    Fixture.runOn(threads, target::close);
    Fixture.runOn(threads, device::trim);
  }

  private void closeDuringCopy(Fixture f) {
    Device host = Pool.HOST.device(0);
    for (List<Device> pair : List.of(List.of(host, device), List.of(device, host))) {
      MemorySegment data = f.data(LARGE);
      Buffer source = f.holding(pair.getFirst(), data);
      Buffer target = f.allocate(pair.getLast(), LARGE);
      Transfer transfer = source.copyToAsync(target);
      source.close();
      f.allocate(pair.getFirst(), LARGE).fill((byte) 0x77);
      transfer.await();
      Check.holds("the target on " + pair.getLast().id(), target, data);
    }
  }
}
