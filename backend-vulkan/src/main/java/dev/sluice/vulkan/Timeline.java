package dev.sluice.vulkan;

import static org.lwjgl.vulkan.VK12.*;

import dev.sluice.spi.DeviceFence;
import java.nio.LongBuffer;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.lwjgl.vulkan.VkSemaphoreCreateInfo;
import org.lwjgl.vulkan.VkSemaphoreTypeCreateInfo;
import org.lwjgl.vulkan.VkSemaphoreWaitInfo;

/** The timeline semaphore that counts one queue's finished submissions. Thread-safe. */
final class Timeline {
  /** How long a wait stays in the driver before it looks whether the device is lost. */
  private static final long SLICE_NANOS = 100_000_000;

  /** How long a virtual thread may block its carrier: enough for a small copy to end. */
  private static final long CARRIER_NANOS = 200_000;

  private static final long MIN_PARK_NANOS = 50_000;
  private static final long MAX_PARK_NANOS = 1_000_000;

  /** A fence is only a number, so it holds nothing. */
  record Point(Timeline timeline, long value) implements DeviceFence {
    @Override
    public void await() {
      timeline.await(value);
    }

    @Override
    public Object nativeHandle() {
      return new SemaphorePoint(timeline.semaphore, value);
    }

    @Override
    public void release() {}
  }

  final long semaphore;

  /** The highest value whose signal is on the way. Only the queue that has the timeline uses it. */
  long submitted;

  private final LogicalDevice device;
  private final AtomicLong reached = new AtomicLong();

  Timeline(LogicalDevice device) {
    this.device = device;
    try (Scratch scratch = Scratch.open()) {
      var type =
          VkSemaphoreTypeCreateInfo.calloc(scratch)
              .sType$Default()
              .semaphoreType(VK_SEMAPHORE_TYPE_TIMELINE);
      var info = VkSemaphoreCreateInfo.calloc(scratch).sType$Default().pNext(type);
      LongBuffer handle = scratch.mallocLong(1);
      device.check(vkCreateSemaphore(device.handle, info, null, handle), "vkCreateSemaphore");
      semaphore = handle.get(0);
    }
  }

  /** Returns the highest value that some thread has seen pass. */
  long reached() {
    return reached.get();
  }

  void await(long value) {
    if (value <= reached()) {
      return;
    }
    try (Scratch scratch = Scratch.open()) {
      var info =
          VkSemaphoreWaitInfo.calloc(scratch)
              .sType$Default()
              .semaphoreCount(1)
              .pSemaphores(scratch.longs(semaphore))
              .pValues(scratch.longs(value));
      if (!Thread.currentThread().isVirtual()) {
        while (!passes(info, SLICE_NANOS)) {}
      } else if (!passes(info, CARRIER_NANOS)) {
        poll(info);
      }
    }
    reached.accumulateAndGet(value, Math::max);
  }

  /** Waits outside the driver, where a virtual thread can leave its carrier. */
  private void poll(VkSemaphoreWaitInfo info) {
    boolean interrupted = false;
    try {
      long nanos = MIN_PARK_NANOS;
      do {
        interrupted |= Thread.interrupted(); // Or parking would return at once.
        LockSupport.parkNanos(nanos);
        nanos = Math.min(2 * nanos, MAX_PARK_NANOS);
      } while (!passes(info, 0));
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private boolean passes(VkSemaphoreWaitInfo info, long timeoutNanos) {
    int result = vkWaitSemaphores(device.handle, info, timeoutNanos);
    device.check(result, "vkWaitSemaphores");
    device.checkNotLost();
    return result == VK_SUCCESS;
  }
}
