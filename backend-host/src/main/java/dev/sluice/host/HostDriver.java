package dev.sluice.host;

import dev.sluice.Device;
import dev.sluice.ProcessMemory;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.Driver;
import dev.sluice.spi.SparseChunk;
import org.jspecify.annotations.Nullable;

/** RAM, from {@code mmap} on Linux and from arenas elsewhere. */
final class HostDriver implements Driver {
  private static final long ALIGNMENT = 64;

  private final Capacity capacity;
  private final Headroom headroom;
  private final PageRecycler recycler = new PageRecycler();
  private final boolean usesLibc;
  private final DeviceInfo info;

  HostDriver(Capacity capacity, Headroom headroom, boolean usesLibc) {
    this.capacity = capacity;
    this.headroom = headroom;
    this.usesLibc = usesLibc;
    long total = capacity.totalBytes();
    this.info =
        new DeviceInfo(
            "RAM",
            Device.Type.CPU,
            total,
            total,
            ALIGNMENT,
            true,
            DeviceInfo.HostAccess.NONE,
            "memcpy");
  }

  @Override
  public DeviceInfo info() {
    return info;
  }

  @Override
  public long freeBytes() {
    return headroom.freeBytes();
  }

  @Override
  public Chunk allocate(long bytes) {
    return usesLibc
        ? AnonymousChunk.allocate(headroom, bytes)
        : ArenaChunk.allocate(headroom, bytes);
  }

  @Override
  public @Nullable SparseChunk reserve(long bytes) {
    return usesLibc ? AddressRange.reserve(headroom, recycler, bytes) : null;
  }

  @Override
  public long recycling(Runnable steps) {
    return recycler.run(steps);
  }

  @Override
  public @Nullable SparseChunk reserveForCaller(long bytes) {
    return usesLibc ? OpenRange.reserve(headroom, bytes) : null;
  }

  @Override
  public @Nullable ProcessMemory processMemory() {
    return headroom.processMemory();
  }

  @Override
  public boolean isLimitedByContainer() {
    return capacity instanceof LinuxCapacity linux && !linux.limitingGroups().isEmpty();
  }
}
