package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Check.refuses;
import static dev.sluice.testkit.fixture.Fixture.LARGE;
import static dev.sluice.testkit.fixture.Fixture.MEDIUM;
import static java.nio.file.StandardOpenOption.WRITE;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.MapOption;
import dev.sluice.Pool;
import dev.sluice.Transfer;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Copy;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicInteger;

/** Copies to and from memory that Sluice did not allocate: mapped files and wrapped segments. */
record ForeignMemoryCases(Device device) {
  void addTo(Suite suite) {
    suite.add("loads a read-only file and never writes to it", f -> readOnlyFile(f));
    suite.add("loads a stable file and never writes to it", f -> readOnlyFile(f, MapOption.STABLE));
    suite.add("stores to a writable file", f -> writableFile(f, MapOption.WRITABLE));
    suite.add(
        "stores to a stable writable file",
        f -> writableFile(f, MapOption.WRITABLE, MapOption.STABLE));
    suite.add("loads a file that is closed during the copy", this::closedFile);
    suite.add("loads an empty file", this::emptyFile);
    suite.add("a file that shrinks under its mapping is an exception", this::shrunkFile);
    suite.add("copies to and from wrapped memory", this::wrapped);
    suite.add("wrapped memory is released once, after its last transfer", this::release);
    suite.add("loads read-only wrapped memory and never writes to it", this::readOnlyWrapped);
  }

  private void readOnlyFile(Fixture f, MapOption... options) throws IOException {
    MemorySegment data = f.data(MEDIUM);
    Path path = f.file(data);
    long mapped = Pool.DISK.device(0).stats().mappedBytes();
    Buffer file = f.own(Buffer.map(path, options));
    Check.equal("a mapping's pool", file.device().pool(), Pool.DISK);
    Check.equal("mappedBytes", file.device().stats().mappedBytes(), mapped + MEDIUM);
    checkLoads(f, file, data);
    checkReadOnly(f, file);
    Check.holds("the file", contents(path), data);
  }

  private void writableFile(Fixture f, MapOption... options) throws IOException {
    MemorySegment expected = f.data(MEDIUM);
    Path path = f.file(expected);
    Buffer file = f.own(Buffer.map(path, options));
    checkStores(f, file, expected);
    f.holding(device, expected.asSlice(9).copyFrom(f.data(MEDIUM - 9)))
        .copyToAsync(f.slice(file, 9, MEDIUM - 9));
    file.force();
    Check.holds("the file after force", contents(path), expected);
    checkLoads(f, file, expected);
  }

  private void closedFile(Fixture f) throws IOException {
    MemorySegment data = f.data(LARGE);
    Path path = f.file(data);
    for (MapOption[] options : new MapOption[][] {{}, {MapOption.STABLE}}) {
      Buffer target = f.own(device.allocateZeroed(LARGE));
      try (Buffer file = Buffer.map(path, options)) {
        file.copyToAsync(target);
      }
      Check.holds("the target", target, data);
    }
  }

  private void emptyFile(Fixture f) throws IOException {
    Path path = f.file(f.zeros(0));
    Buffer loaded = f.own(f.own(Buffer.map(path)).copyToNew(device));
    Check.equal("the size loaded", loaded.size(), 0);
    Buffer writable = f.own(Buffer.map(path, MapOption.WRITABLE));
    loaded.copyTo(writable);
    writable.force();
    Check.equal("the size of the file", Files.size(path), 0);
  }

  private void shrunkFile(Fixture f) throws IOException {
    MemorySegment data = f.data(MEDIUM);
    Path path = f.file(data);
    Buffer file = f.own(Buffer.map(path));
    try (FileChannel channel = FileChannel.open(path, WRITE)) {
      channel.truncate(5000);
    }
    Buffer target = f.allocate(device, MEDIUM);
    String message = refuses("a copy", UncheckedIOException.class, () -> file.copyTo(target));
    Check.that(message.contains(path.toString()), "this names the file: " + message);
    refuses("copyToNew", UncheckedIOException.class, () -> f.own(file.copyToNew(device)));
    Transfer transfer = file.copyToAsync(target);
    refuses("await", UncheckedIOException.class, transfer::await);
    Check.that(transfer.isDone(), "a failed transfer is done");

    Buffer head = f.slice(target, 0, 5000);
    f.slice(file, 0, 5000).copyTo(head);
    Check.holds("what is left of the file", head, data.asSlice(0, 5000));
  }

  private void wrapped(Fixture f) {
    MemorySegment expected = f.data(MEDIUM);
    long live = Pool.HOST.device(0).stats().liveBytes();
    MemorySegment memory = f.zeros(MEDIUM + 1).asSlice(1).copyFrom(expected);
    Buffer wrapped = f.wrap(memory, () -> {});
    Check.equal("the pool of wrapped memory", wrapped.device().pool(), Pool.HOST);
    Check.equal("liveBytes of the host", wrapped.device().stats().liveBytes(), live + MEDIUM);
    checkLoads(f, wrapped, expected);
    checkStores(f, wrapped, expected);
    Check.holds("the caller's own segment", memory, expected);
  }

  private void release(Fixture f) {
    MemorySegment data = f.data(LARGE);
    Buffer target = f.allocate(device, LARGE);
    AtomicInteger releases = new AtomicInteger();
    MemorySegment memory = f.zeros(LARGE).copyFrom(data);
    Runnable release =
        () -> {
          memory.fill((byte) 0); // Spoils a transfer that still reads it.
          releases.incrementAndGet();
        };
    Buffer wrapped = f.wrap(memory, release);
    Buffer second = f.own(wrapped.retain());
    wrapped.close();
    Check.equal("releases while a handle is open", releases.get(), 0);
    second.copyToAsync(target);
    second.close();
    Check.eventually(() -> releases.get() > 0, "wrapped memory is released");
    Check.holds("the target", target, data);
    second.close();
    Check.equal("releases", releases.get(), 1);
  }

  private void readOnlyWrapped(Fixture f) {
    MemorySegment data = f.data(MEDIUM);
    MemorySegment memory = f.zeros(MEDIUM).copyFrom(data);
    Buffer wrapped = f.wrap(memory.asReadOnly(), () -> {});
    checkLoads(f, wrapped, data);
    checkReadOnly(f, wrapped);
    Check.holds("the caller's own segment", memory, data);
  }

  private void checkLoads(Fixture f, Buffer source, MemorySegment data) {
    Check.holds("a new copy", f.own(source.copyToNew(device)), data);
    for (Copy copy : Copy.values()) {
      MemorySegment expected = f.data(MEDIUM);
      Buffer target = f.holding(device, expected);
      long bytes = MEDIUM - 4097;
      copy.run(f.slice(source, 4097, bytes), f.slice(target, 3, bytes));
      MemorySegment.copy(data, 4097, expected, 3, bytes);
      Check.holds("a loaded slice, " + copy, target, expected);
    }
  }

  /** Keeps {@code expected} equal to what the target should hold. */
  private void checkStores(Fixture f, Buffer target, MemorySegment expected) {
    Check.that(!target.isReadOnly(), "the target is writable");
    for (Copy copy : Copy.values()) {
      MemorySegment data = f.data(MEDIUM - 4100);
      copy.run(f.holding(device, data), f.slice(target, 4097, data.byteSize()));
      expected.asSlice(4097).copyFrom(data);
      Check.holds("a stored slice, " + copy, target, expected);
    }
  }

  private void checkReadOnly(Fixture f, Buffer buffer) {
    Buffer source = f.holding(device, f.data(100));
    Buffer target = f.slice(buffer, 1, 100);
    Check.that(
        buffer.isReadOnly() && target.isReadOnly(), "the buffer and its slice are read-only");
    refuses("a copy into it", IllegalArgumentException.class, () -> source.copyTo(target));
    refuses(
        "an async copy into it", IllegalArgumentException.class, () -> source.copyToAsync(target));
    refuses("write", IllegalArgumentException.class, () -> target.write(0, f.data(100)));
    refuses("fill", IllegalArgumentException.class, () -> target.fill((byte) 0));
    Check.that(f.own(target.lease()).segment().isReadOnly(), "its segment is read-only");
  }

  private static MemorySegment contents(Path file) throws IOException {
    return MemorySegment.ofArray(Files.readAllBytes(file));
  }
}
