package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Check.refuses;
import static dev.sluice.testkit.fixture.Fixture.KIB;

import dev.sluice.Buffer;
import dev.sluice.Capture;
import dev.sluice.Device;
import dev.sluice.Launch;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.WorkQueue;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.stream.Stream;

/** Sluice's side of a captured graph. A replay here submits the kernels again, on held leases. */
record CaptureCases(Device device, CopyKernel kernel) {
  private static final long SIZE = 128 * KIB;

  void addTo(Suite suite) {
    suite.add("replays are ordered like launches, and take no memory", this::replays);
    suite.add("a capture allocates from its region, and reuses it at once", this::region);
    suite.add("a capture keeps what its launches declared", this::keeps);
    suite.add("refuses the misuse of a capture", this::misuse);
  }

  private void replays(Fixture f) {
    Lane lane = Lane.open(f, device, kernel);
    Buffer input = f.allocate(device, SIZE);
    Buffer output = f.allocate(device, SIZE);
    Capture capture = f.own(lane.queue().beginCapture(SIZE));
    Buffer scratch = f.own(lane.queue().allocate(SIZE));
    lane.queue().launch(List.of(input), List.of(scratch)).close();
    lane.queue().launch(List.of(scratch), List.of(output)).close();
    capture.end();
    List<Lease> leases = Stream.of(input, scratch, output).map(it -> f.own(it.lease())).toList();

    Device host = Pool.HOST.device(0);
    List<MemorySegment> data = Stream.generate(() -> f.data(SIZE)).limit(3).toList();
    List<Buffer> batches = data.stream().map(each -> f.holding(host, each)).toList();
    List<Buffer> results = data.stream().map(_ -> f.allocate(host, SIZE)).toList();
    long calls = device.stats().driverAllocations();
    for (int step = 0; step < data.size(); step++) {
      batches.get(step).copyToAsync(input);
      try (Launch _ = capture.replay()) {
        lane.submit(leases.get(0), leases.get(1));
        lane.submit(leases.get(1), leases.get(2));
      }
      output.copyToAsync(results.get(step));
    }
    for (int step = 0; step < data.size(); step++) {
      Check.holds("the result of replay " + step, results.get(step), data.get(step));
    }
    Check.equal("driverAllocations", device.stats().driverAllocations(), calls);
  }

  private void region(Fixture f) {
    WorkQueue queue = f.own(device.createQueue());
    Capture capture = f.own(queue.beginCapture(3 * SIZE));
    long live = device.stats().liveBytes();
    f.own(queue.allocate(SIZE));
    for (int step = 0; step < 10; step++) {
      try (Buffer scratch = queue.allocate(SIZE)) {
        queue.launch(List.of(), List.of(scratch)).close();
      }
    }
    Check.equal("peakBytes", capture.peakBytes(), 2 * SIZE);
    Check.equal("liveBytes", Check.balanced(device).liveBytes(), live);
    Check.that(queue.tryAllocate(3 * SIZE).map(f::own).isEmpty(), "tryAllocate finds no room");
    String message =
        refuses("too much", OutOfPoolMemoryException.class, () -> f.own(queue.allocate(3 * SIZE)));
    Check.that(message.contains("beginCapture"), "this names the cure: " + message);
    capture.end();
    f.own(queue.tryAllocate(3 * SIZE).orElseThrow());
    Check.equal("liveBytes after the end", device.stats().liveBytes(), live + 3 * SIZE);
  }

  private void keeps(Fixture f) {
    WorkQueue queue = f.own(device.createQueue());
    long live = device.stats().liveBytes();
    Buffer declared = f.allocate(device, SIZE);
    f.allocate(device, 32 * SIZE).close();
    Capture capture = f.own(queue.beginCapture(SIZE));
    queue.launch(List.of(declared), List.of()).close();
    declared.close();
    long releases = device.stats().driverReleases();
    device.trim();
    Check.equal("driverReleases during a capture", device.stats().driverReleases(), releases);
    capture.end();
    Check.equal("liveBytes after the end", device.stats().liveBytes(), live + 2 * SIZE);
    capture.replay().close();
    capture.close();
    Check.equal("liveBytes after close", Check.balanced(device).liveBytes(), live);
  }

  private void misuse(Fixture f) {
    WorkQueue queue = f.own(device.createQueue());
    refuses("a negative size", IllegalArgumentException.class, () -> f.own(queue.beginCapture(-1)));
    try (Launch _ = queue.launch(List.of(), List.of())) {
      refuses(
          "a capture under a launch",
          IllegalStateException.class,
          () -> f.own(queue.beginCapture(SIZE)));
    }
    Capture capture = f.own(queue.beginCapture(SIZE));
    List<Runnable> uses =
        List.of(
            queue::fence,
            queue::close,
            () -> f.own(queue.beginCapture(SIZE)),
            () -> f.own(capture.replay()));
    uses.forEach(use -> refuses("this use during a capture", IllegalStateException.class, use));
    try (Launch _ = queue.launch(List.of(), List.of())) {
      refuses("ending under a launch", IllegalStateException.class, capture::end);
    }
    capture.close();
    capture.close();
    refuses("a replay after close", IllegalStateException.class, () -> f.own(capture.replay()));
    queue.fence().await();
  }
}
