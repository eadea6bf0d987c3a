package dev.sluice.vulkan;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.lwjgl.vulkan.VK10.*;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Region;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceFence;
import dev.sluice.spi.QueueDriver;
import java.lang.foreign.MemorySegment;
import java.lang.reflect.Field;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.ReentrantLock;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.lwjgl.vulkan.VkMemoryBarrier;
import org.lwjgl.vulkan.VkSubmitInfo;
import org.lwjgl.vulkan.VkTimelineSemaphoreSubmitInfo;

@Tag("any-mode")
@ExtendWith(Lavapipe.class)
class QueueTest {
  private static final int BYTES = 16384;

  private QueueDriver driver;
  private CommandQueue queue;
  private Chunk own;
  private Chunk pinned;

  @BeforeEach
  void allocate() {
    driver = Lavapipe.driver(0);
    queue = driver.createQueue();
    own = driver.allocate(BYTES);
    pinned = driver.allocatePinned(BYTES);
    Spy.reset();
  }

  @AfterEach
  void release() {
    own.release();
    pinned.release();
  }

  @Test
  void eachCommandSeesThoseBeforeIt() {
    Random random = new Random(1);
    byte[] model = new byte[BYTES];
    random.nextBytes(model);
    pinned.segment().copyFrom(MemorySegment.ofArray(model));
    queue.copy(pinned, 0, own, 0, BYTES);
    int half = BYTES / 2;
    for (int step = 0; step < 300; step++) {
      int bytes = 1 + random.nextInt(1000);
      int side = random.nextInt(2) * half;
      int from = side + random.nextInt(half - bytes);
      int to = half - side + random.nextInt(half - bytes);
      queue.copy(own, from, own, to, bytes);
      System.arraycopy(model, from, model, to, bytes);
      if (step % 3 == 0) {
        byte value = (byte) random.nextInt();
        queue.fill(own, from & ~3, 4, value);
        Arrays.fill(model, from & ~3, (from & ~3) + 4, value);
      }
      if (step % 17 == 0) {
        queue.fence();
      }
    }
    assertThat(download(queue)).isEqualTo(model);
  }

  /** Neither lavapipe nor the validation layer would notice if these were missing. */
  @Test
  void barriersFollowUsersWorkAndReachTheCpu() {
    record Barrier(int fromStages, int fromAccess, int toStages, int toAccess) {}
    List<Barrier> barriers = new ArrayList<>();
    Spy.on(
        "vkCmdPipelineBarrier",
        (args, real) -> {
          var memory = VkMemoryBarrier.create(args[5]);
          barriers.add(
              new Barrier(
                  (int) args[1], memory.srcAccessMask(), (int) args[2], memory.dstAccessMask()));
          return real.getAsLong();
        });
    download(queue);
    assertThat(barriers.getFirst().fromStages()).isEqualTo(VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
    assertThat(barriers.getFirst().fromAccess() & VK_ACCESS_MEMORY_WRITE_BIT).isNotZero();
    assertThat(barriers.getLast().toStages() & VK_PIPELINE_STAGE_HOST_BIT).isNotZero();
    assertThat(barriers.getLast().toAccess() & VK_ACCESS_HOST_READ_BIT).isNotZero();
  }

  @Test
  void aQueueWaitsOnTheDeviceForTheLatestFenceOfAnother() {
    CommandQueue other = driver.createQueue();
    DeviceFence first = fill(other, 1);
    DeviceFence second = fill(other, 2);
    List<Long> awaited = new ArrayList<>();
    Spy.on(
        "vkQueueSubmit",
        (args, real) -> {
          var info = VkSubmitInfo.create(args[2]);
          var values = VkTimelineSemaphoreSubmitInfo.create(info.pNext());
          for (int i = 0; i < info.waitSemaphoreCount(); i++) {
            awaited.add(values.pWaitSemaphoreValues().get(i));
          }
          return real.getAsLong();
        });
    queue.waitFor(second);
    queue.waitFor(first);
    queue.fence();
    assertThat(Spy.calls("vkWaitSemaphores")).isZero();
    assertThat(download(queue)).containsOnly(2);
    assertThat(awaited).containsExactly(((Timeline.Point) second).value());
    second.await();
  }

  @Test
  void aFenceAfterNothingSubmitsNothing() {
    queue.fence().await();
    fill(queue, 1);
    queue.fence().await();
    assertThat(Spy.calls("vkQueueSubmit")).isOne();
    assertThat(Spy.calls("vkWaitSemaphores")).isPositive();
  }

  @Test
  void aWarmSubmitAllocatesNothingInTheDriver() {
    for (int round = 0; round < 20; round++) {
      if (round == 1) {
        Spy.reset();
      }
      List.of(fill(queue, 1), fill(queue, 2), fill(queue, 3)).forEach(DeviceFence::await);
    }
    assertThat(Spy.calls("vkQueueSubmit")).isEqualTo(57);
    assertThat(
            List.of(
                "vkAllocateCommandBuffers",
                "vkCreateCommandPool",
                "vkCreateSemaphore",
                "vkCreateFence",
                "vkAllocateMemory"))
        .allMatch(function -> Spy.calls(function) == 0);
  }

  @Test
  void thousandsMayBeInFlightAndLeaveFewCommandBuffersBehind() {
    int count = 2048;
    byte[] expected = new byte[BYTES];
    queue.fill(own, 0, BYTES, (byte) 0);
    List<DeviceFence> fences = new ArrayList<>();
    for (int i = 0; i < count; i++) {
      queue.fill(own, 4L * i, 4, (byte) i);
      Arrays.fill(expected, 4 * i, 4 * i + 4, (byte) i);
      fences.add(queue.fence());
    }
    assertThat(Spy.calls("vkWaitSemaphores")).isZero();
    fences.reversed().forEach(DeviceFence::await);
    assertThat(download(queue)).isEqualTo(expected);
    assertThat(Spy.calls("vkAllocateCommandBuffers") - Spy.calls("vkFreeCommandBuffers"))
        .isEqualTo(CommandBuffers.MAX_IDLE);
  }

  @Test
  void queuesOnManyThreadsSubmitUnderTheUsersLock() throws Exception {
    var lock = (ReentrantLock) ((ComputeQueue) driver.handles().getLast()).lock();
    Spy.on(
        "vkQueueSubmit",
        (_, real) -> {
          assertThat(lock.isHeldByCurrentThread()).isTrue();
          return real.getAsLong();
        });
    List<Future<?>> done = new ArrayList<>();
    try (var threads = Executors.newVirtualThreadPerTaskExecutor()) {
      for (int t = 0; t < 8; t++) {
        long offset = 256L * t;
        done.add(threads.submit(() -> fillAndCheckRepeatedly(driver.createQueue(), offset)));
      }
    }
    for (Future<?> thread : done) {
      thread.get();
    }
  }

  private void fillAndCheckRepeatedly(CommandQueue mine, long offset) {
    for (byte value = 0; value < 30; value++) {
      mine.fill(own, offset, 256, value);
      mine.copy(own, offset, pinned, offset, 256);
      mine.fence().await();
      assertThat(pinned.segment().asSlice(offset, 256).toArray(JAVA_BYTE)).containsOnly(value);
    }
  }

  /** More threads wait than there can be carriers, and the work ends only once all have started. */
  @Test
  void waitingVirtualThreadsLeaveTheirCarriersAndKeepTheirInterrupts() throws Exception {
    int count = 300;
    DeviceFence fence = fill(queue, 1);
    CountDownLatch started = new CountDownLatch(count);
    AtomicBoolean ended = new AtomicBoolean();
    Spy.on("vkWaitSemaphores", (_, real) -> ended.get() ? real.getAsLong() : VK_TIMEOUT);
    List<Future<Boolean>> waiters = new ArrayList<>();
    try (var threads = Executors.newVirtualThreadPerTaskExecutor()) {
      for (int i = 0; i < count; i++) {
        waiters.add(
            threads.submit(
                () -> {
                  Thread.currentThread().interrupt();
                  started.countDown();
                  fence.await();
                  return ended.get() && Thread.interrupted();
                }));
      }
      started.await();
      ended.set(true);
    }
    assertThat(waiters).allMatch(Future::resultNow);
  }

  /** A thread whose status is set does not park. */
  @Test
  void anInterruptedVirtualThreadPollsWithItsStatusClear() throws Exception {
    DeviceFence fence = fill(queue, 1);
    List<Boolean> statuses = new ArrayList<>();
    Spy.on(
        "vkWaitSemaphores",
        (_, real) -> {
          statuses.add(Thread.currentThread().isInterrupted());
          Thread.currentThread().interrupt();
          return statuses.size() < 3 ? VK_TIMEOUT : real.getAsLong();
        });
    Thread.startVirtualThread(fence::await).join();
    assertThat(statuses).hasSizeGreaterThanOrEqualTo(3).containsOnly(false);
  }

  @Test
  void aFullJavaHeapJustAfterASubmissionFreesNoCommandsThatRun() throws Exception {
    LogicalDevice device = ((VulkanChunk) own).device();
    Lane lane = new Lane(device, device.queues.copies());
    Field submitted = CommandBuffers.class.getDeclaredField("submitted");
    submitted.setAccessible(true);
    submitted.set(lane.buffers(), new DequeThatCannotGrow());
    Batches batches = new Batches(device, lane);
    batches.open();
    Spy.on("vkFreeCommandBuffers", (_, _) -> 0);

    assertThatThrownBy(batches::submit).isInstanceOf(OutOfMemoryError.class);
    batches.drain(false);

    assertThat(Spy.calls("vkWaitSemaphores")).isPositive();
    assertThat(Spy.calls("vkFreeCommandBuffers")).isZero();
    lane.close();
    batches.close();
  }

  private static final class DequeThatCannotGrow extends ArrayDeque<Object> {
    private static final long serialVersionUID = 1;

    @Override
    public void addLast(Object element) {
      throw new OutOfMemoryError();
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "vkAllocateCommandBuffers",
        "vkBeginCommandBuffer",
        "vkEndCommandBuffer",
        "vkQueueSubmit"
      })
  void afterAFailureADrainDropsWhatWasNotSentAndTheQueueWorksOn(String step) {
    fill(queue, 1);
    Spy.fail(step, VK_ERROR_OUT_OF_HOST_MEMORY);
    assertThatThrownBy(() -> fill(queue, 2))
        .isInstanceOf(OutOfPoolMemoryException.class)
        .hasMessage(step + " failed with VK_ERROR_OUT_OF_HOST_MEMORY");
    queue.drain();
    assertThat(Spy.calls("vkWaitSemaphores")).isPositive();
    Spy.reset();
    assertThat(download(queue)).containsOnly(1);
  }

  @ParameterizedTest
  @ValueSource(strings = {"vkQueueSubmit", "vkWaitSemaphores"})
  void aLostDeviceFailsEveryQueueEvenIfTheDriverNeverSignals(String noticedIn) {
    QueueDriver doomed = Lavapipe.freshDriver();
    Chunk chunk = doomed.allocate(BYTES);
    CommandQueue first = doomed.createQueue();
    CommandQueue second = doomed.createQueue();
    first.fill(chunk, 0, 4, (byte) 1);
    DeviceFence earlier = first.fence();

    Spy.fail(noticedIn, VK_ERROR_DEVICE_LOST);
    second.fill(chunk, 4, 4, (byte) 1);
    assertThatThrownBy(() -> second.fence().await())
        .isInstanceOf(DeviceException.class)
        .hasMessage(noticedIn + " failed with VK_ERROR_DEVICE_LOST");

    for (int answer : new int[] {VK_TIMEOUT, VK_SUCCESS}) {
      Spy.fail("vkWaitSemaphores", answer);
      assertThatThrownBy(earlier::await).hasMessageContaining("VK_ERROR_DEVICE_LOST");
    }
    assertThatThrownBy(first::fence).hasMessageContaining("VK_ERROR_DEVICE_LOST");
    first.drain();
    second.drain();
    chunk.release();

    Spy.reset();
    fill(queue, 7);
    assertThat(download(queue)).containsOnly(7);
  }

  @Test
  void aMissingBarrierWouldFailATest() {
    Spy.on("vkCmdPipelineBarrier", (_, _) -> 0);
    queue.fill(own, 0, BYTES, (byte) 1);
    download(queue);
    assertThatThrownBy(Lavapipe::assertNoComplaints)
        .isInstanceOf(AssertionError.class)
        .hasMessageContainingAll("SEVERE", "READ_AFTER_WRITE");
  }

  @ParameterizedTest
  @ValueSource(ints = {1000, VulkanQueue.MAX_ROWS_PER_COMMAND, 2500})
  void manyRowsShareFewCommandsWithNoBarrierBetween(int rows) {
    byte[] data = new byte[BYTES];
    new Random(rows).nextBytes(data);
    pinned.segment().copyFrom(MemorySegment.ofArray(data));
    fill(queue, 0);
    Spy.reset();
    queue.copy(pinned, own, List.of(Region.of(9, 0, 1), new Region(1, 2, 3, rows - 1, 4, 5)));
    assertThat(Spy.calls("vkCmdCopyBuffer"))
        .isEqualTo(Math.ceilDiv(rows, VulkanQueue.MAX_ROWS_PER_COMMAND));
    assertThat(Spy.calls("vkCmdPipelineBarrier")).isOne();
    byte[] expected = new byte[BYTES];
    expected[0] = data[9];
    for (int row = 0; row < rows - 1; row++) {
      System.arraycopy(data, 1 + 4 * row, expected, 2 + 5 * row, 3);
    }
    assertThat(download(queue)).isEqualTo(expected);
  }

  @Test
  void aWorkQueueSubmitsItsWaitsBeforeTheCallersWorkAndABarrierAfter() {
    CommandQueue work = driver.createWorkQueue();
    DeviceFence upload = fill(queue, 1);
    List<Integer> waitsOfEachBatch = new ArrayList<>();
    Spy.reset();
    Spy.on(
        "vkQueueSubmit",
        (args, real) -> {
          waitsOfEachBatch.add(VkSubmitInfo.nwaitSemaphoreCount(args[2]));
          return real.getAsLong();
        });
    work.waitFor(upload);
    work.handOver();
    assertThat(waitsOfEachBatch).containsExactly(1);
    work.fence().await();
    assertThat(waitsOfEachBatch).containsExactly(1, 0);
    assertThat(Spy.calls("vkCmdPipelineBarrier")).isEqualTo(2);

    Spy.fail("vkQueueSubmit", VK_ERROR_OUT_OF_HOST_MEMORY);
    work.drain();
    assertThat(Spy.calls("vkQueueWaitIdle")).as("the other way to wait for the caller").isOne();
    work.close();
  }

  private DeviceFence fill(CommandQueue on, int value) {
    on.fill(own, 0, BYTES, (byte) value);
    return on.fence();
  }

  private byte[] download(CommandQueue on) {
    on.copy(own, 0, pinned, 0, BYTES);
    DeviceFence fence = on.fence();
    fence.await();
    fence.release();
    return pinned.segment().toArray(JAVA_BYTE);
  }
}
