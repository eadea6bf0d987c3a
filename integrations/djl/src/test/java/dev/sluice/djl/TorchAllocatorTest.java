package dev.sluice.djl;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static dev.sluice.testsupport.EngineTests.awaitAtMost;
import static dev.sluice.testsupport.EngineTests.refuseEachAllocation;
import static dev.sluice.testsupport.EngineTests.trimmedLiveBytes;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.convolutional.Conv2d;
import ai.djl.pytorch.engine.PtNDArray;
import ai.djl.pytorch.engine.PtSymbolBlock;
import ai.djl.pytorch.jni.IValue;
import ai.djl.training.GradientCollector;
import ai.onnxruntime.OrtSession.SessionOptions;
import dev.sluice.Device;
import dev.sluice.Holder;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.Sluice;
import dev.sluice.onnxruntime.OrtAllocator;
import dev.sluice.testsupport.EngineTests;
import java.io.ByteArrayInputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Tag("allocator")
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class TorchAllocatorTest {
  private static final Device HOST = Pool.HOST.device(0);

  /** Sizes in bytes that come from a slab, and straight from the pool. */
  private static final int SMALL = 1024;

  private static final int LARGE = 1 << 20;

  /** What PyTorch's own allocator gave. */
  private record Before(ByteBuffer encoded, ByteBuffer trained, NDArray array, long rawBlock) {}

  private static Before before;

  private final NDManager manager = NDManager.newBaseManager();

  @BeforeAll
  static void install() {
    if (before == null) {
      try (Model encoder = Scripts.encoder()) {
        NDArray array = NDManager.newBaseManager().ones(new Shape(LARGE));
        before = new Before(encode(encoder), train(), array, NativeFrees.rawAllocate(SMALL));
      } catch (Throwable e) {
        throw new AssertionError(e);
      }
      assertThat(HOST.stats().allocations()).isZero();
    }
    EngineTests.install(TorchAllocator::install);
    TorchAllocator.install();
  }

  @AfterEach
  void nothingStaysLive() throws InterruptedException {
    manager.close();
    HOST.setLimit(Long.MAX_VALUE);
    awaitAtMost(0, EngineTests::trimmedLiveBytes, "after the test");
  }

  @Test
  void aRequestRunsUnderItsBudget() {
    TorchAllocator.install();
    try (Scope request = Scope.open("request")) {
      request.setLimit(64 << 20);
      try (var _ = request.enter();
          NDManager arrays = NDManager.newBaseManager()) {
        arrays.ones(new Shape(1024, 1024));
        assertThat(request.liveBytes()).isGreaterThanOrEqualTo(4 << 20);
        assertThatThrownBy(() -> arrays.ones(new Shape(8192, 8192)))
            .isInstanceOf(EngineException.class)
            .hasMessageContaining("it would pass the limit of the scope 'request'");
      }
      assertThat(request.liveBytes()).isZero();
    }
  }

  @Test
  void outputsAndGradientsAreThoseOfTheDefaultAllocator() throws Exception {
    try (Model encoder = Scripts.encoder()) {
      assertThat(trimmedLiveBytes()).isGreaterThan(64 * KIB);
      assertThat(encode(encoder)).isEqualTo(before.encoded);
    }
    assertThat(train()).isEqualTo(before.trained);
  }

  @Test
  void memoryFromBeforeTheInstallGoesBackToItsOwnAllocator() throws Throwable {
    try (NDArray old = before.array;
        NDArray sum = old.add(bytes(4 * LARGE).toType(DataType.FLOAT32, false).sum())) {
      assertThat(sum.getFloat(7)).isEqualTo(1);
    }
    NativeFrees.rawFree(before.rawBlock);
    NativeFrees.rawFree(NativeFrees.rawAllocate(SMALL));
    NativeFrees.rawFree(NativeFrees.rawAllocate(LARGE));
    NativeFrees.rawFree(NativeFrees.rawAllocate(0));
  }

  @Test
  void aRunSurvivesARefusalAtEachAllocation() throws Exception {
    try (Model encoder = Scripts.encoder()) {
      encode(encoder); // TorchScript profiles the first run, and optimizes at the second.
      assertThat(refuseEachAllocation(() -> encode(encoder), EngineException.class))
          .isGreaterThan(20);
    }
  }

  @Test
  void aFailedRunLeavesTheCallersOwnValuesAlone() throws Exception {
    try (Model encoder = Scripts.encoder();
        IValue misshapen = IValue.from((PtNDArray) Scripts.ramp(manager, 2, 3, 5))) {
      assertThatThrownBy(() -> ((PtSymbolBlock) encoder.getBlock()).forward(misshapen))
          .isInstanceOf(EngineException.class);
      assertThat(misshapen.isTensor()).isTrue();
    }
  }

  @Test
  void aLoadSurvivesARefusalAtEachAllocation() throws Exception {
    Callable<String> load =
        () -> {
          try (Model encoder = Scripts.encoder()) {
            return encoder.getName();
          }
        };
    assertThat(refuseEachAllocation(load, EngineException.class)).isGreaterThan(20);
  }

  @Test
  void trainingSurvivesARefusalAtEachAllocation() throws Exception {
    assertThat(refuseEachAllocation(TorchAllocatorTest::train, EngineException.class))
        .isGreaterThan(20);
  }

  @Test
  void aWorkerSurvivesARefusalAtEachAllocation() throws Exception {
    try (Model forking = Scripts.forking()) {
      Scripts.run(forking, 100_000);
      assertThat(refuseEachAllocation(() -> Scripts.run(forking, 100_000), EngineException.class))
          .isGreaterThan(5);
      awaitAtMost(0, EngineTests::trimmedLiveBytes, "after the last run");
      // The caller needs two tensors of this size, and the worker a third.
      HOST.setLimit(10 * MIB);
      assertThatThrownBy(() -> Scripts.run(forking, 1 << 20))
          .isInstanceOf(EngineException.class)
          .hasMessageContainingAll("host:0 cannot allocate 4 MiB", "8 MiB in 2 (scope 'pytorch')");
    }
  }

  @Test
  void aBudgetCountsSmallTensorsToTheByte() {
    try (Scope model = Scope.open("model");
        Scope request = model.child("request")) {
      model.setLimit(1000 * SMALL);
      List<NDArray> arrays = new ArrayList<>();
      try (var _ = request.enter()) {
        assertThatThrownBy(() -> IntStream.range(0, 2000).forEach(_ -> arrays.add(bytes(SMALL))))
            .hasMessageContaining("scope 'model'");
      }
      assertThat(arrays).hasSize(1000);
      arrays.removeLast().close();
      bytes(SMALL); // Outside the scope.
      assertThat(request.liveBytes()).isEqualTo(999 * SMALL);
      arrays.forEach(NDArray::close);
      assertThat(model.liveBytes()).isZero();
    }
  }

  @Test
  void anotherThreadsUnspentCreditCausesNoRefusal() throws Exception {
    try (Scope model = Scope.open("model");
        var _ = model.enter()) {
      model.setLimit(LARGE);
      bytes(SMALL).close();
      FutureTask<Long> other =
          new FutureTask<>(
              () -> {
                try (var _ = model.enter()) {
                  return bytes(LARGE).size();
                }
              });
      Thread.ofPlatform().start(other);
      assertThat(other.get()).isEqualTo(LARGE);
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void eachThreadIsChargedForItsOwnTensors(boolean isVirtual) throws Exception {
    Callable<Void> request =
        () -> {
          try (Scope outer = Scope.open("outer");
              Scope inner = Scope.open("inner");
              NDManager own = NDManager.newBaseManager()) {
            try (var _ = outer.enter()) {
              for (int i = 0; i < 5; i++) {
                bytes(own, SMALL);
                Thread.sleep(1); // Other virtual threads take this one's carrier.
                try (var _ = inner.enter()) {
                  bytes(own, 2 * SMALL);
                  bytes(own, 300 * KIB);
                }
              }
            }
            bytes(own, SMALL);
            assertThat(outer.liveBytes()).isEqualTo(5 * SMALL);
            assertThat(inner.liveBytes()).isEqualTo(5 * (2 * SMALL + 300 * KIB));
          }
          return null;
        };
    Thread.Builder threads = isVirtual ? Thread.ofVirtual() : Thread.ofPlatform();
    runAll(Executors.newThreadPerTaskExecutor(threads.factory()), 32, request);
  }

  @ParameterizedTest
  @ValueSource(ints = {SMALL, LARGE})
  void aTensorIsFreedOnAThreadThatTheJvmNeverSaw(int size) throws Throwable {
    try (Scope request = Scope.open("request")) {
      NDArray array;
      try (var _ = request.enter()) {
        array = bytes(size);
      }
      assertThat(request.liveBytes()).isEqualTo(size);
      int threads = Thread.getAllStackTraces().size();
      NativeFrees.onNativeThread(array);
      assertThat(request.liveBytes()).isZero();
      assertThat(Thread.getAllStackTraces()).hasSizeLessThanOrEqualTo(threads);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {SMALL, LARGE})
  void aTensorOutlivesItsScopeAndAShutdown(int size) {
    NDArray array;
    try (Scope request = Scope.open("request");
        var _ = request.enter()) {
      array = bytes(size).addi(3);
      request.close();
      assertThatThrownBy(() -> bytes(64 * KIB))
          .isInstanceOf(EngineException.class)
          .hasMessageContaining("the scope 'request' is closed");
    }
    Sluice.shutdown();
    HOST.compact();
    bytes(size);
    assertThat(array.toByteArray()).containsOnly(3);
    assertThat(Sluice.findLeaks()).isEmpty();
  }

  @Test
  void aReclaimerMayFreeTensorsInTheMiddleOfAnAllocation() {
    HOST.setLimit(8 * MIB);
    NDArray cached = bytes(6 * MIB);
    try (var _ = HOST.addReclaimer(_ -> cached.close())) {
      assertThat(bytes(6 * MIB).size()).isEqualTo(6 * MIB);
    }
  }

  @Test
  void aSizePastTheMachineIsRefused() {
    assertThatThrownBy(() -> bytes(1L << 62))
        .isInstanceOf(EngineException.class)
        .hasMessageContaining("its largest allocation");
  }

  /** Threads pass tensors of all sizes to each other, at a limit that refuses some of them. */
  @Test
  void overloadCorruptsAndLeaksNothing() throws Exception {
    record Filled(NDArray array, byte value) {}
    BlockingQueue<Filled> passed = new LinkedBlockingQueue<>();
    SplittableRandom seeds = new SplittableRandom(1);
    HOST.setLimit(4 * MIB);
    try (Scope model = Scope.open("model")) {
      Callable<Integer> worker =
          () -> {
            SplittableRandom random;
            synchronized (seeds) {
              random = seeds.split();
            }
            int refusals = 0;
            for (int i = 0; i < (Boolean.getBoolean("fullSize") ? 50_000 : 500); i++) {
              try (var _ = model.enter()) {
                byte value = (byte) random.nextInt(100);
                Shape shape = new Shape(random.nextLong(1, 2L << random.nextInt(22)));
                passed.add(new Filled(manager.full(shape, value, DataType.INT8), value));
              } catch (EngineException e) {
                assertThat(e).hasMessageContaining("host:0 cannot allocate");
                refusals++;
              }
              if (passed.size() > 32) {
                Filled old = passed.take();
                try (NDArray array = old.array) {
                  ByteBuffer bytes = array.toByteBuffer(true);
                  assertThat(bytes.get(0)).isEqualTo(old.value);
                  assertThat(bytes.get(bytes.limit() - 1)).isEqualTo(old.value);
                }
              }
            }
            return refusals;
          };
      assertThat(runAll(Executors.newFixedThreadPool(8), 8, worker)).anyMatch(count -> count > 0);
      passed.forEach(left -> left.array.close());
      assertThat(model.liveBytes()).isZero();
    }
  }

  @Test
  void aBurstGoesBackAfterTheIdleTime() throws InterruptedException {
    bytes(40 * MIB);
    try (NDManager burst = manager.newSubManager()) {
      IntStream.range(0, 5000).forEach(i -> bytes(burst, 1 + 3 * i));
      bytes(burst, 50 * MIB);
    }
    awaitAtMost(44 * MIB, () -> HOST.stats().reservedBytes(), "after the idle time");
    assertThat(HOST.holders()).containsExactly(new Holder("pytorch", "", 40 * MIB, 1));
  }

  /** DJL's engine starts after the install, and will not if Java has an environment by then. */
  @Test
  void djlsOnnxRuntimeEngineSharesThePoolWithPyTorch() throws Exception {
    String negation = // The protocol buffer of y = Neg(x), for floats.
        "\10\10B\2\20\21:&\22\1g\n\13\n\1x\22\1y\"\3NegZ\11\n\1x\22\4\n\2\10\1b\11\n\1y\22\4\n\2\10\1";
    SessionOptions options = OrtAllocator.configure(new SessionOptions());
    try (Model model = Model.newInstance("negation", "OnnxRuntime");
        Scope request = Scope.open("request");
        var _ = request.enter()) {
      model.load(
          new ByteArrayInputStream(negation.getBytes(StandardCharsets.ISO_8859_1)),
          Map.of("sessionOptions", options));
      NDArray x = Scripts.ramp(manager, LARGE / 4);
      NDArray y = Scripts.forward(model, model.getNDManager().from(x));
      assertThat(HOST.holders()).extracting(Holder::tag).contains("pytorch", "onnxruntime");
      assertThat(y.toFloatArray()).isEqualTo(x.neg().toFloatArray());
    }
  }

  private NDArray bytes(long count) {
    return bytes(manager, count);
  }

  private static NDArray bytes(NDManager manager, long count) {
    return manager.zeros(new Shape(count), DataType.INT8);
  }

  private static ByteBuffer encode(Model encoder) {
    return Scripts.run(encoder, 4, 96, 32);
  }

  /** Takes two steps of gradient descent on a convolution, and returns its weights. */
  private static ByteBuffer train() {
    try (NDManager manager = NDManager.newBaseManager()) {
      NDArray images = Scripts.ramp(manager, 8, 3, 32, 32);
      NDArray weights = Scripts.ramp(manager, 4, 3, 3, 3).duplicate();
      weights.setRequiresGradient(true);
      for (int step = 0; step < 2; step++) {
        try (GradientCollector gradients = Engine.getInstance().newGradientCollector()) {
          gradients.backward(Conv2d.conv2d(images, weights).head().square().mean());
        }
        weights.stopGradient().subi(weights.getGradient().mul(0.01));
      }
      return weights.toByteBuffer();
    }
  }

  private static <T> List<T> runAll(ExecutorService threads, int count, Callable<T> task)
      throws Exception {
    try (threads) {
      List<T> results = new ArrayList<>();
      for (Future<T> result : threads.invokeAll(Collections.nCopies(count, task))) {
        results.add(result.get());
      }
      return results;
    }
  }
}
