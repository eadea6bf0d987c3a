package dev.sluice.core;

import static dev.sluice.core.Contents.assertHolds;
import static dev.sluice.core.Contents.random;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** Scopes that fall asleep by themselves. */
class TurnsTest {
  private static final Device HOST = Pool.HOST.device(0);

  private final Scope server = Scope.open("server");

  private record Model(Scope scope, Buffer weights, Runnable check) {}

  @AfterEach
  void nothingIsLeft() {
    server.close();
    System.clearProperty("sluice.sleep.wait");
    HOST.setLimit(Long.MAX_VALUE);
    Pool.DISK.device(0).setLimit(Long.MAX_VALUE);
    Books.assertEmpty(HOST);
    Books.assertEmpty(Pool.DISK.device(0));
  }

  private Model load(int number, long size) {
    Scope scope = server.child("model-" + number).allowSleeping();
    byte[] bytes = random(number, size);
    Buffer weights = scope.allocate(HOST, size);
    weights.writeArray(0, bytes);
    return new Model(scope, weights, () -> assertHolds(weights, bytes));
  }

  private static void together(List<Callable<Boolean>> tasks) throws Exception {
    try (ExecutorService threads = Executors.newCachedThreadPool()) {
      for (Future<Boolean> ended : threads.invokeAll(tasks)) {
        ended.get();
      }
    }
  }

  @Test
  void theLeastRecentlyEnteredGoesFirstAndOnlyForARequestThatCanFit() {
    HOST.setLimit(13 * MIB);
    List<Scope> models = IntStream.range(0, 3).mapToObj(i -> load(i, 4 * MIB).scope).toList();
    models.getFirst().enter().close();
    assertThat(HOST.tryAllocate(4 * MIB)).isEmpty();
    server.allocate(HOST, 4 * MIB);
    assertThat(models.stream().map(Scope::isAsleep)).containsExactly(false, true, false);
    assertThatThrownBy(() -> HOST.allocate(10 * MIB)).hasMessageContaining("Asleep 4 MiB.");
    assertThat(models.stream().map(Scope::isAsleep)).containsExactly(false, true, false);
  }

  @Test
  void aScopeDoesNotSleepForItsOwnSake() {
    HOST.setLimit(6 * MIB);
    Scope model = load(0, 4 * MIB).scope;
    assertThatThrownBy(() -> model.allocate(HOST, 4 * MIB))
        .isInstanceOf(OutOfPoolMemoryException.class);
    try (var _ = model.enter()) {
      assertThatThrownBy(() -> HOST.allocate(4 * MIB)).isInstanceOf(OutOfPoolMemoryException.class);
    }
    assertThat(model.sleepStats().sleeps()).isZero();
  }

  @Test
  void aFullDiskIsNamedInTheRefusal() {
    HOST.setLimit(6 * MIB);
    Model model = load(0, 4 * MIB);
    Pool.DISK.device(0).setLimit(0);
    assertThatThrownBy(() -> HOST.allocate(4 * MIB))
        .hasMessageContaining("sleeping, which failed: disk:0 cannot allocate");
    model.check.run();
  }

  @Test
  void aWakeWaitsForTheOtherToBeLeftAndLaterEntriesWaitForIt() throws Exception {
    HOST.setLimit(6 * MIB);
    Model first = load(0, 4 * MIB);
    Model second = load(1, 4 * MIB);
    List<String> order = new ArrayList<>();
    CountDownLatch mayLeave = new CountDownLatch(1);
    FutureTask<Boolean> waker;
    FutureTask<Boolean> latecomer;
    try (var _ = second.scope.enter()) {
      waker = Await.stalled(() -> visit(first, "waker", order, mayLeave));
      latecomer = Await.stalled(() -> visit(second, "latecomer", order, mayLeave));
      assertThat(second.scope.isAsleep()).isFalse();
    }
    mayLeave.countDown();
    waker.get();
    latecomer.get();
    assertThat(order).containsExactly("waker", "latecomer");
  }

  private static boolean visit(
      Model model, String name, List<String> order, CountDownLatch mayLeave)
      throws InterruptedException {
    try (var _ = model.scope.enter()) {
      order.add(name);
      mayLeave.await();
      return true;
    }
  }

  @Test
  void theWaitEnds() {
    System.setProperty("sluice.sleep.wait", "20ms");
    HOST.setLimit(6 * MIB);
    Model first = load(0, 4 * MIB);
    try (var _ = load(1, 4 * MIB).scope.enter()) {
      assertThatThrownBy(() -> Await.stalled(first.scope::wake).get())
          .isInstanceOf(ExecutionException.class)
          .hasMessageContaining("waiting for scopes that are in use");
    }
  }

  @Test
  void twoThreadsThatEachHoldHalfTheRoomBothFinish() throws Exception {
    HOST.setLimit(10 * MIB);
    CyclicBarrier halfway = new CyclicBarrier(2);
    Callable<Boolean> loader =
        () -> {
          Scope model = server.child("model").allowSleeping();
          try (var _ = model.enter()) {
            for (int layer = 0; layer < 8; layer++) {
              model.allocate(HOST, MIB);
              assertThat(model.isAsleep()).isFalse();
              if (layer == 3) {
                halfway.await();
              }
            }
          }
          return true;
        };
    together(List.of(loader, loader));
    assertThat(server.liveBytes()).isEqualTo(16 * MIB);
  }

  @Test
  void twelveModelsServeFourThreadsInTheRoomOfThree() throws Exception {
    HOST.setLimit(7 * MIB);
    HOST.resetPeaks();
    List<Model> models = IntStream.range(0, 12).mapToObj(i -> load(i, 2 * MIB)).toList();
    List<Callable<Boolean>> clients = new ArrayList<>();
    for (int seed = 0; seed < 4; seed++) {
      SplittableRandom random = new SplittableRandom(seed);
      clients.add(
          () -> {
            for (int request = 0; request < 150; request++) {
              Model model = models.get(random.nextInt(1 + random.nextInt(models.size())));
              try (var _ = model.scope.enter();
                  Buffer _ = model.scope.allocate(HOST, MIB / 2)) {
                assertThat(model.scope.isAsleep()).isFalse();
                model.check.run();
              }
            }
            return true;
          });
    }
    together(clients);
    assertThat(HOST.stats().peakReservedBytes()).isLessThanOrEqualTo(7 * MIB);
    assertThat(server.sleepStats().wakes()).isGreaterThan(50);
  }

  @Test
  void threadsThatWakeTheSameScopeAreNotRefused() throws Exception {
    HOST.setLimit(3 * MIB);
    List<Scope> models =
        List.of(server.child("a").allowSleeping(), server.child("b").allowSleeping());
    models.forEach(model -> model.allocate(HOST, 2 * MIB, 4096));
    CyclicBarrier start = new CyclicBarrier(4);
    Callable<Boolean> client =
        () -> {
          for (int turn = 0; turn < 100; turn++) {
            start.await(20, TimeUnit.SECONDS);
            try (var _ = models.get(turn % 2).enter()) {
              assertThat(models.get(turn % 2).isAsleep()).isFalse();
            }
          }
          return true;
        };
    together(Collections.nCopies(4, client));
  }

  @Test
  void whatAScopeGainsInItsSleepCanSleepToo() {
    HOST.setLimit(12 * MIB);
    Scope model = load(0, MIB).scope;
    model.sleep();
    model.reserve(HOST, 64 * MIB).commit(0, 8 * MIB);
    server.allocate(HOST, 8 * MIB);
    assertThat(model.sleepStats().sleepingBytes()).isGreaterThanOrEqualTo(8 * MIB);
  }

  @Test
  void aFullDiskDoesNotKeepAwakeWhatIsOnItAlready() {
    HOST.setLimit(12 * MIB);
    Model model = load(0, 8 * MIB);
    model.scope.sleep();
    model.scope.allocate(HOST, 2 * MIB);
    Device disk = Pool.DISK.device(0);
    disk.trim();
    disk.setLimit(disk.stats().reservedBytes());
    server.allocate(HOST, 8 * MIB);
    model.check.run();
  }

  @Test
  void aChildsBytesDoNotCountTwiceTowardsARequest() {
    HOST.setLimit(12 * MIB);
    server.allocate(HOST, 6 * MIB);
    Scope conversation = server.child("model").allowSleeping().child("talk").allowSleeping();
    conversation.allocate(HOST, 4 * MIB);
    assertThatThrownBy(() -> server.allocate(HOST, 8 * MIB))
        .isInstanceOf(OutOfPoolMemoryException.class);
    assertThat(conversation.isAsleep()).isFalse();
  }

  @Test
  void noOtherScopeSleepsForARequestThatNeedsItsOwnScopesRoom() throws Exception {
    System.setProperty("sluice.sleep.wait", "50ms");
    HOST.setLimit(13 * MIB);
    Scope own = load(0, 8 * MIB).scope;
    Scope other = load(1, 4 * MIB).scope;
    try (var _ = own.enter()) {
      together(
          List.of(
              () -> {
                assertThatThrownBy(() -> own.allocate(HOST, 8 * MIB))
                    .isInstanceOf(OutOfPoolMemoryException.class);
                return true;
              }));
    }
    assertThat(other.isAsleep()).isFalse();
  }
}
