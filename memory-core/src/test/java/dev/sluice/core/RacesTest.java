package dev.sluice.core;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.Scope;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Threads that use, close and move the same blocks at once. */
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class RacesTest {
  private static final Device HOST = Pool.HOST.device(0);

  @Test
  void aUseThatRacesWithCloseNeverSeesTheNextTenant() throws Exception {
    record Tenant(Buffer buffer, long mark) {}
    long liveBefore = HOST.stats().liveBytes();
    AtomicReference<Tenant> current = new AtomicReference<>();
    AtomicBoolean stop = new AtomicBoolean();
    AtomicLong reads = new AtomicLong();
    try (ExecutorService threads = Executors.newSingleThreadExecutor()) {
      Future<?> reader =
          threads.submit(
              () -> {
                long[] seen = new long[1];
                while (!stop.get()) {
                  Tenant tenant = current.get();
                  if (tenant != null) {
                    try (Buffer second = tenant.buffer.retain()) {
                      second.readArray(0, seen);
                      assertThat(seen[0]).isEqualTo(tenant.mark);
                      reads.incrementAndGet();
                      tenant.buffer.readArray(0, seen);
                      assertThat(seen[0]).isEqualTo(tenant.mark);
                    } catch (IllegalStateException e) {
                      assertThat(e).hasMessageContaining("closed");
                    }
                  }
                }
              });
      for (long mark = 0; (mark < 500_000 || reads.get() < 100) && !reader.isDone(); mark++) {
        try (Buffer buffer = HOST.allocate(8)) {
          buffer.writeArray(0, new long[] {mark});
          current.set(new Tenant(buffer, mark));
          for (int spin = 0; spin < mark % 16; spin++) {
            Thread.onSpinWait();
          }
        }
      }
      stop.set(true);
      reader.get();
    }
    assertThat(HOST.stats().liveBytes()).isEqualTo(liveBefore);
  }

  @Test
  void noWriteIsLostWhileAnotherThreadCompactsAndTrims() throws Exception {
    long liveBefore = HOST.stats().liveBytes();
    List<Future<?>> workers = new ArrayList<>();
    try (ExecutorService threads = Executors.newFixedThreadPool(4)) {
      for (int seed = 0; seed < 4; seed++) {
        SplittableRandom random = new SplittableRandom(seed);
        workers.add(threads.submit(() -> churn(random)));
      }
      while (!workers.stream().allMatch(Future::isDone)) {
        HOST.compact();
      }
    }
    for (Future<?> worker : workers) {
      worker.get();
    }
    assertThat(HOST.stats().liveBytes()).isEqualTo(liveBefore);
  }

  @Test
  void aBlockLeavesWhileItsHandlesComeAndGo() throws Exception {
    AtomicBoolean stop = new AtomicBoolean();
    try (Scope model = Scope.open("model");
        Buffer weights = HOST.allocate(64);
        ExecutorService threads = Executors.newSingleThreadExecutor()) {
      model.take(weights.retain());
      Future<?> sharer =
          threads.submit(
              () -> {
                while (!stop.get()) {
                  weights.retain().close();
                }
              });
      try {
        for (int round = 0; round < 5000; round++) {
          assertThat(model.evict()).as("the bytes that left in round %d", round).isEqualTo(64);
          weights.leaseForReading().close();
        }
      } finally {
        stop.set(true);
      }
      sharer.get();
    }
  }

  private static void churn(SplittableRandom random) {
    Buffer[] buffers = new Buffer[32];
    byte[][] model = new byte[buffers.length][];
    for (int step = 0; step < 5000; step++) {
      int i = random.nextInt(buffers.length);
      if (buffers[i] != null) {
        Contents.assertHolds(buffers[i], model[i]);
      }
      if (buffers[i] == null || random.nextBoolean()) {
        if (buffers[i] != null) {
          buffers[i].close();
        }
        buffers[i] = HOST.allocate(1 + random.nextInt(1 << random.nextInt(18)));
      }
      model[i] = Contents.random(random.nextLong(), buffers[i].size());
      try (Buffer source = Contents.holding(HOST, model[i])) {
        if (random.nextInt(4) == 0) {
          source.copyToAsync(buffers[i]);
        } else {
          source.copyTo(buffers[i]);
        }
      }
    }
    Arrays.stream(buffers).forEach(Buffer::close);
  }
}
