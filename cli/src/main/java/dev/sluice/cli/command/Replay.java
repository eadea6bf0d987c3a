package dev.sluice.cli.command;

import static java.util.Objects.requireNonNull;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.traces.Trace;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.BitSet;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Makes a trace's allocations and frees on a device, under their scopes and tags. */
final class Replay {
  private static final int PAGE_BYTES = 4096;

  private final Device device;
  private final long[] sizes;
  private final int[] operations;
  private final List<Trace.Label> labels;
  private final ReplayScopes scopes = new ReplayScopes();
  private final boolean touches;

  /** The requests that the recorded program was refused. It went on after them, so this does. */
  private final BitSet refused;

  private int refusedAgain;
  private @Nullable OutOfPoolMemoryException firstRefusal;

  Replay(Trace trace, Device device, boolean touches) {
    this.device = device;
    this.touches = touches;
    sizes = trace.sizes();
    operations = trace.operations();
    labels = trace.labels();
    refused = trace.refused();
  }

  int operations() {
    return operations.length;
  }

  /** Returns how many recorded refusals have been repeated in all passes so far. */
  int refusedAgain() {
    return refusedAgain;
  }

  @Nullable OutOfPoolMemoryException firstRefusal() {
    return firstRefusal;
  }

  /** Replays once, leaves nothing live, and returns the nanoseconds for each operation. */
  double pass() {
    @Nullable Buffer[] buffers = new Buffer[sizes.length];
    long start = System.nanoTime();
    try {
      int next = 0;
      for (int i = 0; i < operations.length; i++) {
        for (; next < labels.size() && labels.get(next).operation() == i; next++) {
          Trace.Label label = labels.get(next);
          scopes.label(requireNonNull(buffers[label.buffer()]), label);
        }
        step(buffers, operations[i]);
      }
      return (double) (System.nanoTime() - start) / operations.length;
    } finally {
      for (int i = 0; i < buffers.length; i++) {
        close(buffers, i);
      }
    }
  }

  private void step(@Nullable Buffer[] buffers, int operation) {
    if (operation < 0) {
      close(buffers, ~operation);
      return;
    }
    Buffer buffer;
    try {
      buffer = device.allocate(sizes[operation]);
    } catch (OutOfPoolMemoryException e) {
      if (!refused.get(operation)) {
        throw e;
      }
      if (refusedAgain++ == 0) {
        firstRefusal = e;
      }
      return;
    }
    buffers[operation] = buffer;
    if (touches) {
      touchPages(buffer);
    }
  }

  private void close(@Nullable Buffer[] buffers, int index) {
    Buffer buffer = buffers[index];
    if (buffer != null) {
      buffers[index] = null;
      buffer.close();
      scopes.closed(index);
    }
  }

  private static void touchPages(Buffer buffer) {
    try (Lease lease = buffer.lease()) {
      MemorySegment memory = lease.segment();
      long at = 0;
      while (at < memory.byteSize()) {
        memory.set(ValueLayout.JAVA_BYTE, at, (byte) 1);
        at += PAGE_BYTES - (memory.address() + at) % PAGE_BYTES;
      }
    }
  }
}
