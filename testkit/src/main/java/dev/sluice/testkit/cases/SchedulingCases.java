package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Fixture.KIB;
import static dev.sluice.testkit.fixture.Fixture.MIB;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.PoolStats;
import dev.sluice.Scope;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;

/** The calls with which an engine, and not Sluice, decides what waits and what leaves. */
record SchedulingCases(Device device) {
  private static final long SIZE = 100 * KIB + 7;

  void addTo(Suite suite) {
    suite.add("tryAllocate gives up before any reclaimer or spill", this::tryAllocate);
    suite.add("a scope's tryAllocate is empty at its limit", this::tryAllocateInScope);
    if (device.pool() == Pool.DISK) {
      suite.add("a scope evicts nothing from the disk", this::stays);
    } else if (device.usesDriverPool()) {
      suite.add("a scope evicts nothing from the driver's pool", this::stays);
    } else {
      suite.add(
          "a scope evicts what is not leased, and its prefetch brings a spilled buffer back",
          this::swap);
    }
  }

  private void tryAllocate(Fixture f) {
    f.limitToRoom(device, 8 * MIB);
    Buffer spillable = f.own(device.tryAllocate(5 * MIB).orElseThrow()).allowSpilling();
    Check.equal("the size", spillable.size(), 5 * MIB);
    AtomicBoolean wasAsked = new AtomicBoolean();
    Thread caller = Thread.currentThread();
    f.own(
        device.addReclaimer(
            _ -> wasAsked.compareAndSet(false, Thread.currentThread().equals(caller))));

    long live = device.stats().liveBytes();
    for (long size : new long[] {device.stats().limitBytes() - live + 1, Long.MAX_VALUE}) {
      Check.equal("the result for " + size, device.tryAllocate(size).map(f::own), Optional.empty());
    }
    Check.that(!wasAsked.get() && !spillable.isSpilled(), "nothing was reclaimed or spilled");
    Check.refuses("a negative size", IllegalArgumentException.class, () -> device.tryAllocate(-1));
    spillable.close();
    Check.that(
        device.tryAllocate(7 * MIB).map(f::own).isPresent(), "idle memory serves a larger one");
  }

  private void tryAllocateInScope(Fixture f) {
    Scope scope = f.own(Scope.open("request"));
    scope.setLimit(SIZE);
    Check.that(scope.tryAllocate(device, SIZE).isPresent(), "what fits is given");
    Check.that(scope.tryAllocate(device, 1).isEmpty(), "one more byte is not");
    Check.equal("the scope's liveBytes", scope.liveBytes(), SIZE);
  }

  private void stays(Fixture f) {
    Scope scope = f.own(Scope.open("model"));
    Buffer buffer = scope.allocate(device, SIZE);
    Check.equal("the bytes that left", scope.evict(), 0);
    Check.that(!buffer.isSpilled(), "the buffer stays");
  }

  private void swap(Fixture f) {
    Scope model = f.own(Scope.open("model"));
    MemorySegment weights = f.data(SIZE);
    MemorySegment bias = f.data(101);
    Buffer large = model.allocate(device, SIZE);
    Buffer small = model.child("layer").take(f.holding(device, bias));
    Buffer leased = model.allocate(device, SIZE);
    f.own(leased.lease());
    f.holding(Pool.HOST.device(0), weights).copyToAsync(large);
    PoolStats before = device.stats();

    Check.equal("the bytes that left", model.evict(), SIZE + 101);
    Check.that(
        large.isSpilled() && small.isSpilled() && !leased.isSpilled(), "just those have left");
    Check.equal(
        "spilledBytes", Check.balanced(device).spilledBytes(), before.spilledBytes() + SIZE + 101);
    Check.equal("the scope's spilledBytes", model.stats().spilledBytes(), SIZE + 101);
    Check.equal("the bytes that left a second time", model.evict(), 0);
    small.write(0, bias.copyFrom(f.data(101)));

    model.prefetch().await();
    Check.that(!large.isSpilled() && !small.isSpilled(), "both are back");
    Check.equal("liveBytes", Check.balanced(device).liveBytes(), before.liveBytes());
    Check.holds("a buffer that left during a copy", large, weights);
    Check.holds("a buffer written while it was out", small, bias);
  }
}
