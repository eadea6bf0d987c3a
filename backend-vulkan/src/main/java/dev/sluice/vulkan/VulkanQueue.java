package dev.sluice.vulkan;

import static org.lwjgl.vulkan.VK10.*;

import dev.sluice.Region;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceFence;
import java.util.List;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.lwjgl.vulkan.VkBufferCopy;
import org.lwjgl.vulkan.VkBufferMemoryBarrier;
import org.lwjgl.vulkan.VkCommandBuffer;

/**
 * Copies between the host and the device go to the DMA engines, where there are any. All else stays
 * in the compute family, which has the bandwidth of video memory, and owns the wrapped buffers.
 *
 * <p>A work queue's caller submits to the same {@code VkQueue}. Barriers and semaphores reach
 * across submissions, in their order, so Sluice's batches before and after the caller's enclose
 * those.
 */
final class VulkanQueue implements CommandQueue {
  static final int MAX_ROWS_PER_COMMAND = 1024;

  private final VkBufferCopy.Buffer rows = VkBufferCopy.create(MAX_ROWS_PER_COMMAND);
  private final Lane compute;
  private final Lane dma;
  private final Batches batches;
  private final boolean isForWork;

  private VulkanQueue(
      LogicalDevice device,
      Supplier<ComputeQueue> computeQueue,
      @Nullable Supplier<ComputeQueue> dmaQueue,
      boolean isForWork) {
    this.compute = new Lane(device, computeQueue);
    this.dma = dmaQueue == null ? compute : new Lane(device, dmaQueue);
    this.batches = new Batches(device, compute);
    this.isForWork = isForWork;
  }

  static VulkanQueue forCopies(LogicalDevice device) {
    return new VulkanQueue(device, device.queues.copies(), device.queues.transfers(), false);
  }

  static VulkanQueue forWork(LogicalDevice device, ComputeQueue queue) {
    return new VulkanQueue(device, () -> queue, null, true);
  }

  @Override
  public void copy(Chunk source, long sourceOffset, Chunk target, long targetOffset, long bytes) {
    copy(source, target, List.of(Region.of(sourceOffset, targetOffset, bytes)));
  }

  /** The rows are independent, so no barrier parts the commands that carry them. */
  @Override
  public void copy(Chunk source, Chunk target, List<Region> regions) {
    BufferChunk from = (BufferChunk) source;
    BufferChunk to = (BufferChunk) target;
    VkCommandBuffer commands = batches.nextCommand(crossesTheBus(from, to) ? dma : compute);
    rows.clear();
    for (Region region : regions) {
      for (long row = 0; row < region.rows(); row++) {
        if (!rows.hasRemaining()) {
          vkCmdCopyBuffer(commands, from.buffer(), to.buffer(), rows.flip());
          rows.clear();
        }
        rows.srcOffset(from.start() + region.sourceOffset() + row * region.sourceStride())
            .dstOffset(to.start() + region.targetOffset() + row * region.targetStride())
            .size(region.rowBytes())
            .position(rows.position() + 1);
      }
    }
    vkCmdCopyBuffer(commands, from.buffer(), to.buffer(), rows.flip());
  }

  @Override
  public void fill(Chunk target, long offset, long bytes, byte value) {
    BufferChunk to = (BufferChunk) target;
    int word = Byte.toUnsignedInt(value) * 0x01010101;
    vkCmdFillBuffer(batches.nextCommand(compute), to.buffer(), to.start() + offset, bytes, word);
  }

  /**
   * Queues this device's half of an ownership transfer. The batch's barriers order the accesses.
   */
  void passOwnership(VulkanChunk chunk, List<Region> parts, int fromFamily, int toFamily) {
    try (var barriers = VkBufferMemoryBarrier.calloc(parts.size())) {
      for (int i = 0; i < parts.size(); i++) {
        barriers
            .get(i)
            .sType$Default()
            .srcQueueFamilyIndex(fromFamily)
            .dstQueueFamilyIndex(toFamily)
            .buffer(chunk.buffer())
            .offset(parts.get(i).sourceOffset())
            .size(parts.get(i).rowBytes());
      }
      int stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
      vkCmdPipelineBarrier(batches.nextCommand(compute), stages, stages, 0, null, barriers, null);
    }
  }

  @Override
  public void waitFor(DeviceFence fence) {
    batches.waitFor((Timeline.Point) fence);
  }

  @Override
  public void waitForHandle(Object handle) {
    if (!(handle instanceof SemaphorePoint point) || point.semaphore() == 0) {
      throw new IllegalArgumentException(
          "a Vulkan fence is a SemaphorePoint of a timeline semaphore, not "
              + (handle instanceof SemaphorePoint
                  ? "of null"
                  : "a " + handle.getClass().getName()));
    }
    batches.waitFor(point.semaphore(), point.value());
  }

  /** Submits only if there is something to wait for: each launch has ended with a barrier. */
  @Override
  public void handOver() {
    batches.submit();
  }

  @Override
  public DeviceFence fence() {
    if (isForWork) {
      batches.open();
    }
    return batches.submit();
  }

  @Override
  public void drain() {
    batches.drain(isForWork);
  }

  @Override
  public Object handle() {
    return compute.queue();
  }

  @Override
  public void close() {
    compute.close();
    dma.close();
    batches.close();
  }

  private static boolean crossesTheBus(BufferChunk source, BufferChunk target) {
    return source instanceof VulkanChunk from
        && target instanceof VulkanChunk to
        && from.isHost() != to.isHost();
  }
}
