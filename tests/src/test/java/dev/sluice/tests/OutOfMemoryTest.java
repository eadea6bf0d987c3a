package dev.sluice.tests;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.Subscription;
import dev.sluice.testsupport.TestDrivers;
import dev.sluice.traces.Trace;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.logging.Logger;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What each pool does at its limit: it compacts, spills and asks for memory before it fails. */
@Tag("discrete")
@ParameterizedClass
@MethodSource("dev.sluice.tests.Mode#poolsThatSpill")
@ExtendWith(DriverComplaints.class)
@Timeout(value = 300, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class OutOfMemoryTest {
  private static final Device HOST = Pool.HOST.device(0);
  private static final Device DISK = Pool.DISK.device(0);

  @Parameter Pool pool;

  private final Scope scope = Scope.open("test");
  private Device device;

  @BeforeEach
  void startEmpty() {
    TestDrivers.require(pool);
    device = pool.device(0);
    List.of(device, HOST, DISK).forEach(Device::trim);
  }

  @AfterEach
  void leaveNothing() {
    scope.close();
    for (Device each : Mode.current().devices()) {
      each.setLimit(Long.MAX_VALUE);
      each.trim();
      assertThat(each.stats().reservedBytes()).as("reserved on %s", each).isZero();
      assertThat(each.stats().spilledBytes()).as("spilled from %s", each).isZero();
    }
  }

  @Test
  void aLargeBufferFitsAmongManyHoles() {
    device.setLimit(256 * MIB);
    List<Buffer> buffers = stamped(230, MIB, false);
    for (int i = 1; i < buffers.size(); i += 2) {
      buffers.get(i).close();
    }

    scope.allocate(device, 100 * MIB).fill((byte) -1);

    assertThat(device.stats().reservedBytes()).isLessThanOrEqualTo(256 * MIB);
    assertThat(device.stats().spilledBytes()).isZero();
    for (int i = 0; i < buffers.size(); i += 2) {
      Stamps.assertHolds(buffers.get(i), i);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"bert-serve", "gpt2-train", "llama-decode", "resnet-train"})
  void aTraceReplaysJustAboveItsPeak(String name) throws IOException {
    Trace trace =
        Trace.read(Path.of(System.getProperty("project.root"), "traces", name + ".csv.gz"));
    long limit = trace.peakLiveBytes() * 105 / 100 + 8 * MIB;
    assumeTrue(limit <= device.totalBytes(), "the device is smaller than the trace");
    device.setLimit(limit);
    device.resetPeaks();
    long[] sizes = trace.sizes();
    Buffer[] buffers = new Buffer[sizes.length];
    for (int operation : trace.operations()) {
      int i = operation >= 0 ? operation : ~operation;
      if (operation >= 0) {
        buffers[i] = scope.allocate(device, sizes[i]);
      }
      // A sample shows whether moved blocks keep their bytes, at little cost in device copies.
      if (i % 16 == 0) {
        try (Buffer end = buffers[i].slice(Math.max(0, sizes[i] - 64), Math.min(sizes[i], 64))) {
          if (operation >= 0) {
            Stamps.write(end, i);
          } else {
            Stamps.assertHolds(end, i);
          }
        }
      }
      if (operation < 0) {
        buffers[i].close();
      }
    }
    assertThat(device.stats().peakReservedBytes()).isBetween(1L, limit);
  }

  @Test
  void fourTimesTheLimitSpillsThroughTheHostToTheDisk() {
    HOST.setLimit(32 * MIB);
    device.setLimit(32 * MIB);
    List<Buffer> buffers = stamped(128, MIB, true);
    assertThat(device.stats().spilledBytes()).isGreaterThanOrEqualTo(96 * MIB);
    assertThat(HOST.stats().liveBytes()).isGreaterThanOrEqualTo(24 * MIB);
    assertThat(DISK.stats().liveBytes()).isGreaterThanOrEqualTo(64 * MIB);

    List<Integer> order = new ArrayList<>(IntStream.range(0, buffers.size()).boxed().toList());
    Random random = new Random(1);
    for (boolean bringsBack : new boolean[] {false, true}) {
      Collections.shuffle(order, random);
      for (int i : order) {
        if (bringsBack) {
          buffers.get(i).leaseForReading().close();
          assertThat(buffers.get(i).isSpilled()).isFalse();
        }
        Stamps.assertHolds(buffers.get(i), i);
        assertThat(device.stats().reservedBytes()).isLessThanOrEqualTo(32 * MIB);
      }
    }
  }

  @Test
  void noWriteIsLostWhileAnotherThreadCompactsAndSpills() throws Exception {
    HOST.setLimit(4 * MIB);
    device.setLimit(16 * MIB);
    AtomicInteger foundSpilled = new AtomicInteger();
    List<Writer> writers =
        IntStream.range(0, 4)
            .mapToObj(i -> new Writer(stamped(12, 256 * KIB, true), new Random(i), foundSpilled))
            .toList();
    crowdOutAndCompact();
    List<Future<?>> results = new ArrayList<>();
    try (ExecutorService threads = Executors.newCachedThreadPool()) {
      writers.forEach(writer -> results.add(threads.submit(writer::run)));
      while (!results.stream().allMatch(Future::isDone)) {
        crowdOutAndCompact();
      }
    }
    for (Future<?> result : results) {
      result.get();
    }
    assertThat(foundSpilled).hasPositiveValue();
  }

  private void crowdOutAndCompact() {
    Stream.generate(() -> scope.allocate(device, MIB)).limit(11).toList().forEach(Buffer::close);
    device.compact();
  }

  /** Writes, copies, leases and checks its own buffers, and remembers what each should hold. */
  private record Writer(List<Buffer> buffers, Random random, AtomicInteger foundSpilled) {
    void run() {
      int[] stamps = IntStream.range(0, buffers.size()).toArray();
      for (int step = 0; step < 400; step++) {
        step(stamps);
      }
      for (int i = 0; i < stamps.length; i++) {
        Stamps.assertHolds(buffers.get(i), stamps[i]);
      }
    }

    private void step(int[] stamps) {
      int i = random.nextInt(stamps.length);
      int other = (i + random.nextInt(1, stamps.length)) % stamps.length;
      Buffer buffer = buffers.get(i);
      if (buffer.isSpilled()) {
        foundSpilled.incrementAndGet();
      }
      switch (random.nextInt(6)) {
        case 0 -> {
          stamps[i] = random.nextInt(Integer.MAX_VALUE);
          Stamps.write(buffer, stamps[i]);
        }
        case 1 -> {
          buffers.get(other).copyToAsync(buffer);
          stamps[i] = stamps[other];
        }
        case 2 -> buffer.lease().close();
        case 3 -> buffer.prefetch();
        default -> Stamps.assertHolds(buffer, stamps[i]);
      }
    }
  }

  @Test
  void aDiskAtItsLimitFailsTheSpillAndLosesNothing() {
    DISK.setLimit(8 * MIB);
    assertSurvivesAFullDisk(device, "disk:0 cannot allocate");
    DISK.setLimit(Long.MAX_VALUE);
    List<Buffer> buffers = stamped(40, MIB, true);
    assertAllHoldTheirStamps(buffers);
  }

  /** Spills until the disk, which must have room for less than 32 MiB, refuses. */
  static void assertSurvivesAFullDisk(Device device, String cause) {
    HOST.setLimit(8 * MIB);
    device.setLimit(8 * MIB);
    List<Buffer> buffers = new ArrayList<>();
    try (Scope scope = Scope.open("spilling")) {
      assertThatThrownBy(
              () -> {
                for (int i = 0; i < 48; i++) {
                  buffers.add(Stamps.write(scope.allocate(device, MIB).allowSpilling(), i));
                }
              })
          .isInstanceOf(OutOfPoolMemoryException.class)
          .hasMessageContainingAll(device.id() + " cannot allocate", cause);
      assertThat(DISK.stats().liveBytes()).isPositive();
      assertAllHoldTheirStamps(buffers);
      buffers.removeLast().close();
      buffers.add(Stamps.write(scope.allocate(device, MIB), buffers.size()));
      assertAllHoldTheirStamps(buffers);
    }
  }

  @Test
  void aReclaimerThatThrowsOrAllocatesStopsNothing() {
    device.setLimit(16 * MIB);
    List<Buffer> kept = stamped(8, MIB, false);
    List<Buffer> cache = stamped(8, MIB, false);
    List<Buffer> summaries = Collections.synchronizedList(new ArrayList<>());
    List<Throwable> failures = new CopyOnWriteArrayList<>();
    Logger log = Logger.getLogger("dev.sluice");
    log.setFilter(entry -> !failures.add(entry.getThrown()));
    try (Subscription _ =
            device.addReclaimer(
                _ -> {
                  throw new IllegalStateException("this reclaimer fails on purpose");
                });
        Subscription _ = device.addReclaimer(_ -> device.allocate(4 * MIB).close());
        Subscription _ =
            device.addReclaimer(
                _ -> {
                  cache.forEach(Buffer::close);
                  summaries.add(Stamps.write(scope.allocate(device, MIB), summaries.size()));
                })) {
      scope.allocate(device, 4 * MIB).fill((byte) -1);
    } finally {
      log.setFilter(null);
    }
    assertThat(failures)
        .hasExactlyElementsOfTypes(IllegalStateException.class, OutOfPoolMemoryException.class);
    assertThat(summaries).hasSize(1);
    assertAllHoldTheirStamps(summaries);
    assertAllHoldTheirStamps(kept);
  }

  /** Returns new buffers, each stamped with its index. */
  private List<Buffer> stamped(int count, long bytes, boolean maySpill) {
    return IntStream.range(0, count)
        .mapToObj(i -> Stamps.write(scope.allocate(device, bytes), i))
        .map(buffer -> maySpill ? buffer.allowSpilling() : buffer)
        .toList();
  }

  private static void assertAllHoldTheirStamps(List<Buffer> buffers) {
    for (int i = 0; i < buffers.size(); i++) {
      Stamps.assertHolds(buffers.get(i), i);
    }
  }
}
