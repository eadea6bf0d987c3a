package dev.sluice.vulkan;

/**
 * A value of a timeline semaphore: what {@link dev.sluice.Device#adoptFence} takes, and {@link
 * dev.sluice.Fence#withHandle} gives. It owns nothing. Immutable.
 *
 * <p>The signal of one that Sluice adopts must already be submitted, since the wait may go to the
 * same {@code VkQueue}. If its work writes memory that the CPU reads, that work must end with a
 * barrier to {@code VK_ACCESS_HOST_READ_BIT}.
 *
 * @param semaphore a {@code VkSemaphore} of the device
 */
public record SemaphorePoint(long semaphore, long value) {}
