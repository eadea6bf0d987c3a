package dev.sluice.core;

import static java.util.Objects.requireNonNull;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Fence;
import dev.sluice.Holder;
import dev.sluice.MemoryKind;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.PoolStats;
import dev.sluice.Pressure;
import dev.sluice.Reclaimer;
import dev.sluice.Route;
import dev.sluice.Subscription;
import dev.sluice.WorkQueue;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Allocators;
import dev.sluice.core.alloc.ReclaimEffort;
import dev.sluice.core.alloc.SparseReservation;
import dev.sluice.core.buffer.CoreBuffer;
import dev.sluice.core.device.CaptureGate;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.device.ManagedChunk;
import dev.sluice.core.event.Recorder;
import dev.sluice.core.queue.CoreQueue;
import dev.sluice.core.reclaim.Compactor;
import dev.sluice.core.reclaim.HeapUsage;
import dev.sluice.core.reclaim.OomDiagnoser;
import dev.sluice.core.reclaim.ReclaimChain;
import dev.sluice.core.reclaim.Reclamation;
import dev.sluice.core.reclaim.Stats;
import dev.sluice.core.sync.Operation;
import dev.sluice.core.transfer.CopyPlanner;
import dev.sluice.core.util.Callbacks;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The caller's side of a device. It checks arguments, and wires the layers below together. */
sealed class CoreDevice implements Allocators.Owner permits CoreAdoptedDevice {
  final DeviceContext context;
  final Allocator allocator;

  /** Whether only its opener knows of it, so that it gets no MXBean. */
  final boolean isPrivate;

  private final Reclamation reclamation;

  /** The device of this GPU's default kind of memory. */
  private final CoreDevice primary;

  /** The other kinds that have been asked about. Only the primary has them. */
  private final Map<MemoryKind, Optional<CoreDevice>> otherKinds = new ConcurrentHashMap<>();

  /** A refusal may pass, so only a success is kept. */
  private volatile boolean hasReserved;

  CoreDevice(Pool pool, String id, Driver driver, boolean isPrivate) {
    this(
        null,
        isPrivate,
        owner ->
            new DeviceContext(
                owner, pool, id, driver, isPrivate ? new CaptureGate() : CaptureGate.of(pool)));
  }

  private CoreDevice(
      @Nullable CoreDevice primary,
      boolean isPrivate,
      Function<CoreDevice, DeviceContext> contextOf) {
    this.primary = primary == null ? this : primary;
    this.isPrivate = isPrivate;
    this.context = contextOf.apply(this);
    this.allocator = new Allocator(context, own -> new Reclamation(own, () -> Jmx.register(this)));
    this.reclamation = Reclamation.of(allocator);
    Allocators.add(this);
  }

  /** Returns the devices that are not closed, oldest first. */
  static List<CoreDevice> all() {
    return Allocators.all().stream().map(allocator -> (CoreDevice) allocator.device.owner).toList();
  }

  /** Refuses all growth from now on, and gives back what there is. */
  void retire() {
    context.close();
    trim();
    Jmx.unregister(this);
    Allocators.remove(this);
    List<CoreDevice> others = all();
    boolean isIdTaken = others.stream().anyMatch(other -> other.id().equals(id()));
    for (CoreDevice other : others) {
      other.context.forget(context);
      if (!isIdTaken) {
        other.context.routes.forget(id());
      }
    }
  }

  @Override
  public DeviceContext context() {
    return context;
  }

  @Override
  public Allocator allocator() {
    return allocator;
  }

  @Override
  public Pool pool() {
    return context.pool();
  }

  @Override
  public String id() {
    return context.id();
  }

  @Override
  public String name() {
    return context.info.name();
  }

  @Override
  public String driverVersion() {
    return primary.context.driver.version();
  }

  @Override
  public Type type() {
    return context.info.type();
  }

  @Override
  public long totalBytes() {
    return context.info.totalBytes();
  }

  @Override
  public long freeBytes() {
    context.checkOpen();
    long free = context.driver.freeBytes();
    return free >= 0 ? free : Math.max(0, totalBytes() - stats().reservedBytes());
  }

  @Override
  public long maxAllocationBytes() {
    return allocator.largestBlock;
  }

  @Override
  public boolean isCpuAddressable() {
    return context.driver.isMapped();
  }

  @Override
  public Buffer allocate(long bytes) {
    return CoreBuffer.allocate(allocator, bytes, 1, ReclaimEffort.FULL);
  }

  @Override
  public Optional<Buffer> tryAllocate(long bytes) {
    return ReclaimChain.cheaply(
        () -> CoreBuffer.allocate(allocator, bytes, 1, ReclaimEffort.CHEAP));
  }

  @Override
  public Buffer allocate(long bytes, long alignment) {
    Allocator.checkAlignment(alignment);
    return CoreBuffer.allocate(allocator, bytes, alignment, ReclaimEffort.FULL);
  }

  @Override
  public boolean canReserve() {
    if (!hasReserved) {
      context.checkOpen();
      try {
        ManagedChunk probe = SparseReservation.reserve(allocator, 1);
        if (probe != null) {
          probe.release();
          hasReserved = true;
        }
      } catch (OutOfPoolMemoryException notNow) {
        hasReserved = true;
      }
    }
    return hasReserved;
  }

  @Override
  public Buffer reserve(long maxBytes) {
    checkNotNegative("a buffer's size", maxBytes);
    context.checkOpen();
    ManagedChunk backing;
    try {
      backing = maxBytes <= 1L << 60 ? SparseReservation.reserve(allocator, maxBytes) : null;
    } catch (OutOfPoolMemoryException refusal) {
      throw OomDiagnoser.ofReservation(allocator, maxBytes, refusal);
    }
    if (backing != null) {
      return CoreBuffer.over(allocator, allocator.adopt(backing, maxBytes));
    }

    if (canReserve()) {
      throw OomDiagnoser.ofSize(allocator, maxBytes, "there is no such range of addresses");
    }
    throw new UnsupportedOperationException(
        id() + " cannot grow a buffer in place; ask Device.canReserve first");
  }

  @Override
  public Buffer allocateZeroed(long bytes) {
    return CoreBuffer.zeroed(allocate(bytes));
  }

  @Override
  public Buffer wrap(Object handle, long offset, long bytes, Runnable release) {
    requireNonNull(handle, "handle");
    requireNonNull(release, "release");
    if (offset < 0 || bytes <= 0 || bytes > Long.MAX_VALUE - offset) {
      throw new IllegalArgumentException(
          "cannot wrap %d bytes at offset %d".formatted(bytes, offset));
    }
    QueueDriver driver = context.copyQueues().driver;
    primary.context.checkOpen();
    Chunk chunk = driver.wrap(handle, offset, bytes);
    try {
      ManagedChunk backing =
          ManagedChunk.of(primary.context, ManagedChunk.Origin.WRAPPED, chunk, bytes);
      backing.afterRelease = release;
      return CoreBuffer.over(primary.allocator, primary.allocator.wrap(backing));
    } catch (RuntimeException | Error e) {
      chunk.release();
      throw e;
    }
  }

  @Override
  public MemoryKind kind() {
    return context.kind();
  }

  @Override
  public boolean supports(MemoryKind wanted) {
    return find(wanted).isPresent();
  }

  @Override
  public Device memory(MemoryKind wanted) {
    return find(wanted)
        .orElseThrow(
            () ->
                new UnsupportedOperationException(
                    "%s (%s) has no %s memory; ask Device.supports first"
                        .formatted(id(), name(), wordFor(wanted))));
  }

  private Optional<CoreDevice> find(MemoryKind wanted) {
    if (requireNonNull(wanted, "kind") == kind()) {
      return Optional.of(this);
    }
    if (primary != this) {
      return primary.find(wanted);
    }
    return context.hasCopyQueues()
        ? otherKinds.computeIfAbsent(wanted, this::openKind)
        : Optional.empty();
  }

  private Optional<CoreDevice> openKind(MemoryKind kind) {
    context.checkOpen();
    String id = id() + "/" + wordFor(kind);
    Driver driver = context.copyQueues().driver.memory(kind);
    if (driver == null) {
      return Optional.empty();
    }
    CoreDevice opened =
        new CoreDevice(
            this, isPrivate, owner -> new DeviceContext(owner, context, id, driver, kind));
    if (driver.sharesDeviceLimit()) {
      allocator.shareLimitWith(opened.allocator);
    }
    return Optional.of(opened);
  }

  private static String wordFor(MemoryKind kind) {
    return kind.name().toLowerCase(Locale.ROOT);
  }

  /** Returns this device, and those of the other kinds that are in use. */
  List<CoreDevice> openKinds() {
    return Stream.concat(otherKinds.values().stream().flatMap(Optional::stream), Stream.of(this))
        .toList();
  }

  @Override
  public boolean usesDriverPool() {
    return context.driver.nativePool() != null;
  }

  @Override
  public boolean hasQueues() {
    return context.hasCopyQueues() && context.copyQueues().driver.hasWorkQueues();
  }

  @Override
  public Fence adoptFence(Object handle) {
    context.checkOpen();
    return Operation.behind(context.copyQueues(), requireNonNull(handle, "handle"));
  }

  @Override
  public WorkQueue createQueue() {
    context.checkOpen();
    return new CoreQueue(allocator, context.copyQueues().driver.createWorkQueue());
  }

  @Override
  public WorkQueue adoptQueue(Object handle) {
    context.checkOpen();
    return new CoreQueue(
        allocator, context.copyQueues().driver.adoptQueue(requireNonNull(handle, "handle")));
  }

  @Override
  public Route routeTo(Device target) {
    return CopyPlanner.between(context.none, DeviceContext.of(target).none).route();
  }

  @Override
  public PoolStats stats() {
    return Stats.of(allocator);
  }

  @Override
  public void resetPeaks() {
    allocator.cache.resetPeaks();
    allocator.chunkManager.reserved.resetPeak();
    allocator.deferred.pending.resetPeak();
    reclamation.spiller.spilled.resetPeak();
  }

  @Override
  public List<Holder> holders() {
    return HeapUsage.of(allocator).holders(Integer.MAX_VALUE);
  }

  @Override
  public void setLimit(long reservedBytes) {
    checkNotNegative("a limit", reservedBytes);
    allocator.flushAllCaches();
    allocator.chunkManager.setLimit(reservedBytes);
    Allocator covered = kind() == MemoryKind.DEVICE ? allocator.sibling : null;
    if (covered != null) {
      covered.flushAllCaches();
      covered.chunkManager.shrinkTo(
          Math.max(0, reservedBytes - allocator.chunkManager.reservedBytes()));
    }
    reclamation.chain.noteNewLimit();
    Recorder.reserved(context, allocator.chunkManager);
    allocator.trimNativePool(reservedBytes);
  }

  @Override
  public void trim() {
    trim(0);
  }

  @Override
  public void trim(long keepBytes) {
    checkNotNegative("the bytes to keep", keepBytes);
    allocator.trim(keepBytes);
    context.ring.trim();
    Callbacks.awaitUnlessBlocked(Callbacks.last(), Long.MAX_VALUE);
  }

  @Override
  public void compact() {
    compact(Long.MAX_VALUE);
  }

  @Override
  public void compact(long maxBytes) {
    checkNotNegative("the bytes to move", maxBytes);
    allocator.settle();
    reclamation.compactor.compact(new Compactor.Budget(maxBytes));
    trim();
  }

  private static void checkNotNegative(String what, long bytes) {
    if (bytes < 0) {
      throw new IllegalArgumentException(what + " cannot be negative: " + bytes);
    }
  }

  @Override
  public Subscription addReclaimer(Reclaimer reclaimer) {
    return reclamation.housekeeper.addReclaimer(reclaimer);
  }

  @Override
  public Subscription onPressure(Consumer<Pressure> listener) {
    return reclamation.housekeeper.addListener(listener);
  }

  @Override
  public <T> T handle(Class<T> type) {
    context.checkOpen();
    Stream<Driver> sources = Stream.of(context.driver, primary.context.driver).distinct();
    return context.pick(type, sources.flatMap(source -> source.handles().stream()).toList());
  }

  @Override
  public String toString() {
    return id();
  }
}
