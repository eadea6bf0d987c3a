package dev.sluice.core;

import static dev.sluice.internal.Sizes.GIB;
import static java.util.Objects.requireNonNull;

import dev.sluice.Buffer;
import dev.sluice.Device;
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
import dev.sluice.spi.Chunk;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import java.lang.foreign.MemorySegment;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** A driver, and all that core keeps for it: an allocator, queues and a staging ring. */
sealed class CoreDevice implements Device permits CoreAdoptedDevice {
  private static final AtomicLong SERIALS = new AtomicLong();

  /** Guarded by its own monitor. */
  private static final Set<CoreDevice> ALL = Collections.newSetFromMap(new WeakHashMap<>());

  private final Pool pool;
  private final String id;
  private final MemoryKind kind;
  private final @Nullable Engines engines;

  /** The other kinds that have been asked about. Only the device of the default kind has them. */
  private final Map<MemoryKind, Optional<CoreDevice>> otherKinds = new ConcurrentHashMap<>();

  final long serial = SERIALS.incrementAndGet();
  final Driver driver;
  final DeviceInfo info;
  final Backing none;
  final StagingRing ring;
  final Allocator allocator;
  final CaptureGate gate;

  final RouteCounts routes = new RouteCounts(this);

  /** Whether only its opener knows of it, so that it gets no MXBean. */
  final boolean isPrivate;

  /** A refusal may pass, so only a success is kept. */
  private volatile boolean hasReserved;

  CoreDevice(Pool pool, String id, Driver driver) {
    this(pool, id, driver, MemoryKind.DEVICE, null, false);
  }

  CoreDevice(
      Pool pool,
      String id,
      Driver driver,
      MemoryKind kind,
      @Nullable Engines shared,
      boolean isPrivate) {
    this.kind = kind;
    this.pool = pool;
    this.id = id;
    this.driver = driver;
    this.info = driver.info();
    MemorySegment empty = driver.isMapped() ? MemorySegment.NULL : null;
    this.none = Backing.of(this, Backing.Origin.NONE, new BorrowedChunk(empty, () -> {}), 0);
    this.gate =
        shared != null ? shared.device.gate : isPrivate ? new CaptureGate() : CaptureGate.of(pool);
    this.isPrivate = isPrivate;
    this.ring = new StagingRing(this);
    this.allocator = new Allocator(this);

    this.engines =
        shared == null && driver instanceof QueueDriver queued ? new Engines(this, queued) : shared;
    synchronized (ALL) {
      ALL.add(this);
    }
  }

  /** Returns the devices that are not closed, oldest first. */
  static List<CoreDevice> all() {
    synchronized (ALL) {
      return ALL.stream().sorted(Comparator.comparingLong(device -> device.serial)).toList();
    }
  }

  /** Refuses all growth from now on, and gives back what there is. */
  void shut() {
    allocator.reservoir.shut();
    trim();
    Jmx.unregister(this);
    synchronized (ALL) {
      ALL.remove(this);
    }
    List<CoreDevice> others = all();
    boolean isIdTaken = others.stream().anyMatch(other -> other.id.equals(id));
    for (CoreDevice other : others) {
      other.none.refusals.remove(serial);
      if (other.engines != null) {
        other.engines.forget(this);
      }
      if (!isIdTaken) {
        other.routes.forget(id);
      }
    }
  }

  @Override
  public Pool pool() {
    return pool;
  }

  @Override
  public String id() {
    return id;
  }

  @Override
  public String name() {
    return info.name();
  }

  @Override
  public Type type() {
    return info.type();
  }

  @Override
  public long totalBytes() {
    return info.totalBytes();
  }

  @Override
  public long freeBytes() {
    allocator.reservoir.checkNotShut();
    long free = driver.freeBytes();
    return free >= 0 ? free : Math.max(0, totalBytes() - stats().reservedBytes());
  }

  @Override
  public long maxAllocationBytes() {
    return allocator.largestBlock;
  }

  @Override
  public boolean isCpuAddressable() {
    return driver.isMapped();
  }

  @Override
  public Buffer allocate(long bytes) {
    return allocate(bytes, 1, Ladder.Reach.FULL);
  }

  @Override
  public Optional<Buffer> tryAllocate(long bytes) {
    return Ladder.cheaply(() -> allocate(bytes, 1, Ladder.Reach.CHEAP));
  }

  @Override
  public Buffer allocate(long bytes, long alignment) {
    if (alignment <= 0 || alignment > GIB || Long.bitCount(alignment) != 1) {
      throw new IllegalArgumentException(
          "an alignment must be a power of two up to 1 GiB, not " + alignment);
    }
    return allocate(bytes, alignment, Ladder.Reach.FULL);
  }

  CoreBuffer allocate(long bytes, long alignment, Ladder.Reach reach) {
    if (Guard.IS_ON && bytes > 0 && bytes <= allocator.largestBlock) {
      return Guard.allocate(allocator, bytes, alignment, reach);
    }
    return allocator.handleOn(allocator.allocate(bytes, alignment, reach), 0, bytes);
  }

  @Override
  public boolean canReserve() {
    if (!hasReserved) {
      allocator.reservoir.checkNotShut();
      try {
        Backing probe = Growth.reserve(this, 1);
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
    allocator.reservoir.checkNotShut();
    Backing backing;
    try {
      backing = maxBytes <= 1L << 60 ? Growth.reserve(this, maxBytes) : null;
    } catch (OutOfPoolMemoryException refusal) {
      throw Diagnoses.ofReservation(allocator, maxBytes, refusal);
    }
    if (backing != null) {
      return allocator.adopt(backing, maxBytes);
    }

    if (canReserve()) {
      throw Diagnoses.ofSize(allocator, maxBytes, "there is no such range of addresses");
    }
    throw new UnsupportedOperationException(
        id + " cannot grow a buffer in place; ask Device.canReserve first");
  }

  @Override
  public Buffer allocateZeroed(long bytes) {
    Buffer buffer = allocate(bytes);
    try {
      buffer.fill((byte) 0);
      return buffer;
    } catch (RuntimeException | Error e) {
      buffer.close();
      throw e;
    }
  }

  @Override
  public Buffer wrap(Object handle, long offset, long bytes, Runnable release) {
    requireNonNull(handle, "handle");
    requireNonNull(release, "release");
    if (offset < 0 || bytes <= 0 || bytes > Long.MAX_VALUE - offset) {
      throw new IllegalArgumentException(
          "cannot wrap %d bytes at offset %d".formatted(bytes, offset));
    }
    CoreDevice owner = engines().device;
    owner.allocator.reservoir.checkNotShut();
    Chunk chunk = engines().driver.wrap(handle, offset, bytes);
    try {
      Backing backing = Backing.of(owner, Backing.Origin.WRAPPED, chunk, bytes);
      backing.afterRelease = release;
      return owner.allocator.wrap(backing);
    } catch (RuntimeException | Error e) {
      chunk.release();
      throw e;
    }
  }

  @Override
  public MemoryKind kind() {
    return kind;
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
                        .formatted(id, name(), wordFor(wanted))));
  }

  private Optional<CoreDevice> find(MemoryKind wanted) {
    if (requireNonNull(wanted, "kind") == kind) {
      return Optional.of(this);
    }
    if (engines == null) {
      return Optional.empty();
    }
    if (engines.device != this) {
      return engines.device.find(wanted);
    }
    return otherKinds.computeIfAbsent(
        wanted,
        _ -> {
          allocator.reservoir.checkNotShut();
          return Optional.ofNullable(engines.driver.memory(wanted))
              .map(
                  source ->
                      new CoreDevice(
                          pool, id + "/" + wordFor(wanted), source, wanted, engines, isPrivate));
        });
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
  public WorkQueue createQueue() {
    allocator.reservoir.checkNotShut();
    return new CoreQueue(this, engines().driver.createWorkQueue());
  }

  @Override
  public WorkQueue adoptQueue(Object handle) {
    allocator.reservoir.checkNotShut();
    return new CoreQueue(this, engines().driver.adoptQueue(requireNonNull(handle, "handle")));
  }

  @Override
  public Route routeTo(Device target) {
    return Ways.between(none, of(target).none).route();
  }

  static CoreDevice of(Device device) {
    if (requireNonNull(device, "device") instanceof CoreDevice own) {
      return own;
    }
    throw new IllegalArgumentException("not a device from Sluice: " + device.getClass().getName());
  }

  @Override
  public PoolStats stats() {
    return Stats.of(allocator);
  }

  @Override
  public void resetPeaks() {
    allocator.cache.resetPeaks();
    allocator.reservoir.reserved.resetPeak();
    allocator.pending.resetPeak();
    allocator.spiller.spilled.resetPeak();
  }

  @Override
  public List<Holder> holders() {
    return Census.of(allocator).holders(Integer.MAX_VALUE);
  }

  /** Returns the setting that gives the first limit. Pinned and shared memory have none. */
  Optional<String> limitSetting() {
    return kind == MemoryKind.DEVICE
        ? Optional.of("sluice." + pool.id() + ".limit")
        : Optional.empty();
  }

  @Override
  public void setLimit(long reservedBytes) {
    checkNotNegative("a limit", reservedBytes);
    allocator.cache.flush();
    allocator.reservoir.setLimit(reservedBytes);
    allocator.ladder.noteNewLimit();
    Recorder.reserved(this);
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
    ring.trim();
    Callbacks.awaitUnlessBlocked(Callbacks.last());
  }

  @Override
  public void compact() {
    compact(Long.MAX_VALUE);
  }

  @Override
  public void compact(long mostBytes) {
    checkNotNegative("the bytes to move", mostBytes);
    allocator.settle();
    allocator.compactor.compact(new Compactor.Budget(mostBytes));
    trim();
  }

  private static void checkNotNegative(String what, long bytes) {
    if (bytes < 0) {
      throw new IllegalArgumentException(what + " cannot be negative: " + bytes);
    }
  }

  @Override
  public Subscription addReclaimer(Reclaimer reclaimer) {
    return allocator.pressure.addReclaimer(reclaimer);
  }

  @Override
  public Subscription onPressure(Consumer<Pressure> listener) {
    return allocator.pressure.addListener(listener);
  }

  @Override
  public <T> T handle(Class<T> type) {
    allocator.reservoir.checkNotShut();
    Stream<Driver> sources =
        engines == null ? Stream.of(driver) : Stream.of(driver, engines.driver);
    return pick(type, sources.distinct().flatMap(source -> source.handles().stream()).toList());
  }

  <T> T pick(Class<T> type, List<Object> handles) {
    for (Object handle : handles) {
      if (type.isInstance(handle)) {
        return type.cast(handle);
      }
    }
    throw new IllegalArgumentException(
        "%s has no %s here, only %s"
            .formatted(
                id, type.getName(), handles.stream().map(it -> it.getClass().getName()).toList()));
  }

  boolean hasEngines() {
    return engines != null;
  }

  Engines engines() {
    if (engines == null) {
      throw new UnsupportedOperationException(id + " is no GPU: it has no queues and no handles");
    }
    return engines;
  }

  @Override
  public String toString() {
    return id;
  }
}
