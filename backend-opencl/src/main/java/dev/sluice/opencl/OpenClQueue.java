package dev.sluice.opencl;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Region;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceFence;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import org.jocl.CL;
import org.jocl.cl_command_queue;

/**
 * One reference to an in-order {@code cl_command_queue}. Uploads, downloads and kernels have
 * separate ones, so that they overlap.
 *
 * <p>Several queues thus use disjoint ranges of one {@code cl_mem} at once. The specification
 * leaves that to its memory model, where only accesses to the same location race. Editions before
 * late 2024 called it undefined, to let a queue cache a buffer on its device; with all queues on
 * one device, there is no second copy to go stale.
 */
final class OpenClQueue implements CommandQueue {
  private final Context context;
  private final cl_command_queue handle;
  private final long queue;
  private final MemorySegment newEvent = Arena.ofAuto().allocate(JAVA_LONG);
  private final boolean migratesSvm;
  private final boolean runsKernels;

  // Arguments that are passed by address, which the driver copies before it returns.
  private final MemorySegment argument = Arena.ofAuto().allocate(JAVA_LONG);
  private final MemorySegment sourceOrigin = Arena.ofAuto().allocate(JAVA_LONG, 3);
  private final MemorySegment targetOrigin = Arena.ofAuto().allocate(JAVA_LONG, 3);
  private final MemorySegment extent = Arena.ofAuto().allocateFrom(JAVA_LONG, 0, 0, 1);

  // An event for each command since the last fence: one failure need not show in later events.
  private long[] events = new long[8];
  private int count;

  OpenClQueue(Context context, cl_command_queue handle, Hardware hardware, boolean runsKernels) {
    this.context = context;
    this.handle = handle;
    this.queue = handle.getNativePointer();
    this.migratesSvm = hardware.migratesSvm() && Native.hasSvmMigration();
    this.runsKernels = runsKernels;
  }

  @Override
  public void copy(Chunk source, long sourceOffset, Chunk target, long targetOffset, long bytes) {
    long from = originOf(source) + sourceOffset;
    long to = originOf(target) + targetOffset;
    long event = nextEvent();
    if (source instanceof HostChunk host) {
      long start = host.segment().address() + from;
      enqueued(
          "clEnqueueWriteBuffer",
          Native.enqueueWrite(queue, memOf(target), to, bytes, start, event));
    } else if (target instanceof HostChunk host) {
      long start = host.segment().address() + to;
      enqueued(
          "clEnqueueReadBuffer",
          Native.enqueueRead(queue, memOf(source), from, bytes, start, event));
    } else {
      enqueued(
          "clEnqueueCopyBuffer",
          Native.enqueueCopy(queue, memOf(source), from, memOf(target), to, bytes, event));
    }
  }

  @Override
  public void copy(Chunk source, Chunk target, List<Region> regions) {
    boolean isOneBuffer =
        source instanceof DeviceChunk from
            && target instanceof DeviceChunk to
            && from.nativeMem() == to.nativeMem();
    for (Region region : regions) {
      long from = originOf(source) + region.sourceOffset();
      long to = originOf(target) + region.targetOffset();
      long step = isOneBuffer ? rowsAtOnce(region, Math.abs(to - from)) : region.rows();
      for (long row = 0; row < region.rows(); row += step) {
        long rows = Math.min(step, region.rows() - row);
        long sourceOffset = region.sourceOffset() + row * region.sourceStride();
        long targetOffset = region.targetOffset() + row * region.targetStride();
        if (rows == 1) {
          copy(source, sourceOffset, target, targetOffset, region.rowBytes());
        } else {
          copyRectangle(
              source,
              originOf(source) + sourceOffset,
              target,
              originOf(target) + targetOffset,
              rows,
              region);
        }
      }
    }
  }

  private static long memOf(Chunk chunk) {
    return ((DeviceChunk) chunk).nativeMem();
  }

  private static long originOf(Chunk chunk) {
    return chunk instanceof DeviceChunk device ? device.origin() : 0;
  }

  /**
   * Returns how many rows a rectangle may have within one buffer. There OpenCL demands equal
   * pitches, and the overlap test of OpenCL 1.2, which drivers still use, counts each row twice.
   */
  private static long rowsAtOnce(Region region, long distance) {
    return region.rows() == 1 || region.sourceStride() != region.targetStride()
        ? 1
        : Math.max(1, (distance - region.rowBytes()) / region.sourceStride() / 2);
  }

  /** An origin stands for a byte offset, so its first coordinate may exceed the pitch. */
  private void copyRectangle(
      Chunk source, long from, Chunk target, long to, long rows, Region region) {
    // A host pointer is advanced instead, since drivers pin all the pages from it onwards.
    sourceOrigin.set(JAVA_LONG, 0, source instanceof HostChunk ? 0 : from);
    targetOrigin.set(JAVA_LONG, 0, target instanceof HostChunk ? 0 : to);
    extent.setAtIndex(JAVA_LONG, 0, region.rowBytes());
    extent.setAtIndex(JAVA_LONG, 1, rows);
    var rect =
        new Native.Rect(
            sourceOrigin.address(),
            targetOrigin.address(),
            extent.address(),
            region.sourceStride(),
            region.targetStride());
    long event = nextEvent();
    if (source instanceof HostChunk host) {
      long start = host.segment().address() + from;
      enqueued(
          "clEnqueueWriteBufferRect",
          Native.enqueueWriteRect(queue, start, memOf(target), rect, event));
    } else if (target instanceof HostChunk host) {
      long start = host.segment().address() + to;
      enqueued(
          "clEnqueueReadBufferRect",
          Native.enqueueReadRect(queue, memOf(source), start, rect, event));
    } else {
      enqueued(
          "clEnqueueCopyBufferRect",
          Native.enqueueCopyRect(queue, memOf(source), memOf(target), rect, event));
    }
  }

  @Override
  public void prefetch(Chunk chunk, long offset, long bytes) {
    if (migratesSvm) {
      argument.set(JAVA_LONG, 0, chunk.address() + offset);
      extent.set(JAVA_LONG, 0, bytes);
      enqueued(
          "clEnqueueSVMMigrateMem",
          Native.enqueueSvmMigrate(queue, argument.address(), extent.address(), nextEvent()));
    }
  }

  @Override
  public void fill(Chunk target, long offset, long bytes, byte value) {
    long start = originOf(target) + offset;
    // The start must be a multiple of the pattern's size, and wrapped memory may begin anywhere.
    long patternBytes = start % Integer.BYTES == 0 ? Integer.BYTES : 1;
    argument.fill(value);
    enqueued(
        "clEnqueueFillBuffer",
        Native.enqueueFill(
            queue, memOf(target), start, bytes, argument.address(), patternBytes, nextEvent()));
  }

  /** Leaves out what has failed, which core reports: PoCL would wait for such an event for ever. */
  @Override
  public void waitFor(DeviceFence fence) {
    long pending = ((EventFence) fence).lastPending(argument);
    if (pending != 0) {
      argument.set(JAVA_LONG, 0, pending);
      enqueued(
          "clEnqueueBarrierWithWaitList",
          Native.enqueueBarrier(queue, argument.address(), nextEvent()));
    }
  }

  @Override
  public void waitForHandle(Object event) {
    long awaited = Adoption.event(event, context.handle()).getNativePointer();
    int status = EventFence.statusOf(awaited, argument);
    Status.check("the command of the cl_event", Math.min(status, CL.CL_SUCCESS));
    waitFor(new EventFence(awaited));
  }

  @Override
  public DeviceFence fence() {
    if (runsKernels || count == 0) {
      enqueued("clEnqueueMarkerWithWaitList", Native.enqueueMarker(queue, nextEvent()));
    }
    // Starts the work, and is required before another queue may wait for these events.
    Jocl.call("clFlush", () -> CL.clFlush(handle));
    return takeEvents();
  }

  @Override
  public void drain() {
    Status.warn("clFinish", Jocl.status(() -> CL.clFinish(handle)));
    takeEvents().release();
  }

  @Override
  public Object handle() {
    return handle;
  }

  @Override
  public void close() {
    Context.release(handle);
  }

  /** Returns where a command's event goes, and makes room first, so that none is ever lost. */
  private long nextEvent() {
    if (count == events.length) {
      events = Arrays.copyOf(events, 2 * count);
    }
    return newEvent.address();
  }

  private void enqueued(String call, int status) {
    if (isLackOfMemory(status)) {
      throw new OutOfPoolMemoryException(Status.describe(call, status));
    }
    Status.check(call, status);
    events[count++] = newEvent.get(JAVA_LONG, 0);
  }

  /**
   * Intel's driver refuses a command with either code when it cannot make its buffers resident. But
   * {@code CL_OUT_OF_RESOURCES} is also the answer after a hang, or on NVIDIA a crashed kernel.
   */
  private boolean isLackOfMemory(int refusal) {
    return refusal == CL.CL_OUT_OF_HOST_MEMORY
        || (refusal == CL.CL_OUT_OF_RESOURCES && !runsKernels && context.isWorking());
  }

  private EventFence takeEvents() {
    EventFence fence = new EventFence(Arrays.copyOf(events, count));
    count = 0;
    return fence;
  }
}
