package dev.sluice.core.device;

import static java.util.Objects.requireNonNull;

import dev.sluice.Device;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/** One device's driver, and the queues, staging and counts that go with it. It holds no policy. */
public final class DeviceContext {
  /** The caller's side of a device. */
  public interface Owner extends Device {
    DeviceContext context();
  }

  private static final AtomicLong SERIALS = new AtomicLong();

  public final Owner owner;
  public final long serial = SERIALS.incrementAndGet();
  public final Driver driver;
  public final DeviceInfo info;

  /** Stands for the device in empty buffers, and in questions about routes. */
  public final ManagedChunk none;

  public final StagingRing ring;
  public final CaptureGate gate;
  public final RouteCounts routes = new RouteCounts();
  public final LeakCounts leaks = new LeakCounts();
  public final SleepCounts sleeps = new SleepCounts();

  /** The number of the last of its release actions that went to {@code Callbacks}. */
  public final AtomicLong lastCallback = new AtomicLong();

  private final Pool pool;
  private final String id;
  private final MemoryKind kind;
  private final @Nullable CopyQueues copyQueues;
  private volatile boolean isClosed;

  /** Makes the context of a driver's default memory. */
  public DeviceContext(Owner owner, Pool pool, String id, Driver driver, CaptureGate gate) {
    this(owner, pool, id, driver, MemoryKind.DEVICE, gate, null);
  }

  /** Makes the context of another kind of a GPU's memory, which shares its queues. */
  public DeviceContext(Owner owner, DeviceContext gpu, String id, Driver driver, MemoryKind kind) {
    this(owner, gpu.pool, id, driver, kind, gpu.gate, gpu.copyQueues());
  }

  private DeviceContext(
      Owner owner,
      Pool pool,
      String id,
      Driver driver,
      MemoryKind kind,
      CaptureGate gate,
      @Nullable CopyQueues shared) {
    this.owner = owner;
    this.pool = pool;
    this.id = id;
    this.driver = driver;
    this.kind = kind;
    this.gate = gate;
    this.info = driver.info();
    MemorySegment empty = driver.isMapped() ? MemorySegment.NULL : null;
    this.none =
        ManagedChunk.of(this, ManagedChunk.Origin.NONE, new BorrowedChunk(empty, () -> {}), 0);
    this.ring = new StagingRing(this);
    this.copyQueues =
        shared == null && driver instanceof QueueDriver queued
            ? new CopyQueues(this, queued)
            : shared;
  }

  public static DeviceContext of(Device device) {
    if (requireNonNull(device, "device") instanceof Owner own) {
      return own.context();
    }
    throw new IllegalArgumentException("not a device from Sluice: " + device.getClass().getName());
  }

  public Pool pool() {
    return pool;
  }

  public String id() {
    return id;
  }

  public MemoryKind kind() {
    return kind;
  }

  public long totalBytes() {
    return info.totalBytes();
  }

  /** Returns the setting that gives the first limit. Pinned and shared memory have none. */
  public Optional<String> limitSetting() {
    return kind == MemoryKind.DEVICE
        ? Optional.of("sluice." + pool.id() + ".limit")
        : Optional.empty();
  }

  public boolean hasCopyQueues() {
    return copyQueues != null;
  }

  public CopyQueues copyQueues() {
    if (copyQueues == null) {
      throw new UnsupportedOperationException(id + " is no GPU: it has no queues and no handles");
    }
    return copyQueues;
  }

  /** Returns the one of a driver's handles that has a type. */
  public <T> T pick(Class<T> type, List<Object> handles) {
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

  /** Refuses all growth from now on. */
  public void close() {
    isClosed = true;
  }

  public boolean isClosed() {
    return isClosed;
  }

  public void checkOpen() {
    if (isClosed) {
      throw new IllegalStateException(id + " is closed");
    }
  }

  /** Drops what this has learnt about a device that has closed. */
  public void forget(DeviceContext closed) {
    none.refusals.remove(closed.serial);
    if (copyQueues != null) {
      copyQueues.forget(closed);
    }
  }

  @Override
  public String toString() {
    return id;
  }
}
