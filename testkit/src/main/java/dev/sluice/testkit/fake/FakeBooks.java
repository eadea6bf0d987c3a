package dev.sluice.testkit.fake;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Subscription;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicBoolean;

/** What a fake driver has handed out, what it has seen done wrong, and what is to fail. */
public final class FakeBooks {
  private static final int MOST_COMPLAINTS = 20;

  final String id;
  private final long capacityBytes;

  // Guarded by this object's monitor, under which nothing else is locked.
  private final Map<String, Integer> open = new TreeMap<>();
  private final Set<String> complaints = new LinkedHashSet<>();
  private long usedBytes;
  private long occupiedBytes;
  private long calls;
  private long callsUntilFailure;
  private long allocationsUntilFailure;
  private boolean failsNextCopy;
  private boolean isLost;

  FakeBooks(String id, long capacityBytes) {
    this.id = id;
    this.capacityBytes = capacityBytes;
  }

  /** Begins a driver call that can fail. */
  synchronized void call(String name) {
    calls++;
    checkNotLost(name);
    if (callsUntilFailure > 0 && --callsUntilFailure == 0) {
      throw new DeviceException("%s failed on %s, as the test asked".formatted(name, id));
    }
  }

  /** Begins a call that takes memory, of which the given bytes are the device's. */
  synchronized void take(String name, long bytes) {
    call(name);
    if ((allocationsUntilFailure > 0 && --allocationsUntilFailure == 0) || bytes > freeBytes()) {
      throw new OutOfPoolMemoryException("%s found %s out of memory".formatted(name, id));
    }
    usedBytes += bytes;
  }

  synchronized void give(long bytes) {
    usedBytes -= bytes;
  }

  synchronized long freeBytes() {
    return capacityBytes - usedBytes - occupiedBytes;
  }

  public synchronized Subscription occupy(long bytes) {
    if (bytes < 0 || bytes > freeBytes()) {
      throw new IllegalArgumentException(
          "cannot occupy %d bytes of %s, which has %d free".formatted(bytes, id, freeBytes()));
    }
    occupiedBytes += bytes;
    AtomicBoolean isGone = new AtomicBoolean();
    return () -> vacate(isGone.getAndSet(true) ? 0 : bytes);
  }

  private synchronized void vacate(long bytes) {
    occupiedBytes -= bytes;
  }

  /** One thing that the driver has handed out. */
  final class Entry {
    private final String kind;
    private volatile boolean isReleased;

    private Entry(String kind) {
      this.kind = kind;
    }

    void checkOpen() {
      if (isReleased) {
        throw complain("one of the %s was used after its release".formatted(kind));
      }
    }

    void release() {
      synchronized (FakeBooks.this) {
        checkOpen();
        isReleased = true;
        open.computeIfPresent(kind, (_, count) -> count == 1 ? null : count - 1);
      }
    }
  }

  synchronized Entry enter(String kind) {
    open.merge(kind, 1, Integer::sum);
    return new Entry(kind);
  }

  /** Notes a broken rule, since the exception that this returns may be swallowed. */
  synchronized DeviceException complain(String complaint) {
    if (complaints.size() < MOST_COMPLAINTS) {
      complaints.add(complaint);
    }
    return new DeviceException(id + ": " + complaint);
  }

  public synchronized List<String> problems() {
    List<String> problems = new ArrayList<>(complaints);
    if (!open.isEmpty()) {
      problems.add("left in the driver: %d bytes, %s".formatted(usedBytes, open));
    }
    return problems;
  }

  public synchronized long calls() {
    return calls;
  }

  public synchronized void failCall(long n) {
    callsUntilFailure = n;
  }

  public synchronized void failAllocation(long n) {
    allocationsUntilFailure = n;
  }

  public synchronized void failNextCopy() {
    failsNextCopy = true;
  }

  synchronized boolean takeCopyFailure() {
    boolean fails = failsNextCopy;
    failsNextCopy = false;
    return fails;
  }

  public synchronized boolean withdrawFailures() {
    boolean wasPending = takeCopyFailure() || callsUntilFailure > 0 || allocationsUntilFailure > 0;
    callsUntilFailure = 0;
    allocationsUntilFailure = 0;
    return wasPending;
  }

  public synchronized void lose() {
    isLost = true;
  }

  synchronized void checkNotLost(String name) {
    if (isLost) {
      throw new DeviceException("%s failed on %s: the device is lost".formatted(name, id));
    }
  }
}
