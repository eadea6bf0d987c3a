package dev.sluice.traces;

import static dev.sluice.internal.RecordingFormat.VERSION;
import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_8;

import dev.sluice.ProcessMemory;
import dev.sluice.internal.RecordingFormat;
import dev.sluice.internal.RecordingFormat.RecordType;
import java.io.ByteArrayOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.eclipse.collections.api.bag.MutableBag;
import org.eclipse.collections.api.list.primitive.MutableIntList;
import org.eclipse.collections.api.list.primitive.MutableLongList;
import org.eclipse.collections.api.map.primitive.MutableIntObjectMap;
import org.eclipse.collections.impl.bag.mutable.HashBag;
import org.eclipse.collections.impl.list.mutable.primitive.IntArrayList;
import org.eclipse.collections.impl.list.mutable.primitive.LongArrayList;
import org.eclipse.collections.impl.map.mutable.primitive.IntObjectHashMap;

/** Reads and checks what {@code sluice.record} writes; docs/recording.md has the format. */
final class RecordingFile {
  private static final byte[] MAGIC = RecordingFormat.MAGIC.getBytes(US_ASCII);
  private static final int MAX_TEXT_BYTES = 16 << 20;

  // What stands in the place of a buffer for an allocation that is not on its device.
  private static final int FREED = -1;
  private static final int SPILLED = -2;

  private record Names(String scope, String tag) {}

  private final InputStream in;
  private final RecordingListener listener;
  private final List<TraceBuilder> devices = new ArrayList<>();
  private final MutableBag<String> ids = new HashBag<>();

  // By allocation: its device, its size, and its buffer in that device's trace.
  private final MutableIntList deviceOf = new IntArrayList();
  private final MutableLongList bytesOf = new LongArrayList();
  private final MutableIntList bufferOf = new IntArrayList();

  /** By allocation that has a label and is not freed. It keeps them through a spill. */
  private final MutableIntObjectMap<Names> namesOf = new IntObjectHashMap<>();

  private final Map<Names, Names> distinctNames = new HashMap<>();

  private boolean followsRefusal;
  private long version;
  private long position;
  private long recordStart;
  private long nanos;

  private RecordingFile(InputStream in, RecordingListener listener) {
    this.in = in;
    this.listener = listener;
  }

  /** Returns whether a stream, which must support marks, is at the start of a recording. */
  static boolean begins(InputStream in) throws IOException {
    in.mark(MAGIC.length);
    byte[] first = in.readNBytes(MAGIC.length);
    in.reset();
    return Arrays.equals(first, MAGIC);
  }

  /** Returns a trace for each device, or one empty trace if no device was used. */
  static List<Trace> read(InputStream in, RecordingListener listener) throws IOException {
    RecordingFile file = new RecordingFile(in, listener);
    try {
      file.header();
      file.records();
    } catch (EOFException _) { // Also what gzip data that is cut short throws.
      listener.cutShort();
    }
    return file.devices.isEmpty()
        ? List.of(new TraceBuilder(null).build())
        : file.devices.stream().map(TraceBuilder::build).toList();
  }

  private void header() throws IOException {
    in.skipNBytes(MAGIC.length);
    position = MAGIC.length;
    recordStart = position;
    long epochMillis;
    try {
      version = number("the version");
      if (version < 1 || version > VERSION) {
        throw bad(
            "the recording has version %d, and this Sluice reads 1 to %d%s"
                .formatted(version, VERSION, version > VERSION ? "; use a newer one" : ""));
      }
      recordStart = position;
      epochMillis = number("the start time");
    } catch (EOFException e) {
      listener.started(0);
      throw e;
    }
    listener.started(epochMillis);
  }

  private void records() throws IOException {
    for (int code = in.read(); code >= 0; code = in.read()) {
      recordStart = position++;
      RecordType type = RecordType.of(code, version);
      if (type == null) {
        throw bad("no record has the type " + code);
      }
      nanos += number("the time");
      if (nanos < 0) {
        throw bad("the time exceeds 2^63 nanoseconds");
      }
      // Each reads all its fields before it acts, so half a record has no effect.
      switch (type) {
        case DEVICE -> declare(number("the device"), text(), number("the capacity"));
        case ALLOCATE -> allocate(device(), number("the size"), bits(), number("the offset"));
        case FREE -> free(allocation());
        case MOVE -> move(allocation(), bits(), number("the offset"));
        case SPILL -> spill(allocation());
        case LABEL -> label(allocation(), text(), text());
        case RESERVED ->
            listener.reserved(nanos, device(), number("the size"), number("the limit"));
        case COPY ->
            listener.copied(
                nanos, device(), device(), staged(), number("the size"), number("the duration"));
        case REFUSED -> refuse(device(), number("the size"));
        case DIAGNOSIS -> diagnose(text(), text(), number("the limit"), text());
        case PROCESS -> listener.measured(nanos, process());
        case SLEEP, WAKE ->
            listener.slept(
                nanos,
                type == RecordType.WAKE,
                device(),
                text(),
                number("the size"),
                number("the duration"));
      }
      followsRefusal = type == RecordType.REFUSED;
    }
  }

  private void declare(long device, String id, long capacityBytes) throws IOException {
    if (device != devices.size()) {
      throw bad("device %d is declared where %d is next".formatted(device, devices.size()));
    }
    int uses = ids.addOccurrences(id, 1);
    String unique = uses == 1 ? id : id + "#" + uses;
    devices.add(new TraceBuilder(unique));
    listener.device(unique, capacityBytes);
  }

  private void allocate(int device, long bytes, long chunk, long offset) throws IOException {
    checkEnd(offset, bytes);
    if (deviceOf.size() == Trace.MAX_BUFFERS) {
      throw bad("there are more than %d allocations".formatted(Trace.MAX_BUFFERS));
    }
    deviceOf.add(device);
    bytesOf.add(bytes);
    bufferOf.add(FREED);
    arrive(deviceOf.size() - 1);
    listener.allocated(nanos, device, bytes, chunk, offset);
  }

  private void free(int allocation) throws IOException {
    if (bufferOf.get(allocation) == FREED) {
      throw bad("allocation %d is freed twice".formatted(allocation + 1));
    }
    leave(allocation, FREED);
    namesOf.remove(allocation);
    listener.freed(nanos, allocation);
  }

  // A move, a spill or a label may race with the last close, and be written after the free.

  private void move(int allocation, long chunk, long offset) throws IOException {
    checkEnd(offset, bytesOf.get(allocation));
    if (bufferOf.get(allocation) == SPILLED) {
      arrive(allocation);
      labelBuffer(allocation);
    }
    if (bufferOf.get(allocation) != FREED) {
      listener.moved(nanos, allocation, chunk, offset);
    }
  }

  private void spill(int allocation) throws IOException {
    if (bufferOf.get(allocation) == SPILLED) {
      throw bad("allocation %d is spilled twice".formatted(allocation + 1));
    }
    if (bufferOf.get(allocation) != FREED) {
      leave(allocation, SPILLED);
      listener.spilled(nanos, allocation);
    }
  }

  private void label(int allocation, String scope, String tag) {
    if (bufferOf.get(allocation) != FREED) {
      namesOf.put(allocation, distinctNames.computeIfAbsent(new Names(scope, tag), it -> it));
      labelBuffer(allocation);
      listener.labelled(allocation, scope, tag);
    }
  }

  private void labelBuffer(int allocation) {
    Names names = namesOf.get(allocation);
    int buffer = bufferOf.get(allocation);
    if (names != null && buffer >= 0) {
      devices.get(deviceOf.get(allocation)).label(buffer, names.scope(), names.tag());
    }
  }

  private void refuse(int device, long bytes) {
    devices.get(device).refuse(bytes);
    listener.refused(nanos, device, bytes);
  }

  private void diagnose(String refusedBy, String cause, long limitBytes, String scope)
      throws IOException {
    if (!followsRefusal) {
      throw bad("a diagnosis follows no refusal");
    }
    listener.diagnosed(refusedBy, cause, limitBytes, scope);
  }

  private void arrive(int allocation) throws IOException {
    try {
      bufferOf.set(
          allocation, devices.get(deviceOf.get(allocation)).allocate(bytesOf.get(allocation)));
    } catch (ArithmeticException _) {
      throw bad("the buffers that live at one time exceed 2^63 bytes");
    }
  }

  private void leave(int allocation, int state) {
    if (bufferOf.get(allocation) >= 0) {
      devices.get(deviceOf.get(allocation)).free(bufferOf.get(allocation), bytesOf.get(allocation));
    }
    bufferOf.set(allocation, state);
  }

  private void checkEnd(long offset, long bytes) throws IOException {
    if (offset + bytes < 0) {
      throw bad("the block ends past 2^63 bytes");
    }
  }

  private int device() throws IOException {
    long device = number("the device");
    if (device >= devices.size()) {
      throw bad("device %d has not been declared".formatted(device));
    }
    return (int) device;
  }

  private int allocation() throws IOException {
    int allocations = deviceOf.size();
    long age = number("the age");
    if (age >= allocations) {
      throw bad("the age is %d, but only %d allocations precede it".formatted(age, allocations));
    }
    return allocations - 1 - (int) age;
  }

  private ProcessMemory process() throws IOException {
    long resident = number("the resident size");
    long limit = number("the limit");
    boolean isContainer = number("the kind") != 0;
    long pool = number("the pool's size");
    if (pool > resident) {
      throw bad("the pool has more resident bytes than the process");
    }
    return new ProcessMemory(
        resident,
        limit,
        isContainer,
        pool,
        resident - pool,
        number("the heap's size"),
        number("the files' size"));
  }

  private boolean staged() throws IOException {
    long kind = number("the kind");
    if (kind > 1) {
      throw bad("no copy has the kind " + kind);
    }
    return kind == 1;
  }

  private String text() throws IOException {
    long length = number("the length");
    if (length > MAX_TEXT_BYTES) {
      throw bad("a text has %d bytes, and at most %d are read".formatted(length, MAX_TEXT_BYTES));
    }
    ByteArrayOutputStream text = new ByteArrayOutputStream();
    for (int i = 0; i < length; i++) {
      text.write(nextByte());
    }
    return text.toString(UTF_8);
  }

  private long number(String name) throws IOException {
    long value = bits();
    if (value < 0) {
      throw bad(name + " exceeds 2^63");
    }
    return value;
  }

  /** Reads unsigned LEB128. Only a chunk's name may use all 64 bits. */
  private long bits() throws IOException {
    long value = 0;
    for (int shift = 0; ; shift += 7) {
      int next = nextByte();
      if (shift == 63 && next > 1) {
        throw bad("a number has more than 64 bits");
      }
      value |= (long) (next & 0x7f) << shift;
      if (next < 0x80) {
        return value;
      }
    }
  }

  /** One at a time: a bulk read of cut gzip data throws away what it had read before the cut. */
  private int nextByte() throws IOException {
    int next = in.read();
    if (next < 0) {
      throw new EOFException();
    }
    position++;
    return next;
  }

  private IOException bad(String cause) {
    return new IOException("byte " + recordStart + ": " + cause);
  }
}
