package dev.sluice.tests;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static dev.sluice.tests.DeviceProgram.runOnEachPool;
import static dev.sluice.testsupport.ChildJvm.FULL_SIZE;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.PoolStats;
import dev.sluice.Scope;
import dev.sluice.testsupport.ChildJvm;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/**
 * What the operating system sees, beside what the pools report. With {@code -DfullSize} the burst
 * is larger, and the reads and the churn run far longer and print their figures.
 */
@EnabledOnOs(value = OS.LINUX, disabledReason = "reads /proc/self/status")
class ProcessMemoryTest {
  @TempDir Path folder;

  @Test
  void aBurstIsGoneAfterTrim() throws Exception {
    assumeTrue(Pool.HOST.device(0).freeBytes() > Burst.BYTES + GIB, "too little free memory");
    // A CPU driver frees to glibc, which by itself keeps twice the largest chunk under 32 MiB.
    runOnEachPool(steadyJvm().variable("MALLOC_MMAP_THRESHOLD_", "131072"), Burst.class);
  }

  @Test
  @Tag("discrete")
  void readingOneTensorOverAndOverLevelsOff() throws Exception {
    show(runOnEachPool(steadyJvm(), ReadOverAndOver.class));
  }

  @Test
  void manyThreadsOnTwoProcessorsHoldWhatThePoolReports() throws Exception {
    show(
        steadyJvm()
            .option("-XX:ActiveProcessorCount=2")
            .option("-Dsluice.host.limit=1G")
            .run(Churn.class));
  }

  @Test
  void onlyThePoolsOwnBytesCountAgainstItsLimit() throws Exception {
    new ChildJvm(folder).option("-Xmx256m").option("-Dsluice.host.limit=16M").run(Bystander.class);
  }

  @Test
  void aFileThatCannotGrowFailsTheSpillAndLosesNothing() throws Exception {
    new ChildJvm(folder)
        .option("-Dsluice.disk.dir=" + folder)
        .launchedBy("bash", "-c", "ulimit -f 8192 && exec \"$@\"", "bash")
        .run(FillTheDisk.class);
  }

  /** Its heap is resident from the start, and its compiler needs little memory. */
  private ChildJvm steadyJvm() {
    return new ChildJvm(folder).option("-Xms64m").option("-Xmx64m").option("-XX:+AlwaysPreTouch");
  }

  private static void show(List<String> figures) {
    if (FULL_SIZE) {
      figures.forEach(System.out::println);
    }
  }

  private static long residentBytes() throws IOException {
    return status("VmRSS:");
  }

  static long status(String field) throws IOException {
    String line =
        Files.readAllLines(Path.of("/proc/self/status")).stream()
            .filter(each -> each.startsWith(field))
            .findFirst()
            .orElseThrow();
    return Long.parseLong(line.replaceAll("[^0-9]", "")) * KIB;
  }

  static final class Burst implements DeviceProgram {
    static final long BYTES = FULL_SIZE ? 2 * GIB : GIB / 2;

    @Override
    public void run(Device device) throws IOException {
      device.allocateZeroed(MIB).close(); // Starts the driver.
      device.trim();
      long before = residentBytes();
      long bytes = Math.min(BYTES, device.totalBytes() * 7 / 8);
      Random random = new Random(1);
      try (Scope burst = Scope.open("burst")) {
        while (burst.liveBytes() < bytes) {
          burst.allocate(device, (4 * KIB) << random.nextInt(15)).fill((byte) 1);
        }
        // A real GPU's memory is not the process's.
        if (device.type() == Device.Type.CPU) {
          assertThat(residentBytes() - before).as("growth").isGreaterThan(bytes * 9 / 10);
        }
      }
      device.trim();
      assertThat(residentBytes() - before).as("growth after trim").isLessThan(32 * MIB);
    }
  }

  static final class ReadOverAndOver implements DeviceProgram {
    @Override
    public void run(Device device) throws IOException {
      // A read through a driver's queue takes a hundred times as long.
      int reads = device.isCpuAddressable() || FULL_SIZE ? 1_000_000 : 20_000;
      try (Buffer tensor = Stamps.write(device.allocate(256), 1)) {
        read(tensor, reads / 4);
        PoolStats before = device.stats();
        long events = cudaEvents();
        long resident = residentBytes();
        read(tensor, reads);
        long growth = residentBytes() - resident;
        System.out.printf("%,d reads: resident memory grew by %d KiB%n", reads, growth / KIB);
        assertThat(growth).as("growth").isLessThan(8 * MIB);
        assertThat(device.stats()).isEqualTo(before);
        assertThat(cudaEvents() - events).as("new events in the driver").isLessThan(100);
        Stamps.assertHolds(tensor, 1);
      }
    }

    /** One for each read would be too small to show in the resident memory of a short run. */
    private static long cudaEvents() {
      return SimulatedCuda.isLoaded() ? SimulatedCuda.count("events") : 0;
    }

    private static void read(Buffer tensor, int times) {
      for (int i = 0; i < times; i++) {
        tensor.readArray(0, new float[64]);
      }
    }
  }

  /** 200 threads keep about 100 MiB live between them, in buffers that they replace at random. */
  static final class Churn {
    private static final Buffer[][] KEPT = new Buffer[200][7];

    private Churn() {}

    static void main() throws Exception {
      Device host = Pool.HOST.device(0);
      long before = residentBytes();
      try (ExecutorService threads = Executors.newFixedThreadPool(200)) {
        List<Callable<Void>> work = IntStream.range(0, 200).mapToObj(Churn::worker).toList();
        for (Future<Void> result : threads.invokeAll(work)) {
          result.get();
        }
      }
      PoolStats stats = host.stats();
      long growth = residentBytes() - before;
      long peak = status("VmHWM:");
      System.out.printf(
          "%,d buffers; in MiB: live %d, reserved %d, resident growth %d, peak of the process %d%n",
          stats.allocations(),
          stats.liveBytes() / MIB,
          stats.reservedBytes() / MIB,
          growth / MIB,
          peak / MIB);
      // A container kills by this figure, and one of 1 GiB should be far from it.
      assertThat(peak).as("the most that the process had resident").isLessThan(GIB / 2);
      assertThat(stats.limitBytes()).isEqualTo(GIB);
      assertThat(stats.liveBytes()).isBetween(80 * MIB, 120 * MIB);
      assertThat(stats.peakReservedBytes()).isLessThan(2 * stats.liveBytes());
      assertThat(growth)
          .as("growth, beside %s", stats)
          .isBetween(stats.liveBytes(), stats.reservedBytes() + 48 * MIB);
    }

    private static Callable<Void> worker(int seed) {
      return () -> {
        Random random = new Random(seed);
        Buffer[] own = KEPT[seed];
        for (int step = 0; step < (FULL_SIZE ? 10_000 : 300); step++) {
          int slot = step < own.length ? step : random.nextInt(own.length);
          if (own[slot] != null) {
            own[slot].close();
          }
          own[slot] = Pool.HOST.allocate(random.nextLong(256L << random.nextInt(13)));
          own[slot].fill((byte) 1);
          Thread.yield();
        }
        return null;
      };
    }
  }

  /** Has a heap and a mapped file that are each far larger than the host pool's limit. */
  static final class Bystander {
    private Bystander() {}

    static void main() throws IOException {
      List<byte[]> heap = new ArrayList<>();
      while (heap.size() < 1000) {
        heap.add(new byte[100_000]);
      }
      try (RandomAccessFile sparse = new RandomAccessFile("weights", "rw")) {
        sparse.setLength(128 * MIB);
      }
      try (Buffer file = Buffer.map(Path.of("weights"));
          Lease lease = file.lease()) {
        long sum = 0;
        for (long at = 0; at < file.size(); at += 4 * KIB) {
          sum += lease.segment().get(JAVA_BYTE, at);
        }
        assertThat(sum).isZero();
        assertThat(residentBytes()).isGreaterThan(200 * MIB);
        try (Buffer small = Pool.HOST.allocate(KIB)) {
          assertThat(small.device().stats().liveBytes()).isEqualTo(KIB);
          assertThat(small.device().stats().limitBytes()).isEqualTo(16 * MIB);
        }
      }
      assertThat(heap).as("what has kept the heap large until now").hasSize(1000);
    }
  }

  static final class FillTheDisk {
    private FillTheDisk() {}

    static void main() {
      OutOfMemoryTest.assertSurvivesAFullDisk(Pool.HOST.device(0), "EFBIG");
    }
  }

  @Test
  void aCacheGrowsInPlaceAndOnlyWhatIsCommittedIsResident() throws Exception {
    runOnEachPool(steadyJvm(), GrowCache.class);
  }

  /** Reserves 16 GiB, and grows to 1 GiB by the ends of 64 layers. */
  static final class GrowCache implements DeviceProgram {
    private static final int LAYERS = 64;
    private static final long LAYER_BYTES = 256 * MIB;

    @Override
    public void run(Device device) throws IOException {
      if (device.pool() != Pool.HOST && device.pool() != Pool.CUDA) {
        assertThat(device.canReserve()).isFalse();
        return;
      }
      long step = device.pool() == Pool.HOST ? MIB : 2 * MIB;
      try (Buffer warm = device.allocateZeroed(step)) {
        warm.readArray(0, new byte[1]);
      }
      long before = residentBytes();
      try (Buffer cache = device.reserve(LAYERS * LAYER_BYTES);
          Lease lease = cache.lease()) {
        String address = addressOf(device, lease);
        for (long end = 0; end < GIB / LAYERS; end += step) {
          for (int layer = 0; layer < LAYERS; layer++) {
            try (Buffer page = cache.slice(layer * LAYER_BYTES + end, step)) {
              page.commit(0, step);
              page.fill((byte) (layer + end / step));
            }
          }
          assertResident(device, before, LAYERS * (end + step));
        }
        byte[] last = {0};
        for (long at = 0; at < GIB; at += step) {
          long layer = at / (GIB / LAYERS);
          long end = at % (GIB / LAYERS);
          cache.readArray(layer * LAYER_BYTES + end + step - 1, last);
          assertThat(last[0]).isEqualTo((byte) (layer + end / step));
        }
        try (Lease again = cache.lease()) {
          assertThat(addressOf(device, again)).isEqualTo(address);
        }
        cache.decommit(0, cache.size() / 2);
        assertResident(device, before, GIB / 2);
        if (device.isCpuAddressable()) {
          lease.segment().set(JAVA_BYTE, 0, (byte) 1); // A stray write is no crash.
        }
      }
      assertResident(device, before, 0);
    }

    private static String addressOf(Device device, Lease lease) {
      return device.isCpuAddressable()
          ? "" + lease.segment().address()
          : lease.handle(Object.class).toString();
    }

    private static void assertResident(Device device, long before, long committed)
        throws IOException {
      assertThat(device.stats().liveBytes()).isEqualTo(committed);
      if (device.type() == Device.Type.CPU) {
        assertThat(residentBytes() - before)
            .as("resident growth")
            .isBetween(committed - 16 * MIB, committed + 16 * MIB);
      }
    }
  }
}
