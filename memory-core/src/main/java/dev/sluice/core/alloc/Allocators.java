package dev.sluice.core.alloc;

import dev.sluice.Device;
import dev.sluice.core.device.DeviceContext;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;

/** Finds the allocator behind a caller's device, and lists those of all open devices. */
public final class Allocators {
  /** The caller's side of a device. */
  public interface Owner extends DeviceContext.Owner {
    Allocator allocator();
  }

  /** Guarded by its own monitor. */
  private static final Set<Owner> OPEN = Collections.newSetFromMap(new WeakHashMap<>());

  private Allocators() {}

  public static Allocator of(Device device) {
    return ((Owner) DeviceContext.of(device).owner).allocator();
  }

  public static void add(Owner device) {
    synchronized (OPEN) {
      OPEN.add(device);
    }
  }

  public static void remove(Owner device) {
    synchronized (OPEN) {
      OPEN.remove(device);
    }
  }

  /** Returns those of the devices that are not closed, oldest first. */
  public static List<Allocator> all() {
    synchronized (OPEN) {
      return OPEN.stream()
          .map(Owner::allocator)
          .sorted(Comparator.comparingLong(allocator -> allocator.device.serial))
          .toList();
    }
  }
}
