package dev.sluice.stress;

import dev.sluice.Buffer;
import dev.sluice.Device;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;
import java.util.Queue;
import java.util.function.Consumer;

/**
 * What the workers share between two quiet points.
 *
 * @param threads the workers', which interrupt each other
 * @param file a mapped file of noise, whose expected bytes are also the source of all contents
 * @param common spillable buffers that all workers read at once, and none writes
 * @param inTransit buffers on their way from one worker to another, perhaps still being copied
 * @param beforeCheck lets a test damage a buffer, or stall
 */
record Round(
    Load load,
    List<Device> devices,
    List<Thread> threads,
    Twin file,
    List<Twin> common,
    Queue<Twin> inTransit,
    Tally tally,
    Consumer<Buffer> beforeCheck) {

  void check(Twin twin) {
    beforeCheck.accept(twin.buffer());
    tally.foundSpilled.add(twin.buffer().isSpilled() ? 1 : 0);
    MemorySegment actual = MemorySegment.ofArray(new byte[(int) twin.size()]);
    twin.buffer().read(0, actual);
    compare(twin, actual);
  }

  void compare(Twin twin, MemorySegment actual) {
    tally.checkedBytes.add(twin.size());
    long first = twin.expected().mismatch(actual);
    if (first >= 0) {
      long wrong = 0;
      for (long at = first; at < twin.size(); at++) {
        if (twin.expected().get(ValueLayout.JAVA_BYTE, at)
            != actual.get(ValueLayout.JAVA_BYTE, at)) {
          wrong++;
        }
      }
      tally.wrongBytes.add(wrong);
      throw new AssertionError(
          "%d wrong bytes from offset %d of the %s".formatted(wrong, first, twin.buffer()));
    }
  }
}
