package dev.sluice.cli.report;

import static dev.sluice.cli.report.Timeline.NONE;

import java.io.IOException;
import java.io.OutputStream;
import java.util.List;
import org.eclipse.collections.api.list.primitive.IntList;
import org.eclipse.collections.api.list.primitive.MutableIntList;
import org.eclipse.collections.api.map.primitive.MutableIntObjectMap;
import org.eclipse.collections.impl.list.mutable.primitive.IntArrayList;
import org.eclipse.collections.impl.map.mutable.primitive.IntObjectHashMap;

/**
 * Writes a history as PyTorch's memory viewer reads it: the events of each device, and the segments
 * at the end, from which the viewer works backwards. A chunk is a segment, at its address in the
 * {@link AddressAxis}, and a label is a stack frame.
 */
public final class TorchSnapshot {
  private final History history;
  private final Timeline timeline;
  private final AddressAxis axis;
  private final Pickle pickle;

  private TorchSnapshot(History history, Timeline timeline, Pickle pickle) {
    this.history = history;
    this.timeline = timeline;
    this.axis = new AddressAxis(timeline);
    this.pickle = pickle;
  }

  public static void write(History history, OutputStream out) throws IOException {
    Pickle pickle = new Pickle(out);
    List<TorchSnapshot> devices =
        history.timelines.stream().map(one -> new TorchSnapshot(history, one, pickle)).toList();
    pickle.startDict();
    pickle.startList("device_traces");
    for (TorchSnapshot device : devices) {
      pickle.startList();
      device.writeEvents();
      pickle.append();
    }
    pickle.startList("segments");
    for (int number = 0; number < devices.size(); number++) {
      devices.get(number).writeSegments(number);
    }
    pickle.endDict();
    pickle.end();
  }

  private void writeEvents() throws IOException {
    int refusal = 0;
    for (int event = 0; event < timeline.events(); event++) {
      int closed = timeline.closed.get(event);
      if (closed != NONE) {
        blockEvent("free_requested", event, closed);
        blockEvent("free_completed", event, closed);
        segmentEvent("segment_free", event, closed, axis.end);
      }
      int opened = timeline.opened.get(event);
      if (opened != NONE) {
        segmentEvent("segment_alloc", event, opened, axis.start);
        blockEvent("alloc", event, opened);
      }
      if (refusal < timeline.refusalEvent.size() && timeline.refusalEvent.get(refusal) == event) {
        startEvent("oom", event, timeline.refusalBytes.get(refusal++));
        long free = timeline.limit.get(event) - timeline.reserved.get(event);
        pickle.field("device_free", Math.max(0, free));
        endEntry(NONE);
      }
    }
  }

  private void blockEvent(String action, int event, int span) throws IOException {
    startEvent(action, event, timeline.bytes.get(span));
    pickle.field("addr", axis.addressOf(span));
    endEntry(span);
  }

  /** Writes the event of a span's chunk, if it is due now. */
  private void segmentEvent(String action, int event, int span, IntList due) throws IOException {
    int chunk = timeline.chunk.get(span);
    if (due.get(chunk) == event) {
      startEvent(action, event, axis.bytes.get(chunk));
      pickle.field("addr", axis.base.get(chunk));
      endEntry(NONE);
    }
  }

  private void startEvent(String action, int event, long bytes) throws IOException {
    pickle.startDict();
    pickle.field("action", action);
    pickle.field("size", bytes);
    pickle.field("stream", 0);
    long micros = history.epochMillis() * 1000 + timeline.nanos.get(event) / 1000;
    pickle.field("time_us", Math.max(0, micros));
  }

  private void writeSegments(int device) throws IOException {
    MutableIntObjectMap<MutableIntList> liveSpans = new IntObjectHashMap<>();
    for (int span = 0; span < timeline.spans(); span++) {
      if (timeline.end.get(span) == NONE) {
        liveSpans.getIfAbsentPut(timeline.chunk.get(span), IntArrayList::new).add(span);
      }
    }
    for (int chunk : liveSpans.keySet().toSortedArray()) {
      writeSegment(device, chunk, liveSpans.get(chunk).sortThis(this::compareAddresses));
    }
  }

  /** The sort is not stable, and wrapped memory may give two spans one address. */
  private int compareAddresses(int span, int other) {
    int order = Long.compare(axis.addressOf(span), axis.addressOf(other));
    return order != 0 ? order : Integer.compare(span, other);
  }

  /** The viewer finds a block's address by adding up the sizes before it, so gaps are blocks. */
  private void writeSegment(int device, int chunk, IntList spans) throws IOException {
    long base = axis.base.get(chunk);
    pickle.startDict();
    pickle.field("device", device);
    pickle.field("address", base);
    pickle.field("total_size", axis.bytes.get(chunk));
    pickle.field("stream", 0);
    pickle.field("segment_type", "large");
    pickle.startList("blocks");
    long at = base;
    long liveBytes = 0;
    for (int span : spans.toArray()) {
      long address = axis.addressOf(span);
      long bytes = timeline.bytes.get(span);
      if (address >= at) { // Memory that is wrapped twice overlaps, which the viewer cannot show.
        block(at, address - at, NONE);
        block(address, bytes, span);
        at = address + bytes;
        liveBytes += bytes;
      }
    }
    block(at, base + axis.bytes.get(chunk) - at, NONE);
    pickle.field("allocated_size", liveBytes);
    pickle.field("active_size", liveBytes);
    pickle.field("requested_size", liveBytes);
    endEntry(NONE);
  }

  private void block(long address, long bytes, int span) throws IOException {
    if (bytes > 0) {
      pickle.startDict();
      pickle.field("address", address);
      pickle.field("size", bytes);
      pickle.field("requested_size", span == NONE ? 0 : bytes);
      pickle.field("state", span == NONE ? "inactive" : "active_allocated");
      endEntry(span);
    }
  }

  /** Ends a dictionary with the frames of a span, if there is one, and appends it to its list. */
  private void endEntry(int span) throws IOException {
    pickle.startList("frames");
    if (span != NONE) {
      History.Label label = history.labels.get(timeline.label.get(span));
      pickle.startDict();
      pickle.field("filename", label.scope().isEmpty() ? "no scope" : label.scope());
      pickle.field("line", 0);
      pickle.field("name", label.tag().isEmpty() ? "no tag" : label.tag());
      pickle.endDict();
      pickle.append();
    }
    pickle.endDict();
    pickle.append();
  }
}
