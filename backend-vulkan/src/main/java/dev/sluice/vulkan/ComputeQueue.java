package dev.sluice.vulkan;

import static java.util.Objects.requireNonNull;

import dev.sluice.WorkQueue;
import java.util.concurrent.locks.Lock;
import org.lwjgl.vulkan.VkQueue;

/**
 * A queue for compute shaders: the handle of a {@link WorkQueue}, and what {@link
 * dev.sluice.Device#adoptQueue} and {@link dev.sluice.Pool#adopt} take. A device has one among its
 * handles too, beside its {@code VkInstance}, {@code VkPhysicalDevice} and {@code VkDevice}. It
 * owns nothing: the {@code VkQueue} lasts as long as its device. Thread-safe.
 *
 * <p>Work submitted inside a {@link WorkQueue#launch} needs no barrier against transfers, earlier
 * launches or the CPU.
 *
 * <p>Work submitted under a plain lease sees the buffer's earlier transfers with no barrier of its
 * own. It must end before the lease is closed. If it writes a buffer that the CPU can address, it
 * must finish with a barrier to {@code VK_ACCESS_HOST_READ_BIT}, because Sluice reads such memory
 * in place. Do not call {@code vkDeviceWaitIdle}, which needs the locks of all queues.
 *
 * @param familyIndex the queue family to create command pools for
 * @param lock to be held during every call that takes the queue, because Sluice may submit to it
 *     too; wait on a fence, outside the lock, so that transfers go on meanwhile
 */
public record ComputeQueue(VkQueue queue, int familyIndex, Lock lock) {
  /** Refuses nulls. */
  public ComputeQueue {
    requireNonNull(queue, "queue");
    requireNonNull(lock, "lock");
  }
}
