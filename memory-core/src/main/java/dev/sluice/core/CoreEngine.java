package dev.sluice.core;

import static java.util.Objects.requireNonNull;

import dev.sluice.AdoptedDevice;
import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Leak;
import dev.sluice.LeakTracker;
import dev.sluice.MapOption;
import dev.sluice.Overrun;
import dev.sluice.Pool;
import dev.sluice.ProcessMemory;
import dev.sluice.Scope;
import dev.sluice.SharedLease;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Allocators;
import dev.sluice.core.buffer.CoreBuffer;
import dev.sluice.core.buffer.CoreNativeAllocator;
import dev.sluice.core.buffer.CoreScope;
import dev.sluice.core.buffer.CoreSharedLease;
import dev.sluice.core.device.BorrowedChunk;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.leak.LeakDetector;
import dev.sluice.core.leak.Redzone;
import dev.sluice.core.leak.StackSampler;
import dev.sluice.core.reclaim.Housekeeper;
import dev.sluice.core.scope.ScopeEntry;
import dev.sluice.core.transfer.CpuCopy;
import dev.sluice.core.util.Workers;
import dev.sluice.internal.Engine;
import dev.sluice.internal.NativeAllocator;
import dev.sluice.spi.Driver;
import dev.sluice.spi.FileChunk;
import dev.sluice.spi.FileDriver;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel.MapMode;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.ServiceLoader;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Core's service to the API. It is public only for {@link ServiceLoader}. Thread-safe. */
public final class CoreEngine implements Engine {
  private final BackendRegistry backends = new BackendRegistry(CoreEngine.class.getClassLoader());

  /** Finds the backends, and opens none. */
  public CoreEngine() {}

  @Override
  public List<Device> devices(Pool pool) {
    return backends.devices(pool);
  }

  @Override
  public AdoptedDevice open(Pool pool, String id, Driver driver) {
    return new CoreAdoptedDevice(
        requireNonNull(pool, "pool"), requireNonNull(id, "id"), driver, true);
  }

  @Override
  public Buffer map(Path file, Set<MapOption> options) throws IOException {
    return mapRange(file, 0, FileDriver.TO_END, options);
  }

  @Override
  public Buffer map(Path file, long offset, long length, Set<MapOption> options)
      throws IOException {
    if ((offset | length) < 0) {
      throw new IndexOutOfBoundsException(
          "%d bytes at offset %d are outside %s".formatted(length, offset, file));
    }
    return mapRange(file, offset, length, options);
  }

  private static MapMode modeOf(Set<MapOption> options) {
    if (!options.contains(MapOption.PRIVATE)) {
      return options.contains(MapOption.WRITABLE) ? MapMode.READ_WRITE : MapMode.READ_ONLY;
    }
    if (options.contains(MapOption.WRITABLE)) {
      throw new IllegalArgumentException(
          "choose WRITABLE, whose writes change the file, or PRIVATE, whose writes do not");
    }
    return MapMode.PRIVATE;
  }

  private Buffer mapRange(Path file, long offset, long length, Set<MapOption> options)
      throws IOException {
    Allocator disk = Allocators.of(devices(Pool.DISK).getFirst());
    FileChunk chunk =
        ((FileDriver) disk.device.driver)
            .map(requireNonNull(file, "file"), modeOf(options), offset, length);
    ManagedChunk backing =
        ManagedChunk.mapped(disk.device, chunk, options.contains(MapOption.STABLE));
    return CoreBuffer.first(disk, disk.map(backing), 0, backing.size);
  }

  @Override
  public Buffer wrap(MemorySegment memory, Runnable release) {
    requireNonNull(release, "release");
    if (!memory.isNative()) {
      throw new IllegalArgumentException(
          "cannot wrap a heap segment, which moves; copy it in with Buffer.write");
    }
    if (!CpuCopy.isShared(memory)) {
      throw new IllegalArgumentException(
          "cannot wrap a segment that is confined to a thread; use a shared or automatic arena");
    }
    if (!memory.scope().isAlive()) {
      throw new IllegalStateException("cannot wrap a segment whose arena is closed");
    }
    Allocator host = Allocators.of(devices(Pool.HOST).getFirst());
    ManagedChunk backing =
        ManagedChunk.of(
            host.device,
            ManagedChunk.Origin.WRAPPED,
            new BorrowedChunk(memory, release),
            memory.byteSize());
    return CoreBuffer.over(host, host.wrap(backing));
  }

  @Override
  public SharedLease leaseShared(List<Buffer> buffers) {
    return CoreSharedLease.of(buffers);
  }

  @Override
  public AdoptedDevice adopt(Pool pool, List<Object> handles) {
    return backends.adopt(pool, handles);
  }

  @Override
  public Scope openScope(String name) {
    return new CoreScope(name);
  }

  @Override
  public @Nullable Scope enteredScope() {
    return ScopeEntry.innermostScope();
  }

  @Override
  public NativeAllocator nativeAllocator() {
    return new CoreNativeAllocator(Allocators.of(devices(Pool.HOST).getFirst()));
  }

  @Override
  public List<Leak> findLeaks() {
    return LeakDetector.findLeaks();
  }

  @Override
  public LeakTracker trackLeaks() {
    return StackSampler.Tracker.open();
  }

  @Override
  public List<Overrun> findOverruns() {
    return Redzone.findOverruns();
  }

  @Override
  public List<Device> devicesInUse() {
    return List.copyOf(inUse());
  }

  private static List<CoreDevice> inUse() {
    return CoreDevice.all().stream().filter(device -> device.allocator.hasBeenUsed).toList();
  }

  @Override
  public Optional<ProcessMemory> processMemory() {
    return Optional.ofNullable(
        DeviceContext.of(devices(Pool.HOST).getFirst()).driver.processMemory());
  }

  @Override
  public String summary() {
    return Summary.of(inUse());
  }

  @Override
  public synchronized void shutdown() {
    if (Workers.onOwnThread()) {
      throw new IllegalStateException(
          "a callback on one of Sluice's threads cannot shut Sluice down");
    }
    List<CoreDevice> devices = CoreDevice.all();
    try {
      // GPUs first, since the blocks that they have spilled lie on the host and the disk.
      devices.stream()
          .sorted(Comparator.comparing(CoreDevice::pool).reversed())
          .forEach(CoreDevice::trim);
    } finally {
      // A tick that is under way would restart these, so they stop after it.
      Housekeeper.sleep(
          devices.stream().map(CoreDevice::allocator).toList(),
          () -> {
            LeakDetector.stop();
            Recorder.pause();
            devices.forEach(Jmx::unregister);
          });
      Recorder.pause(); // Even if that tick outlasts the wait.
      Workers.endAll(Duration.ofSeconds(10));
    }
  }
}
