package dev.sluice.opencl;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.sluice.spi.DeviceFence;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import org.jocl.CL;

/** Owns the {@code cl_event}s of a run of commands, in the order of their queue. */
final class EventFence implements DeviceFence {
  private final long[] events;
  private int releasedCount;

  EventFence(long... events) {
    this.events = events;
  }

  /** Returns the event after which all have ended, or 0 if they have. */
  long lastPending(MemorySegment scratch) {
    for (int i = events.length - 1; i >= 0; i--) {
      int status = statusOf(events[i], scratch);
      // A command can fail before those ahead of it have ended, but cannot complete.
      if (status >= CL.CL_COMPLETE) {
        return status == CL.CL_COMPLETE ? 0 : events[i];
      }
    }
    return 0;
  }

  @Override
  public void await() {
    Status.check("a queued OpenCL command", awaitStatus());
  }

  /** Waits, and returns the error of the first command that failed, or else that of the wait. */
  private int awaitStatus() {
    try (Arena arena = Arena.ofConfined()) {
      int waited =
          Native.waitForEvents(events.length, arena.allocateFrom(JAVA_LONG, events).address());
      MemorySegment execution = arena.allocate(JAVA_INT);
      for (long event : events) {
        int status = statusOf(event, execution);
        if (status < 0) {
          return status;
        }
      }
      return waited;
    }
  }

  /** Returns a command's state, which is negative if it has failed. */
  static int statusOf(long event, MemorySegment scratch) {
    int asked =
        Native.getEventInfo(
            event, CL.CL_EVENT_COMMAND_EXECUTION_STATUS, Integer.BYTES, scratch.address());
    return asked == CL.CL_SUCCESS ? scratch.get(JAVA_INT, 0) : asked;
  }

  @Override
  public Object nativeHandle() {
    return Jocl.event(events[events.length - 1]);
  }

  @Override
  public void release() {
    while (releasedCount < events.length) {
      Status.warn("clReleaseEvent", Native.releaseEvent(events[releasedCount++]));
    }
  }
}
