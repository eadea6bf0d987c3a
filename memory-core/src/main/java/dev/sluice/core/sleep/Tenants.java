package dev.sluice.core.sleep;

import dev.sluice.Staging;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Extent;
import dev.sluice.core.heap.Block;
import dev.sluice.core.transfer.CopyTask;
import java.util.List;

/** Moves the bytes of GPUs that sleep in the host pool on to the disk, when the host is short. */
public final class Tenants {
  private Tenants() {}

  /** Empties one holder, and returns false if there was none. The caller holds no device's lock. */
  public static boolean moveOneDown(Allocator host) {
    return host.swap.tenants.stream()
        .anyMatch(gpu -> gpu.swap.locked(() -> moveOneDown(gpu, host)));
  }

  private static boolean moveOneDown(Allocator gpu, Allocator host) {
    List<Extent> extents =
        gpu.swap.all().filter(it -> it.holder().backing.device == host.device).toList();
    if (extents.isEmpty()) {
      host.swap.tenants.remove(gpu);
      return false;
    }
    Block holder = extents.getFirst().holder();
    try (Holders below = new Holders(host)) {
      for (Extent old : extents) {
        if (old.holder() == holder) {
          below.add(old.chunk(), old.run(), 1); // One holder's worth at most, so it is not split.
          Extent moved = below.extents.getLast().withAway(old.isAway());
          new CopyTask(old.inHolder(), moved.inHolder(), old.run().bytes(), Staging.AUTO).run();
          gpu.swap.put(moved);
        }
      }
    }
    return true;
  }
}
