package dev.sluice.cuda;

import static java.lang.System.Logger.Level.WARNING;
import static jcuda.driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS;
import static jcuda.driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED;
import static jcuda.driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
import static jcuda.driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED;
import static jcuda.driver.CUresult.CUDA_ERROR_NO_DEVICE;
import static jcuda.driver.CUresult.CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
import static jcuda.driver.CUresult.CUDA_ERROR_STUB_LIBRARY;
import static jcuda.driver.CUresult.CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
import static jcuda.driver.CUresult.CUDA_SUCCESS;
import static jcuda.driver.JCudaDriver.cuCtxEnablePeerAccess;
import static jcuda.driver.JCudaDriver.cuDriverGetVersion;
import static jcuda.driver.JCudaDriver.cuInit;

import dev.sluice.DeviceException;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;
import dev.sluice.internal.Settings;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.Driver;
import dev.sluice.spi.HostRegistrar;
import dev.sluice.spi.MemoryExchange;
import dev.sluice.spi.NativePool;
import dev.sluice.spi.QueueDriver;
import dev.sluice.spi.SparseChunk;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdeviceptr;
import org.jspecify.annotations.Nullable;

/**
 * One CUDA device in one context. A primary context costs time and device memory, so it waits for
 * the first use.
 */
final class CudaDriver implements QueueDriver {
  /** An attribute that is newer than JCuda. */
  private static final int HOST_NUMA_MEMORY_POOLS_SUPPORTED = 142;

  private static final String NO_DEVICE_CURE =
      "check CUDA_VISIBLE_DEVICES, and that nvidia-smi lists a GPU";

  private final Gpu gpu;
  private final DeviceInfo info;
  private final boolean canRegister;
  private final boolean poolsInARange;
  private final @Nullable Importer importer;
  private final @Nullable Ranges ranges;
  private final @Nullable StreamOrderedPool pool;
  private volatile @Nullable StreamOrderedPool pinnedPool;
  private volatile @Nullable Context context;

  /** The first stream for copies. A stream takes device memory, which a spill finds none of. */
  private final AtomicReference<@Nullable CudaQueue> spare = new AtomicReference<>();

  private CudaDriver(Gpu gpu, @Nullable Context adopted) {
    this.gpu = gpu;
    context = adopted;
    info = gpu.describe();
    canRegister = gpu.has(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED);
    importer = Importer.of(gpu, this::context);
    String allocator = Settings.word("sluice.cuda.allocator", "range");
    ranges =
        gpu.has(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) ? new Ranges(gpu) : null;
    poolsInARange = allocator.equals("range");
    boolean wantsPool = allocator.equals("native");
    pool =
        wantsPool && gpu.has(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)
            ? new StreamOrderedPool(gpu, this::context, false, info.totalBytes())
            : null;
    if (wantsPool && pool == null) {
      Results.LOG.log(WARNING, info.name() + " has no stream-ordered pools, so it uses chunks");
    }
  }

  static CudaDriver adopt(DriverLibrary library, List<Object> handles) {
    if (handles.size() != 1 || !(handles.getFirst() instanceof CUcontext handle)) {
      throw new IllegalArgumentException(
          "the cuda pool adopts one jcuda.driver.CUcontext, not "
              + handles.stream().map(it -> it.getClass().getName()).toList());
    }
    Context adopted = Context.adopt(library, handle);
    Registrar.INSTANCE.noteInUse(adopted.gpu());
    CudaDriver driver = new CudaDriver(adopted.gpu(), adopted);
    driver.createSpare(adopted);
    return driver;
  }

  /** Lists the devices in CUDA's own order, so that an index means what it does to a framework. */
  static List<Driver> findAll(DriverLibrary library) {
    int result = Results.of(() -> cuInit(0));
    if (result != CUDA_SUCCESS) {
      throw CudaBackend.unavailable(Results.describe("cuInit", result) + "; " + cure(result), null);
    }
    int count = Gpu.count();
    if (count == 0) {
      throw CudaBackend.unavailable("the driver lists no device; " + NO_DEVICE_CURE, null);
    }
    return IntStream.range(0, count)
        .<Driver>mapToObj(ordinal -> new CudaDriver(new Gpu(library, ordinal), null))
        .toList();
  }

  @Override
  public DeviceInfo info() {
    return info;
  }

  @Override
  public String version() {
    int[] version = {0};
    Results.check("cuDriverGetVersion", () -> cuDriverGetVersion(version));
    return "CUDA %s.%s".formatted(version[0] / 1000, version[0] % 1000 / 10);
  }

  @Override
  public long freeBytes() {
    return context().freeBytes();
  }

  @Override
  public Chunk allocate(long bytes) {
    return pool != null ? pool.allocate(bytes) : CudaChunk.OnDevice.allocate(context(), bytes);
  }

  @Override
  public @Nullable SparseChunk reserve(long bytes) {
    return poolsInARange ? reserveForCaller(bytes) : null;
  }

  @Override
  public @Nullable SparseChunk reserveForCaller(long bytes) {
    return ranges == null ? null : ranges.reserve(context(), bytes);
  }

  @Override
  public @Nullable NativePool nativePool() {
    return pool;
  }

  @Override
  public Chunk allocatePinned(long bytes) {
    return CudaChunk.Mapped.pinned(context(), bytes);
  }

  @Override
  public @Nullable Driver memory(MemoryKind kind) {
    return switch (kind) {
      case DEVICE -> this;
      case PINNED -> pinnedMemory();
      case SHARED -> managedMemory();
    };
  }

  private Driver pinnedMemory() {
    DeviceInfo pinned = MappedMemory.describe(info, Pool.HOST.device(0).totalBytes(), true);
    if (pool == null || !gpu.has(HOST_NUMA_MEMORY_POOLS_SUPPORTED)) {
      return new MappedMemory(pinned, this::allocatePinned, null, false);
    }
    StreamOrderedPool host = new StreamOrderedPool(gpu, this::context, true, pinned.totalBytes());
    pinnedPool = host;
    return new MappedMemory(pinned, host::allocate, host, false);
  }

  /**
   * Without concurrent access, the CPU faults on any managed memory while any kernel runs. Streams
   * copy this memory, because a copy by the CPU would pull its pages off the device.
   */
  private @Nullable Driver managedMemory() {
    return gpu.has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)
        ? new MappedMemory(
            MappedMemory.describe(info, info.totalBytes(), false),
            bytes -> CudaChunk.Mapped.managed(context(), bytes),
            null,
            true)
        : null;
  }

  @Override
  public Chunk wrap(Object handle, long offset, long bytes) {
    if (!(handle instanceof CUdeviceptr pointer)) {
      throw new IllegalArgumentException(
          "CUDA memory is a jcuda.driver.CUdeviceptr, not a " + handle.getClass().getName());
    }
    long address = Handles.valueOf(pointer);
    new Pointers(context()).checkDeviceMemory(address, offset, bytes);
    return new CudaChunk.OnDevice(context(), address + offset, () -> {});
  }

  /** The driver stages what is not registered, and may block the caller while it does. */
  @Override
  public Chunk attach(MemorySegment hostMemory) {
    return new CudaChunk.Mapped(hostMemory, () -> {});
  }

  @Override
  public @Nullable HostRegistrar registrar() {
    return canRegister ? Registrar.INSTANCE : null;
  }

  @Override
  public @Nullable MemoryExchange exchange() {
    return importer;
  }

  @Override
  public CommandQueue createQueue() {
    Context in = context();
    CudaQueue first = spare.getAndSet(null);
    return first != null ? first : CudaQueue.forCopies(in);
  }

  @Override
  public boolean hasWorkQueues() {
    return true;
  }

  @Override
  public CommandQueue createWorkQueue() {
    return CudaQueue.forWork(context());
  }

  @Override
  public CommandQueue adoptQueue(Object handle) {
    return CudaQueue.adopt(context(), handle);
  }

  /** Without peer access the driver would still copy, but through the host, and not say so. */
  @Override
  public boolean reaches(Driver peer) {
    return peer instanceof CudaDriver other && enableAccess(other);
  }

  @Override
  public List<Object> handles() {
    CUcontext copy = Handles.with(new CUcontext(), context().value());
    return pool == null ? List.of(copy, gpu.handle()) : List.of(copy, gpu.handle(), pool.handle());
  }

  @Override
  public void close() {
    CudaQueue unused = spare.getAndSet(null);
    if (unused != null) {
      unused.close();
    }
    Stream.of(pool, pinnedPool).filter(Objects::nonNull).forEach(StreamOrderedPool::close);
  }

  private boolean enableAccess(CudaDriver peer) {
    if (gpu.ordinal() == peer.gpu.ordinal()) {
      return context().value() == peer.context().value();
    }
    if (!gpu.canAccess(peer.gpu)) {
      return false;
    }
    CUcontext peerContext = peer.context().handle();
    int result = context().resultOf(() -> cuCtxEnablePeerAccess(peerContext, 0));
    try {
      // It can still be refused: most machines allow a device only eight peers.
      if (result != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) {
        Results.check("cuCtxEnablePeerAccess", result);
      }
      peer.allow(gpu.ordinal());
      return true;
    } catch (DeviceException e) { // Core asks again after a lack of memory.
      Results.LOG.log(
          WARNING,
          "%s, so copies from cuda:%d to cuda:%d are staged"
              .formatted(e.getMessage(), gpu.ordinal(), peer.gpu.ordinal()));
      return false;
    }
  }

  /** Opens to a peer the memory that enabling peer access does not cover. */
  private void allow(int peer) {
    if (ranges != null) {
      ranges.allow(peer);
    }
    if (pool != null) {
      pool.allow(peer);
    }
  }

  private Context context() {
    Context retained = context;
    return retained != null ? retained : retainContext();
  }

  private synchronized Context retainContext() {
    Context retained = context;
    if (retained == null) {
      retained = Context.primary(gpu);
      Registrar.INSTANCE.noteInUse(gpu);
      context = retained;
      createSpare(retained);
    }
    return retained;
  }

  /** A failure is left for the first copy to meet. */
  private void createSpare(Context in) {
    Results.orLog(() -> spare.set(CudaQueue.forCopies(in)));
  }

  private static String cure(int initResult) {
    return switch (initResult) {
      case CUDA_ERROR_NO_DEVICE -> NO_DEVICE_CURE;
      case CUDA_ERROR_STUB_LIBRARY -> "take the toolkit's stubs folder off the library path";
      case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH ->
          "the library and the kernel module differ in version: reboot, or reinstall the driver";
      default -> "see whether nvidia-smi works";
    };
  }
}
