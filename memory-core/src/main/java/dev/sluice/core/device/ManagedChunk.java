package dev.sluice.core.device;

import dev.sluice.MemoryKind;
import dev.sluice.core.util.Callbacks;
import dev.sluice.core.util.Log;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.FileChunk;
import dev.sluice.spi.SparseChunk;
import java.lang.foreign.MemorySegment;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/** A driver's chunk, with its device, its origin, and how its bytes can be reached. */
public class ManagedChunk {
  public enum Origin {
    /** Carved into blocks by the device's heap. */
    POOLED,
    /** One block from the driver's own pool. */
    NATIVE,
    /** The caller's own memory. */
    WRAPPED,
    /** The addresses of one buffer that grows in place. */
    RESERVED,
    /** A file that Sluice did not create. */
    MAPPED,
    /** A slot of the device's staging ring. */
    STAGING,
    /** No memory: it stands for the device in empty buffers and in questions about routes. */
    NONE
  }

  /** How much of a buffer that grows in place is committed. */
  public interface Commitment {
    /** Returns the bytes that the caller has committed. */
    long liveBytes();

    /** Returns the size of the granules behind them. */
    long backedBytes();

    boolean isCommitted(long from, long to);
  }

  private static final AtomicLong SERIALS = new AtomicLong();

  public final DeviceContext device;
  public final Origin origin;
  public final Chunk chunk;
  public final long size;

  /** The bytes, if the CPU may copy them at will. */
  public final @Nullable MemorySegment memory;

  /** The way to the bytes of a file that may shrink, whose mapping is for leases alone. */
  public final @Nullable FileChunk file;

  /** Why some devices, by their serials, can never attach this kind of memory. */
  public final Map<Long, String> refusals;

  /** What frees memory that the driver only borrows. Set before the first use. */
  public @Nullable Runnable afterRelease;

  /** Of a reserved buffer. Set before its block opens. */
  public @Nullable Commitment reservation;

  /** Names this in the recording. */
  public final long serial = SERIALS.incrementAndGet();

  public ManagedChunk(
      DeviceContext device, Origin origin, Chunk chunk, long size, @Nullable FileChunk file) {
    this.device = device;
    this.origin = origin;
    this.chunk = chunk;
    this.size = size;
    boolean isPlain = origin == Origin.STAGING || (file == null && device.info.cpuAddressable());
    this.memory = isPlain ? chunk.segment() : null;
    this.file = file;

    this.refusals =
        origin == Origin.POOLED || origin == Origin.NATIVE
            ? device.none.refusals
            : new ConcurrentHashMap<>();
  }

  public static ManagedChunk of(DeviceContext device, Origin origin, Chunk chunk, long size) {
    return new ManagedChunk(device, origin, chunk, size, null);
  }

  public static ManagedChunk mapped(DeviceContext device, FileChunk chunk, boolean stable) {
    long size = chunk.segment().byteSize();
    return new ManagedChunk(device, Origin.MAPPED, chunk, size, stable ? null : chunk);
  }

  /** Returns whether only the device's own engine reaches the bytes. */
  public boolean isOpaque() {
    return memory == null && file == null;
  }

  /** Returns whether this is host memory that its GPU has locked in place. */
  public boolean isPinned() {
    return origin == Origin.STAGING || device.kind() == MemoryKind.PINNED;
  }

  /** Returns whether this is a user's file that is accessed through its mapping. */
  public boolean isStableMapping() {
    return origin == Origin.MAPPED && file == null;
  }

  public boolean isLocalMemory() {
    return origin != Origin.STAGING && device.kind() == MemoryKind.DEVICE;
  }

  public boolean isExportable() {
    return isLocalMemory() && origin != Origin.WRAPPED;
  }

  /** Returns the large granule of a sparse chunk that an edge at this offset would split. */
  public CommitMap.@Nullable Run granuleSplitAt(long offset) {
    SparseChunk sparse = (SparseChunk) chunk;
    long start = sparse.largeGranuleAt(offset);
    return start < 0 || start == offset
        ? null
        : new CommitMap.Run(start, start + sparse.largeGranuleBytes());
  }

  /** Returns a run of a sparse chunk without the large granules that it has only parts of. */
  public CommitMap.Run unsplit(CommitMap.Run run) {
    CommitMap.Run low = granuleSplitAt(run.from());
    CommitMap.Run high = granuleSplitAt(run.to());
    long from = low == null ? run.from() : low.to();
    return new CommitMap.Run(from, Math.max(from, high == null ? run.to() : high.from()));
  }

  /** Gives back a part of a sparse chunk, unless a driver still needs it or refuses. */
  public boolean tryDecommit(CommitMap.Run run) {
    try {
      MemorySegment all = chunk.segment();
      return HostRegistrationCache.dropAll(
              all == null ? null : all.asSlice(run.from(), run.bytes()))
          && ((SparseChunk) chunk).decommit(run.from(), run.bytes());
    } catch (RuntimeException e) {
      Log.warn("giving back memory on " + device.id() + " failed", e);
      return false;
    }
  }

  /** Returns how much memory is behind this. */
  public long heldBytes() {
    return reservation != null ? reservation.backedBytes() : size;
  }

  public boolean isReadOnly() {
    MemorySegment segment = file == null ? memory : file.segment();
    return segment != null && segment.isReadOnly();
  }

  /**
   * Gives the chunk back, after any capture that this could spoil. A failure is logged: the caller
   * is closing, and can do nothing.
   */
  public void release() {
    if (origin == Origin.WRAPPED) {
      device.lastCallback.accumulateAndGet(Callbacks.run(this::releaseOutsideCaptures), Math::max);
    } else {
      releaseOutsideCaptures();
    }
  }

  private void releaseOutsideCaptures() {
    if (ImportCache.hasAnyOf(this)) {
      device.gate.runOutside(() -> CaptureGate.ANY_DEVICE.runOutside(this::releaseNow));
    } else {
      device.gate.runOutside(this::releaseNow);
    }
  }

  private void releaseNow() {
    try {
      ImportCache.dropAllOf(this);
      HostRegistrationCache.dropAll(origin == Origin.WRAPPED ? null : memory);
      chunk.release();
      if (afterRelease != null) {
        device.gate.runCallback(afterRelease);
      }
    } catch (RuntimeException | Error e) {
      Log.warn("releasing " + Sizes.format(size) + " on " + device.id() + " failed", e);
    }
  }
}
