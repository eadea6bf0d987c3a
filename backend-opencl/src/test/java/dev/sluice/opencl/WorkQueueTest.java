package dev.sluice.opencl;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Fence;
import dev.sluice.Pool;
import dev.sluice.Transfer;
import dev.sluice.WorkQueue;
import dev.sluice.opencl.Interposer.Call;
import dev.sluice.opencl.Interposer.Seen;
import dev.sluice.testkit.ConformanceTests;
import dev.sluice.traces.Trace;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.jocl.CL;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.Timeout;

/** A framework's kernels on Sluice's queues. A wait for a closed gate ends in the timeout. */
@Timeout(value = 2, unit = TimeUnit.MINUTES, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
@SuppressWarnings("try") // A gate works by being open.
class WorkQueueTest {
  private final byte[] data = Contents.random(4096);
  private Device device;
  private CopyKernel kernel;

  @BeforeEach
  void open() {
    device = Pocl.newDevice();
    kernel = new CopyKernel(device);
  }

  @AfterEach
  void close() {
    if (kernel != null) {
      kernel.close();
      device.trim();
      assertThat(device.stats().reservedBytes()).isZero();
    }
  }

  @TestFactory
  Stream<DynamicTest> conforms() {
    return ConformanceTests.ofQueues(device, kernel);
  }

  @Test
  void anotherQueueAndADownloadWaitForAKernelThatIsHeldBack() {
    try (WorkQueue first = device.createQueue();
        WorkQueue second = device.createQueue();
        Buffer input = Contents.on(device, data);
        Buffer middle = device.allocateZeroed(data.length);
        Buffer output = device.allocateZeroed(data.length);
        Buffer host = Pool.HOST.device(0).allocateZeroed(data.length)) {
      try (Gate _ = new Gate(first)) {
        kernel.launch(first, input, middle);
        kernel.launch(second, middle, output);
        Transfer download = middle.copyToAsync(host);
        letOtherQueuesRun();
        assertThat(download.isDone()).isFalse();
      }
      assertThat(Contents.of(output)).isEqualTo(data);
      assertThat(Contents.of(host)).isEqualTo(data);
    }
  }

  @Test
  void aFenceCoversWorkThatNoLaunchDeclared() {
    try (WorkQueue queue = device.createQueue();
        WorkQueue other = device.createQueue()) {
      Fence fence;
      // A pending wait leaves an event of Sluice's own in the queue, ahead of the caller's work.
      try (Gate _ = new Gate(other)) {
        queue.waitFor(other.fence());
      }
      try (Gate _ = new Gate(queue)) {
        fence = queue.fence();
        letOtherQueuesRun();
        assertThat(fence.isDone()).isFalse();
      }
      fence.await();
    }
  }

  @Test
  void workThatTheDriverTerminatesFailsItsFenceAndItsReaders() {
    try (Interposer driver = Pocl.interpose();
        WorkQueue queue = device.createQueue();
        Buffer output = device.allocate(data.length);
        Buffer host = Pool.HOST.allocate(data.length)) {
      // PoCL 3.1 locks a terminated command's event after letting go of it, so none may be freed.
      driver.replace(Call.RELEASE_EVENT, (_, _) -> CL.CL_SUCCESS);
      Fence fence;
      try (Gate gate = new Gate(queue)) {
        queue.launch(List.of(), List.of(output)).close();
        fence = queue.fence();
        gate.failOnClose();
      }
      // PoCL reports every terminated command as -1, whatever the cause.
      assertThatThrownBy(fence::await)
          .isInstanceOf(DeviceException.class)
          .hasMessageContaining("failed with CL_");
      assertThatThrownBy(() -> output.copyTo(host))
          .isInstanceOf(DeviceException.class)
          .hasMessageContaining("failed with CL_");
    }
  }

  @Test
  void aFailedKernelFailsAChainOfTransfersWithTheDriversError() {
    try (WorkQueue queue = device.createQueue();
        Buffer input = Contents.on(device, data);
        Buffer output = device.allocate(data.length);
        Buffer copy = device.allocate(data.length);
        Buffer host = Pool.HOST.allocate(data.length)) {
      try (Interposer driver = Pocl.interpose()) {
        List<Transfer> dependents;
        try (Gate _ = new Gate(queue)) {
          kernel.launch(queue, input, output);
          dependents = List.of(output.copyToAsync(copy), copy.copyToAsync(host));
          driver.failCommands(CL.CL_OUT_OF_RESOURCES);
        }
        for (Transfer transfer : dependents) {
          assertThatThrownBy(transfer::await)
              .isInstanceOf(DeviceException.class)
              .hasMessageContaining("CL_OUT_OF_RESOURCES");
        }
      }
      input.copyTo(host);
      assertThat(Contents.of(host)).isEqualTo(data);
    }
  }

  @Test
  void laterTrainingStepsNeverWaitAndStopAskingTheDriverForMemory() throws IOException {
    Trace trace =
        Trace.read(Path.of(System.getProperty("project.root"), "traces", "resnet-train.csv.gz"));
    try (WorkQueue queue = device.createQueue();
        Buffer weights = Contents.on(device, Arrays.copyOf(data, 256))) {
      step(trace, queue, weights);
      queue.fence().await();

      try (Interposer driver = Pocl.interpose()) {
        List<Seen> finishes = driver.record(Call.FINISH);
        List<Seen> created = driver.record(Call.CREATE_BUFFER);
        List<Seen> waits = driver.record(Call.WAIT_FOR_EVENTS);
        step(trace, queue, weights);
        queue.fence().await();

        // The caches that the first step left can lay the second out a little differently.
        assertThat(created).hasSizeLessThanOrEqualTo(1);
        // A new chunk is written once, on a queue of its own, since some drivers fail only then.
        assertThat(waits)
            .filteredOn(wait -> wait.thread().equals(Thread.currentThread()))
            .hasSameSizeAs(created);
        created.clear();
        waits.clear();
        step(trace, queue, weights);
        queue.fence().await();

        assertThat(finishes).isEmpty();
        assertThat(created).isEmpty();
        assertThat(waits)
            .isNotEmpty()
            .noneMatch(wait -> wait.thread().equals(Thread.currentThread()));
      }
    }
  }

  /** Runs a whole step ahead of the device, at 1/64 of its size. */
  private void step(Trace trace, WorkQueue queue, Buffer weights) {
    long[] sizes = trace.sizes();
    Buffer[] live = new Buffer[sizes.length];
    try (Gate _ = new Gate(queue)) {
      for (int operation : trace.operations()) {
        if (operation < 0) {
          live[~operation].close();
          continue;
        }
        live[operation] = queue.allocate(1 + sizes[operation] / 64);
        // Only for large tensors: PoCL takes time in proportion to a queue's length for a marker.
        if (sizes[operation] >= 4 * MIB) {
          kernel.launch(queue, weights, live[operation]);
        }
      }
    }
  }

  /** Gives work that wrongly waits for nothing the time to run. */
  private void letOtherQueuesRun() {
    try (WorkQueue bystander = device.createQueue();
        Buffer from = device.allocate(256);
        Buffer to = device.allocate(256)) {
      for (int i = 0; i < 100; i++) {
        kernel.launch(bystander, from, to);
        bystander.fence().await();
      }
    }
  }
}
