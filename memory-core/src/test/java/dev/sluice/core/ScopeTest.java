package dev.sluice.core;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.sluice.AdoptedDevice;
import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Holder;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.ScopeStats;
import dev.sluice.core.buffer.CoreBuffer;
import dev.sluice.spi.Driver;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class ScopeTest {
  private final Device device = new PaperDriver(true).open();

  @AfterEach
  void nothingIsLive() {
    assertThat(device.stats().liveBytes()).isZero();
  }

  @Test
  void closingClosesBuffersSlicesAndChildren() {
    Scope model = Scope.open("model");
    Scope request = model.child("request");
    Buffer weights = model.allocate(device, 1000);
    Buffer slice = weights.slice(0, 10);
    request.allocate(Pool.HOST.device(0), 24);
    weights.close();
    assertThat(request.name()).isEqualTo("model/request");
    assertThat(model.liveBytes()).isEqualTo(1024);
    model.close();
    assertThat(model.liveBytes()).isZero();
    assertThatIllegalStateException().isThrownBy(slice::retain);
    assertThatIllegalStateException()
        .isThrownBy(() -> request.allocate(device, 1))
        .withMessageContaining("model/request");
    assertThatIllegalStateException().isThrownBy(() -> model.child("late"));
    assertThatIllegalStateException().isThrownBy(model::evict);
  }

  @Test
  void oneScopeAtItsLimitDoesNotFailTheOthers() {
    try (Scope server = Scope.open("server")) {
      server.setLimit(300);
      Scope greedy = server.child("greedy");
      Scope modest = server.child("modest");
      greedy.setLimit(200);
      greedy.allocate(device, 200);
      assertThatThrownBy(() -> greedy.allocate(device, 1))
          .isInstanceOf(OutOfPoolMemoryException.class)
          .hasMessageContainingAll("'server/greedy'", "Scope.setLimit");
      modest.allocate(device, 100);
      assertThatThrownBy(() -> modest.allocate(device, 1)).hasMessageContaining("'server'");
      greedy.close();
      modest.allocate(device, 200);
      assertThat(server.liveBytes()).isEqualTo(300);
    }
  }

  @Test
  void aRefusedAllocationIsNotCharged() {
    try (Scope scope = Scope.open("scope")) {
      assertThatThrownBy(() -> scope.allocate(device, Long.MAX_VALUE))
          .isInstanceOf(OutOfPoolMemoryException.class);
      assertThatIllegalArgumentException().isThrownBy(() -> scope.allocate(device, -1));
      assertThat(scope.liveBytes()).isZero();
    }
  }

  @Test
  void aBufferCanBeHandedOn() {
    Buffer kept;
    try (Scope model = Scope.open("model");
        Scope tiny = Scope.open("tiny")) {
      model.setLimit(100);
      tiny.setLimit(99);
      try (Scope request = model.child("request")) {
        kept = request.allocate(device, 100);
        assertThatThrownBy(() -> tiny.take(kept)).isInstanceOf(OutOfPoolMemoryException.class);
        model.take(kept);
        assertThat(request.liveBytes()).isZero();
        assertThatIllegalArgumentException().isThrownBy(() -> request.release(kept));
      }
      assertThat(model.liveBytes()).isEqualTo(100);
      model.release(kept);
      assertThat(model.liveBytes()).isZero();
    }
    assertThat(device.stats().liveBytes()).isEqualTo(100);
    kept.close();
  }

  @Test
  void aCloseThatRacesWithAllocationsLeavesNothing() throws InterruptedException {
    for (int round = 0; round < 200; round++) {
      Scope scope = Scope.open("racing");
      CountDownLatch started = new CountDownLatch(1);
      Thread allocating =
          Thread.ofPlatform()
              .start(
                  () -> {
                    try {
                      while (true) {
                        scope.allocate(device, 64).retain();
                        started.countDown();
                      }
                    } catch (IllegalStateException closed) {
                      // That is how it ends.
                    }
                  });
      started.await();
      scope.close();
      allocating.join();
      assertThat(scope.liveBytes()).isZero();
    }
  }

  @Test
  void aParentCountsABlockOnceHoweverManyChildrenShareIt() {
    try (Scope model = Scope.open("model")) {
      model.setLimit(150);
      Buffer weights = model.allocate(device, 100);
      Scope request = model.child("request");
      request.take(weights.slice(0, 1));
      assertThat(request.liveBytes()).isEqualTo(100);
      assertThat(model.liveBytes()).isEqualTo(100);
    }
  }

  @Test
  void aScopeClosesAllItsBuffersBeforeAnyReleaseActionRuns() {
    try (Scope next = Scope.open("next")) {
      Scope closing = Scope.open("closing");
      Buffer buffer = closing.child("child").allocate(device, 100);
      List<Throwable> refusals = new ArrayList<>();
      closing.take(
          Buffer.wrap(
              Arena.ofAuto().allocate(8),
              () -> refusals.add(catchThrowable(() -> next.take(buffer)))));
      closing.close();
      assertThat(refusals).singleElement().isInstanceOf(IllegalStateException.class);
      assertThat(next.liveBytes()).isZero();
    }
  }

  @Test
  void aHandleOfAClosedScopeCannotReachOrFreeTheNextTenant() {
    Scope scope = Scope.open("scope");
    Buffer stale = scope.allocate(device, 100);
    scope.close();
    try (Buffer tenant = device.allocate(100)) {
      assertThat(CoreBuffer.of(tenant).block).isSameAs(CoreBuffer.of(stale).block);
      assertThatIllegalStateException().isThrownBy(stale::lease);
      assertThatIllegalStateException().isThrownBy(() -> scope.release(stale));
      stale.close();
      scope.close();
      assertThat(device.stats().liveBytes()).isEqualTo(100);
    }
  }

  @Test
  void aLongLivedScopeLetsGoOfWhatWasClosed() {
    try (Scope scope = Scope.open("server")) {
      MemorySegment memory = Arena.ofAuto().allocate(8);
      WeakReference<MemorySegment> wrapped = new WeakReference<>(memory);
      Buffer first = scope.take(Buffer.wrap(memory, () -> {}));
      IntStream.range(0, 10).forEach(_ -> scope.allocate(device, 1));
      first.close();
      first = null;
      memory = null;
      System.gc();
      assertThat(wrapped.get()).isNull();
    }
  }

  @Test
  void aLongLivedScopeLetsGoOfDevicesThatItHasLeft() {
    try (Scope scope = Scope.open("server")) {
      AdoptedDevice brief = Driver.open(Pool.CUDA, "brief:0", new LateDriver());
      WeakReference<Device> closed = new WeakReference<>(brief);
      scope.allocate(brief, 1).close();
      brief.close();
      brief = null;
      scope.allocate(device, 1);
      while (closed.get() != null) { // Until its last tick of housekeeping.
        System.gc();
        LockSupport.parkNanos(50_000_000);
      }
      assertThat(scope.stats().liveBytesByDevice()).containsOnlyKeys("paper:0");
    }
  }

  /** A handle, and what the model knows of it. */
  private static final class Held {
    final Buffer buffer;
    final long blockBytes;
    Scope scope;

    Held(Buffer buffer, long blockBytes, Scope scope) {
      this.buffer = buffer;
      this.blockBytes = blockBytes;
      this.scope = scope;
    }

    boolean isWithin(Scope outer) {
      return scope != null && (scope.name() + "/").startsWith(outer.name() + "/");
    }
  }

  @ParameterizedTest
  @ValueSource(longs = {1, 2, 3})
  void randomHandOversMatchAPlainModel(long seed) {
    SplittableRandom random = new SplittableRandom(seed);
    List<Scope> scopes = new ArrayList<>();
    List<Held> open = new ArrayList<>();
    for (int step = 1; step <= 2000; step++) {
      if (scopes.size() < 2) {
        scopes.add(Scope.open("s" + step));
      }
      Scope scope = scopes.get(random.nextInt(scopes.size()));
      Held held = open.isEmpty() ? null : open.get(random.nextInt(open.size()));
      int choice = held == null ? 0 : random.nextInt(40);
      if (choice < 12) {
        // Each block has a size of its own, which stands for it in the model.
        open.add(new Held(scope.allocate(device, step), step, scope));
      } else if (choice < 16) {
        open.add(new Held(held.buffer.retain(), held.blockBytes, held.scope));
      } else if (choice < 22) {
        scope.take(held.buffer);
        held.scope = scope;
      } else if (choice < 23 && held.scope != null) {
        held.scope.release(held.buffer);
        held.scope = null;
      } else if (choice < 24) {
        held.buffer.tag("tagged");
      } else if (choice < 37) {
        held.buffer.close();
        open.remove(held);
      } else if (choice < 39) {
        scopes.add(scope.child("c" + step));
      } else {
        scope.close();
        for (Held closed : open.stream().filter(one -> one.isWithin(scope)).toList()) {
          assertThatIllegalStateException().isThrownBy(closed.buffer::retain);
          open.remove(closed);
        }
        scopes.removeIf(one -> (one.name() + "/").startsWith(scope.name() + "/"));
      }
      assertThat(device.stats().liveBytes()).isEqualTo(blocksOf(open, _ -> true).sum());
      for (Scope each : scopes) {
        ScopeStats stats = each.stats();
        assertThat(stats.liveBytes()).isEqualTo(blocksOf(open, one -> one.isWithin(each)).sum());
        assertThat(stats.allocations() - stats.frees())
            .isEqualTo(blocksOf(open, one -> one.isWithin(each)).count());
      }
    }
    scopes.forEach(Scope::close);
    open.stream().filter(one -> one.scope == null).forEach(one -> one.buffer.close());
  }

  private static LongStream blocksOf(List<Held> handles, Predicate<Held> isWanted) {
    return handles.stream().filter(isWanted).mapToLong(held -> held.blockBytes).distinct();
  }

  @Test
  void aWholeScopeLeavesAndComesBackExceptWhatIsLeased() {
    Device gpu = new LateDriver().open();
    byte[] bytes = Contents.random(1, MIB);
    try (Scope model = Scope.open("model")) {
      Buffer first = model.take(Contents.holding(gpu, bytes));
      Buffer second = model.child("layer").take(Contents.holding(gpu, bytes));
      first.slice(0, 1);
      try (Lease _ = model.allocate(gpu, 3 * MIB).lease()) {
        assertThat(model.evict()).isEqualTo(2 * MIB);
      }
      assertThat(gpu.stats().liveBytes()).isEqualTo(3 * MIB);
      model.prefetch().await();
      assertThat(gpu.stats().liveBytes()).isEqualTo(5 * MIB);
      Contents.assertHolds(first, bytes);
      Contents.assertHolds(second, bytes);
    }
    assertThat(gpu.stats().liveBytes() + gpu.stats().spilledBytes()).isZero();
  }

  @Test
  void aBlockKeepsItsScopeWhenABorrowerCloses() {
    Device device = new PaperDriver(false).open();
    try (Scope model = Scope.open("model")) {
      Buffer weights = model.allocate(device, MIB).tag("weights");
      try (Scope request = model.child("request");
          Scope other = Scope.open("other")) {
        request.take(weights.retain());
        other.take(weights.retain());
        weights.retain().close();
        assertThat(device.holders()).extracting(Holder::scope).containsExactly("model");
      }
      assertThat(device.holders()).containsExactly(new Holder("model", "weights", MIB, 1));
    }
  }

  @Test
  void aPrefetchBringsTheOldestBackFirstHoweverManyHaveComeAndGone() {
    Device gpu = new LateDriver().open();
    try (Scope scope = Scope.open("layers")) {
      List<Buffer> layers = Stream.generate(() -> scope.allocate(gpu, MIB)).limit(3).toList();
      scope.take(scope.release(layers.getFirst()));
      scope.evict();
      gpu.setLimit(2 * MIB);
      assertThatThrownBy(scope.prefetch()::await).isInstanceOf(OutOfPoolMemoryException.class);
      assertThat(layers).extracting(Buffer::isSpilled).containsExactly(true, false, false);
    }
  }
}
