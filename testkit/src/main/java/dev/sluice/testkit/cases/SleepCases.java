package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Fixture.MEDIUM;
import static dev.sluice.testkit.fixture.Fixture.MIB;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Scope;
import dev.sluice.SleepResult;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.util.List;

/**
 * Scopes that give their memory back: at the same addresses where the device can, or by spilling.
 */
record SleepCases(Device device) {
  private static final long MODEL = 10 * MIB;
  private static final long ROOM = 16 * MIB;

  void addTo(Suite suite) {
    suite.add("a scope sleeps and wakes with its bytes", this::roundTrip);
    suite.add("a lease keeps its place through a sleep, or its block stays", this::leased);
    if (device.usesDriverPool()) {
      suite.add("a block of the driver's pool stays, and the sleep says why", this::stays);
    } else {
      suite.add("two scopes that do not fit together take turns", this::turns);
      suite.add("a wake that does not fit loses nothing", this::noRoom);
    }
    if (device.canReserve()) {
      suite.add("a growing buffer spills, evicts and sleeps in place", this::growing);
    }
  }

  private void roundTrip(Fixture f) {
    Scope scope = f.own(Scope.open("model"));
    MemorySegment data = f.data(MODEL);
    Buffer weights = holding(scope, data);
    long live = device.stats().liveBytes();
    SleepResult result = scope.sleep();
    long gone = result.sleptBytes() + result.spilledBytes();
    Check.that(scope.isAsleep(), "the scope is asleep");
    Check.equal("the bytes that left or stayed", gone + result.stayedBytes(), MODEL);
    Check.equal("liveBytes", device.stats().liveBytes(), live - gone);
    Check.equal("the scope's liveBytes", scope.liveBytes(), MODEL);
    Check.balanced(device);
    scope.wake();
    Check.that(!scope.isAsleep() && !weights.isSpilled(), "the scope is awake");
    Check.equal("liveBytes after the wake", device.stats().liveBytes(), live);
    Check.holds("a buffer that has slept", weights, data);

    scope.sleep();
    weights.write(5, data.asSlice(5, MEDIUM).copyFrom(f.data(MEDIUM)));
    scope.sleep();
    Check.holds("a buffer that was written in its sleep", weights, data);
    scope.sleep();
  }

  private void leased(Fixture f) {
    Scope scope = f.own(Scope.open("model"));
    MemorySegment data = f.data(MODEL);
    Buffer weights = holding(scope, data);
    Lease lease = f.own(weights.lease());
    List<Object> place = Fixture.placeOf(lease, device);
    SleepResult result = scope.sleep();
    Check.equal("the bytes spilled", result.spilledBytes(), 0);
    Check.equal(
        "the bytes that slept or stayed", result.sleptBytes() + result.stayedBytes(), MODEL);
    Check.equal("whether a reason is given", !result.reasons().isEmpty(), result.stayedBytes() > 0);
    scope.enter().close();
    Check.that(!scope.isAsleep(), "entering wakes the scope");
    Check.equal("the place", Fixture.placeOf(f.own(weights.lease()), device), place);
    Check.holds("a leased buffer", weights, data);
  }

  private void turns(Fixture f) {
    f.limitToRoom(device, ROOM);
    List<Scope> scopes = List.of(f.own(Scope.open("a")), f.own(Scope.open("b")));
    List<MemorySegment> data = List.of(f.data(MODEL), f.data(MODEL));
    List<Buffer> weights =
        List.of(
            holding(scopes.get(0).allowSleeping(), data.get(0)),
            holding(scopes.get(1).allowSleeping(), data.get(1)));
    for (int turn = 0; turn < 4; turn++) {
      try (var _ = scopes.get(turn % 2).enter()) {
        Check.that(scopes.get(1 - turn % 2).isAsleep(), "the other scope is asleep");
        Check.holds("the weights", weights.get(turn % 2), data.get(turn % 2));
      }
    }
  }

  private void noRoom(Fixture f) {
    f.limitToRoom(device, ROOM);
    Scope scope = f.own(Scope.open("model").allowSleeping());
    MemorySegment data = f.data(MODEL);
    Buffer weights = holding(scope, data);
    Buffer intruder = f.allocate(device, MODEL);
    String message = Check.refuses("enter", OutOfPoolMemoryException.class, scope::enter);
    Check.that(message.contains("'model' cannot wake"), "this names the scope: " + message);
    Check.that(scope.isAsleep(), "the scope is still asleep");
    intruder.close();
    scope.wake();
    Check.holds("the weights", weights, data);
  }

  private void stays(Fixture f) {
    f.limitToRoom(device, ROOM);
    Scope scope = f.own(Scope.open("model").allowSleeping());
    MemorySegment data = f.data(MODEL);
    Buffer weights = holding(scope, data);
    SleepResult result = scope.sleep();
    Check.equal("the bytes that stayed", result.stayedBytes(), MODEL);
    Check.that(result.reasons().toString().contains("own pool"), "this says why: " + result);
    Check.refuses(
        "asking for the scope's room",
        OutOfPoolMemoryException.class,
        () -> f.allocate(device, MODEL));
    Check.holds("the weights", weights, data);
  }

  private void growing(Fixture f) {
    f.limitToRoom(device, ROOM);
    Scope scope = f.own(Scope.open("conversation"));
    Buffer cache = scope.reserve(device, 1024 * MIB).allowSpilling();
    MemorySegment data = f.data(MODEL + MEDIUM);
    cache.commit(0, MODEL);
    cache.write(0, data.asSlice(0, MODEL));
    List<Object> place = placeOf(cache);

    f.allocate(device, MODEL).close();
    Check.that(cache.isSpilled(), "it has spilled to make room");
    Check.equal("the scope's spilledBytes", scope.stats().spilledBytes(), MODEL);
    cache.commit(MODEL, MEDIUM);
    Check.that(!cache.isSpilled(), "a commit brings it back");
    cache.write(MODEL, data.asSlice(MODEL));
    Check.equal("the bytes evicted", scope.evict(), MODEL + MEDIUM);
    scope.prefetch().await();
    Check.equal("the bytes asleep", scope.sleep().sleptBytes(), MODEL + MEDIUM);
    scope.wake();

    long reserved = device.stats().reservedBytes();
    cache.decommit(0, 4 * MIB);
    Check.equal("reservedBytes", device.stats().reservedBytes(), reserved - 4 * MIB);
    Check.equal("the place", placeOf(cache), place);
    Check.holds("the rest", cache.slice(4 * MIB, data.byteSize() - 4 * MIB), data.asSlice(4 * MIB));
    scope.sleep();
  }

  private List<Object> placeOf(Buffer buffer) {
    try (Lease lease = buffer.lease()) {
      return Fixture.placeOf(lease, device);
    }
  }

  private Buffer holding(Scope scope, MemorySegment data) {
    Buffer buffer = scope.allocate(device, data.byteSize());
    buffer.write(0, data);
    return buffer;
  }
}
