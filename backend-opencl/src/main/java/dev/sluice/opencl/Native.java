package dev.sluice.opencl;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.sluice.internal.Symbols;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.SymbolLookup;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;

/**
 * The calls that bypass JOCL, which starts a thread for every pending transfer and describes host
 * memory by a {@code ByteBuffer}, of less than 2 GiB. Its events cannot be made from a raw handle,
 * so all that makes or takes an event is here too. Handles and pointers are {@code long}s, an
 * {@code event} parameter is where the new event is stored, and the result is OpenCL's own.
 */
final class Native {
  private static final SymbolLookup LIBRARY = IcdLoader.open();
  private static final ValueLayout I = JAVA_INT;
  private static final ValueLayout L = JAVA_LONG;

  private static final MethodHandle READ =
      bind("clEnqueueReadBuffer", I, L, L, I, L, L, L, I, L, L);
  private static final MethodHandle WRITE =
      bind("clEnqueueWriteBuffer", I, L, L, I, L, L, L, I, L, L);
  private static final MethodHandle COPY =
      bind("clEnqueueCopyBuffer", I, L, L, L, L, L, L, I, L, L);
  private static final MethodHandle READ_RECT =
      bind("clEnqueueReadBufferRect", I, L, L, I, L, L, L, L, L, L, L, L, I, L, L);
  private static final MethodHandle WRITE_RECT =
      bind("clEnqueueWriteBufferRect", I, L, L, I, L, L, L, L, L, L, L, L, I, L, L);
  private static final MethodHandle COPY_RECT =
      bind("clEnqueueCopyBufferRect", I, L, L, L, L, L, L, L, L, L, L, I, L, L);
  private static final MethodHandle MARKER = bind("clEnqueueMarkerWithWaitList", I, L, I, L, L);
  private static final MethodHandle FILL =
      bind("clEnqueueFillBuffer", I, L, L, L, L, L, L, I, L, L);
  private static final MethodHandle BARRIER = bind("clEnqueueBarrierWithWaitList", I, L, I, L, L);
  private static final MethodHandle MAP =
      bind("clEnqueueMapBuffer", L, L, L, I, L, L, L, I, L, L, L);
  private static final MethodHandle UNMAP = bind("clEnqueueUnmapMemObject", I, L, L, L, I, L, L);
  private static final MethodHandle WAIT = bind("clWaitForEvents", I, I, L);
  private static final MethodHandle EVENT_INFO = bind("clGetEventInfo", I, L, I, L, L, L);
  private static final MethodHandle RELEASE_EVENT = bind("clReleaseEvent", I, L);

  /** Bound on first use, since a loader of OpenCL 1.2 lacks these. */
  private static final class Svm {
    static final MethodHandle ALLOC = bind("clSVMAlloc", L, L, L, L, I);
    static final MethodHandle FREE =
        Linker.nativeLinker()
            .downcallHandle(Symbols.in(LIBRARY, "clSVMFree"), FunctionDescriptor.ofVoid(L, L));
  }

  /** Apart, since a loader of OpenCL 2.0 lacks only this. */
  private static final class SvmMigration {
    static final MethodHandle ENQUEUE = bind("clEnqueueSVMMigrateMem", I, L, I, L, L, L, I, L, L);
  }

  /** The rows of a copy. The two origins and the extent each point to three {@code size_t}s. */
  record Rect(long from, long to, long extent, long fromPitch, long toPitch) {}

  private Native() {}

  static boolean hasSvmMigration() {
    return LIBRARY.find("clEnqueueSVMMigrateMem").isPresent();
  }

  static boolean hasSvm() {
    return LIBRARY.find("clSVMAlloc").isPresent();
  }

  static int enqueueRead(long queue, long mem, long offset, long bytes, long host, long event) {
    try {
      return (int) READ.invokeExact(queue, mem, 0, offset, bytes, host, 0, 0L, event);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  static int enqueueWrite(long queue, long mem, long offset, long bytes, long host, long event) {
    try {
      return (int) WRITE.invokeExact(queue, mem, 0, offset, bytes, host, 0, 0L, event);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  static int enqueueCopy(
      long queue, long from, long fromOffset, long to, long toOffset, long bytes, long event) {
    try {
      return (int) COPY.invokeExact(queue, from, to, fromOffset, toOffset, bytes, 0, 0L, event);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  static int enqueueReadRect(long queue, long mem, long host, Rect r, long event) {
    try {
      return (int)
          READ_RECT.invokeExact(
              queue,
              mem,
              0,
              r.from,
              r.to,
              r.extent,
              r.fromPitch,
              0L,
              r.toPitch,
              0L,
              host,
              0,
              0L,
              event);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  static int enqueueWriteRect(long queue, long host, long mem, Rect r, long event) {
    try {
      return (int)
          WRITE_RECT.invokeExact(
              queue,
              mem,
              0,
              r.to,
              r.from,
              r.extent,
              r.toPitch,
              0L,
              r.fromPitch,
              0L,
              host,
              0,
              0L,
              event);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  static int enqueueCopyRect(long queue, long from, long to, Rect r, long event) {
    try {
      return (int)
          COPY_RECT.invokeExact(
              queue,
              from,
              to,
              r.from,
              r.to,
              r.extent,
              r.fromPitch,
              0L,
              r.toPitch,
              0L,
              0,
              0L,
              event);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  /** Repeats a pattern, which the driver copies before it returns. */
  static int enqueueFill(
      long queue, long mem, long offset, long bytes, long pattern, long patternBytes, long event) {
    try {
      return (int) FILL.invokeExact(queue, mem, pattern, patternBytes, offset, bytes, 0, 0L, event);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  /** Holds later commands back until the event at {@code awaited} has ended. */
  static int enqueueBarrier(long queue, long awaited, long event) {
    try {
      return (int) BARRIER.invokeExact(queue, 1, awaited, event);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  static int enqueueMarker(long queue, long event) {
    try {
      return (int) MARKER.invokeExact(queue, 0, 0L, event);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  /** Migrates one range, whose start and size are stored at the addresses, to the device. */
  static int enqueueSvmMigrate(long queue, long start, long size, long event) {
    try {
      return (int) SvmMigration.ENQUEUE.invokeExact(queue, 1, start, size, 0L, 0, 0L, event);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  /** Maps the start of a buffer, and blocks until it is there. */
  static long map(long queue, long mem, long flags, long bytes, long status) {
    try {
      return (long) MAP.invokeExact(queue, mem, 1, flags, 0L, bytes, 0, 0L, 0L, status);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  static int enqueueUnmap(long queue, long mem, long host) {
    try {
      return (int) UNMAP.invokeExact(queue, mem, host, 0, 0L, 0L);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  static int waitForEvents(int count, long events) {
    try {
      return (int) WAIT.invokeExact(count, events);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  static int getEventInfo(long event, int key, long bytes, long into) {
    try {
      return (int) EVENT_INFO.invokeExact(event, key, bytes, into, 0L);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  static int releaseEvent(long event) {
    try {
      return (int) RELEASE_EVENT.invokeExact(event);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  static long svmAlloc(long context, long flags, long bytes, int alignment) {
    try {
      return (long) Svm.ALLOC.invokeExact(context, flags, bytes, alignment);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  static void svmFree(long context, long address) {
    try {
      Svm.FREE.invokeExact(context, address);
    } catch (Throwable t) {
      throw unchecked(t);
    }
  }

  private static MethodHandle bind(String name, MemoryLayout result, MemoryLayout... parameters) {
    return Linker.nativeLinker()
        .downcallHandle(Symbols.in(LIBRARY, name), FunctionDescriptor.of(result, parameters));
  }

  /** A downcall throws nothing checked. */
  private static RuntimeException unchecked(Throwable t) {
    if (t instanceof Error error) {
      throw error;
    }
    return (RuntimeException) t;
  }
}
