package dev.sluice.core.buffer;

import dev.sluice.Buffer;
import dev.sluice.SharedLease;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** Leases on many buffers, whose segments share one arena. */
public final class CoreSharedLease implements SharedLease {
  @SuppressWarnings("MustBeClosedChecker") // Closing the lease closes the arena.
  private final Arena arena = Arena.ofShared();

  private final List<CoreLease> leases = new ArrayList<>();
  private final List<MemorySegment> segments = new ArrayList<>();

  private CoreSharedLease() {}

  public static SharedLease of(List<Buffer> buffers) {
    CoreSharedLease shared = new CoreSharedLease();
    try {
      for (Buffer buffer : buffers) {
        CoreLease lease = CoreBuffer.of(buffer).lease();
        shared.leases.add(lease);
        shared.segments.add(lease.segmentIn(shared.arena));
      }
      return shared;
    } catch (RuntimeException | Error e) {
      shared.close();
      throw e;
    }
  }

  @Override
  public List<MemorySegment> segments() {
    if (!arena.scope().isAlive()) {
      throw new IllegalStateException("the lease is closed");
    }
    return Collections.unmodifiableList(segments);
  }

  @Override
  public synchronized void close() {
    if (arena.scope().isAlive()) {
      arena.close();
      CoreLease.closeAll(leases);
    }
  }
}
