package dev.sluice.stress;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.Scope;
import java.time.Duration;
import java.util.concurrent.locks.LockSupport;

/** Very many buffers on the host. */
final class LiveBuffers {
  static final String HEAP_BYTES = "Java heap a live buffer, bytes";

  private static final Device HOST = Pool.HOST.device(0);
  private static final int BYTES = 64;

  private LiveBuffers() {}

  static void ofOneSize(long count, Costs costs) {
    Buffer[] buffers = new Buffer[(int) count];
    HOST.trim();
    long heap = Vital.reachableHeapBytes();
    costs.each("allocate", count, i -> buffers[i] = HOST.allocate(BYTES));
    costs.put(HEAP_BYTES, (double) (Vital.reachableHeapBytes() - heap) / count);
    Costs.expect("liveBytes", HOST.stats().liveBytes(), count * BYTES);
    costs.each("write", count, i -> Stamps.write(buffers[i], 0, i));
    costs.each("close every other", count / 2, i -> buffers[2 * i].close());
    amongHoles(count, costs);
    costs.whole("holders, a buffer", count, HOST::holders);
    costs.whole("compact, a buffer", count, HOST::compact);
    costs.each("read", count / 2, i -> Stamps.check(buffers[2 * i + 1], 0, 2L * i + 1));
    costs.each("close the rest", count, i -> buffers[i].close());
    checkEmpty();
  }

  /** Each hole spans pages, which a trim gives back one run at a time. */
  static void betweenTrimmedHoles(long count, Costs costs) {
    Buffer[] buffers = new Buffer[(int) (2 * count)];
    costs.each("allocate", 2 * count, i -> buffers[i] = HOST.allocate(8 << 10));
    costs.each("close every other", count, i -> buffers[2 * i].close());
    amongHoles(count, costs);
    costs.each("allocate in a hole", count, i -> buffers[2 * i] = HOST.allocate(8 << 10));
    costs.each("close", 2 * count, i -> buffers[i].close());
    checkEmpty();
  }

  private static void amongHoles(long count, Costs costs) {
    costs.whole("trim, a buffer", count, HOST::trim);
    costs.each("stats", 200, _ -> HOST.stats());
    costs.onAllThreads(
        "a second of housekeeping",
        1,
        () -> LockSupport.parkNanos(Duration.ofSeconds(1).toNanos()));
    costs.each("allocate and close 64 B", 1_000_000, _ -> HOST.allocate(BYTES).close());
    costs.each(
        "allocate and close up to 4 MiB", 20_000, i -> HOST.allocate((1L + i % 61) << 16).close());
  }

  static void inAScope(long count, Costs costs) {
    Buffer[] buffers = new Buffer[(int) count];
    HOST.trim();
    long heap = Vital.reachableHeapBytes();
    try (Scope scope = Scope.open("many")) {
      try (Scope request = scope.child("request")) {
        costs.each("allocate", count, i -> buffers[i] = request.allocate(HOST, BYTES));
        costs.each("hand on", count, i -> scope.take(buffers[i]));
      }
      costs.each("retain and close", count, i -> buffers[i].retain().close());
      costs.put(HEAP_BYTES, (double) (Vital.reachableHeapBytes() - heap) / count);
      Costs.expect("the scope's liveBytes", scope.liveBytes(), count * BYTES);
      costs.each("the scope's stats", 200, _ -> scope.stats());
      costs.each("allocate and close", 1_000_000, _ -> scope.allocate(HOST, BYTES).close());
      costs.each("close the older half", count / 2, i -> buffers[i].close());
      costs.whole("close the scope, a buffer", count / 2, scope::close);
    }
    checkEmpty();
  }

  static void checkEmpty() {
    HOST.trim();
    Costs.expect("reservedBytes at the end", HOST.stats().reservedBytes(), 0);
  }
}
