package dev.sluice.core;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import com.sun.management.ThreadMXBean;
import dev.sluice.AdoptedDevice;
import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.Sluice;
import dev.sluice.WorkQueue;
import dev.sluice.spi.Driver;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Costs that must not pile up in a process that runs for long, or holds much. */
class LongLifeTest {
  private static final int MANY = 20_000;

  @Test
  void aClosedQueueKeepsNoThread() throws InterruptedException {
    Device device = Driver.open(Pool.CUDA, "brief:0", new LateDriver());
    List<Thread> watchers;
    try (WorkQueue queue = device.createQueue()) {
      queue.fence().await();
      watchers =
          Thread.getAllStackTraces().keySet().stream()
              .filter(thread -> thread.getName().equals("sluice-brief:0-work"))
              .toList();
    }
    assertThat(watchers).hasSize(1);
    // An idle one would stay for ten seconds.
    assertThat(watchers.getFirst().join(Duration.ofSeconds(8))).isTrue();
  }

  @Test
  void oneLeakDoesNotCostACollectionForEverySpill() {
    Device device = new LateDriver().open();
    device.allocate(MIB);
    Sluice.findLeaks();
    assertThat(device.stats().leaks()).isOne();
    device.setLimit(MIB);
    int spills = 100;
    long before = collections();
    try (Buffer layer = device.allocate(MIB).allowSpilling()) {
      for (int i = 0; i < spills; i++) {
        device.allocate(MIB).close();
        assertThat(layer.isSpilled()).isTrue();
        layer.leaseForReading().close();
      }
    }
    assertThat(collections() - before).isLessThan(spills / 2);
  }

  @Test
  void statisticsDoNotWalkEveryTrimmedHole() {
    Device device = new PaperDriver(true).open();
    List<Buffer> all =
        Stream.generate(() -> device.allocate(PaperDriver.GRANULE)).limit(2 * MANY).toList();
    IntStream.range(0, MANY).forEach(i -> all.get(2 * i).close());
    device.trim();
    assertThat(garbageOf(device::stats)).isLessThan(16L * MANY);
    all.forEach(Buffer::close);
  }

  @Test
  void aScopesStatisticsDoNotWalkEveryBlock() {
    Device device = new PaperDriver(true).open();
    try (Scope scope = Scope.open("many")) {
      IntStream.range(0, MANY).forEach(_ -> scope.allocate(device, 256));
      assertThat(garbageOf(scope::stats)).isLessThan(MANY);
      assertThat(scope.stats().liveBytesByDevice()).isEqualTo(Map.of(device.id(), 256L * MANY));
    }
  }

  /** Unlike its time, what a walk allocates does not depend on the machine. */
  private static long garbageOf(Runnable work) {
    ThreadMXBean threads = ManagementFactory.getPlatformMXBean(ThreadMXBean.class);
    work.run();
    long before = threads.getCurrentThreadAllocatedBytes();
    work.run();
    return threads.getCurrentThreadAllocatedBytes() - before;
  }

  private static long collections() {
    return ManagementFactory.getGarbageCollectorMXBeans().stream()
        .mapToLong(GarbageCollectorMXBean::getCollectionCount)
        .sum();
  }

  @Test
  void aClosedDeviceRefusesAllThatWouldReachItsDriver() {
    AdoptedDevice device = Driver.open(Pool.CUDA, "closed:0", new PaperDriver(true));
    device.close();
    for (Runnable use :
        List.<Runnable>of(
            () -> device.allocate(1),
            () -> device.reserve(1),
            () -> device.wrap("handle", 0, 1, () -> {}),
            () -> device.memory(MemoryKind.PINNED),
            () -> device.adoptQueue("handle"),
            () -> device.handle(String.class),
            device::canReserve,
            device::createQueue,
            device::freeBytes)) {
      assertThatIllegalStateException().isThrownBy(use::run).withMessage("closed:0 is closed");
    }
  }

  @Test
  void closingADeviceNeedsItsQueuesClosedAndLeavesItsDriverNone() {
    LateDriver driver = new LateDriver();
    AdoptedDevice device = Driver.open(Pool.CUDA, "brief:0", driver);
    device.allocateZeroed(1000).close();
    try (WorkQueue _ = device.createQueue()) {
      assertThatIllegalStateException().isThrownBy(device::close).withMessageContaining("1 open");
    }
    device.close();
    assertThat(driver.openQueues).hasValue(0);
    assertThat(driver.isClosed).isTrue();
  }
}
