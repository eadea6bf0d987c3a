package dev.sluice.testkit.fake;

import dev.sluice.Device;
import dev.sluice.MemoryKind;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import dev.sluice.spi.SparseChunk;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/** The backend under a {@code FakeGpu}. Thread-safe. */
public final class FakeDriver implements QueueDriver {
  /** As many addresses as a process has on x86-64. */
  private static final long LARGEST_RANGE = 1L << 47;

  public final FakeBooks books;
  public final FakeEngine engine;
  private final long totalBytes;
  private final boolean hasOnlyChunks;
  private final boolean hasPeerAccess;

  public FakeDriver(String id, long totalBytes, boolean hasOnlyChunks, boolean hasPeerAccess) {
    this.books = new FakeBooks(id, totalBytes);
    this.engine = new FakeEngine(books);
    this.totalBytes = totalBytes;
    this.hasOnlyChunks = hasOnlyChunks;
    this.hasPeerAccess = hasPeerAccess;
  }

  @Override
  public DeviceInfo info() {
    return describe(false);
  }

  private DeviceInfo describe(boolean cpuAddressable) {
    return new DeviceInfo(
        "fake GPU",
        Device.Type.CPU,
        totalBytes,
        totalBytes,
        256,
        cpuAddressable,
        DeviceInfo.HostAccess.IMPORTED,
        "the fake's copy");
  }

  @Override
  public long freeBytes() {
    books.call("freeBytes");
    return books.freeBytes();
  }

  @Override
  public Chunk allocate(long bytes) {
    return FakeMemory.allocate(books, bytes);
  }

  @Override
  public @Nullable SparseChunk reserve(long bytes) {
    return hasOnlyChunks || bytes > LARGEST_RANGE ? null : FakeMemory.reserve(books, bytes);
  }

  @Override
  public @Nullable SparseChunk reserveForCaller(long bytes) {
    return reserve(bytes);
  }

  @Override
  public Chunk allocatePinned(long bytes) {
    return FakeChunk.pinned(books, bytes);
  }

  @Override
  public Chunk attach(MemorySegment hostMemory) {
    books.take("attach", 0);
    return FakeChunk.attached(books, hostMemory);
  }

  @Override
  public @Nullable Driver memory(MemoryKind kind) {
    return kind == MemoryKind.PINNED ? new Pinned(books, describe(true)) : null;
  }

  @Override
  public CommandQueue createQueue() {
    books.call("createQueue");
    return new FakeQueue(engine, books);
  }

  @Override
  public CommandQueue createWorkQueue() {
    return createQueue();
  }

  @Override
  public CommandQueue adoptQueue(Object handle) {
    throw new IllegalArgumentException("a fake GPU has no queues but those from createQueue");
  }

  @Override
  public boolean reaches(Driver peer) {
    return hasPeerAccess && peer instanceof FakeDriver other && other.hasPeerAccess;
  }

  private record Pinned(FakeBooks books, DeviceInfo info) implements Driver {
    @Override
    public long freeBytes() {
      return -1;
    }

    @Override
    public Chunk allocate(long bytes) {
      return FakeChunk.pinned(books, bytes);
    }
  }
}
