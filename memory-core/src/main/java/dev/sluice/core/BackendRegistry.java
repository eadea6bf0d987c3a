package dev.sluice.core;

import static java.util.Objects.requireNonNull;

import dev.sluice.AdoptedDevice;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.PoolUnavailableException;
import dev.sluice.internal.Settings;
import dev.sluice.spi.Backend;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.ServiceConfigurationError;
import java.util.ServiceLoader;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/** Finds the backends, and opens each when its pool is first asked about. Thread-safe. */
final class BackendRegistry {
  /** Bounds the search, should a broken class path fail in the same place for ever. */
  private static final int MAX_BROKEN_BACKENDS = 16;

  private final Map<Pool, Entry> entries = new EnumMap<>(Pool.class);
  private final List<Throwable> loadFailures = new ArrayList<>();

  BackendRegistry(ClassLoader loader) {
    Map<Pool, Backend> backends = new EnumMap<>(Pool.class);
    Iterator<Backend> found = ServiceLoader.load(Backend.class, loader).iterator();
    while (loadFailures.size() < MAX_BROKEN_BACKENDS) {
      try {
        if (!found.hasNext()) {
          break;
        }
        Backend backend = found.next();
        backends.putIfAbsent(backend.pool(), backend);
      } catch (ServiceConfigurationError | LinkageError e) {
        loadFailures.add(e);
      }
    }
    for (Pool pool : Pool.values()) {
      entries.put(pool, new Entry(pool, backends.get(pool)));
    }
  }

  List<Device> devices(Pool pool) {
    return requireNonNull(entries.get(pool)).devices();
  }

  AdoptedDevice adopt(Pool pool, List<Object> handles) {
    Entry entry = requireNonNull(entries.get(pool));
    int listed = entry.devices().size();
    QueueDriver driver = requireNonNull(entry.backend).adopt(handles);
    return new CoreAdoptedDevice(
        pool, pool.id() + ":" + (listed + entry.adopted.getAndIncrement()), driver, false);
  }

  private final class Entry {
    private final Pool pool;
    private final @Nullable Backend backend;
    private final AtomicInteger adopted = new AtomicInteger();
    private volatile @Nullable List<Device> devices;
    private @Nullable PoolUnavailableException failure;

    Entry(Pool pool, @Nullable Backend backend) {
      this.pool = pool;
      this.backend = backend;
    }

    List<Device> devices() {
      List<Device> known = devices;
      return known != null ? known : openOnce();
    }

    private synchronized List<Device> openOnce() {
      if (devices == null && failure == null) {
        if (backend != null) {
          Settings.check(pool); // This failure is not kept, for the setting can be corrected.
        }
        try {
          devices = open();
        } catch (PoolUnavailableException e) {
          failure = e;
        } catch (LinkageError e) {
          failure =
              unavailable(
                  "its binding failed to load (%s); add %s with all its dependencies"
                      .formatted(e, artifact()),
                  e);
        } catch (RuntimeException e) {
          failure = unavailable("its backend failed to start: " + e.getMessage(), e);
        }
      }
      if (failure != null) {
        throw new PoolUnavailableException(pool.id(), failure.reason(), failure.getCause());
      }
      return requireNonNull(devices);
    }

    private List<Device> open() {
      if (backend == null) {
        String reason = "its backend is missing; add the dependency " + artifact();
        throw new PoolUnavailableException(
            pool.id(),
            loadFailures.isEmpty() ? reason : reason + " (failed to load: " + loadFailures + ")",
            null);
      }
      List<Device> opened = new ArrayList<>();
      for (Driver driver : backend.open()) {
        opened.add(new CoreDevice(pool, pool.id() + ":" + opened.size(), driver, false));
      }
      if (opened.isEmpty()) {
        throw new PoolUnavailableException(
            pool.id(), "its driver lists no device; check the driver's installation", null);
      }
      return List.copyOf(opened);
    }

    private PoolUnavailableException unavailable(String reason, Throwable cause) {
      return new PoolUnavailableException(pool.id(), reason, cause);
    }

    private String artifact() {
      return "dev.sluice:sluice-backend-" + pool.id();
    }
  }
}
