package dev.sluice.testkit.cases;

import static dev.sluice.testkit.cases.Lane.SIZE;
import static dev.sluice.testkit.fixture.Check.refuses;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Fence;
import dev.sluice.Launch;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.WorkQueue;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongFunction;

/** Kernels whose buffers are declared, and memory that is reused in queue order. */
record LaunchCases(Device device, CopyKernel kernel) {
  private static final int ROUNDS = 3;

  void addTo(Suite suite) {
    suite.add("upload, kernel and download need no wait", this::pipeline);
    suite.add("launches are ordered under leases held throughout", this::heldLeases);
    suite.add("launches on two queues wait for each other", this::twoQueues);
    if (device.usesDriverPool()) {
      suite.add("the driver's pool gets a block back only after its launches", this::lateReuse);
    } else {
      suite.add("a queue reuses at once what was closed after its launches", this::reuse);
    }
    suite.add("the next owner of a block waits for the last one's kernels", this::nextOwner);
    suite.add("free keeps a block until undeclared work has ended", this::free);
    suite.add("compact keeps what unfinished kernels write", this::compact);
    suite.add("refuses the misuse of a launch", this::launchMisuse);
    suite.add("refuses the misuse of a queue", this::queueMisuse);
  }

  private void pipeline(Fixture f) {
    Lane lane = Lane.open(f, device, kernel);
    Buffer input = f.allocate(device, SIZE);
    Buffer output = f.allocate(device, SIZE);
    steps(f, input, output, () -> lane.launch(input, output));
  }

  private void heldLeases(Fixture f) {
    Lane lane = Lane.open(f, device, kernel);
    Buffer input = f.allocate(device, SIZE);
    Buffer output = f.allocate(device, SIZE);
    Lease from = f.own(input.leaseForReading());
    Lease to = f.own(output.lease());
    steps(
        f,
        input,
        output,
        () -> {
          try (Launch _ = lane.queue().launch(List.of(input), List.of(output))) {
            lane.submit(from, to);
          }
        });
  }

  private void twoQueues(Fixture f) {
    Lane first = Lane.open(f, device, kernel);
    Lane second = Lane.open(f, device, kernel);
    Buffer input = f.allocate(device, SIZE);
    Buffer middle = f.allocate(device, SIZE);
    Buffer output = f.allocate(device, SIZE);
    steps(
        f,
        input,
        output,
        () -> {
          first.launch(input, middle);
          second.launch(middle, output);
        });
  }

  /** Queues several steps on the same buffers, and only then looks at their results. */
  private static void steps(Fixture f, Buffer input, Buffer output, Runnable compute) {
    Device host = Pool.HOST.device(0);
    List<MemorySegment> data = List.of(f.data(SIZE), f.data(SIZE), f.data(SIZE));
    List<Buffer> batches = data.stream().map(each -> f.holding(host, each)).toList();
    List<Buffer> results = data.stream().map(_ -> f.allocate(host, SIZE)).toList();
    for (int step = 0; step < data.size(); step++) {
      batches.get(step).copyToAsync(input);
      compute.run();
      output.copyToAsync(results.get(step));
    }
    for (int step = 0; step < data.size(); step++) {
      Check.holds("the result of step " + step, results.get(step), data.get(step));
    }
  }

  private void reuse(Fixture f) {
    Lane lane = Lane.open(f, device, kernel);
    int steps = 32;
    long bytes = SIZE / 2;
    MemorySegment data = f.data(bytes);
    Buffer current = f.holding(device, data);
    device.trim();
    long reserved = device.stats().reservedBytes();
    for (int step = 0; step < steps; step++) {
      Buffer next = f.own(lane.queue().allocate(bytes));
      lane.launch(current, next);
      current.close();
      current = next;
    }
    Check.atMost(
        "the growth of reservedBytes",
        device.stats().reservedBytes() - reserved,
        steps * bytes / 4);
    Check.holds("the last buffer", current, data);
  }

  private void lateReuse(Fixture f) {
    Lane lane = Lane.open(f, device, kernel);
    MemorySegment data = f.data(SIZE);
    Buffer current = f.holding(device, data);
    Map<List<Object>, Fence> lastReads = new HashMap<>();
    for (int step = 0; step < 16; step++) {
      Buffer next = f.own(lane.queue().allocate(SIZE));
      try (Launch launch = lane.queue().launch(List.of(current), List.of(next))) {
        Lease from = launch.lease(current);
        Lease to = launch.lease(next);
        Fence lastRead = lastReads.get(Fixture.placeOf(to, device));
        Check.that(lastRead == null || lastRead.isDone(), "no kernel reads a block that is reused");
        lane.submit(from, to);
        lastReads.put(Fixture.placeOf(from, device), lane.queue().fence());
      }
      current.close();
      current = next;
    }
    Check.holds("the last buffer", current, data);
    device.trim();
    Check.equal("pendingBytes after the launches", Check.balanced(device).pendingBytes(), 0);
  }

  private void nextOwner(Fixture f) {
    Lane lane = Lane.open(f, device, kernel);
    Lane other = Lane.open(f, device, kernel);
    Buffer junk = f.holding(device, f.data(SIZE));
    List<LongFunction<Buffer>> allocators =
        List.of(lane.queue()::allocate, other.queue()::allocate, device::allocate);
    for (LongFunction<Buffer> allocator : allocators) {
      for (boolean byKernel : new boolean[] {true, false}) {
        MemorySegment data = f.data(SIZE);
        Buffer source = f.holding(device, data);
        Buffer result = f.allocate(device, SIZE);
        try (Buffer scratch = lane.queue().allocate(SIZE)) {
          lane.launch(source, scratch);
          lane.launch(scratch, result);
        }
        try (Buffer next = allocator.apply(SIZE)) {
          if (byKernel) {
            other.launch(junk, next);
          } else {
            next.fill((byte) 1);
          }
          Check.holds("what the last owner's kernel read", result, data);
        }
        List.of(source, result).forEach(Buffer::close);
      }
    }
  }

  private void free(Fixture f) {
    Lane lane = Lane.open(f, device, kernel);
    Buffer result = f.allocate(device, SIZE);
    Lease to = f.own(result.lease());
    for (int round = 0; round < ROUNDS; round++) {
      MemorySegment data = f.data(SIZE);
      Buffer source = f.holding(device, data);
      try (Lease from = source.leaseForReading()) {
        lane.submit(from, to);
        lane.queue().free(source);
      }
      refuses("a freed buffer", IllegalStateException.class, () -> source.fill((byte) 0));
      f.allocate(device, SIZE).fill((byte) 1);
      lane.queue().fence().await();
      Check.holds("what the kernel read", result, data);
    }
  }

  private void compact(Fixture f) {
    Lane lane = Lane.open(f, device, kernel);
    MemorySegment data = f.data(SIZE);
    Buffer hole = f.allocate(device, 3 * SIZE);
    Buffer source = f.holding(device, data);
    Buffer target = f.allocate(device, SIZE);
    hole.close();
    lane.launch(source, target);
    device.compact();
    Check.holds("the kernel's target", target, data);
  }

  private void launchMisuse(Fixture f) {
    WorkQueue queue = f.own(device.createQueue());
    Buffer declared = f.allocate(device, 256);
    Buffer other = f.allocate(device, 256);
    Launch launch = f.own(queue.launch(List.of(declared), List.of(declared)));
    refuses("an undeclared buffer", IllegalArgumentException.class, () -> launch.lease(other));
    refuses("closing the queue under a launch", IllegalStateException.class, queue::close);
    Lease lease = launch.lease(declared);
    launch.close();
    launch.close();
    refuses("a closed launch", IllegalStateException.class, () -> launch.lease(declared));
    refuses("its lease", IllegalStateException.class, () -> lease.handle(Object.class));

    other.close();
    refuses(
        "declaring a closed buffer",
        IllegalStateException.class,
        () -> f.own(queue.launch(List.of(other), List.of(declared))));
    Buffer readOnly = f.wrap(f.zeros(256).asReadOnly(), () -> {});
    refuses(
        "declaring a write to read-only memory",
        IllegalArgumentException.class,
        () -> f.own(queue.launch(List.of(), List.of(declared, readOnly))));
  }

  private void queueMisuse(Fixture f) {
    WorkQueue queue = f.own(device.createQueue());
    Buffer buffer = f.allocate(device, 256);
    Check.equal("the queue's device", queue.device(), device);
    refuses("a negative size", IllegalArgumentException.class, () -> f.own(queue.allocate(-1)));
    refuses("a foreign type", IllegalArgumentException.class, () -> queue.handle(Void.class));
    refuses(
        "adopting what is no queue",
        IllegalArgumentException.class,
        () -> f.own(device.adoptQueue("a queue")));
    queue.close();
    queue.close();
    List<Runnable> uses =
        List.of(
            queue::fence,
            () -> queue.handle(Object.class),
            () -> f.own(queue.allocate(1)),
            () -> queue.free(buffer),
            () -> queue.waitFor(buffer.prefetch()),
            () -> f.own(queue.launch(List.of(buffer), List.of())));
    uses.forEach(use -> refuses("a use of a closed queue", IllegalStateException.class, use));
    buffer.fill((byte) 0);
    Check.holds("a buffer that a closed queue refused", buffer, f.zeros(256));
  }
}
