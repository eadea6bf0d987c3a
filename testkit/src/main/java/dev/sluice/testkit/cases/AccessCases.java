package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Fixture.LARGE;
import static dev.sluice.testkit.fixture.Fixture.MEDIUM;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Copy;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.function.Function;

/** Reading, writing and filling. */
record AccessCases(Device device) {
  private static final int OFFSET = 13;

  void addTo(Suite suite) {
    suite.add("reads and writes every kind of segment", f -> segments(f, 4104));
    suite.add("reads and writes every kind of segment at 1 MiB", f -> segments(f, (1 << 20) + 8));
    suite.add("reads and writes more than fits in a staging piece", this::largeAccess);
    suite.add("reads and writes arrays in native order", this::arrays);
    suite.add("fills ragged ranges and spares their neighbours", this::fill);
    suite.add("works on an interrupted thread, which stays so", this::interrupted);
  }

  private void segments(Fixture f, int bytes) {
    Map<String, MemorySegment> kinds = new LinkedHashMap<>();
    kinds.put("byte[]", MemorySegment.ofArray(new byte[bytes]));
    kinds.put("char[]", MemorySegment.ofArray(new char[bytes / 2]));
    kinds.put("short[]", MemorySegment.ofArray(new short[bytes / 2]));
    kinds.put("int[]", MemorySegment.ofArray(new int[bytes / 4]));
    kinds.put("float[]", MemorySegment.ofArray(new float[bytes / 4]));
    kinds.put("long[]", MemorySegment.ofArray(new long[bytes / 8]));
    kinds.put("double[]", MemorySegment.ofArray(new double[bytes / 8]));
    kinds.put("an odd part of a long[]", MemorySegment.ofArray(new long[bytes / 8]).asSlice(3));
    kinds.put("a confined segment", f.confinedZeros(bytes));
    kinds.put("a shared segment", f.zeros(bytes));
    kinds.put("an odd part of a shared segment", f.zeros(bytes).asSlice(1, bytes - 4));
    for (ByteBuffer nio :
        new ByteBuffer[] {ByteBuffer.allocate(bytes), ByteBuffer.allocateDirect(bytes)}) {
      String kind = nio.isDirect() ? "direct ByteBuffer" : "heap ByteBuffer";
      kinds.put("a " + kind, MemorySegment.ofBuffer(nio));
      kinds.put("a sliced " + kind, MemorySegment.ofBuffer(nio.slice(5, bytes - 7).position(2)));
    }

    MemorySegment expected = f.data(bytes + 2L * OFFSET);
    Buffer buffer = f.holding(device, expected);
    kinds.forEach(
        (kind, segment) -> {
          MemorySegment range = expected.asSlice(OFFSET, segment.byteSize());
          for (MemorySegment source : new MemorySegment[] {segment, segment.asReadOnly()}) {
            segment.copyFrom(f.data(segment.byteSize()));
            range.copyFrom(segment);
            buffer.write(OFFSET, source);
            segment.fill((byte) 0); // The caller may reuse it as soon as write returns.
            Check.holds("a buffer written from " + kind, buffer, expected);
          }
          buffer.read(OFFSET, segment);
          Check.holds(kind + " after a read", segment, range);
        });
  }

  private void largeAccess(Fixture f) {
    MemorySegment data = f.data(LARGE);
    Buffer buffer = f.holding(device, data);
    MemorySegment heap = MemorySegment.ofArray(new byte[(int) LARGE]);
    buffer.read(0, heap);
    Check.holds("an array after a read", heap, data);
    MemorySegment next = f.data(LARGE);
    buffer.write(0, heap.copyFrom(next));
    Check.holds("a buffer written from an array", buffer, next);
  }

  private void arrays(Fixture f) {
    array(
        f,
        s -> s.toArray(JAVA_BYTE),
        MemorySegment::ofArray,
        (b, a) -> b.writeArray(OFFSET, a),
        (b, a) -> b.readArray(OFFSET, a));
    array(
        f,
        s -> s.toArray(JAVA_SHORT),
        MemorySegment::ofArray,
        (b, a) -> b.writeArray(OFFSET, a),
        (b, a) -> b.readArray(OFFSET, a));
    array(
        f,
        s -> s.toArray(JAVA_INT),
        MemorySegment::ofArray,
        (b, a) -> b.writeArray(OFFSET, a),
        (b, a) -> b.readArray(OFFSET, a));
    array(
        f,
        s -> s.toArray(JAVA_LONG),
        MemorySegment::ofArray,
        (b, a) -> b.writeArray(OFFSET, a),
        (b, a) -> b.readArray(OFFSET, a));
    array(
        f,
        s -> s.toArray(JAVA_FLOAT),
        MemorySegment::ofArray,
        (b, a) -> b.writeArray(OFFSET, a),
        (b, a) -> b.readArray(OFFSET, a));
    array(
        f,
        s -> s.toArray(JAVA_DOUBLE),
        MemorySegment::ofArray,
        (b, a) -> b.writeArray(OFFSET, a),
        (b, a) -> b.readArray(OFFSET, a));
  }

  private <A> void array(
      Fixture f,
      Function<MemorySegment, A> toArray,
      Function<A, MemorySegment> view,
      BiConsumer<Buffer, A> write,
      BiConsumer<Buffer, A> read) {
    MemorySegment data = f.data(1000);
    Buffer buffer = f.allocate(device, OFFSET + data.byteSize());
    A from = toArray.apply(data);
    String kind = from.getClass().getSimpleName();
    write.accept(buffer, from);
    Check.holds("a buffer written from a " + kind, f.slice(buffer, OFFSET, data.byteSize()), data);
    A into = toArray.apply(f.data(data.byteSize()));
    read.accept(buffer, into);
    Check.holds("a " + kind + " after a read", view.apply(into), data);
  }

  private void fill(Fixture f) {
    MemorySegment expected = f.data(8192);
    Buffer buffer = f.holding(device, expected);
    byte value = (byte) 0x80;
    for (long offset : new long[] {0, 1, 2, 3, 4, 257}) {
      for (long length : new long[] {1, 2, 3, 4, 5, 8, 4099}) {
        f.slice(buffer, offset, length).fill(++value);
        expected.asSlice(offset, length).fill(value);
        Check.holds(
            "a buffer after a fill of %d at %d".formatted(length, offset), buffer, expected);
      }
    }
    MemorySegment wide = f.data(MEDIUM);
    Buffer large = f.holding(device, wide);
    f.slice(large, 3, MEDIUM - 5).fill(value);
    wide.asSlice(3, MEDIUM - 5).fill(value);
    Check.holds("a buffer after a large fill", large, wide);
    large.fill((byte) 0);
    Check.holds("a buffer filled with zeros", large, f.zeros(MEDIUM));
  }

  private void interrupted(Fixture f) throws InterruptedException {
    Fixture.runElsewhere(
        () -> {
          Thread.currentThread().interrupt();
          MemorySegment data = f.data(MEDIUM);
          Buffer source = f.holding(device, data);
          for (Copy copy : Copy.values()) {
            Buffer target = f.own(device.allocateZeroed(MEDIUM));
            copy.run(source, target);
            Check.holds("the target", target, data);
          }
          Check.that(Thread.interrupted(), "the thread is still interrupted");
        });
  }
}
