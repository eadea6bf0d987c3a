package dev.sluice.tests;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.assertj.core.api.Assertions.assertThat;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.util.Optional;

/** The controls of the simulated driver, where that is this process's {@code libcuda.so.1}. */
final class SimulatedCuda {
  private static final Optional<MethodHandle> COUNT =
      find("sluiceSimCount", FunctionDescriptor.of(JAVA_LONG, ADDRESS));
  private static final Optional<MethodHandle> FAIL =
      find("sluiceSimFail", FunctionDescriptor.of(JAVA_INT, ADDRESS, JAVA_LONG, JAVA_INT));

  private SimulatedCuda() {}

  static boolean isLoaded() {
    return COUNT.isPresent();
  }

  /** Returns one of the driver's counts, or the calls so far to a function. */
  static long count(String name) {
    try (Arena arena = Arena.ofConfined()) {
      long count = (long) call(COUNT, arena.allocateFrom(name));
      assertThat(count).as("the count of %s", name).isNotNegative();
      return count;
    }
  }

  static long brokenRules() {
    return isLoaded() ? count("refusals") + count("busyFrees") : 0;
  }

  /** Makes the next call of a function return an error. */
  static void failNext(String function, int error) {
    fail(function, 1, error);
  }

  /** Makes the nth call of a function from now return an error. An n of 0 withdraws that. */
  static void fail(String function, long n, int error) {
    try (Arena arena = Arena.ofConfined()) {
      assertThat(call(FAIL, arena.allocateFrom(function), n, error)).as(function).isEqualTo(0);
    }
  }

  private static Object call(Optional<MethodHandle> function, Object... arguments) {
    try {
      return function.orElseThrow().invokeWithArguments(arguments);
    } catch (Throwable e) {
      throw new IllegalStateException(e);
    }
  }

  private static Optional<MethodHandle> find(String name, FunctionDescriptor signature) {
    try {
      return SymbolLookup.libraryLookup("libcuda.so.1", Arena.global())
          .find(name)
          .map(symbol -> Linker.nativeLinker().downcallHandle(symbol, signature));
    } catch (IllegalArgumentException noDriver) {
      return Optional.empty();
    }
  }
}
