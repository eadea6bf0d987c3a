package dev.sluice.core;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.Sluice;
import dev.sluice.Transfer;
import dev.sluice.WorkQueue;
import dev.sluice.core.FullHeapLoader.Faults;
import java.lang.reflect.Constructor;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletionException;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The Java heap is full for a moment, at each of core's allocations in turn. */
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class FullHeapTest {
  private static final ClassLoader LOADER = new FullHeapLoader();
  private static final int BYTES = 128 << 10;

  @ParameterizedTest
  @ValueSource(classes = {Transfers.class, Launches.class, Spills.class})
  void nothingHangsAndNoByteIsWrongAfterwards(Class<?> sweep) throws Exception {
    Constructor<?> loaded = LOADER.loadClass(sweep.getName()).getDeclaredConstructor();
    loaded.setAccessible(true);
    ((Runnable) loaded.newInstance()).run();
  }

  abstract static class Sweep implements Runnable {
    final Device host = Pool.HOST.device(0);
    final Device gpu = LateDriver.registering().open();
    final Scope scope = Scope.open("sweep");
    final byte[] bytes = Contents.random(1, BYTES);

    /** Does some work, and checks it unless it throws. */
    abstract void work();

    @Override
    public final void run() {
      try (scope) {
        work();
        for (int failing : new int[] {1, 6}) {
          int passing = 0;
          for (boolean hasFailed = true; hasFailed; passing++) {
            Faults.arm(passing, failing);
            try {
              work();
            } catch (OutOfMemoryError | DeviceException | CompletionException e) {
              assertThat(e).hasStackTraceContaining("injected");
            } finally {
              hasFailed = Faults.disarm();
            }
            try {
              work();
            } catch (RuntimeException | Error e) {
              throw new AssertionError(failing + " failed after " + passing, e);
            }
          }
          assertThat(passing).isGreaterThan(50);
        }
      }
      // These wait for whatever is pending.
      gpu.trim();
      host.trim();
      Sluice.shutdown(); // Or other tests would find the threads of this copy.
    }
  }

  static final class Transfers extends Sweep {
    private final Buffer source = scope.take(Contents.holding(host, bytes));
    private final Buffer there = scope.allocate(gpu, BYTES);
    private final Buffer back = scope.allocate(host, BYTES);

    @Override
    void work() {
      back.fill((byte) 0);
      source.copyToAsync(there);
      Transfer last;
      try (Buffer passing = gpu.allocate(BYTES)) {
        there.copyToAsync(passing);
        last = passing.copyToAsync(back);
      }
      last.toFuture().join();
      back.lease().close();
      Contents.assertHolds(back, bytes);
      Contents.assertHolds(there, bytes);
    }
  }

  static final class Launches extends Sweep {
    private final WorkQueue queue = gpu.createQueue();
    private final Buffer source = scope.take(Contents.holding(gpu, bytes));
    private final Buffer target = scope.allocate(gpu, BYTES);

    @Override
    void work() {
      target.fill((byte) 0);
      try (Buffer passing = queue.allocate(BYTES)) {
        source.copyToAsync(passing);
        queue.launch(List.of(source), List.of(passing)).close();
        passing.copyToAsync(target);
      }
      queue.fence().await();
      Contents.assertHolds(target, bytes);
    }
  }

  static final class Spills extends Sweep {
    private final List<Buffer> layers = new ArrayList<>();

    Spills() {
      gpu.setLimit(2 * BYTES);
      for (int i = 0; i < 3; i++) {
        layers.add(scope.take(Contents.holding(gpu, bytes)).allowSpilling());
      }
    }

    @Override
    void work() {
      layers.get(0).lease().close();
      layers.get(1).prefetch().await();
      layers.get(2).leaseForReading().close();
      Contents.assertHolds(layers.get(0), bytes);
      Contents.assertHolds(layers.get(2), bytes);
    }
  }
}
