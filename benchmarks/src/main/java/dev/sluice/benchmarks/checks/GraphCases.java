package dev.sluice.benchmarks.checks;

import static dev.sluice.internal.Sizes.MIB;
import static jcuda.driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL;
import static jcuda.driver.JCudaDriver.cuGraphDestroy;
import static jcuda.driver.JCudaDriver.cuGraphExecDestroy;
import static jcuda.driver.JCudaDriver.cuGraphInstantiate;
import static jcuda.driver.JCudaDriver.cuGraphLaunch;
import static jcuda.driver.JCudaDriver.cuStreamBeginCapture;
import static jcuda.driver.JCudaDriver.cuStreamEndCapture;

import dev.sluice.Buffer;
import dev.sluice.Capture;
import dev.sluice.Device;
import dev.sluice.Launch;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.SleepResult;
import dev.sluice.WorkQueue;
import dev.sluice.benchmarks.kernels.CudaKernels;
import dev.sluice.internal.Settings;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.Supplier;
import jcuda.driver.CUgraph;
import jcuda.driver.CUgraphExec;
import jcuda.driver.CUstream;

/** CUDA graphs of real kernels, captured in the strictest mode. */
record GraphCases(Device device, Supplier<CudaKernels> kernels) {
  private static final long SIZE = 4 * MIB;
  private static final int REPLAYS = 4;

  void addTo(Suite suite) {
    suite.add("a captured graph replays in order with copies", this::replays);
    suite.add("a capture survives another thread's allocations, copies and trims", this::disturbed);
    suite.add("a graph from before a sleep replays after it", this::sleeps);
  }

  private void replays(Fixture f) {
    WorkQueue queue = f.own(device.createQueue());
    Buffer input = f.allocate(device, SIZE);
    Buffer output = f.allocate(device, SIZE);
    Buffer result = f.allocate(Pool.HOST.device(0), SIZE);
    Runnable replay = capture(f, queue, () -> step(queue, input, output));
    for (int round = 0; round < REPLAYS; round++) {
      MemorySegment data = f.data(SIZE);
      f.holding(Pool.HOST.device(0), data).copyToAsync(input);
      replay.run();
      // Neither of these may overtake the replay.
      output.copyToAsync(result);
      input.fill((byte) 0);
      Check.holds("the result of replay " + round, result, data);
    }
  }

  private void disturbed(Fixture f) {
    WorkQueue queue = f.own(device.createQueue());
    MemorySegment data = f.data(SIZE);
    Buffer input = f.holding(device, data);
    Buffer output = f.allocate(device, SIZE);
    Runnable chores =
        () -> {
          try (Buffer other = device.allocate(16 * SIZE)) {
            Buffer part = f.slice(other, SIZE, SIZE);
            Buffer host = f.holding(Pool.HOST.device(0), data);
            host.copyTo(part);
            host.copyTo(part); // The second use registers its pages.
            Check.holds("a copy during a capture", part, data);
            List.of(part, host).forEach(Buffer::close);
          }
          List.of(device, Pool.HOST.device(0)).forEach(Device::trim);
        };
    Runnable step =
        () -> {
          step(queue, input, output);
          try {
            Fixture.runElsewhere(chores);
          } catch (InterruptedException e) {
            throw new AssertionError(e);
          }
        };
    capture(f, queue, step).run();
    Check.holds("the graph's result", output, data);
  }

  private void sleeps(Fixture f) {
    WorkQueue queue = f.own(device.createQueue());
    Scope model = f.own(Scope.open("model").allowSleeping());
    MemorySegment data = f.data(SIZE);
    Buffer weights = model.allocate(device, SIZE);
    Buffer output = model.allocate(device, SIZE);
    weights.write(0, data);
    Runnable replay = capture(f, queue, () -> step(queue, weights, output));
    // A graph holds addresses, so only a range can give up the memory under them.
    boolean keepsAddresses =
        device.canReserve() && Settings.word("sluice.cuda.allocator", "range").equals("range");
    for (int round = 0; round < 2; round++) {
      output.fill((byte) 0);
      SleepResult result = model.sleep();
      Check.equal(
          "the bytes that " + (keepsAddresses ? "slept" : "stayed") + " in " + result,
          keepsAddresses ? result.sleptBytes() : result.stayedBytes(),
          2 * SIZE);
      device.allocateZeroed(4 * SIZE).close(); // Spoils the pages that were given back.
      replay.run();
      Check.holds("the result after sleep " + round, output, data);
    }
  }

  /** Passes the input through a temporary of the capture's region. */
  private void step(WorkQueue queue, Buffer input, Buffer output) {
    try (Buffer middle = queue.allocate(SIZE)) {
      launch(queue, input, middle);
      launch(queue, middle, output);
    }
  }

  private void launch(WorkQueue queue, Buffer from, Buffer to) {
    try (Launch launch = queue.launch(List.of(from), List.of(to))) {
      kernels.get().copy(queue, launch.lease(from), launch.lease(to));
    }
  }

  /** Captures a step, and returns what replays it. */
  private Runnable capture(Fixture f, WorkQueue queue, Runnable step) {
    CudaKernels cuda = kernels.get();
    CUstream stream = queue.handle(CUstream.class);
    CUgraph graph = new CUgraph();
    CUgraphExec executable = new CUgraphExec();
    Capture capture = f.own(queue.beginCapture(SIZE));
    cuda.call(() -> cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    // The end of a spoilt capture fails too, and must not hide what spoilt it.
    try (Ending _ = () -> cuda.call(() -> cuStreamEndCapture(stream, graph))) {
      step.run();
    }
    capture.end();
    f.onClose(() -> cuda.call(() -> cuGraphDestroy(graph)));
    cuda.call(() -> cuGraphInstantiate(executable, graph, 0));
    f.onClose(() -> cuda.call(() -> cuGraphExecDestroy(executable)));
    return () -> {
      try (Launch _ = capture.replay()) {
        cuda.call(() -> cuGraphLaunch(executable, stream));
      }
    };
  }

  private interface Ending extends AutoCloseable {
    @Override
    void close();
  }
}
