package dev.sluice.testkit;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;
import dev.sluice.Region;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Deque;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;

/**
 * What one run of a case owns. Closing it closes all that, last first, and then checks that the
 * devices' counts are back where they were.
 */
final class Fixture implements AutoCloseable {
  static final long KIB = 1L << 10;
  static final long MIB = 1L << 20;

  /** An odd size that is too large for any cache of small blocks or shortcut for small copies. */
  static final long MEDIUM = MIB + 4099;

  /** An odd size that spans four staging pieces of 4 MiB. */
  static final long LARGE = 13 * MIB + 12_345;

  /** No data is made twice, so what an earlier case left in reused memory is never right. */
  private static final AtomicLong SEEDS = new AtomicLong();

  private final Deque<AutoCloseable> owned = new ConcurrentLinkedDeque<>();

  @SuppressWarnings("MustBeClosedChecker") // It is among the owned.
  private final Arena arena = Arena.ofShared();

  Fixture(List<Device> devices) {
    Set<Device> watched = new LinkedHashSet<>(devices);
    devices.forEach(device -> watched.addAll(otherKindsOf(device)));
    watched.addAll(Pool.HOST.devices());
    watched.addAll(Pool.DISK.devices());
    for (Device device : watched) {
      long live = device.stats().liveBytes();
      long mapped = device.stats().mappedBytes();
      onClose(
          () -> {
            Check.eventually(
                () -> device.stats().mappedBytes() == mapped, "the case leaves no file mapped");
            Check.equal(
                "liveBytes of " + device.id() + " after the case",
                device.stats().liveBytes(),
                live);
          });
    }
    onClose(arena);
  }

  void onClose(AutoCloseable action) {
    owned.push(action);
  }

  <T extends AutoCloseable> T own(T resource) {
    onClose(resource);
    return resource;
  }

  /** Returns native zeros that any thread may use. */
  MemorySegment zeros(long bytes) {
    return arena.allocate(bytes);
  }

  @SuppressWarnings("MustBeClosedChecker") // The fixture closes it.
  MemorySegment confinedZeros(long bytes) {
    return own(Arena.ofConfined()).allocate(bytes);
  }

  /** Returns new random bytes, so that a byte in the wrong place shows. */
  MemorySegment data(long bytes) {
    // An array is filled several times faster than a segment, until the JIT has warmed up.
    long[] words = new long[Math.toIntExact(Math.ceilDiv(bytes, Long.BYTES))];
    SplittableRandom random = new SplittableRandom(SEEDS.incrementAndGet());
    for (int i = 0; i < words.length; i++) {
      words[i] = random.nextLong();
    }
    return arena.allocateFrom(JAVA_LONG, words).asSlice(0, bytes);
  }

  Buffer allocate(Device device, long bytes) {
    return own(device.allocate(bytes));
  }

  Buffer holding(Device device, MemorySegment contents) {
    Buffer buffer = allocate(device, contents.byteSize());
    buffer.write(0, contents);
    return buffer;
  }

  Buffer slice(Buffer buffer, long offset, long length) {
    return own(buffer.slice(offset, length));
  }

  /** Wraps some of this fixture's memory, which it then keeps until the release action has run. */
  Buffer wrap(MemorySegment memory, Runnable release) {
    AtomicBoolean released = new AtomicBoolean();
    Buffer buffer =
        Buffer.wrap(
            memory,
            () -> {
              release.run();
              released.set(true);
            });
    onClose(() -> Check.eventually(released::get, "wrapped memory is released"));
    return own(buffer);
  }

  /** Sets a limit until the case ends, and returns the bytes that others have reserved. */
  long limitToRoom(Device device, long room) {
    long limit = device.stats().limitBytes();
    onClose(() -> device.setLimit(limit));
    device.trim();
    long base = device.stats().reservedBytes();
    device.setLimit(base + room);
    return base;
  }

  Path file(MemorySegment contents) throws IOException {
    Path file = Files.createTempFile("sluice-conformance-", ".bin");
    onClose(() -> Files.delete(file));
    return Files.write(file, contents.toArray(ValueLayout.JAVA_BYTE));
  }

  /** Returns the same hardware's other kinds of memory. */
  static List<Device> otherKindsOf(Device device) {
    return Stream.of(MemoryKind.values())
        .filter(kind -> kind != device.kind() && device.supports(kind))
        .map(device::memory)
        .toList();
  }

  /** A binding's handle need not define equality, but its text shows the address. */
  static List<Object> placeOf(Lease lease, Device device) {
    return device.isCpuAddressable()
        ? List.of(lease.segment().address())
        : List.of(lease.handle(Object.class).toString(), lease.offset());
  }

  /** Does to a model what a copy of regions does to a buffer. */
  static void copyRegions(MemorySegment from, MemorySegment to, List<Region> regions) {
    for (Region region : regions) {
      for (long row = 0; row < region.rows(); row++) {
        MemorySegment.copy(
            from,
            region.sourceOffset() + row * region.sourceStride(),
            to,
            region.targetOffset() + row * region.targetStride(),
            region.rowBytes());
      }
    }
  }

  /** Runs a step on a new thread and waits for it. */
  static void runOn(Thread.Builder threads, Runnable step) throws InterruptedException {
    FutureTask<Boolean> task = new FutureTask<>(step, true);
    threads.start(task);
    rethrow(task);
  }

  /** Runs steps at once, on platform and virtual threads by turns, and waits for them all. */
  static void runTogether(List<Runnable> steps) throws InterruptedException {
    List<FutureTask<Boolean>> tasks =
        steps.stream().map(step -> new FutureTask<>(step, true)).toList();
    List<Thread> threads = new ArrayList<>();
    for (Runnable task : tasks) {
      Thread.Builder kind =
          threads.size() % 2 == 0 ? Thread.ofPlatform().daemon() : Thread.ofVirtual();
      threads.add(kind.start(task));
    }
    for (Thread thread : threads) {
      thread.join();
    }
    for (FutureTask<Boolean> task : tasks) {
      rethrow(task);
    }
  }

  private static void rethrow(FutureTask<Boolean> task) throws InterruptedException {
    try {
      task.get();
    } catch (ExecutionException e) {
      throw new AssertionError("on another thread: " + e.getCause(), e.getCause());
    }
  }

  static void runElsewhere(Runnable step) throws InterruptedException {
    runOn(Thread.ofPlatform().daemon(), step);
  }

  @Override
  public void close() {
    AssertionError failure = null;
    for (AutoCloseable resource : owned) {
      try {
        resource.close();
      } catch (Exception | AssertionError e) {
        if (failure == null) {
          failure = e instanceof AssertionError error ? error : new AssertionError(e);
        } else {
          failure.addSuppressed(e);
        }
      }
    }
    if (failure != null) {
      throw failure;
    }
  }
}
