package dev.sluice.cuda;

import static dev.sluice.cuda.Simulator.count;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static jcuda.driver.CUresult.CUDA_ERROR_INVALID_VALUE;
import static jcuda.driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Capture;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Launch;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.WorkQueue;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Sleep on CUDA's virtual memory, judged by what the driver sees. */
@ExtendWith({Simulator.class, Discipline.class})
class SleepTest {
  private static final int BYTES = 4 << 20;

  private final Framework framework = new Framework(0, "range");
  private final Device gpu = framework.device;
  private final WorkQueue queue = gpu.createQueue();
  private final Scope model = Scope.open("model").allowSleeping();
  private final byte[] bytes = random(BYTES);
  private final Buffer weights = holding(model, bytes);

  @AfterEach
  void nothingIsLeft() {
    model.close();
    queue.close();
    assertThat(gpu.stats().sleepStats().sleepingBytes()).isZero();
    framework.close();
    assertThat(Pool.HOST.device(0).holders()).isEmpty();
  }

  private static byte[] random(int size) {
    byte[] data = new byte[size];
    new Random(size).nextBytes(data);
    return data;
  }

  private Buffer holding(Scope owner, byte[] data) {
    Buffer buffer = owner.allocate(gpu, data.length);
    buffer.writeArray(0, data);
    return buffer;
  }

  private static void assertHolds(Buffer buffer, byte[] expected) {
    byte[] actual = new byte[expected.length];
    buffer.readArray(0, actual);
    assertThat(Arrays.mismatch(actual, expected)).isEqualTo(-1);
  }

  @Test
  void aGraphFromBeforeWakesTheScopeAndReplaysRightly() {
    Buffer output = model.allocate(queue, BYTES);
    try (Capture capture = queue.beginCapture(0);
        Graph graph =
            Graph.capture(framework, queue, () -> framework.launchCopy(queue, weights, output))) {
      assertThat(model.sleep().reasons()).containsExactly("a capture bars giving memory back");
      capture.end();
      long held = count("deviceBytes");
      assertThat(model.sleep().sleptBytes()).isEqualTo(2L * BYTES);
      assertThat(count("deviceBytes")).isEqualTo(held - 2L * BYTES);
      try (Launch _ = capture.replay()) {
        assertThat(model.isAsleep()).isFalse();
        graph.launch();
      }
      model.sleep();
      assertHolds(output, bytes);
    }
  }

  @Test
  void aKernelThatSluiceDoesNotKnowOfEndsFirst() {
    Buffer output = model.allocate(gpu, BYTES);
    try (Lease from = weights.lease();
        Lease to = output.lease()) {
      framework.copy(queue, from, to);
      assertThat(model.sleep().stayedBytes()).isZero();
    }
    assertHolds(output, bytes);
  }

  @Test
  void anOpenLaunchKeepsItsScopeAwake() {
    gpu.setLimit(6 * MIB);
    try (Launch _ = queue.launch(List.of(weights), List.of())) {
      assertThat(attempt(() -> gpu.allocate(BYTES).close())).isFalse();
    }
    gpu.allocate(BYTES).close();
    assertThat(model.isAsleep()).isTrue();
  }

  @Test
  void smallBlocksOfScopesThatMaySleepShareNoGranule() {
    byte[] small = random(100 * (int) KIB);
    try (Scope other = Scope.open("other")) {
      List<Buffer> all = new ArrayList<>();
      for (int i = 0; i < 60; i++) {
        all.add(holding(i % 2 == 0 ? model : other, small));
      }
      assertThat(model.sleep().stayedBytes()).isZero();
      // Closing in its sleep frees no address that a sleeping neighbour's granule still covers.
      all.removeFirst().close();
      all.add(holding(other, small));
      assertThat(model.isAsleep()).isTrue();
      all.add(holding(model, small));
      all.forEach(buffer -> assertHolds(buffer, small));
    }
  }

  @Test
  void aCopyFromASleepingScopeIntoASpillableBufferMakesRoomAroundIt() {
    gpu.setLimit(2L * BYTES);
    try (Buffer target = gpu.allocate(BYTES).allowSpilling();
        Buffer cold = gpu.allocate(BYTES)) {
      assertThat(target.isSpilled()).isTrue();
      target.prefetch().await();
      assertThat(model.isAsleep()).isTrue();
      cold.allowSpilling();
      weights.copyTo(target);
      assertThat(cold.isSpilled()).isTrue();
      assertHolds(target, bytes);
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "cuCtxSynchronize",
        "cuMemUnmap",
        "cuMemCreate",
        "cuMemMap",
        "cuMemSetAccess",
        "cuMemHostRegister",
        "cuMemcpyAsync",
        "cuEventRecord"
      })
  void noFailureOfTheDriverLosesAByte(String function) {
    try (Lease _ = weights.lease()) {
      for (int error : List.of(CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_INVALID_VALUE)) {
        boolean hasStruck = true;
        for (int call = 1; hasStruck; call++) {
          Pool.HOST.device(0).trim();
          long before = count(function);
          Simulator.fail(function, call, error);
          attempt(model::sleep);
          attempt(model::wake);
          hasStruck = count(function) - before >= call;
          assertThat(hasStruck || call > 1).as("it is called at all").isTrue();
          Simulator.fail(function, 0, 0);
          model.wake();
          assertThat(gpu.stats().liveBytes()).isEqualTo(BYTES);
          assertHolds(weights, bytes);
        }
      }
    }
  }

  private static boolean attempt(Runnable action) {
    try {
      action.run();
      return true;
    } catch (DeviceException | OutOfPoolMemoryException e) {
      return false;
    }
  }

  @Test
  void whatSleepsOnTheHostGoesOnToTheDiskWhenTheHostIsShort() {
    Device host = Pool.HOST.device(0);
    model.sleep();
    host.setLimit(BYTES + MIB);
    try (Buffer _ = host.allocate(BYTES)) {
      assertThat(Pool.DISK.device(0).stats().liveBytes()).isEqualTo(BYTES);
      assertHolds(weights, bytes);
      assertThat(Pool.DISK.device(0).holders()).isEmpty();
    } finally {
      host.setLimit(Long.MAX_VALUE);
    }
  }

  @Test
  void aDecommitLeavesTheRestAsleep() {
    Buffer cache = model.reserve(gpu, 64 * MIB);
    cache.commit(0, 2 * BYTES);
    cache.writeArray(0, bytes);
    model.sleep();
    cache.decommit(BYTES, BYTES);
    assertThat(model.sleepStats().sleepingBytes()).isEqualTo(2 * BYTES);
    assertThat(gpu.stats().liveBytes()).isZero();
    assertHolds(cache, bytes);
    assertThat(gpu.stats().liveBytes()).isEqualTo(2 * BYTES);
  }
}
