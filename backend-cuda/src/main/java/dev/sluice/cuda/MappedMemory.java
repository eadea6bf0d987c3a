package dev.sluice.cuda;

import dev.sluice.spi.Chunk;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.Driver;
import java.util.List;
import java.util.function.LongFunction;
import org.jspecify.annotations.Nullable;

/** A device's source of pinned or managed memory. */
record MappedMemory(
    DeviceInfo info,
    LongFunction<Chunk> allocator,
    @Nullable StreamOrderedPool nativePool,
    boolean sharesDeviceLimit)
    implements Driver {

  static DeviceInfo describe(DeviceInfo device, long totalBytes, boolean cpuAddressable) {
    return new DeviceInfo(
        device.name(),
        device.type(),
        totalBytes,
        totalBytes,
        device.alignment(),
        cpuAddressable,
        device.hostAccess(),
        device.copyCommand());
  }

  @Override
  public long freeBytes() {
    return -1;
  }

  @Override
  public Chunk allocate(long bytes) {
    return allocator.apply(bytes);
  }

  @Override
  public boolean isMapped() {
    return true;
  }

  @Override
  public List<Object> handles() {
    return nativePool == null ? List.of() : List.of(nativePool.handle());
  }
}
