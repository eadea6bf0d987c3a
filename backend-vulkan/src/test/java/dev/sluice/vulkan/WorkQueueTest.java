package dev.sluice.vulkan;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.lwjgl.vulkan.VK10.*;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Launch;
import dev.sluice.Pool;
import dev.sluice.Transfer;
import dev.sluice.WorkQueue;
import dev.sluice.testkit.ConformanceTests;
import dev.sluice.traces.Trace;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.extension.ExtendWith;

@Tag("discrete-mode")
@ExtendWith(Lavapipe.class)
class WorkQueueTest {
  private static final int SCALE = 256;
  private static final int BUFFERS_PER_LAUNCH = 64;

  @TestFactory
  Stream<DynamicTest> conforms() {
    Device device = Pool.VULKAN.device(0);
    CopyKernel kernel = new CopyKernel(device);
    return ConformanceTests.ofQueues(device, kernel).onClose(kernel::close);
  }

  @Test
  void aWarmTrainingStepNeverWaitsForTheDevice() throws IOException {
    Trace trace =
        Trace.read(Path.of(System.getProperty("project.root"), "traces", "resnet-train.csv.gz"));
    Device device = Lavapipe.open(Lavapipe.freshDriver());
    try (CopyKernel kernel = new CopyKernel(device);
        WorkQueue queue = device.createQueue();
        Buffer input = device.allocateZeroed(trace.peakLiveBytes() / SCALE)) {
      replay(trace, queue, kernel, input);
      queue.fence().await();

      Spy.reset();
      Thread caller = Thread.currentThread();
      AtomicInteger waits = new AtomicInteger();
      Spy.on(
          "vkWaitSemaphores",
          (_, real) -> {
            waits.addAndGet(Thread.currentThread().equals(caller) ? 1 : 0);
            return real.getAsLong();
          });
      int launches = replay(trace, queue, kernel, input);
      assertThat(waits).hasValue(0);
      assertThat(Spy.calls("vkDeviceWaitIdle") + Spy.calls("vkQueueWaitIdle")).isZero();
      assertThat(launches).isGreaterThan(100);
      assertThat(Spy.calls("vkQueueSubmit"))
          .as("a kernel and a fence each")
          .isEqualTo(2 * launches);
    }
    device.trim();
  }

  private static int replay(Trace trace, WorkQueue queue, CopyKernel kernel, Buffer input) {
    long[] sizes = trace.sizes();
    Buffer[] buffers = new Buffer[sizes.length];
    int launches = 0;
    for (int operation : trace.operations()) {
      if (operation < 0) {
        buffers[~operation].close();
        continue;
      }
      Buffer output = queue.allocate(Math.max(1, sizes[operation] / SCALE));
      buffers[operation] = output;
      if (operation % BUFFERS_PER_LAUNCH == 0) {
        launches++;
        try (Launch launch = queue.launch(List.of(input), List.of(output))) {
          kernel.copy(queue, launch.lease(input), launch.lease(output));
        }
      }
    }
    return launches;
  }

  @Test
  void aLostDeviceFailsWhatDependsOnItAndNothingElse() {
    Device doomed = Lavapipe.open(Lavapipe.freshDriver());
    try (WorkQueue queue = doomed.createQueue();
        Buffer first = doomed.allocateZeroed(4096);
        Buffer second = doomed.allocate(4096);
        Buffer result = Pool.HOST.allocate(4096)) {
      CompletableFuture<Integer> loss = new CompletableFuture<>();
      Spy.on("vkWaitSemaphores", (_, _) -> loss.join());
      Transfer copy = first.copyToAsync(second);
      Transfer download = second.copyToAsync(result);
      loss.complete(VK_ERROR_DEVICE_LOST);
      for (Runnable use : List.<Runnable>of(download::await, copy::await, queue::fence)) {
        assertThatThrownBy(use::run)
            .isInstanceOf(DeviceException.class)
            .hasMessageContaining("VK_ERROR_DEVICE_LOST");
      }
    }
    doomed.trim();
    assertThat(doomed.stats().reservedBytes()).isZero();

    Spy.reset();
    try (Buffer other = Pool.VULKAN.device(0).allocateZeroed(4)) {
      int[] word = {1};
      other.readArray(0, word);
      assertThat(word).containsExactly(0);
    }
  }

  @Test
  void closedQueuesLeaveNoSemaphoresBehind() {
    Device device = Lavapipe.open(Lavapipe.freshDriver());
    for (int i = 0; i < 5; i++) {
      try (WorkQueue queue = device.createQueue()) {
        queue.fence();
      }
    }
    assertThat(Spy.calls("vkCreateSemaphore")).isOne();
  }
}
