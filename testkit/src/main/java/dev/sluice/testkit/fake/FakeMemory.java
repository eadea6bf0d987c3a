package dev.sluice.testkit.fake;

import dev.sluice.spi.SparseChunk;
import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** A fake's own memory: pages on the Java heap, each made when it is first written. */
public final class FakeMemory extends FakeChunk implements SparseChunk {
  public static final int PAGE = 64 << 10;

  private final long size;
  private final boolean isSparse;

  // By page number, and guarded by this object's monitor.
  private final Map<Long, MemorySegment> written = new HashMap<>();
  private final Set<Long> committed = new HashSet<>();

  private FakeMemory(FakeBooks books, long size, boolean isSparse) {
    super(books, isSparse ? "address ranges" : "chunks");
    this.size = size;
    this.isSparse = isSparse;
  }

  static FakeMemory allocate(FakeBooks books, long bytes) {
    books.take("allocate", bytes);
    return new FakeMemory(books, bytes, false);
  }

  static FakeMemory reserve(FakeBooks books, long bytes) {
    books.call("reserve");
    return new FakeMemory(books, bytes, true);
  }

  @Override
  public @Nullable MemorySegment segment() {
    return null;
  }

  @Override
  public long granuleBytes() {
    return PAGE;
  }

  @Override
  public synchronized void commit(long offset, long bytes) {
    check(offset, bytes, false);
    books.take("commit", bytes);
    for (long page = offset / PAGE; page * PAGE < offset + bytes; page++) {
      committed.add(page);
    }
  }

  @Override
  public synchronized boolean decommit(long offset, long bytes) {
    check(offset, bytes, true);
    books.call("decommit");
    for (long page = offset / PAGE; page * PAGE < offset + bytes; page++) {
      committed.remove(page);
      written.remove(page);
    }
    books.give(bytes);
    return true;
  }

  @Override
  public synchronized void release() {
    entry.release();
    books.give(isSparse ? (long) committed.size() * PAGE : size);
    committed.clear();
    written.clear();
  }

  @Override
  synchronized void read(long offset, MemorySegment into) {
    check(offset, into.byteSize(), true);
    for (long done = 0; done < into.byteSize(); ) {
      long at = offset + done;
      long bytes = Math.min(into.byteSize() - done, PAGE - at % PAGE);
      MemorySegment page = written.get(at / PAGE);
      if (page == null) {
        into.asSlice(done, bytes).fill(JUNK);
      } else {
        MemorySegment.copy(page, at % PAGE, into, done, bytes);
      }
      done += bytes;
    }
  }

  @Override
  synchronized void write(long offset, MemorySegment from) {
    check(offset, from.byteSize(), true);
    for (long done = 0; done < from.byteSize(); ) {
      long at = offset + done;
      long bytes = Math.min(from.byteSize() - done, PAGE - at % PAGE);
      MemorySegment page =
          written.computeIfAbsent(at / PAGE, _ -> MemorySegment.ofArray(new byte[PAGE]).fill(JUNK));
      MemorySegment.copy(from, done, page, at % PAGE, bytes);
      done += bytes;
    }
  }

  /** Complains unless a range is inside this, and all of it is committed, or else none. */
  synchronized void check(long offset, long bytes, boolean isCommitted) {
    entry.checkOpen();
    if (offset < 0 || bytes > size - offset) {
      throw books.complain(
          "%d bytes at offset %d are outside a chunk of %d".formatted(bytes, offset, size));
    }
    for (long page = offset / PAGE; isSparse && page * PAGE < offset + bytes; page++) {
      if (committed.contains(page) != isCommitted) {
        throw books.complain(
            "the memory at offset %d of a range is %s committed"
                .formatted(page * PAGE, isCommitted ? "not" : "already"));
      }
    }
  }
}
