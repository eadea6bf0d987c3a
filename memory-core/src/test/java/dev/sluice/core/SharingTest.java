package dev.sluice.core;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Capture;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.Region;
import dev.sluice.Route;
import dev.sluice.Transfer;
import dev.sluice.WorkQueue;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.HostRegistrar;
import dev.sluice.spi.MemoryExchange;
import dev.sluice.spi.MemoryExchange.Exported;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Registered host pages, and memory that two APIs share. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class SharingTest {
  private static final Device HOST = Pool.HOST.device(0);

  /** Refuses what CUDA refuses: overlapping registrations, and a copy across the edge of one. */
  private static final class StrictRegistrar implements HostRegistrar {
    private final NavigableMap<Long, Long> ranges = new TreeMap<>();
    int calls;
    boolean refuses;

    @Override
    public synchronized Runnable register(MemorySegment pages) {
      if (refuses) {
        throw new DeviceException("REGISTER_REFUSED");
      }
      assertThat((pages.address() | pages.byteSize()) % 4096).isZero();
      assertThat(touched(pages)).isNull();
      calls++;
      ranges.put(pages.address(), pages.address() + pages.byteSize());
      return () -> remove(pages.address());
    }

    synchronized void remove(long address) {
      ranges.remove(address);
    }

    private Map.Entry<Long, Long> touched(MemorySegment memory) {
      Map.Entry<Long, Long> last = ranges.lowerEntry(memory.address() + memory.byteSize());
      return last != null && last.getValue() > memory.address() ? last : null;
    }

    synchronized void checkCopy(MemorySegment memory) {
      Map.Entry<Long, Long> range = touched(memory);
      if (range != null) {
        assertThat(memory.address())
            .isBetween(range.getKey(), range.getValue() - memory.byteSize());
      }
    }

    synchronized long bytes() {
      return ranges.entrySet().stream().mapToLong(it -> it.getValue() - it.getKey()).sum();
    }
  }

  private final StrictRegistrar registrar = new StrictRegistrar();

  private Device registeringGpu() {
    LateDriver driver = new LateDriver(DeviceInfo.HostAccess.PAGEABLE);
    driver.registrar = registrar;
    driver.onAttach = registrar::checkCopy;
    return driver.open();
  }

  @Test
  void pagesAreRegisteredOnceAndDroppedBeforeTheyGoBack() {
    byte[] bytes = Contents.random(1, MIB + 1);
    try (Buffer _ = HOST.allocate(100_001);
        Buffer target = registeringGpu().allocate(bytes.length)) {
      try (Buffer source = Contents.holding(HOST, bytes)) {
        source.copyTo(target);
        target.copyTo(source);
        Transfer transfer = source.copyToAsync(target);
        transfer.await();
        assertThat(transfer.route().via()).contains("registered");
        assertThat(registrar.calls).isEqualTo(1);
      }
      HOST.trim();
      assertThat(registrar.bytes()).isZero();
      Contents.assertHolds(target, bytes);
    }
  }

  @Test
  void randomSlicesNeverCrossARegistrationOrPassTheCap() {
    System.setProperty("sluice.register.cap", "1M");
    SplittableRandom random = new SplittableRandom(2);
    byte[] bytes = Contents.random(2, 4 * MIB);
    MemorySegment memory = Arena.ofAuto().allocate(bytes.length + 1).asSlice(1);
    AtomicLong registeredAtRelease = new AtomicLong(-1);
    try (Buffer host = Buffer.wrap(memory, () -> registeredAtRelease.set(registrar.bytes()));
        Buffer device = registeringGpu().allocate(bytes.length)) {
      host.writeArray(0, bytes);
      for (int step = 0; step < 300; step++) {
        long length = random.nextLong(1L << random.nextInt(12, 22));
        long offset = step % 5 == 0 ? 0 : random.nextLong(bytes.length - length);
        try (Buffer from = host.slice(offset, length);
            Buffer to = device.slice(offset, length)) {
          from.copyToAsync(to);
        }
        assertThat(registrar.bytes()).isLessThanOrEqualTo(MIB);
      }
      host.copyTo(device);
      Contents.assertHolds(device, bytes);
      host.fill((byte) 0);
    } finally {
      System.clearProperty("sluice.register.cap");
    }
    assertThat(registrar.calls).isGreaterThan(5);
    assertThat(registeredAtRelease).hasValue(0);
  }

  @Test
  void atTheCapTheLeastRecentlyUsedPagesGiveWay() {
    System.setProperty("sluice.register.cap", "2M");
    try (Buffer host = Buffer.wrap(Arena.ofAuto().allocate(3 * MIB, 4096), () -> {});
        Buffer target = registeringGpu().allocate(MIB)) {
      List<Integer> calls = new ArrayList<>();
      for (long part : new long[] {0, 1, 0, 2, 0, 1}) {
        try (Buffer source = host.slice(part * MIB, MIB)) {
          source.copyTo(target);
        }
        calls.add(registrar.calls);
      }
      assertThat(calls).containsExactly(1, 2, 2, 3, 3, 4);
      assertThat(registrar.bytes()).isEqualTo(2 * MIB);
    } finally {
      System.clearProperty("sluice.register.cap");
    }
  }

  @Test
  void registeredMemoryIsReleasedOnceAndOnlyAfterAnyCapture() {
    AtomicLong releases = new AtomicLong();
    Device gpu = registeringGpu();
    try (WorkQueue queue = gpu.createQueue()) {
      Buffer host = Buffer.wrap(Arena.ofAuto().allocate(MIB, 4096), releases::incrementAndGet);
      host.copyToNew(gpu).close();
      try (Capture _ = queue.beginCapture(MIB)) {
        host.close();
        assertThat(releases).hasValue(0);
      }
      assertThat(registrar.bytes()).isZero();
      queue.beginCapture(MIB).close();
      assertThat(releases).hasValue(1);
    }
  }

  @Test
  void aRefusedRegistrationFallsBackToStaging() {
    registrar.refuses = true;
    Device gpu = registeringGpu();
    byte[] bytes = Contents.random(3, MIB);
    try (Buffer source = Contents.holding(HOST, bytes);
        Buffer target = source.copyToNew(gpu)) {
      Contents.assertHolds(target, bytes);
      assertThat(HOST.routeTo(gpu).kind()).isEqualTo(Route.Kind.STAGED);
      assertThat(HOST.routeTo(gpu).via()).contains("REGISTER_REFUSED");
    }
  }

  private record Exchange(
      UUID gpu, LateDriver importer, List<Chunk> descriptors, List<List<Region>> loans)
      implements MemoryExchange {
    Exchange(UUID gpu, LateDriver importer, List<Chunk> descriptors) {
      this(gpu, importer, descriptors, new CopyOnWriteArrayList<>());
    }

    @Override
    public void lend(Chunk chunk, List<Region> parts, Runnable work) {
      assertThat(descriptors).contains(chunk);
      loans.add(parts);
      work.run();
    }

    @Override
    public boolean exports() {
      return importer == null;
    }

    @Override
    public boolean imports() {
      return importer != null;
    }

    @Override
    public Exported export(Chunk chunk) {
      descriptors.add(chunk);
      return new Exported(descriptors.size() - 1, 0, false);
    }

    @Override
    public Chunk importMemory(Exported memory) {
      if (importer.refusesAttach) {
        throw new DeviceException("IMPORT_REFUSED");
      }
      return importer.alias(descriptors.get(memory.descriptor()));
    }
  }

  @Test
  void exportedMemoryIsLentForEachCopyAfterItsOwnReadersHaveEnded() {
    LateDriver exporter = new LateDriver();
    LateDriver importer = new LateDriver();
    Exchange lender = new Exchange(new UUID(0, 1), null, new ArrayList<>());
    exporter.exchange = lender;
    importer.exchange = new Exchange(lender.gpu, importer, lender.descriptors);
    Device vulkan = exporter.open();
    byte[] bytes = Contents.random(5, 1000);
    try (Buffer whole = vulkan.allocate(4096);
        Buffer part = whole.slice(100, 1000);
        Buffer beside = vulkan.allocate(1000);
        Buffer across = Contents.holding(importer.open(), bytes);
        Lease lease = part.leaseForReading()) {
      across.copyTo(part);
      Transfer lent;
      try (var _ = exporter.pause()) {
        part.copyToAsync(beside);
        lent = part.copyToAsync(across);
        assertThat(lent.await(Duration.ofMillis(50))).isFalse();
        assertThat(lender.loans).hasSize(1);
      }
      lent.await();
      try (var _ = importer.pause()) {
        importer.copiesUntilFailure.set(0);
        lent = part.copyToAsync(across);
        assertThat(part.copyToAsync(beside).await(Duration.ofMillis(50))).isFalse();
      }
      Contents.assertHolds(part, bytes); // The loan's failure is not its source's.
      assertThatThrownBy(lent::await).hasMessage("COPY_FAILED");
      across.copyRegionsTo(part, List.of(new Region(0, 10, 4, 3, 4, 8)));
      Contents.assertHolds(beside, bytes);
      List<Region> all = List.of(Region.of(lease.offset(), 0, 1000));
      assertThat(lender.loans)
          .containsExactly(all, all, all, List.of(Region.of(lease.offset() + 10, 0, 20)));
    }
  }

  @ParameterizedTest(name = "same GPU: {0}, refused: {1}")
  @CsvSource({
    "true,false,DIRECT,exported",
    "true,true,STAGED,IMPORT_REFUSED",
    "false,false,STAGED,neither"
  })
  void twoApisOnOneGpuCopyThroughExportedMemory(
      boolean same, boolean refused, Route.Kind kind, String via) {
    LateDriver exporter = new LateDriver();
    LateDriver importer = new LateDriver();
    List<Chunk> descriptors = new ArrayList<>();
    exporter.exchange = new Exchange(new UUID(0, 1), null, descriptors);
    importer.exchange = new Exchange(new UUID(0, same ? 1 : 2), importer, descriptors);
    importer.refusesAttach = refused;
    Device vulkan = exporter.open();
    Device cuda = importer.open();
    byte[] bytes = Contents.random(4, MIB);
    try (Buffer a = Contents.holding(vulkan, bytes);
        Buffer b = a.copyToNew(cuda);
        Buffer c = b.copyToNew(vulkan)) {
      Contents.assertHolds(c, bytes);
    }
    assertThat(vulkan.routeTo(cuda).kind()).isEqualTo(kind);
    assertThat(cuda.routeTo(vulkan).via()).contains(via);
    assertThat(descriptors).hasSize(same ? 1 : 0);
    vulkan.trim();
    cuda.trim();
    assertThat(importer.openChunks).hasValue(0);
  }
}
