package dev.sluice.vulkan;

import dev.sluice.MemoryKind;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.Driver;
import dev.sluice.spi.MemoryExchange;
import dev.sluice.spi.QueueDriver;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One physical device, whose logical device is adopted or waits for the first use. */
final class VulkanDriver implements QueueDriver {
  /** An import makes a buffer and memory, and pins the pages: tens of microseconds at least. */
  private static final long MIN_IMPORT_BYTES = 256 * Sizes.KIB;

  /** The source of one kind of memory. */
  private final class Memory implements Driver {
    private final Placement placement;

    Memory(Placement placement) {
      this.placement = placement;
    }

    @Override
    public DeviceInfo info() {
      return placement.info();
    }

    @Override
    public long freeBytes() {
      return physical.freeBytes(placement.type().heap());
    }

    @Override
    public Chunk allocate(long bytes) {
      return ChunkBuilder.allocate(device(), placement, bytes);
    }

    @Override
    public boolean isMapped() {
      return placement.isMapped();
    }
  }

  private final PhysicalDevice physical;
  private final Memory main;
  private final Exporter exporter;
  private @Nullable LogicalDevice logical; // Guarded by this.

  VulkanDriver(PhysicalDevice physical, @Nullable LogicalDevice adopted) {
    this.physical = physical;
    this.main = new Memory(physical.main);
    this.exporter = new Exporter(physical);
    this.logical = adopted;
  }

  @Override
  public DeviceInfo info() {
    return main.info();
  }

  @Override
  public long freeBytes() {
    return main.freeBytes();
  }

  @Override
  public Chunk allocate(long bytes) {
    return main.allocate(bytes);
  }

  @Override
  public @Nullable Driver memory(MemoryKind kind) {
    return physical.place(kind).map(Memory::new).orElse(null);
  }

  @Override
  public Chunk allocatePinned(long bytes) {
    return ChunkBuilder.allocateStaging(device(), bytes);
  }

  @Override
  public Chunk attach(MemorySegment hostMemory) {
    return ChunkBuilder.importHost(device(), hostMemory);
  }

  @Override
  public long minAttachBytes() {
    return MIN_IMPORT_BYTES;
  }

  @Override
  public String version() {
    return physical.driverVersion;
  }

  @Override
  public boolean hasWorkQueues() {
    return true;
  }

  @Override
  public Chunk wrap(Object handle, long offset, long bytes) {
    return WrappedChunk.of(device().handle, handle, offset, bytes);
  }

  @Override
  public MemoryExchange exchange() {
    return exporter;
  }

  @Override
  public CommandQueue createQueue() {
    return VulkanQueue.forCopies(device());
  }

  @Override
  public CommandQueue createWorkQueue() {
    return VulkanQueue.forWork(device(), device().queues.work().get());
  }

  @Override
  public CommandQueue adoptQueue(Object handle) {
    if (!(handle instanceof ComputeQueue queue)) {
      throw new IllegalArgumentException(
          "a Vulkan device adopts a ComputeQueue, which is a VkQueue with its family and its lock,"
              + " not a "
              + handle.getClass().getName());
    }
    device().queues.checkAdoptable(queue);
    return VulkanQueue.forWork(device(), queue);
  }

  @Override
  public List<Object> handles() {
    LogicalDevice device = device();
    List<Object> handles =
        new ArrayList<>(List.of(physical.handle.getInstance(), physical.handle, device.handle));
    if (physical.features.addresses()) {
      handles.add(device.addresses);
    }
    handles.add(device.queues.work().first());
    return handles;
  }

  @Override
  public void close() {
    exporter.close();
    device().destroyTimelines();
  }

  private synchronized LogicalDevice device() {
    if (logical == null) {
      logical = LogicalDevice.create(physical);
    }
    return logical;
  }
}
