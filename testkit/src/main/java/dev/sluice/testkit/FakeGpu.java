package dev.sluice.testkit;

import static java.util.Objects.requireNonNull;

import dev.sluice.AdoptedDevice;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.Subscription;
import dev.sluice.WorkQueue;
import dev.sluice.spi.Driver;
import dev.sluice.testkit.fake.FakeChunk;
import dev.sluice.testkit.fake.FakeDriver;
import dev.sluice.testkit.fake.FakeMemory;
import dev.sluice.testkit.fake.FakeQueue;
import dev.sluice.testkit.fixture.Fixture;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * A private device for one test, in plain Java, that behaves as a discrete GPU does at its worst.
 * The CPU cannot address its memory, its work runs late, and it fails on demand. The caller must
 * close it. Thread-safe.
 *
 * <p>Queued work runs only when something waits for it. Sluice's own threads, which wait for
 * everything, are held back until the thread that opened this waits too, or a second has passed. A
 * kernel that is not ordered against other unfinished work on its bytes fails.
 */
public final class FakeGpu implements AutoCloseable {
  /** How a fake differs from the usual one. */
  public enum Option {
    /**
     * It has no address ranges: the pool grows by chunks, and {@link Device#reserve} is refused.
     */
    CHUNKS,
    /** It copies directly to and from other fakes with this option. */
    PEER_ACCESS
  }

  /** A test's own work on a device. It must not call Sluice, or keep the segments. */
  @FunctionalInterface
  public interface Kernel {
    /** Gets a segment for each lease, in order. What it throws fails the queue's next fence. */
    void run(List<MemorySegment> reads, List<MemorySegment> writes);
  }

  private static final AtomicInteger OPENED = new AtomicInteger();

  private final FakeDriver driver;
  private final AdoptedDevice device;
  private final AtomicBoolean isClosed = new AtomicBoolean();

  private FakeGpu(long bytes, Set<Option> options) {
    String id = "fake:" + OPENED.getAndIncrement();
    this.driver =
        new FakeDriver(
            id, bytes, options.contains(Option.CHUNKS), options.contains(Option.PEER_ACCESS));
    this.device = Driver.open(Pool.OPENCL, id, driver);
  }

  /**
   * Opens a device of a size. Only the bytes that are written take room, on the Java heap; its
   * pinned memory is real native memory.
   */
  public static FakeGpu open(long bytes, Option... options) {
    if (bytes < FakeMemory.PAGE || bytes > 1L << 50) {
      throw new IllegalArgumentException(
          "a fake GPU has from 64 KiB to 1 PiB, not %d bytes".formatted(bytes));
    }
    return new FakeGpu(bytes, Set.copyOf(List.of(options)));
  }

  /**
   * Returns the device, which this owns. It says that it belongs to {@link Pool#OPENCL}, which does
   * not list it.
   */
  public Device device() {
    return device;
  }

  /**
   * Submits a kernel to one of this device's queues, and does not wait for it. As on a GPU, Sluice
   * learns of it only through a {@link WorkQueue#launch} or a fence.
   *
   * @param writes the leases that it writes, or both reads and writes
   * @throws IllegalArgumentException if the queue or a lease belongs to another device
   */
  public void enqueue(WorkQueue queue, List<Lease> reads, List<Lease> writes, Kernel kernel) {
    requireNonNull(kernel, "kernel");
    if (!(queue.handle(Object.class) instanceof FakeQueue own && own.belongsTo(driver.engine))) {
      throw new IllegalArgumentException(
          "a queue of %s cannot run a kernel of %s".formatted(queue.device().id(), device.id()));
    }
    own.launch(spansOf(reads), spansOf(writes), kernel::run);
  }

  private List<FakeChunk.Span> spansOf(List<Lease> leases) {
    List<FakeChunk.Span> spans = new ArrayList<>();
    for (Lease lease : leases) {
      if (!(handleOf(lease) instanceof FakeChunk chunk && chunk.books == driver.books)) {
        throw new IllegalArgumentException(
            "a kernel takes leases of at least one byte on " + device.id());
      }
      spans.add(new FakeChunk.Span(chunk, lease.offset(), lease.size()));
    }
    return spans;
  }

  private static Object handleOf(Lease lease) {
    try {
      return lease.handle(Object.class);
    } catch (UnsupportedOperationException hasNone) {
      return lease;
    }
  }

  /** Starts no more work until the result is closed. Whoever waits for work waits that long. */
  public Subscription pause() {
    return driver.engine.pause();
  }

  /**
   * Takes device memory as another process would, until the result is closed.
   *
   * @throws IllegalArgumentException if that is more than {@link Device#freeBytes}
   */
  public Subscription occupy(long bytes) {
    return driver.books.occupy(bytes);
  }

  /** Makes the nth driver call from now throw a {@link DeviceException}. The next one is 1. */
  public void failCall(long n) {
    driver.books.failCall(positive(n));
  }

  /** Refuses the nth request to the driver from now for lack of memory. Sluice may ask again. */
  public void failAllocation(long n) {
    driver.books.failAllocation(positive(n));
  }

  /** Makes the next copy that is queued fail when it runs, after spoiling its target. */
  public void failNextCopy() {
    driver.books.failNextCopy();
  }

  /** Calls off the failures that have not happened yet, and returns whether there was one. */
  public boolean withdrawFailures() {
    return driver.books.withdrawFailures();
  }

  /** Loses the device for good: queued work is dropped, and all but giving back fails. */
  public void lose() {
    driver.books.lose();
  }

  /** Returns how many driver calls have been made, of those that can fail. */
  public long calls() {
    return driver.books.calls();
  }

  private static long positive(long n) {
    if (n < 1) {
      throw new IllegalArgumentException("the next one is number 1, so there is no number " + n);
    }
    return n;
  }

  /**
   * Ends pauses and failures, and closes the device. A second call does nothing.
   *
   * @throws AssertionError if anything is left in the driver, a wait was missing, or work touched
   *     memory that was not there
   */
  @Override
  public void close() {
    if (isClosed.getAndSet(true)) {
      return;
    }
    driver.engine.runFreely();
    withdrawFailures();
    List<String> problems = new ArrayList<>();
    try {
      device.close();
    } catch (IllegalStateException stillInUse) {
      problems.add(String.valueOf(stillInUse.getMessage()));
      Fixture.otherKindsOf(device).forEach(Device::trim);
      device.trim();
    }
    problems.addAll(driver.books.problems());
    if (!problems.isEmpty()) {
      throw new AssertionError(
          "%s did not close cleanly:\n  %s".formatted(device.id(), String.join("\n  ", problems)));
    }
  }
}
