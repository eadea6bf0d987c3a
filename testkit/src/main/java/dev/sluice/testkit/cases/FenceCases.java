package dev.sluice.testkit.cases;

import static dev.sluice.testkit.cases.Lane.SIZE;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Fence;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.function.Consumer;

/** Kernels that declare nothing, and so are ordered by explicit fences alone. */
record FenceCases(Device device, CopyKernel kernel) {
  void addTo(Suite suite) {
    suite.add("a fence can be awaited", f -> covers(f, Fence::await));
    suite.add(
        "a fence can be polled",
        f -> covers(f, fence -> Check.eventually(fence::isDone, "a fence passes by itself")));
    suite.add("a fence can be awaited with a timeout", f -> covers(f, FenceCases::awaitInSteps));
    suite.add("a fence becomes a future", f -> covers(f, FenceCases::awaitFuture));
    suite.add("closing a queue waits for its work", this::close);
    suite.add("waitFor and copyAfter order copies and two queues", this::explicitOrder);
  }

  private void covers(Fixture f, Consumer<Fence> wait) {
    Lane lane = Lane.open(f, device, kernel);
    MemorySegment data = f.data(SIZE);
    Buffer target = f.allocate(device, SIZE);
    lane.submit(f.own(f.holding(device, data).lease()), f.own(target.lease()));
    Fence fence = lane.queue().fence();
    wait.accept(fence);
    Check.that(fence.isDone(), "the fence is done");
    Check.holds("the kernel's target", target, data);

    MemorySegment memory = f.zeros(SIZE);
    wait.accept(target.copyToAsync(f.wrap(memory, () -> {})));
    Check.holds("the memory that a transfer wrote", memory, data);
  }

  private static void awaitInSteps(Fence fence) {
    Check.eventually(() -> fence.await(Duration.ofNanos(1000)), "a wait returns true in the end");
    for (Duration timeout :
        List.of(Duration.ZERO, Duration.ofDays(-1), ChronoUnit.FOREVER.getDuration())) {
      Check.that(fence.await(timeout), "a fence that is done needs no " + timeout);
    }
  }

  private static void awaitFuture(Fence fence) {
    fence.toFuture().cancel(true);
    fence.toFuture().join();
  }

  private void close(Fixture f) {
    Lane lane = Lane.open(f, device, kernel);
    MemorySegment data = f.data(SIZE);
    Buffer target = f.allocate(device, SIZE);
    lane.submit(f.own(f.holding(device, data).lease()), f.own(target.lease()));
    lane.queue().close();
    Check.holds("the kernel's target", target, data);
  }

  private void explicitOrder(Fixture f) {
    Device host = Pool.HOST.device(0);
    Lane first = Lane.open(f, device, kernel);
    Lane second = Lane.open(f, device, kernel);
    List<Buffer> stages =
        List.of(f.allocate(device, SIZE), f.allocate(device, SIZE), f.allocate(device, SIZE));
    List<Lease> leases = stages.stream().map(stage -> f.own(stage.lease())).toList();
    Buffer result = f.allocate(host, SIZE);
    for (int round = 0; round < 3; round++) {
      MemorySegment data = f.data(SIZE);
      first.queue().waitFor(f.holding(host, data).copyToAsync(stages.getFirst()));
      first.submit(leases.get(0), leases.get(1));
      second.queue().waitFor(first.queue().fence());
      second.submit(leases.get(1), leases.get(2));
      stages.getLast().copyAfter(List.of(second.queue().fence()), result);
      Check.holds("the result of round " + round, result, data);
    }
  }
}
