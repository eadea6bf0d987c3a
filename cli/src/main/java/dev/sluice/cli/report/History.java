package dev.sluice.cli.report;

import static dev.sluice.cli.report.Timeline.NONE;

import dev.sluice.ProcessMemory;
import dev.sluice.cli.terminal.Text;
import dev.sluice.traces.RecordingListener;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.eclipse.collections.api.list.primitive.MutableIntList;
import org.eclipse.collections.api.list.primitive.MutableLongList;
import org.eclipse.collections.api.map.primitive.MutableObjectIntMap;
import org.eclipse.collections.impl.list.mutable.primitive.IntArrayList;
import org.eclipse.collections.impl.list.mutable.primitive.LongArrayList;
import org.eclipse.collections.impl.map.mutable.primitive.ObjectIntHashMap;

/** All that a report shows: a timeline for each device, the labels and the copies. */
public final class History implements RecordingListener {
  /** Past this a browser needs gigabytes for the page. */
  public static final int MAX_EVENTS = 10_000_000;

  private static final int MAX_NAME_CHARS = 300;
  private static final int UNLABELLED = 0;

  public record Label(String scope, String tag) {}

  /** What refused and why, in the names of a diagnosis, and the scope if it was one. */
  record Reason(String refusedBy, String cause, String scope) {}

  record Route(int source, int target, boolean staged) {}

  /** The copies that took one route, in the order of their ends. */
  static final class Copies {
    final MutableLongList endNanos = new LongArrayList();
    final MutableLongList bytes = new LongArrayList();
    double totalNanos;
  }

  /** The measurements of the process's resident memory. */
  static final class Resident {
    final MutableLongList nanos = new LongArrayList();
    final MutableLongList bytes = new LongArrayList();
    final MutableLongList pool = new LongArrayList();
    final MutableLongList heap = new LongArrayList();
    final MutableLongList files = new LongArrayList();

    /** The container's, or 0 if there is none. */
    final MutableLongList limit = new LongArrayList();
  }

  record Sleeper(int device, String scope) {}

  /** The sleeps and wakes of one scope on one device. */
  static final class Sleeps {
    long sleeps;
    long wakes;
    double sleepNanos;
    double wakeNanos;

    /** The most that one sleep gave back. */
    long bytes;
  }

  final Map<Sleeper, Sleeps> sleepers = new LinkedHashMap<>();
  final Resident resident = new Resident();
  public final List<Timeline> timelines = new ArrayList<>();
  public final List<Label> labels = new ArrayList<>();
  final Map<Route, Copies> routes = new LinkedHashMap<>();

  /** Numbered in their order. */
  final Map<Reason, Integer> reasons = new LinkedHashMap<>();

  /** What a reader must know about where the data came from. */
  public final List<String> notes = new ArrayList<>();

  private final MutableObjectIntMap<Label> labelNumbers = new ObjectIntHashMap<>();

  // By allocation. One that is spilled, freed or empty has no span.
  private final MutableIntList deviceOf = new IntArrayList();
  private final MutableLongList bytesOf = new LongArrayList();
  private final MutableIntList labelOf = new IntArrayList();
  private final MutableIntList spanOf = new IntArrayList();
  private final BitSet isSpilled = new BitSet();

  private boolean recorded;
  private boolean cutShort;
  private long epochMillis;
  private long endNanos;
  private int events;
  private int lastRefuser;

  public History() {
    number(new Label("", ""));
  }

  /** Returns whether this came from a recording. A CSV trace has an order, but no clock. */
  public boolean isRecorded() {
    return recorded;
  }

  public boolean isCutShort() {
    return cutShort;
  }

  long epochMillis() {
    return epochMillis;
  }

  long endNanos() {
    return endNanos;
  }

  public int events() {
    return events;
  }

  @Override
  public void started(long startMillis) {
    recorded = true;
    epochMillis = startMillis;
  }

  @Override
  public void device(String id, long capacityBytes) {
    timelines.add(new Timeline(shown(id), capacityBytes));
  }

  @Override
  public void allocated(long nanos, int device, long bytes, long chunk, long offset) {
    count(nanos);
    deviceOf.add(device);
    bytesOf.add(bytes);
    labelOf.add(UNLABELLED);
    spanOf.add(timelines.get(device).place(nanos, NONE, bytes, chunk, offset, UNLABELLED));
  }

  @Override
  public void freed(long nanos, int allocation) {
    setSpilled(allocation, false);
    remove(nanos, allocation);
  }

  @Override
  public void spilled(long nanos, int allocation) {
    setSpilled(allocation, true);
    remove(nanos, allocation);
  }

  @Override
  public void moved(long nanos, int allocation, long chunk, long offset) {
    count(nanos);
    setSpilled(allocation, false);
    int old = spanOf.get(allocation);
    long bytes = bytesOf.get(allocation);
    int label = labelOf.get(allocation);
    spanOf.set(allocation, timelineOf(allocation).place(nanos, old, bytes, chunk, offset, label));
  }

  @Override
  public void labelled(int allocation, String scope, String tag) {
    Label old = labels.get(labelOf.get(allocation));
    Label label = new Label(shown(scope), shown(tag));
    int number = number(label);
    labelOf.set(allocation, number);
    int span = spanOf.get(allocation);
    if (span == NONE) {
      return;
    }
    // A buffer is named after it is allocated, and that allocation may be the peak. So a label
    // that only fills in blanks counts from the start, and only a change of hands from now.
    Timeline timeline = timelineOf(allocation);
    if (fillsIn(old.scope(), label.scope()) && fillsIn(old.tag(), label.tag())) {
      timeline.label.set(span, number);
    } else {
      count(endNanos);
      spanOf.set(allocation, timeline.relabel(span, number));
    }
  }

  @Override
  public void reserved(long nanos, int device, long reservedBytes, long limitBytes) {
    count(nanos);
    timelines.get(device).reserve(nanos, reservedBytes, limitBytes);
  }

  @Override
  public void copied(
      long nanos, int source, int target, boolean staged, long bytes, long durationNanos) {
    count(nanos);
    Copies copies = routes.computeIfAbsent(new Route(source, target, staged), _ -> new Copies());
    copies.endNanos.add(nanos);
    copies.bytes.add(bytes);
    copies.totalNanos += (double) durationNanos;
  }

  @Override
  public void refused(long nanos, int device, long bytes) {
    count(nanos);
    timelines.get(device).refuse(nanos, bytes);
    lastRefuser = device;
  }

  @Override
  public void diagnosed(String refusedBy, String cause, long limitBytes, String scope) {
    Reason reason = new Reason(shown(refusedBy), shown(cause), shown(scope));
    int number = reasons.computeIfAbsent(reason, _ -> reasons.size());
    timelines.get(lastRefuser).explainRefusal(number, limitBytes);
  }

  @Override
  public void slept(
      long nanos, boolean isWake, int device, String scope, long bytes, long durationNanos) {
    count(nanos);
    Sleeps own = sleepers.computeIfAbsent(new Sleeper(device, shown(scope)), _ -> new Sleeps());
    if (isWake) {
      own.wakes++;
      own.wakeNanos += (double) durationNanos;
    } else {
      own.sleeps++;
      own.sleepNanos += (double) durationNanos;
      own.bytes = Math.max(own.bytes, bytes);
    }
  }

  @Override
  public void measured(long nanos, ProcessMemory process) {
    count(nanos);
    resident.nanos.add(nanos);
    resident.bytes.add(process.residentBytes());
    resident.pool.add(process.poolBytes());
    resident.heap.add(process.javaHeapBytes());
    resident.files.add(process.fileBytes());
    resident.limit.add(process.isContainerLimit() ? process.limitBytes() : 0);
  }

  @Override
  public void cutShort() {
    cutShort = true;
    notes.add("The recording ends inside a record, as after a kill.");
  }

  public static void checkEvents(int count) {
    if (count > MAX_EVENTS) {
      throw new IllegalArgumentException(
          String.format(
              Locale.ROOT,
              "a report holds at most %,d events; take the start of the trace, as with head",
              MAX_EVENTS));
    }
  }

  /** Returns a name as it is shown: short, and with nothing that reorders or hides text. */
  static String shown(String name) {
    if (name.codePointCount(0, name.length()) <= MAX_NAME_CHARS) {
      return Text.escape(name);
    }
    return Text.escape(name.substring(0, name.offsetByCodePoints(0, MAX_NAME_CHARS))) + "...";
  }

  private void count(long nanos) {
    endNanos = nanos;
    checkEvents(++events);
  }

  private void remove(long nanos, int allocation) {
    count(nanos);
    timelineOf(allocation).remove(nanos, spanOf.get(allocation));
    spanOf.set(allocation, NONE);
  }

  private void setSpilled(int allocation, boolean spilled) {
    if (isSpilled.get(allocation) != spilled) {
      isSpilled.set(allocation, spilled);
      timelineOf(allocation).spillWithNext((spilled ? 1 : -1) * bytesOf.get(allocation));
    }
  }

  private Timeline timelineOf(int allocation) {
    return timelines.get(deviceOf.get(allocation));
  }

  private static boolean fillsIn(String old, String name) {
    return old.isEmpty() || old.equals(name);
  }

  private int number(Label label) {
    return labelNumbers.getIfAbsentPut(
        label,
        () -> {
          labels.add(label);
          return labels.size() - 1;
        });
  }
}
