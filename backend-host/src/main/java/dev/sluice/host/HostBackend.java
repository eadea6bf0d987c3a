package dev.sluice.host;

import dev.sluice.Pool;
import dev.sluice.internal.Platform;
import dev.sluice.spi.Backend;
import dev.sluice.spi.Driver;
import java.util.List;

/** Provides the host pool, whose one device is the machine's RAM. Thread-safe. */
public final class HostBackend implements Backend {
  /** For {@link java.util.ServiceLoader}. */
  public HostBackend() {}

  @Override
  public Pool pool() {
    return Pool.HOST;
  }

  @Override
  public List<Driver> open() {
    Capacity capacity = Capacity.ofThisMachine();
    return List.of(new HostDriver(capacity, new Headroom(capacity), Platform.usesLibc()));
  }
}
