package dev.sluice.opencl;

import dev.sluice.MemoryKind;
import dev.sluice.opencl.Memory.Storage;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jocl.CL;
import org.jspecify.annotations.Nullable;

/**
 * One OpenCL device, which {@linkplain #reaches reaches} no other. Sluice gives each its own
 * context, for in a shared context a {@code cl_mem} belongs to no device: a copy of one block could
 * migrate its whole chunk, from under the work that uses the other blocks.
 */
final class OpenClDriver implements QueueDriver {
  private final Hardware hardware;
  private final Memory own;
  private final FillProbe fillProbe;
  private @Nullable Context context; // Guarded by this.

  OpenClDriver(Hardware hardware, boolean hideHostAccess) {
    this(hardware, hideHostAccess, null);
  }

  OpenClDriver(Hardware hardware, boolean hideHostAccess, @Nullable Context adopted) {
    this.hardware = hardware;
    this.context = adopted;
    boolean addressable = !hideHostAccess && hardware.sharesHostMemory() && hasSvm();
    this.own = in(addressable ? Storage.SVM : Storage.HIDDEN);
    this.fillProbe = new FillProbe(in(Storage.HIDDEN), this::createQueue);
  }

  @Override
  public DeviceInfo info() {
    return own.info();
  }

  @Override
  public String version() {
    return Jocl.text(hardware.device(), CL.CL_DRIVER_VERSION)
        + ", "
        + Jocl.text(hardware.device(), CL.CL_DEVICE_VERSION);
  }

  @Override
  public long freeBytes() {
    return own.freeBytes();
  }

  @Override
  public Chunk allocate(long bytes) {
    return own.allocate(bytes);
  }

  /** Fine-grained SVM is the only host memory that both a kernel and the CPU may use unmapped. */
  @Override
  public @Nullable Driver memory(MemoryKind kind) {
    return switch (kind) {
      case DEVICE -> own;
      case PINNED -> in(hasSvm() ? Storage.SVM : Storage.MAPPED);
      case SHARED -> hasSvm() ? in(Storage.SVM) : null;
    };
  }

  @Override
  public Chunk allocatePinned(long bytes) {
    return in(Storage.MAPPED).allocate(bytes);
  }

  @Override
  public Chunk wrap(Object handle, long offset, long bytes) {
    return new DeviceChunk(
        Adoption.buffer(handle, context().handle(), offset, bytes), offset, null, () -> {});
  }

  @Override
  public Chunk attach(MemorySegment hostMemory) {
    return HostChunk.pageable(hostMemory);
  }

  @Override
  public CommandQueue createQueue() {
    return new OpenClQueue(context(), context().createQueue(), hardware, false);
  }

  @Override
  public boolean canFill() {
    return fillProbe.passes();
  }

  @Override
  public boolean hasWorkQueues() {
    return true;
  }

  @Override
  public CommandQueue createWorkQueue() {
    return new OpenClQueue(context(), context().createQueue(), hardware, true);
  }

  @Override
  public CommandQueue adoptQueue(Object handle) {
    return new OpenClQueue(
        context(), Adoption.queue(handle, context().handle(), hardware.device()), hardware, true);
  }

  @Override
  public List<Object> handles() {
    return List.of(context().handle(), hardware.device(), hardware.platform());
  }

  @Override
  public void close() {
    context().close();
  }

  private boolean hasSvm() {
    return hardware.hasFineGrainedSvm() && Native.hasSvm();
  }

  private Memory in(Storage storage) {
    return new Memory(storage, hardware, this::context);
  }

  private synchronized Context context() {
    if (context == null) {
      context = Context.create(hardware);
    }
    return context;
  }
}
