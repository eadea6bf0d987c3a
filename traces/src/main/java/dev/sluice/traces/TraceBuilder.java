package dev.sluice.traces;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import org.eclipse.collections.api.list.primitive.MutableIntList;
import org.eclipse.collections.api.list.primitive.MutableLongList;
import org.eclipse.collections.impl.list.mutable.primitive.IntArrayList;
import org.eclipse.collections.impl.list.mutable.primitive.LongArrayList;
import org.jspecify.annotations.Nullable;

/** Gathers the trace of one device of a recording. */
final class TraceBuilder {
  private final @Nullable String device;
  private final MutableLongList sizes = new LongArrayList();
  private final MutableIntList operations = new IntArrayList();
  private final BitSet freed = new BitSet();
  private final BitSet refused = new BitSet();
  private final List<Trace.Label> labels = new ArrayList<>();
  private long liveBytes;

  TraceBuilder(@Nullable String device) {
    this.device = device;
  }

  /** Returns the new buffer's number. */
  int allocate(long bytes) {
    liveBytes = Math.addExact(liveBytes, bytes);
    return add(bytes);
  }

  void free(int buffer, long bytes) {
    liveBytes -= bytes;
    freed.set(buffer);
    operations.add(~buffer);
  }

  void label(int buffer, String scope, String tag) {
    Trace.Label last = labels.isEmpty() ? null : labels.getLast();
    if (last != null && last.operation() == operations.size() && last.buffer() == buffer) {
      labels.removeLast(); // Most buffers get a scope, and at once a tag.
    }
    labels.add(new Trace.Label(operations.size(), buffer, scope, tag));
  }

  /** Adds a buffer that ends at once: nobody knows how long it would have lived. */
  void refuse(long bytes) {
    int buffer = add(bytes);
    refused.set(buffer);
    free(buffer, 0);
  }

  private int add(long bytes) {
    int buffer = sizes.size();
    sizes.add(bytes);
    operations.add(buffer);
    return buffer;
  }

  /** Ends the trace with the frees of what is still live. */
  Trace build() {
    for (int i = freed.nextClearBit(0); i < sizes.size(); i = freed.nextClearBit(i + 1)) {
      operations.add(~i);
    }
    return new Trace(device, sizes.toArray(), operations.toArray(), refused, labels);
  }
}
