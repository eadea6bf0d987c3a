package dev.sluice.tests;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import dev.sluice.Buffer;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.testkit.LeakCheck;
import dev.sluice.testsupport.ChildJvm;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.TimeUnit;
import java.util.logging.LogManager;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.RepetitionInfo;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** Runs the nested classes, which stand for users' tests, through the JUnit platform. */
class LeakCheckTest {
  private static final String PASSED = "passed";
  private static final int THREADS = 6;
  private static final Queue<AutoCloseable> LEFT_OPEN = new ConcurrentLinkedQueue<>();

  @AfterEach
  void closeWhatWasLeft() throws Exception {
    while (!LEFT_OPEN.isEmpty()) {
      LEFT_OPEN.remove().close();
    }
  }

  private static void leak(long bytes) {
    LEFT_OPEN.add(Pool.HOST.allocate(bytes));
  }

  /** Returns what each test and factory ended with, by its name. */
  private static Map<String, String> run(Class<?> tests, boolean inParallel) {
    Map<String, String> results = new ConcurrentSkipListMap<>();
    String parallel = "junit.jupiter.execution.parallel.";
    LauncherFactory.create()
        .execute(
            LauncherDiscoveryRequestBuilder.request()
                .selectors(DiscoverySelectors.selectClass(tests))
                .configurationParameter(parallel + "enabled", String.valueOf(inParallel))
                .configurationParameter(parallel + "mode.default", "concurrent")
                .configurationParameter(parallel + "config.strategy", "fixed")
                .configurationParameter(parallel + "config.fixed.parallelism", "" + 2 * THREADS)
                .build(),
            new TestExecutionListener() {
              @Override
              public void executionFinished(TestIdentifier test, TestExecutionResult result) {
                if (test.isTest() || result.getThrowable().isPresent()) {
                  results.put(
                      test.getDisplayName(),
                      result.getThrowable().map(Throwable::getMessage).orElse(PASSED));
                }
              }
            });
    return results;
  }

  @ExtendWith(LeakCheck.class)
  static class OneByOne {
    private Buffer fixture;

    @BeforeEach
    void open() {
      fixture = Pool.HOST.allocate(77);
    }

    @AfterEach
    void close() {
      fixture.close();
    }

    @Test
    void tidy() {
      fixture.slice(1, 2).close();
    }

    @Test
    void twoSites() {
      for (int i = 0; i < 3; i++) {
        leak(1);
      }
      leak(1 << 20);
    }

    @Test
    void lease() {
      LEFT_OPEN.add(fixture.lease());
    }

    @Test
    void onAnotherThread() throws InterruptedException {
      Thread.startVirtualThread(() -> leak(0)).join();
    }

    @Test
    void failsAnyway() {
      leak(1);
      throw new AssertionError("its own failure");
    }

    @TestFactory
    List<DynamicTest> factory() {
      return List.of(dynamicTest("leaky", () -> leak(5)), dynamicTest("clean", this::tidy));
    }
  }

  @Test
  void failsJustTheTestsThatLeak() {
    Map<String, String> results = run(OneByOne.class, false);
    assertThat(results)
        .hasSize(7)
        .containsEntry("tidy()", PASSED)
        .containsEntry("clean", PASSED)
        .containsEntry("failsAnyway()", "its own failure");
    assertThat(results.get("twoSites()"))
        .containsSubsequence(
            "1 MiB in 1 buffer on host:0",
            "OneByOne.twoSites",
            "in 3 buffers on host:0",
            "OneByOne.twoSites");
    assertThat(results.get("lease()")).containsSubsequence("77 ", "in 1 lease", "OneByOne.lease");
    assertThat(results.get("onAnotherThread()")).contains("in 1 buffer", "onAnotherThread");
    assertThat(results.get("leaky")).containsSubsequence("5 ", "in 1 buffer");
  }

  @ExtendWith(LeakCheck.class)
  static class Together {
    private static final CyclicBarrier ALL = new CyclicBarrier(THREADS);

    @RepeatedTest(value = THREADS, name = "{currentRepetition}")
    void theOddOnesLeak(RepetitionInfo repetition) throws Exception {
      int number = repetition.getCurrentRepetition();
      ALL.await(1, TimeUnit.MINUTES);
      try (Buffer _ = Pool.HOST.allocate(100)) {
        for (int i = 0; i < number * (number % 2); i++) {
          leak(1);
        }
        ALL.await(1, TimeUnit.MINUTES);
      }
    }
  }

  @Test
  void keepsParallelTestsApart() {
    Map<String, String> results = run(Together.class, true);
    assertThat(results).hasSize(THREADS);
    results.forEach(
        (number, result) ->
            assertThat(result)
                .contains(Integer.parseInt(number) % 2 == 0 ? PASSED : "in " + number + " buffer"));
  }

  @ExtendWith(LeakCheck.class)
  static class Overruns {
    private static final CountDownLatch OVERRUN = new CountDownLatch(1);
    private static final CountDownLatch CHECKED = new CountDownLatch(1);

    /** Its inner test ends, and so finds the overrun, while the guilty one is still running. */
    @TestFactory
    List<DynamicTest> bystander() {
      return List.of(dynamicTest("innocent", OVERRUN::await));
    }

    @Test
    void guilty() throws InterruptedException {
      try (Buffer buffer = Pool.HOST.allocate(100);
          Lease lease = buffer.lease()) {
        lease.segment().reinterpret(101).set(JAVA_BYTE, 100, (byte) 0);
      }
      OVERRUN.countDown();
      CHECKED.await();
    }

    @AfterEach
    void letTheOtherEnd() {
      CHECKED.countDown();
    }

    public static void main(String[] arguments) {
      LogManager.getLogManager().reset();
      run(Overruns.class, true).forEach((test, result) -> System.out.println(test + ": " + result));
    }
  }

  @Test
  void failsTheTestThatOverrunsInDebugMode(@TempDir Path folder) throws Exception {
    List<String> lines = new ChildJvm(folder).option("-Dsluice.debug=true").run(Overruns.class);
    assertThat(lines.getFirst())
        .startsWith("guilty(): ")
        .contains("byte 100 of a buffer of 100 bytes");
    assertThat(lines)
        .anyMatch(line -> line.contains("Overruns.guilty"))
        .endsWith("innocent: passed");
  }
}
