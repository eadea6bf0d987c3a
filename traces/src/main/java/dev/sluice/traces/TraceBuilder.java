package dev.sluice.traces;

import java.util.BitSet;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** Gathers the trace of one device of a recording. */
final class TraceBuilder {
  private final @Nullable String device;
  private final LongStream.Builder sizes = LongStream.builder();
  private final IntStream.Builder operations = IntStream.builder();
  private final BitSet freed = new BitSet();
  private final BitSet refused = new BitSet();
  private int buffers;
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

  /** Adds a buffer that ends at once: nobody knows how long it would have lived. */
  void refuse(long bytes) {
    int buffer = add(bytes);
    refused.set(buffer);
    free(buffer, 0);
  }

  private int add(long bytes) {
    sizes.add(bytes);
    operations.add(buffers);
    return buffers++;
  }

  /** Ends the trace with the frees of what is still live. */
  Trace build() {
    for (int i = freed.nextClearBit(0); i < buffers; i = freed.nextClearBit(i + 1)) {
      operations.add(~i);
    }
    return new Trace(device, sizes.build().toArray(), operations.build().toArray(), refused);
  }
}
