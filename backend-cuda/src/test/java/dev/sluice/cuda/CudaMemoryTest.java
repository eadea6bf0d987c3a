package dev.sluice.cuda;

import static dev.sluice.cuda.Framework.ok;
import static dev.sluice.cuda.Simulator.count;
import static dev.sluice.cuda.Simulator.growth;
import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;
import static jcuda.driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS;
import static jcuda.driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
import static jcuda.driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED;
import static jcuda.driver.CUresult.CUDA_ERROR_ECC_UNCORRECTABLE;
import static jcuda.driver.CUresult.CUDA_ERROR_NOT_SUPPORTED;
import static jcuda.driver.CUresult.CUDA_ERROR_OPERATING_SYSTEM;
import static jcuda.driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY;
import static jcuda.driver.CUresult.CUDA_ERROR_TOO_MANY_PEERS;
import static jcuda.driver.JCudaDriver.cuCtxSynchronize;
import static jcuda.driver.JCudaDriver.cuMemAlloc;
import static jcuda.driver.JCudaDriver.cuMemAllocFromPoolAsync;
import static jcuda.driver.JCudaDriver.cuMemFree;
import static jcuda.driver.JCudaDriver.cuMemFreeAsync;
import static jcuda.driver.JCudaDriver.cuMemcpyDtoH;
import static jcuda.driver.JCudaDriver.cuStreamSynchronize;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Lease;
import dev.sluice.MemoryKind;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Route;
import dev.sluice.internal.Libc;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceFence;
import dev.sluice.spi.MemoryExchange;
import dev.sluice.spi.QueueDriver;
import dev.sluice.spi.SparseChunk;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import jcuda.Pointer;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUmemoryPool;
import jcuda.driver.CUstream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Ranges, the driver's pools, managed memory, and memory that somebody else has allocated. */
@ExtendWith({Simulator.class, Discipline.class})
class CudaMemoryTest {
  @ParameterizedTest
  @CsvSource({"range, cuMemCreate", "chunks, cuMemAlloc", "native, cuMemAllocFromPoolAsync"})
  void peersReachMemoryFromBeforeAndAfterTheirFirstCopy(String allocator, String function) {
    long calls = count(function);
    try (Framework first = new Framework(0, allocator);
        Framework second = new Framework(1, allocator);
        Buffer here = first.device.allocate(5 * MIB);
        Buffer early = second.device.allocate(5 * MIB)) {
      here.fill((byte) 7);
      assertThat(here.routeTo(early).via()).contains("peer to peer");
      here.copyTo(early);
      try (Buffer late = second.device.allocate(5 * MIB)) {
        here.copyTo(late);
        assertThat(List.of(lastByte(early), lastByte(late))).containsOnly((byte) 7);
      }
    }
    assertThat(count(function)).isGreaterThan(calls);
  }

  @Test
  void aPeerThatIsRefusedAccessToARangeIsStaged() {
    try (Framework first = new Framework(0, "range");
        Framework second = new Framework(1, "range");
        Buffer here = first.device.allocateZeroed(MIB);
        Buffer there = second.device.allocate(MIB)) {
      Simulator.fail("cuMemSetAccess", 1, CUDA_ERROR_TOO_MANY_PEERS);
      here.copyTo(there);
      assertThat(here.routeTo(there).kind()).isEqualTo(Route.Kind.STAGED);
      assertThat(lastByte(there)).isZero();
    }
  }

  @Test
  void aRangeGivesBackTheMiddleOfWhatItCommittedAtOnce() {
    try (Framework framework = new Framework(0, "range")) {
      long held = count("deviceBytes");
      framework.device.allocate(24 * MIB).close();
      try (Buffer low = framework.device.allocateZeroed(8 * MIB)) {
        Buffer middle = framework.device.allocate(8 * MIB);
        try (Buffer high = framework.device.allocateZeroed(8 * MIB)) {
          middle.close();
          framework.device.trim();
          assertThat(count("deviceBytes") - held).isEqualTo(16 * MIB);
          assertThat(List.of(lastByte(low), lastByte(high))).containsOnly((byte) 0);
        }
      }
    }
  }

  @ParameterizedTest
  @CsvSource({"cuMemCreate, 3", "cuMemMap, 3", "cuMemSetAccess, 1"})
  void aCommitThatFailsLeavesNothingMapped(String function, int n) {
    SparseChunk range = firstDriver().reserve(64 * MIB);
    long held = count("deviceBytes");
    Simulator.fail(function, n, CUDA_ERROR_OUT_OF_MEMORY);
    assertThatThrownBy(() -> range.commit(0, 8 * MIB))
        .isInstanceOf(OutOfPoolMemoryException.class)
        .hasMessageStartingWith(function);
    range.undoFailedCommits();
    assertThat(count("deviceBytes")).isEqualTo(held);

    Simulator.fail(function, n, CUDA_ERROR_OUT_OF_MEMORY);
    assertThatThrownBy(() -> range.commit(0, 8 * MIB)).hasMessageStartingWith(function);
    range.release();
    assertThat(growth("cuMemUnmap", range::undoFailedCommits))
        .as("calls after the release")
        .isZero();
    assertThat(count("deviceBytes")).isEqualTo(held);
  }

  @Test
  void aFullCardUnderWsl2RefusesCleanlyAndSpills() {
    try (Framework framework = new Framework(0, "range");
        Buffer first = framework.device.allocate(8 * MIB);
        Buffer growing = framework.device.reserve(64 * MIB)) {
      first.fill((byte) 7);
      long held = count("deviceBytes");
      Supplier<Buffer> allocation = () -> framework.device.allocate(8 * MIB);
      Supplier<Buffer> commit =
          () -> {
            growing.commit(0, 8 * MIB);
            return growing;
          };
      for (Supplier<Buffer> request : List.of(allocation, commit)) {
        assertThatThrownBy(() -> Simulator.withResidencyLeft(4, request))
            .isInstanceOf(OutOfPoolMemoryException.class)
            .hasMessageContaining("CUDA_ERROR_NOT_READY");
        assertThat(count("deviceBytes")).isLessThanOrEqualTo(held);
      }

      first.allowSpilling();
      Simulator.withResidencyLeft(4, allocation).close();
      assertThat(framework.device.stats().spilledBytes()).isEqualTo(8 * MIB);
      assertThat(lastByte(first)).isEqualTo((byte) 7);
    }
  }

  @Test
  void aFenceThatIsReleasedAgainGivesItsEventBackOnce() {
    CommandQueue queue = firstDriver().createQueue();
    DeviceFence fence = queue.fence();
    fence.await();
    fence.release();
    fence.release();
    assertThat(growth("cuEventDestroy", queue::close)).isOne();
  }

  @Test
  void anUndoThatFailsTooIsTriedAgainByTheNextDecommit() {
    SparseChunk range = firstDriver().reserve(64 * MIB);
    long held = count("deviceBytes");
    range.commit(32 * MIB, 2 * MIB);
    Simulator.fail("cuMemMap", 3, CUDA_ERROR_OUT_OF_MEMORY);
    assertThatThrownBy(() -> range.commit(0, 8 * MIB)).hasMessageStartingWith("cuMemMap");
    Simulator.fail("cuMemUnmap", 1, CUDA_ERROR_OUT_OF_MEMORY);
    range.undoFailedCommits();
    assertThat(count("deviceBytes") - held).isEqualTo(6 * MIB);

    range.decommit(32 * MIB, 2 * MIB);

    assertThat(count("deviceBytes")).isEqualTo(held);
    range.release();
  }

  @ParameterizedTest
  @CsvSource({
    "range, " + CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
    "native, " + CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED
  })
  void aDeviceThatLacksAnAllocatorUsesChunks(String allocator, int attribute) {
    try (Framework framework = Simulator.without(attribute, () -> new Framework(0, allocator))) {
      assertThat(growth("cuMemAlloc", () -> framework.device.allocate(MIB).close())).isEqualTo(1);
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"DEVICE", "PINNED"})
  void anotherLibrarySharesTheDriversPool(MemoryKind kind) {
    try (Framework framework = new Framework(0, "native")) {
      Device device = framework.device.memory(kind);
      String held = kind == MemoryKind.DEVICE ? "deviceBytes" : "pinnedBytes";
      device.allocate(8 * MIB).close();
      assertThat(device.stats().freeBytes()).isEqualTo(8 * MIB);

      CUmemoryPool pool = device.handle(CUmemoryPool.class);
      CUdeviceptr theirs = new CUdeviceptr();
      CUstream stream = new CUstream();
      long before = count(held);
      framework.run(() -> ok(cuMemAllocFromPoolAsync(theirs, 3 * MIB, pool, stream)));
      assertThat(count(held)).isEqualTo(before);
      assertThat(device.stats().reservedBytes()).isEqualTo(5 * MIB);

      assertThat(growth(held, device::trim)).isEqualTo(-5 * MIB);
      assertThat(device.stats().reservedBytes()).isZero();
      framework.run(
          () -> {
            ok(cuMemFreeAsync(theirs, stream));
            ok(cuStreamSynchronize(stream));
          });
    }
  }

  @Test
  void theDriversPoolKeepsOnlyTheThreshold() {
    try (Framework framework =
        Framework.withSetting("sluice.cuda.threshold", "2M", () -> new Framework(0, "native"))) {
      framework.device.allocate(8 * MIB).close();
      framework.run(() -> ok(cuCtxSynchronize()));
      assertThat(framework.device.stats().reservedBytes()).isEqualTo(2 * MIB);
    }
  }

  @ParameterizedTest
  @CsvSource({"cuMemPoolGetAttribute, 2", "cuCtxPushCurrent, 1"})
  void aPoolThatCannotBeAskedHasNoIdleBytes(String function, int n) {
    try (Framework framework = new Framework(0, "native");
        Buffer _ = framework.device.allocate(MIB)) {
      Simulator.fail(function, n, CUDA_ERROR_ECC_UNCORRECTABLE);
      assertThat(framework.device.stats().reservedBytes()).isEqualTo(MIB);
    }
  }

  @Test
  void everyDeviceReachesTheDriversPoolOfPinnedMemory() {
    try (Framework second = new Framework(1, "chunks");
        Framework first = new Framework(0, "native");
        Buffer pinned = first.device.memory(MemoryKind.PINNED).allocateZeroed(MIB);
        Buffer there = pinned.copyToNew(second.device)) {
      assertThat(lastByte(there)).isZero();
    }
  }

  @Test
  void sharedMemoryIsManagedAndCanBePrefetched() {
    try (Framework framework = new Framework(0, "range");
        Buffer shared = framework.device.memory(MemoryKind.SHARED).allocate(MIB)) {
      assertThat(count("managedBytes")).isGreaterThanOrEqualTo(MIB);
      assertThat(growth("cuMemPrefetchAsync", () -> shared.prefetch().await())).isEqualTo(1);
    }
  }

  @Test
  void thereIsNoSharedMemoryWithoutConcurrentAccess() {
    try (Framework framework = new Framework(0, "range")) {
      assertThat(
              Simulator.without(
                  CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
                  () -> framework.device.supports(MemoryKind.SHARED)))
          .isFalse();
    }
  }

  @Test
  void wrapsOnlyWhatLiesInAnAllocationOfItsContext() {
    Pool.CUDA.devices().forEach(Device::freeBytes); // Each keeps a stream from then on.
    try (Framework framework = new Framework(0, "range")) {
      Device device = framework.device;
      CUdeviceptr base = new CUdeviceptr();
      framework.run(() -> ok(cuMemAlloc(base, 1000)));
      CUdeviceptr inner = base.withByteOffset(100);
      assertRefused(device, inner, 1, 900, "too small");
      assertRefused(device, inner, Long.MAX_VALUE - 1, 1, "too small");
      assertRefused(device, new CUdeviceptr(), 0, 1, "not CUDA device memory");
      assertRefused(device, 7L, 0, 1, "CUdeviceptr");
      assertRefused(Pool.CUDA.device(0), inner, 0, 1, "another CUDA device or context");
      try (Buffer ranged = device.allocate(MIB);
          Lease lease = ranged.lease()) {
        CUdeviceptr pointer = lease.handle(CUdeviceptr.class);
        assertRefused(device, pointer, 0, GIB, "too small");
        assertRefused(Pool.CUDA.device(1), pointer, 0, 1, "another CUDA device or context");
      }

      Simulator.fail("cuPointerGetAttribute", 1, CUDA_ERROR_ECC_UNCORRECTABLE);
      assertThatThrownBy(() -> device.wrap(inner, 0, 1, () -> {}))
          .as("a failure is not the caller's mistake")
          .isInstanceOf(DeviceException.class);

      ByteBuffer seen = ByteBuffer.allocateDirect(1);
      try (Buffer wrapped = device.wrap(inner, 1, 899, () -> {})) {
        wrapped.writeArray(898, new byte[] {9});
      }
      framework.run(
          () -> {
            ok(cuMemcpyDtoH(Pointer.to(seen), base.withByteOffset(999), 1));
            ok(cuMemFree(base));
          });
      assertThat(seen.get()).isEqualTo((byte) 9);
    }
  }

  @Test
  void copiesImportedMemoryAndOwnsItsDescriptor(@TempDir Path folder) throws Exception {
    Path file = exportedFile(folder);
    QueueDriver driver = firstDriver();
    MemoryExchange.Exported exported = export(file);
    Chunk imported = driver.exchange().importMemory(exported);
    CommandQueue queue = driver.createQueue();
    queue.fill(imported, 4, 4, (byte) 5);
    assertThat(queue.tryFinish()).isTrue();
    queue.close();
    assertThat(isOpen(exported, file)).isTrue();
    assertThat(growth("imports", imported::release)).isEqualTo(-1);
    assertThat(isOpen(exported, file)).isFalse();
    assertThat(Files.readAllBytes(file)).endsWith(0, 0, 0, 0, 5, 5, 5, 5);
  }

  @ParameterizedTest
  @ValueSource(strings = {"cuImportExternalMemory", "cuExternalMemoryGetMappedBuffer"})
  void aRefusedImportClosesTheDescriptorAndSaysWhetherItMayPass(
      String function, @TempDir Path folder) throws Exception {
    Path file = exportedFile(folder);
    MemoryExchange exchange = firstDriver().exchange();
    Map<Integer, Class<?>> types =
        Map.of(
            CUDA_ERROR_NOT_SUPPORTED, UnsupportedOperationException.class,
            CUDA_ERROR_OPERATING_SYSTEM, DeviceException.class,
            CUDA_ERROR_OUT_OF_MEMORY, OutOfPoolMemoryException.class);
    for (int result : types.keySet()) {
      MemoryExchange.Exported exported = export(file);
      long imports = count("imports");
      Simulator.fail(function, 1, result);
      assertThatThrownBy(() -> exchange.importMemory(exported))
          .isInstanceOf(types.get(result))
          .hasMessageStartingWith(function);
      assertThat(isOpen(exported, file)).isFalse();
      assertThat(count("imports")).isEqualTo(imports);
    }
  }

  /** Returns 8 bytes behind a header, as lavapipe exports them. */
  private static Path exportedFile(Path folder) throws Exception {
    ByteBuffer bytes = ByteBuffer.allocate(72).order(ByteOrder.nativeOrder());
    return Files.write(folder.resolve("exported"), bytes.putLong(72).putLong(64).array())
        .toRealPath();
  }

  private static MemoryExchange.Exported export(Path file) throws Exception {
    return new MemoryExchange.Exported(Libc.open(file, Libc.O_RDWR), 8, true);
  }

  private static boolean isOpen(MemoryExchange.Exported exported, Path file) throws Exception {
    Path link = Path.of("/proc/self/fd/" + exported.descriptor());
    return Files.exists(link) && Files.readSymbolicLink(link).equals(file);
  }

  private static void assertRefused(
      Device device, Object handle, long offset, long bytes, String reason) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> device.wrap(handle, offset, bytes, () -> {}))
        .withMessageContaining(reason);
  }

  private static QueueDriver firstDriver() {
    return (QueueDriver) new CudaBackend().open().getFirst();
  }

  private static byte lastByte(Buffer buffer) {
    byte[] last = new byte[1];
    buffer.readArray(buffer.size() - 1, last);
    return last[0];
  }
}
