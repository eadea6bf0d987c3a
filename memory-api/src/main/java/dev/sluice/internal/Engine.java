package dev.sluice.internal;

import dev.sluice.AdoptedDevice;
import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Leak;
import dev.sluice.LeakTracker;
import dev.sluice.MapOption;
import dev.sluice.Overrun;
import dev.sluice.Pool;
import dev.sluice.PoolUnavailableException;
import dev.sluice.ProcessMemory;
import dev.sluice.Scope;
import dev.sluice.SharedLease;
import dev.sluice.Sluice;
import dev.sluice.spi.Driver;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Core, as the API's static methods reach it. Thread-safe. */
public interface Engine {
  /**
   * Returns the one engine.
   *
   * @throws PoolUnavailableException if {@code sluice-memory-core} is missing
   */
  static Engine get() {
    return EngineLookup.engine();
  }

  /**
   * Returns a pool's devices: at least one.
   *
   * @throws PoolUnavailableException if it has none
   */
  List<Device> devices(Pool pool);

  /** Implements {@link Driver#open}. */
  AdoptedDevice open(Pool pool, String id, Driver driver);

  /** Implements {@link Buffer#map(Path, MapOption...)}. */
  Buffer map(Path file, Set<MapOption> options) throws IOException;

  /** Implements {@link Buffer#map(Path, long, long, MapOption...)}. */
  Buffer map(Path file, long offset, long length, Set<MapOption> options) throws IOException;

  /** Implements {@link Buffer#wrap}. */
  Buffer wrap(MemorySegment memory, Runnable release);

  /** Implements {@link SharedLease#of}. */
  SharedLease leaseShared(List<Buffer> buffers);

  /** Implements {@link Pool#adopt}. */
  AdoptedDevice adopt(Pool pool, List<Object> handles);

  /** Implements {@link Scope#open}. */
  Scope openScope(String name);

  /** Returns the scope that the calling thread entered last and is still in, if any. */
  @Nullable Scope enteredScope();

  /** Returns the host pool as native code needs it. */
  NativeAllocator nativeAllocator();

  /** Implements {@link Sluice#findLeaks}. */
  List<Leak> findLeaks();

  /** Implements {@link Sluice#trackLeaks}. */
  LeakTracker trackLeaks();

  /** Implements {@link Sluice#findOverruns}. */
  List<Overrun> findOverruns();

  /** Implements {@link Sluice#devicesInUse}. */
  List<Device> devicesInUse();

  /** Implements {@link Sluice#processMemory}. */
  Optional<ProcessMemory> processMemory();

  /** Implements {@link Sluice#summary}. */
  String summary();

  /** Implements {@link Sluice#shutdown}. */
  void shutdown();
}
