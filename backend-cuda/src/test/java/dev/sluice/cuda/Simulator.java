package dev.sluice.cuda;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.testsupport.Outcome;
import dev.sluice.testsupport.TestDrivers;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import jcuda.driver.CUcontext;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/**
 * Builds and loads the simulated driver before a test class runs, and controls it. Once it is
 * loaded, it is what the name {@code libcuda.so.1} means in this process, with or without a GPU.
 */
final class Simulator implements BeforeAllCallback {
  static final Path ROOT = Path.of(System.getProperty("project.root"));
  static final String LAUNCHER = ROOT.resolve("bin/with-simulated-cuda").toString();
  static final Path LIBRARY = ROOT.resolve("testkit/target/simulated-cuda/libcuda.so.1");

  /** What can be stalled. */
  enum Engine {
    UPLOADS(1),
    DOWNLOADS(2),
    ON_DEVICE(4);

    private final int bit;

    Engine(int bit) {
      this.bit = bit;
    }
  }

  private static MethodHandle count;
  private static MethodHandle fail;
  private static MethodHandle connectPeers;
  private static MethodHandle hide;
  private static MethodHandle stall;
  private static MethodHandle lose;
  private static MethodHandle limitResidency;
  private static MethodHandle limitPinning;
  private static MethodHandle blockPageable;
  private static volatile int stalledEngines;

  @Override
  public void beforeAll(ExtensionContext context) throws Exception {
    if (count != null) {
      return;
    }
    assumeTrue(
        OS.LINUX.isCurrentOs() && System.getProperty("os.arch").equals("amd64"),
        "JCuda and the simulated driver run together only on Linux x86-64");
    Outcome build = Outcome.of(Map.of(), List.of(LAUNCHER, "true"));
    if (build.errors().contains("no C compiler")) {
      TestDrivers.missing(build.errors().strip());
    }
    assertThat(build.status()).as(build.errors()).isZero();

    SymbolLookup library = SymbolLookup.libraryLookup(LIBRARY, Arena.global());
    Linker linker = Linker.nativeLinker();
    count =
        linker.downcallHandle(
            library.findOrThrow("sluiceSimCount"), FunctionDescriptor.of(JAVA_LONG, ADDRESS));
    fail =
        linker.downcallHandle(
            library.findOrThrow("sluiceSimFail"),
            FunctionDescriptor.of(JAVA_INT, ADDRESS, JAVA_LONG, JAVA_INT));
    hide =
        linker.downcallHandle(
            library.findOrThrow("sluiceSimHide"), FunctionDescriptor.ofVoid(JAVA_INT));
    stall =
        linker.downcallHandle(
            library.findOrThrow("sluiceSimStall"), FunctionDescriptor.ofVoid(JAVA_INT));
    lose =
        linker.downcallHandle(
            library.findOrThrow("sluiceSimLose"),
            FunctionDescriptor.of(JAVA_INT, JAVA_LONG, JAVA_INT));
    limitResidency =
        linker.downcallHandle(
            library.findOrThrow("sluiceSimLimitResidency"), FunctionDescriptor.ofVoid(JAVA_INT));
    limitPinning =
        linker.downcallHandle(
            library.findOrThrow("sluiceSimLimitPinning"), FunctionDescriptor.ofVoid(JAVA_INT));
    blockPageable =
        linker.downcallHandle(
            library.findOrThrow("sluiceSimBlockPageable"), FunctionDescriptor.ofVoid(JAVA_INT));
    connectPeers =
        linker.downcallHandle(
            library.findOrThrow("sluiceSimConnectPeers"), FunctionDescriptor.ofVoid(JAVA_INT));
  }

  /** Returns one of the counts in {@code sim.h}, or the calls so far to a function. */
  static long count(String name) {
    try (Arena arena = Arena.ofConfined()) {
      long value = (long) invoke(count, arena.allocateFrom(name));
      assertThat(value).as("the simulator's count of %s", name).isNotNegative();
      return value;
    }
  }

  /** Returns by how much an action raises a count. */
  static long growth(String name, Runnable action) {
    long before = count(name);
    action.run();
    return count(name) - before;
  }

  /** Makes the nth call of a function from now return an error. */
  static void fail(String function, long n, int error) {
    try (Arena arena = Arena.ofConfined()) {
      assertThat(invoke(fail, arena.allocateFrom(function), n, error)).as(function).isEqualTo(0);
    }
  }

  /** Runs an action while the devices deny that they can reach each other. */
  static void withoutPeerAccess(Runnable action) {
    invoke(connectPeers, 0);
    try {
      action.run();
    } finally {
      invoke(connectPeers, 1);
    }
  }

  /** Runs an action while the devices deny the capability that an attribute names. */
  static <T> T without(int attribute, Supplier<T> action) {
    return during(hide, attribute, action);
  }

  /** Runs an action on a card under WSL2 that has room for so many more MiB. */
  static <T> T withResidencyLeft(int mebibytes, Supplier<T> action) {
    return during(limitResidency, (int) (count("deviceBytes") >> 20) + mebibytes, action);
  }

  /** Runs an action while at most so many more MiB can be pinned or registered. */
  static <T> T withPinningLeft(int mebibytes, Supplier<T> action) {
    long pinned = count("pinnedBytes") + count("registeredBytes");
    return during(limitPinning, (int) (pinned >> 20) + mebibytes, action);
  }

  /** Runs an action while the call for a pageable download returns only at its end. */
  static <T> T withPageableBlocking(Supplier<T> action) {
    return during(blockPageable, 1, action);
  }

  /** Runs an action while no command of one kind can run, beside those that already cannot. */
  static <T> T stalled(Engine engine, Supplier<T> action) {
    int before = stalledEngines;
    stalledEngines = before | engine.bit;
    invoke(stall, stalledEngines);
    try {
      return action.get();
    } finally {
      stalledEngines = before;
      invoke(stall, before);
    }
  }

  /** Returns once some thread waits for a stalled command. */
  static void awaitStalledWaiter() {
    while (count("stalledWaits") == 0) {
      LockSupport.parkNanos(1_000_000);
    }
  }

  /** Sets this thread's capture mode, and returns the one that it had. */
  static int exchangeMode(int mode) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment exchanged = arena.allocateFrom(JAVA_INT, mode);
      new NativeCalls(DriverLibrary.load(), null).call(CaptureMode.EXCHANGE, exchanged.address());
      return exchanged.get(JAVA_INT, 0);
    }
  }

  /** Gives a context a sticky error. */
  static void lose(CUcontext context, int error) {
    assertThat(invoke(lose, Handles.valueOf(context), error)).isEqualTo(0);
  }

  private static <T> T during(MethodHandle control, int value, Supplier<T> action) {
    invoke(control, value);
    try {
      return action.get();
    } finally {
      invoke(control, 0);
    }
  }

  private static Object invoke(MethodHandle function, Object... arguments) {
    try {
      return function.invokeWithArguments(arguments);
    } catch (Throwable e) {
      throw new IllegalStateException(e);
    }
  }
}
