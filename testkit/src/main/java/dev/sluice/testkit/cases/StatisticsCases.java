package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Fixture.KIB;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Holder;
import dev.sluice.Pool;
import dev.sluice.PoolStats;
import dev.sluice.Route;
import dev.sluice.Scope;
import dev.sluice.ScopeStats;
import dev.sluice.Staging;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Copy;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.util.List;
import java.util.Map;
import java.util.function.ToLongFunction;
import java.util.stream.LongStream;

/** The statistics agree with each other, and with what was done. */
record StatisticsCases(Device device) {
  private static final long SIZE = 100 * KIB + 7;

  void addTo(Suite suite) {
    suite.add("counts allocations and frees, in all and by size class", this::counts);
    suite.add("keeps its peaks until they are reset", this::peaks);
    suite.add("the holders add up to the live bytes", this::holders);
    suite.add("counts the bytes that each route has carried", this::traffic);
  }

  private void counts(Fixture f) {
    PoolStats before = Check.balanced(device);
    List<Buffer> buffers =
        LongStream.of(0, 1, 513, 1024, 1025, SIZE)
            .mapToObj(size -> f.allocate(device, size))
            .toList();
    f.own(buffers.getLast().retain());
    buffers.getLast().close();
    buffers.get(2).close();
    PoolStats after = Check.balanced(device);
    Check.equal("allocations", after.allocations(), before.allocations() + 5);
    Check.equal("frees", after.frees(), before.frees() + 1);
    Check.equal(
        "allocations of up to 1 KiB",
        ofOneKib(after, PoolStats.SizeClass::allocations),
        ofOneKib(before, PoolStats.SizeClass::allocations) + 2);
    Check.equal(
        "live blocks of up to 1 KiB",
        ofOneKib(after, PoolStats.SizeClass::live),
        ofOneKib(before, PoolStats.SizeClass::live) + 1);
  }

  private static long ofOneKib(PoolStats stats, ToLongFunction<PoolStats.SizeClass> count) {
    return stats.sizeClasses().stream().filter(it -> it.mostBytes() == KIB).mapToLong(count).sum();
  }

  private void peaks(Fixture f) {
    device.resetPeaks();
    long live = device.stats().liveBytes();
    f.allocate(device, SIZE);
    f.allocate(device, 2 * SIZE).close();
    Check.equal("peakLiveBytes", device.stats().peakLiveBytes(), live + 3 * SIZE);
    device.trim();
    device.resetPeaks();
    PoolStats stats = Check.balanced(device);
    Check.equal("peakLiveBytes after a reset", stats.peakLiveBytes(), live + SIZE);
    Check.equal(
        "peakReservedBytes after a reset", stats.peakReservedBytes(), stats.reservedBytes());
  }

  private void holders(Fixture f) {
    Scope model = f.own(Scope.open("conformance"));
    Scope layer = model.child("layer");
    layer.allocate(device, SIZE).tag("weights");
    layer.allocate(device, 100).tag("weights");
    model.allocate(device, 2 * SIZE).close();
    f.allocate(device, 1);
    List<Holder> holders = device.holders();
    Holder weights = new Holder("conformance/layer", "weights", SIZE + 100, 2);
    Check.that(holders.contains(weights), weights + " is among " + holders);
    Check.equal(
        "their bytes", holders.stream().mapToLong(Holder::bytes).sum(), device.stats().liveBytes());
    Check.equal(
        "the scope's counts",
        model.stats(),
        new ScopeStats(
            SIZE + 100, 3 * SIZE + 100, Long.MAX_VALUE, 0, 3, 1, Map.of(device.id(), SIZE + 100)));
  }

  private void traffic(Fixture f) {
    Buffer source = f.holding(device, f.data(SIZE));
    Buffer target = f.allocate(Pool.HOST.device(0), SIZE);
    for (Staging staging : List.of(Staging.AUTO, Staging.FORCE)) {
      Route.Kind kind =
          staging == Staging.FORCE ? Route.Kind.STAGED : source.routeTo(target).kind();
      for (Copy copy : Copy.values()) {
        long before = bytesToHost(kind);
        copy.run(source, target, staging);
        Check.equal(
            "the bytes of a %s, %s copy".formatted(copy, kind), bytesToHost(kind) - before, SIZE);
      }
    }
  }

  private long bytesToHost(Route.Kind kind) {
    return device.stats().routes().stream()
        .filter(it -> it.kind() == kind && it.target().equals(Pool.HOST.device(0).id()))
        .mapToLong(PoolStats.Traffic::bytes)
        .sum();
  }
}
