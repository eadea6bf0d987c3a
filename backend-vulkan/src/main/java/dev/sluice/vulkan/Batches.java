package dev.sluice.vulkan;

import static org.lwjgl.vulkan.VK10.*;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.lwjgl.vulkan.VkCommandBuffer;
import org.lwjgl.vulkan.VkCommandBufferBeginInfo;
import org.lwjgl.vulkan.VkMemoryBarrier;
import org.lwjgl.vulkan.VkSubmitInfo;
import org.lwjgl.vulkan.VkTimelineSemaphoreSubmitInfo;

/**
 * Gathers one queue's commands and waits into batches, each of which raises its timeline by one.
 * For one thread at a time.
 *
 * <p>Vulkan orders nothing by itself, so barriers enclose every command. The first of a batch
 * follows all earlier work, users' shaders too. The last makes all writes so far visible to all
 * later work and to the CPU, which a semaphore alone does not. The CPU's writes need none:
 * submitting covers them. Barriers stop at the edge of a {@code VkQueue}, so a batch on another
 * lane than the one before it waits for the timeline.
 *
 * <p>Only values already submitted become fences, so every wait has its signal on the way, and
 * queues that share a {@code VkQueue} cannot block each other for good.
 */
final class Batches {
  private static final int TRANSFER = VK_PIPELINE_STAGE_TRANSFER_BIT;
  private static final int ALL_COMMANDS = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  private static final int TRANSFER_ACCESS =
      VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  private static final int BYTES_PER_WAIT = 2 * Long.BYTES + Integer.BYTES;

  private final LogicalDevice device;
  private final Timeline timeline;

  private final VkCommandBufferBeginInfo begin =
      VkCommandBufferBeginInfo.create()
          .sType$Default()
          .flags(VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
  private final VkMemoryBarrier.Buffer barrier = VkMemoryBarrier.create(1).sType$Default();

  /** The value of each semaphore that the next batch waits for. */
  private final Map<Long, Long> waits = new HashMap<>();

  /** Where the open batch will go, or else where the next one does unless it is told otherwise. */
  private Lane lane;

  private Lane lastUsed;
  private @Nullable VkCommandBuffer recording;

  Batches(LogicalDevice device, Lane first) {
    this.device = device;
    timeline = device.takeTimeline();
    lane = first;
    lastUsed = first;
  }

  /** Returns a command buffer of a lane, ready for a command that follows all before it. */
  VkCommandBuffer nextCommand(Lane wanted) {
    if (recording != null && !wanted.equals(lane)) {
      submit();
    }
    lane = wanted;
    boolean isFirst = recording == null;
    VkCommandBuffer commands = open();
    barrier(
        commands,
        isFirst ? ALL_COMMANDS : TRANSFER,
        isFirst ? VK_ACCESS_MEMORY_WRITE_BIT : VK_ACCESS_TRANSFER_WRITE_BIT,
        TRANSFER,
        TRANSFER_ACCESS);
    return commands;
  }

  /** Makes sure that there is a batch to submit, if only for its last barrier. */
  VkCommandBuffer open() {
    VkCommandBuffer commands = recording;
    if (commands == null) {
      commands = lane.buffers().take(timeline.submitted - timeline.reached());
      recording = commands;
      device.check(vkBeginCommandBuffer(commands, begin), "vkBeginCommandBuffer");
    }
    return commands;
  }

  void waitFor(Timeline.Point point) {
    if (!point.timeline().equals(timeline) && point.value() > point.timeline().reached()) {
      waitFor(point.timeline().semaphore, point.value());
    }
  }

  void waitFor(long semaphore, long value) {
    waits.merge(semaphore, value, Math::max);
  }

  /** Sends what has been gathered, if anything, and returns the point after it. */
  Timeline.Point submit() {
    device.checkNotLost();
    if (recording != null || !waits.isEmpty()) {
      VkCommandBuffer commands = open();
      barrier(
          commands,
          ALL_COMMANDS,
          VK_ACCESS_MEMORY_WRITE_BIT,
          ALL_COMMANDS | VK_PIPELINE_STAGE_HOST_BIT,
          VK_ACCESS_MEMORY_READ_BIT
              | VK_ACCESS_MEMORY_WRITE_BIT
              | VK_ACCESS_HOST_READ_BIT
              | VK_ACCESS_HOST_WRITE_BIT);
      device.check(vkEndCommandBuffer(commands), "vkEndCommandBuffer");
      if (!lane.equals(lastUsed) && timeline.submitted > timeline.reached()) {
        waits.put(timeline.semaphore, timeline.submitted);
      }
      send(commands);
      timeline.submitted++;
      lastUsed = lane;
      recording = null;
      waits.clear();
      // Last, for it may find the Java heap full, and a drain would then free commands that run.
      lane.buffers().markSubmitted(commands);
    }
    return new Timeline.Point(timeline, timeline.submitted);
  }

  /**
   * Drops what was not sent, and waits for the rest.
   *
   * @param othersWork whether to wait for all else that the lane's {@code VkQueue} has been given
   */
  void drain(boolean othersWork) {
    drop();
    try {
      if (othersWork) {
        open();
        submit();
      }
      timeline.await(timeline.submitted);
    } catch (DeviceException | OutOfPoolMemoryException e) {
      drop();
      // The one other way to wait. If it fails too, the device runs nothing any more.
      lastUsed.waitIdle();
    }
  }

  void close() {
    device.putBack(timeline);
  }

  private void drop() {
    if (recording != null) {
      lane.buffers().free(recording);
      recording = null;
    }
    waits.clear();
  }

  private void barrier(
      VkCommandBuffer commands, int fromStages, int fromAccess, int toStages, int toAccess) {
    barrier.srcAccessMask(fromAccess).dstAccessMask(toAccess);
    vkCmdPipelineBarrier(commands, fromStages, toStages, 0, barrier, null, null);
  }

  private void send(VkCommandBuffer commands) {
    int count = waits.size();
    try (Scratch scratch = Scratch.open(count * BYTES_PER_WAIT)) {
      LongBuffer semaphores = scratch.mallocLong(count);
      LongBuffer values = scratch.mallocLong(count);
      IntBuffer stages = scratch.mallocInt(count);
      waits.forEach(
          (semaphore, value) -> {
            semaphores.put(semaphore);
            values.put(value);
            stages.put(ALL_COMMANDS);
          });
      var timelineValues =
          VkTimelineSemaphoreSubmitInfo.calloc(scratch)
              .sType$Default()
              .pWaitSemaphoreValues(values.flip())
              .pSignalSemaphoreValues(scratch.longs(timeline.submitted + 1));
      var info =
          VkSubmitInfo.calloc(scratch)
              .sType$Default()
              .pNext(timelineValues)
              .waitSemaphoreCount(count)
              .pWaitSemaphores(semaphores.flip())
              .pWaitDstStageMask(stages.flip())
              .pCommandBuffers(scratch.pointers(commands))
              .pSignalSemaphores(scratch.longs(timeline.semaphore));
      lane.submit(info);
    }
  }
}
