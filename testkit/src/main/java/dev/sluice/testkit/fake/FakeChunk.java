package dev.sluice.testkit.fake;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.spi.Chunk;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** Memory that a fake's queues reach. It is its own handle. Thread-safe. */
public abstract class FakeChunk implements Chunk {
  /** What new memory holds, since a GPU's is not zero. */
  static final byte JUNK = (byte) 0xCD;

  /** Some bytes of a chunk: one run, or rows of that size a stride apart. */
  public record Span(FakeChunk chunk, long offset, long bytes, long rows, long stride) {
    public Span(FakeChunk chunk, long offset, long bytes) {
      this(chunk, offset, bytes, 1, bytes);
    }

    Span row(long index) {
      return new Span(chunk, offset + index * stride, bytes);
    }

    /** At least one of the two must be a single run, as a kernel's spans are. */
    boolean overlaps(Span other) {
      if (chunk != other.chunk || rows * bytes == 0 || other.rows * other.bytes == 0) {
        return false;
      } else if (other.rows > 1) {
        return other.hasByteIn(offset, offset + bytes);
      }
      return hasByteIn(other.offset, other.offset + other.bytes);
    }

    private boolean hasByteIn(long from, long to) {
      long lastBefore = rows == 1 ? 0 : Math.min(rows - 1, (to - 1 - offset) / stride);
      return offset < to && from < row(lastBefore).offset + bytes;
    }
  }

  public final FakeBooks books;
  final FakeBooks.Entry entry;

  FakeChunk(FakeBooks books, String kind) {
    this.books = books;
    this.entry = books.enter(kind);
  }

  abstract void read(long offset, MemorySegment into);

  abstract void write(long offset, MemorySegment from);

  @Override
  public long address() {
    return 0;
  }

  @Override
  public Handle handle(long offset) {
    return new Handle(this, offset);
  }

  static FakeChunk attached(FakeBooks books, MemorySegment memory) {
    return new OnHost(books, "attachments", memory, () -> {});
  }

  @SuppressWarnings("MustBeClosedChecker") // Releasing the chunk closes the arena.
  static FakeChunk pinned(FakeBooks books, long bytes) {
    books.take("allocatePinned", 0);
    Arena arena = Arena.ofShared();
    try {
      return new OnHost(books, "pinned chunks", arena.allocate(bytes, 4096), arena::close);
    } catch (OutOfMemoryError e) {
      arena.close();
      throw new OutOfPoolMemoryException(
          "the pinned memory of %s is real, and the machine lacks %d bytes"
              .formatted(books.id, bytes));
    }
  }

  private static final class OnHost extends FakeChunk {
    private final MemorySegment memory;
    private final Runnable free;

    OnHost(FakeBooks books, String kind, MemorySegment memory, Runnable free) {
      super(books, kind);
      this.memory = memory;
      this.free = free;
    }

    @Override
    public MemorySegment segment() {
      return memory;
    }

    @Override
    void read(long offset, MemorySegment into) {
      entry.checkOpen();
      MemorySegment.copy(memory, offset, into, 0, into.byteSize());
    }

    @Override
    void write(long offset, MemorySegment from) {
      entry.checkOpen();
      MemorySegment.copy(from, 0, memory, offset, from.byteSize());
    }

    @Override
    public void release() {
      entry.release();
      free.run();
    }
  }
}
