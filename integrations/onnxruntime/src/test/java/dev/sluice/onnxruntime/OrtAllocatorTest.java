package dev.sluice.onnxruntime;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtLoggingLevel;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.OrtSession.SessionOptions;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.Sluice;
import dev.sluice.testsupport.EngineTests;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.ShortBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class OrtAllocatorTest {
  private static final Device HOST = Pool.HOST.device(0);
  private static final OrtEnvironment ENVIRONMENT = OrtEnvironment.getEnvironment();
  private static final byte[] NETWORK = Models.network();

  /** Rows of input for which every tensor comes from a slab, and for which none does. */
  private static final int FEW = 3;

  private static final int MANY = 1100;

  @BeforeAll
  static void install() {
    EngineTests.install(OrtAllocator::install);
    OrtAllocator.install();
  }

  @AfterEach
  void nothingStaysLive() {
    HOST.setLimit(Long.MAX_VALUE);
    HOST.trim();
    assertThat(HOST.holders()).isEmpty();
  }

  @Test
  void aRequestRunsUnderItsBudget() throws OrtException {
    byte[] model = NETWORK;
    OrtEnvironment environment = ENVIRONMENT;
    try (OnnxTensor x = input(FEW)) {
      Map<String, OnnxTensor> inputs = Map.of("x", x);
      try (SessionOptions options = OrtAllocator.configure(new SessionOptions());
          OrtSession session = environment.createSession(model, options);
          Scope request = Scope.open("request")) {
        request.setLimit(64 << 20);
        try (var _ = request.enter();
            OrtSession.Result result = session.run(inputs)) {
          assertThat(request.liveBytes()).isPositive();
        }
        assertThat(request.liveBytes()).isZero();
      }
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {0, FEW, MANY})
  void outputsAreThoseOfTheDefaultAllocator(int rows) throws OrtException {
    ByteBuffer expected;
    try (OrtSession plain = open(NETWORK, new SessionOptions())) {
      expected = run(plain, rows);
      assertThat(HOST.stats().liveBytes()).isZero();
    }
    try (OrtSession session = open(NETWORK)) {
      assertThat(HOST.stats().liveBytes()).isGreaterThanOrEqualTo(4 * 128 * KIB);
      assertThat(run(session, rows)).isEqualTo(expected);
      assertThat(run(session, rows)).as("with a memory pattern").isEqualTo(expected);
    }
  }

  @Test
  void aModelInOrtFormatHasAllItsWeightsInThePool(@TempDir Path folder) throws Exception {
    OrtEnvironment environment = ENVIRONMENT;
    String onnxFile = Files.write(folder.resolve("model.onnx"), Models.bias()).toString();
    String ortFile = folder.resolve("model.ort").toString();
    try (SessionOptions options = new SessionOptions()) {
      options.setOptimizedModelFilePath(ortFile); // ends in .ort
      environment.createSession(onnxFile, options).close();
    }
    ByteBuffer expected;
    try (OrtSession session = open(Models.bias())) {
      assertThat(HOST.stats().liveBytes()).as("the manual says that they stay out").isLessThan(MIB);
      expected = run(session, 1);
    }
    HOST.trim();
    try (OrtSession session = open(Files.readAllBytes(Path.of(ortFile)))) {
      assertThat(HOST.stats().liveBytes()).isGreaterThanOrEqualTo(MIB);
      assertThat(run(session, 1)).isEqualTo(expected);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {FEW, MANY})
  void aRunSurvivesARefusalAtEachAllocation(int rows) throws Exception {
    for (boolean hasPatterns : List.of(false, true)) {
      SessionOptions options = OrtAllocator.configure(new SessionOptions());
      options.setMemoryPatternOptimization(hasPatterns);
      try (OrtSession session = open(NETWORK, options)) {
        assertThat(EngineTests.refuseEachAllocation(() -> run(session, rows), OrtException.class))
            .isGreaterThan(hasPatterns ? 1 : 3);
      }
    }
  }

  @Test
  void aLoadSurvivesARefusalAtEachAllocation() throws Exception {
    Callable<ByteBuffer> loadAndRun =
        () -> {
          try (OrtSession session = open(NETWORK)) {
            return run(session, FEW);
          }
        };
    assertThat(EngineTests.refuseEachAllocation(loadAndRun, OrtException.class)).isGreaterThan(8);
  }

  @Test
  void theThreadPoolSurvivesARefusalInsideAParallelLoop() throws Exception {
    ShortBuffer halves = ShortBuffer.allocate(128 * 128);
    for (int i = 0; i < halves.capacity(); i++) {
      halves.put(i, Float.floatToFloat16((float) Math.sin(i)));
    }
    try (OnnxTensor x =
            OnnxTensor.createTensor(
                ENVIRONMENT, halves, new long[] {1, 128, 128}, OnnxJavaType.FLOAT16);
        OnnxTensor last = OnnxTensor.createTensor(ENVIRONMENT, new int[] {127});
        OnnxTensor length = OnnxTensor.createTensor(ENVIRONMENT, new int[] {128})) {
      Map<String, OnnxTensor> inputs = Map.of("x", x, "last", last, "length", length);
      for (String blockBase : List.of("0", "4")) {
        SessionOptions options = OrtAllocator.configure(new SessionOptions());
        options.addConfigEntry("session.dynamic_block_base", blockBase);
        try (OrtSession session = open(Models.attention(), options)) {
          assertThat(
                  EngineTests.refuseEachAllocation(() -> run(session, inputs), OrtException.class))
              .isGreaterThan(3);
        }
      }
    }
  }

  @Test
  void aParallelSessionSurvivesARefusalAtEachAllocation() throws Exception {
    SessionOptions options = OrtAllocator.configure(new SessionOptions());
    options.setExecutionMode(SessionOptions.ExecutionMode.PARALLEL);
    options.setInterOpNumThreads(2);
    try (OrtSession session = open(NETWORK, options)) {
      assertThat(EngineTests.refuseEachAllocation(() -> run(session, MANY), OrtException.class))
          .isGreaterThan(3);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {FEW, MANY})
  void aBudgetBitesOnTensorsOfAnySize(int rows) throws OrtException {
    try (OrtSession session = open(NETWORK);
        Scope model = Scope.open("model");
        Scope request = model.child("request 7 ü")) {
      ByteBuffer expected = run(session, rows);
      try (var _ = request.enter()) {
        request.setLimit(rows * KIB);
        assertThatThrownBy(() -> run(session, rows))
            .isInstanceOf(OrtException.class)
            .hasMessageContainingAll("host:0 cannot allocate", "scope 'model/request 7 ü'");
        request.setLimit(rows * 16L * KIB);
        assertThat(run(session, rows)).isEqualTo(expected);
      }
      assertThat(model.stats().peakLiveBytes()).isBetween(rows * 2L * KIB, rows * 16L * KIB);
      assertThat(model.liveBytes()).isZero();
    }
  }

  @Test
  void anOutputOutlivesItsScopeItsSessionAndAShutdown() throws OrtException {
    for (int rows : List.of(FEW, MANY)) {
      OrtSession.Result result;
      ByteBuffer expected;
      try (OrtSession session = open(NETWORK);
          OnnxTensor x = input(rows);
          Scope request = Scope.open("request");
          var _ = request.enter()) {
        expected = run(session, rows);
        result = session.run(Map.of("x", x));
      }
      Sluice.shutdown();
      try (result) {
        assertThat(((OnnxTensor) result.get(0)).getByteBuffer()).isEqualTo(expected);
      }
    }
  }

  @Test
  void oversizedRequestsFailAloneWhileOthersGoOn() throws Exception {
    try (OrtSession session = open(NETWORK);
        var threads = Executors.newFixedThreadPool(8)) {
      ByteBuffer expected = run(session, MANY);
      HOST.setLimit(96 * MIB);
      HOST.resetPeaks();
      List<Future<?>> requests = new ArrayList<>();
      for (int i = 0; i < 80; i++) {
        Callable<Object> fits = () -> assertThat(run(session, MANY)).isEqualTo(expected);
        Callable<Object> oversized =
            () ->
                assertThatThrownBy(() -> run(session, 50_000))
                    .isInstanceOf(OrtException.class)
                    .hasMessageContainingAll("it would pass the limit", "sluice.host.limit");
        requests.add(threads.submit(i % 10 == 0 ? oversized : fits));
      }
      for (Future<?> request : requests) {
        request.get();
      }
      assertThat(HOST.stats().peakReservedBytes()).isLessThanOrEqualTo(96 * MIB);
    }
  }

  @Test
  void theEnginesOwnErrorsComeThrough() throws OrtException {
    try (OrtSession session = open(NETWORK);
        OnnxTensor x = OnnxTensor.createTensor(ENVIRONMENT, new float[2][63])) {
      assertThatThrownBy(() -> run(session, Map.of("x", x)))
          .isInstanceOf(OrtException.class)
          .hasMessageContaining("MatMul");
    }
  }

  private static OrtSession open(byte[] model) throws OrtException {
    return open(model, OrtAllocator.configure(new SessionOptions()));
  }

  private static OrtSession open(byte[] model, SessionOptions options) throws OrtException {
    try (options) {
      options.setIntraOpNumThreads(2);
      options.addConfigEntry("session.intra_op.allow_spinning", "0");
      options.setSessionLogLevel(OrtLoggingLevel.ORT_LOGGING_LEVEL_FATAL);
      return ENVIRONMENT.createSession(model, options);
    }
  }

  private static OnnxTensor input(int rows) throws OrtException {
    FloatBuffer values = FloatBuffer.allocate(rows * 64);
    for (int i = 0; i < values.capacity(); i++) {
      values.put(i, i % 17 / 17f);
    }
    return OnnxTensor.createTensor(ENVIRONMENT, values, new long[] {rows, 64});
  }

  private static ByteBuffer run(OrtSession session, int rows) throws OrtException {
    try (OnnxTensor x = input(rows)) {
      return run(session, Map.of("x", x));
    }
  }

  private static ByteBuffer run(OrtSession session, Map<String, OnnxTensor> inputs)
      throws OrtException {
    try (OrtSession.Result result = session.run(inputs)) {
      return ((OnnxTensor) result.get(0)).getByteBuffer();
    }
  }
}
