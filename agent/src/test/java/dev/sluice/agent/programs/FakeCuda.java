package dev.sluice.agent.programs;

import dev.sluice.Pool;
import dev.sluice.PoolUnavailableException;
import dev.sluice.spi.Backend;
import dev.sluice.spi.Driver;
import java.util.List;

/** A backend that only the application has. */
public final class FakeCuda implements Backend {
  public FakeCuda() {}

  @Override
  public Pool pool() {
    return Pool.CUDA;
  }

  @Override
  public List<Driver> open() {
    throw new PoolUnavailableException("cuda", "says the application's backend", null);
  }
}
