package dev.sluice.vulkan;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.lwjgl.vulkan.VK10.VK_TIMEOUT;
import static org.lwjgl.vulkan.VK10.vkDestroySemaphore;
import static org.lwjgl.vulkan.VK12.vkGetSemaphoreCounterValue;
import static org.lwjgl.vulkan.VK12.vkSignalSemaphore;

import dev.sluice.Device;
import dev.sluice.Fence;
import dev.sluice.spi.QueueDriver;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.lwjgl.vulkan.VkSemaphoreSignalInfo;

@Tag("any-mode")
@ExtendWith(Lavapipe.class)
class SemaphorePointTest {
  @Test
  void aFrameworksSemaphoreBecomesAFenceThatLendsItsOwn() {
    QueueDriver driver = Lavapipe.freshDriver();
    VulkanChunk chunk = (VulkanChunk) driver.allocate(1);
    LogicalDevice vk = chunk.device();
    chunk.release();
    long theirs = new Timeline(vk).semaphore;
    Device device = Lavapipe.open(driver);
    // The validation layer loses track of a wait that ends inside the call that signals.
    AtomicBoolean isSignalled = new AtomicBoolean();
    Spy.on("vkWaitSemaphores", (_, real) -> isSignalled.get() ? real.getAsLong() : VK_TIMEOUT);
    Fence fence = device.adoptFence(new SemaphorePoint(theirs, 3));
    List<SemaphorePoint> lent = new ArrayList<>();
    try (Scratch scratch = Scratch.open()) {
      try {
        assertThat(fence.withHandle(SemaphorePoint.class, lent::add)).isTrue();
        assertThat(fence.await(Duration.ofMillis(20))).isFalse();
        assertThat(reached(vk, lent.getFirst())).isLessThan(lent.getFirst().value());
      } finally {
        var signal = VkSemaphoreSignalInfo.calloc(scratch).sType$Default();
        assertThat(vkSignalSemaphore(vk.handle, signal.semaphore(theirs).value(3))).isZero();
        isSignalled.set(true);
      }
      fence.await();
    }
    assertThat(reached(vk, lent.getFirst())).isEqualTo(lent.getFirst().value());
    vkDestroySemaphore(vk.handle, theirs, null);

    assertThatIllegalArgumentException()
        .isThrownBy(() -> device.adoptFence(theirs))
        .withMessageContaining("SemaphorePoint");
  }

  private static long reached(LogicalDevice vk, SemaphorePoint point) {
    long[] value = {0};
    assertThat(vkGetSemaphoreCounterValue(vk.handle, point.semaphore(), value)).isZero();
    return value[0];
  }
}
