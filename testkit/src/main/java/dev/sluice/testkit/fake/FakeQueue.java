package dev.sluice.testkit.fake;

import dev.sluice.DeviceException;
import dev.sluice.Region;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceFence;
import dev.sluice.testkit.fake.FakeChunk.Span;
import dev.sluice.testkit.fake.FakeEngine.Command;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.BiConsumer;

/** Turns a fake's calls into commands for its engine. It is its own handle. Thread-safe. */
public final class FakeQueue implements CommandQueue {
  private final FakeEngine engine;
  private final FakeBooks books;
  private final FakeBooks.Entry entry;
  private final FakeEngine.Line line = new FakeEngine.Line();

  FakeQueue(FakeEngine engine, FakeBooks books) {
    this.engine = engine;
    this.books = books;
    this.entry = books.enter("queues");
  }

  public boolean belongsTo(FakeEngine owner) {
    return engine == owner;
  }

  private void call(String name) {
    entry.checkOpen();
    books.call(name);
  }

  @Override
  public void copy(Chunk source, long sourceOffset, Chunk target, long targetOffset, long bytes) {
    copy(source, target, List.of(Region.of(sourceOffset, targetOffset, bytes)));
  }

  @Override
  public void copy(Chunk source, Chunk target, List<Region> regions) {
    call("copy");
    List<Span> reads =
        regions.stream()
            .map(it -> rowsOf(it, source, it.sourceOffset(), it.sourceStride()))
            .toList();
    List<Span> writes =
        regions.stream()
            .map(it -> rowsOf(it, target, it.targetOffset(), it.targetStride()))
            .toList();
    Runnable action = books.takeCopyFailure() ? () -> spoil(writes) : () -> copyNow(reads, writes);
    engine.add(line, new Command("a copy", false, reads, writes, action));
  }

  private static Span rowsOf(Region region, Chunk chunk, long offset, long stride) {
    return new Span((FakeChunk) chunk, offset, region.rowBytes(), region.rows(), stride);
  }

  private void spoil(List<Span> writes) {
    for (Span span : writes) {
      for (long row = 0; row < span.rows(); row++) {
        fillNow(span.row(row), FakeChunk.JUNK);
      }
    }
    throw new DeviceException("a copy failed on %s, as the test asked".formatted(books.id));
  }

  private void copyNow(List<Span> reads, List<Span> writes) {
    for (int i = 0; i < reads.size(); i++) {
      for (long row = 0; row < reads.get(i).rows(); row++) {
        copyNow(reads.get(i).row(row), writes.get(i).row(row));
      }
    }
  }

  private void copyNow(Span from, Span to) {
    if (from.overlaps(to)) {
      throw books.complain("the two ends of a copy overlap");
    }
    MemorySegment page = pageFor(to);
    for (long done = 0; done < to.bytes(); done += page.byteSize()) {
      MemorySegment piece = page.asSlice(0, Math.min(page.byteSize(), to.bytes() - done));
      from.chunk().read(from.offset() + done, piece);
      to.chunk().write(to.offset() + done, piece);
    }
  }

  @Override
  public void fill(Chunk target, long offset, long bytes, byte value) {
    call("fill");
    Span span = new Span((FakeChunk) target, offset, bytes);
    engine.add(
        line, new Command("a fill", false, List.of(), List.of(span), () -> fillNow(span, value)));
  }

  private static void fillNow(Span span, byte value) {
    MemorySegment page = pageFor(span).fill(value);
    for (long done = 0; done < span.bytes(); done += page.byteSize()) {
      span.chunk()
          .write(
              span.offset() + done,
              page.asSlice(0, Math.min(page.byteSize(), span.bytes() - done)));
    }
  }

  private static MemorySegment pageFor(Span span) {
    return MemorySegment.ofArray(new byte[(int) Math.min(span.bytes(), FakeMemory.PAGE)]);
  }

  /** The pages of a span do not lie together, so a kernel works on copies. */
  public void launch(
      List<Span> reads,
      List<Span> writes,
      BiConsumer<List<MemorySegment>, List<MemorySegment>> kernel) {
    call("launch");
    Runnable action =
        () -> {
          try (Arena arena = Arena.ofConfined()) {
            List<MemorySegment> outputs = writes.stream().map(span -> load(span, arena)).toList();
            kernel.accept(
                reads.stream().map(span -> load(span, arena).asReadOnly()).toList(), outputs);
            for (int i = 0; i < writes.size(); i++) {
              writes.get(i).chunk().write(writes.get(i).offset(), outputs.get(i));
            }
          }
        };
    engine.add(line, new Command("the kernel from " + caller(), true, reads, writes, action));
  }

  private static MemorySegment load(Span span, Arena arena) {
    if (span.chunk() instanceof FakeMemory memory) {
      memory.check(span.offset(), span.bytes(), true); // First: a reserved span may be huge.
    }
    MemorySegment copy = arena.allocate(span.bytes(), 256);
    span.chunk().read(span.offset(), copy);
    return copy;
  }

  private static String caller() {
    return StackWalker.getInstance()
        .walk(
            frames ->
                frames
                    .filter(frame -> !frame.getClassName().startsWith("dev.sluice.testkit"))
                    .findFirst()
                    .map(Object::toString)
                    .orElse("the conformance suite"));
  }

  @Override
  public void waitFor(DeviceFence fence) {
    call("waitFor");
    Event event = (Event) fence;
    event.entry.checkOpen();
    engine.waitFor(line, event.point);
  }

  @Override
  public DeviceFence fence() {
    call("fence");
    return new Event(engine.mark(line));
  }

  @Override
  public void handOver() {
    call("handOver");
  }

  @Override
  public void drain() {
    engine.drain(line);
  }

  @Override
  public Object handle() {
    return this;
  }

  @Override
  public void close() {
    entry.release();
  }

  private final class Event implements DeviceFence {
    private final FakeBooks.Entry entry = books.enter("fences");
    private final FakeEngine.Point point;

    Event(FakeEngine.Point point) {
      this.point = point;
    }

    @Override
    public void await() {
      entry.checkOpen();
      books.call("await");
      engine.await(point);
    }

    @Override
    public void release() {
      entry.release();
    }
  }
}
