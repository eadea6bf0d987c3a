package dev.sluice.dlpack;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.testsupport.TestDrivers;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.nio.file.Path;
import java.util.Arrays;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/**
 * Builds and loads {@code library.c} and the simulated CUDA driver, which is from then on what the
 * name {@code libcuda.so.1} means in this process.
 */
final class Library implements BeforeAllCallback {
  private static final Path ROOT = Path.of(System.getProperty("project.root"));

  private static SymbolLookup symbols;

  record Run(int status, String output) {
    static Run of(Object... command) throws Exception {
      Process process =
          new ProcessBuilder(Arrays.stream(command).map(Object::toString).toList())
              .redirectErrorStream(true)
              .start();
      String output = new String(process.getInputStream().readAllBytes(), UTF_8);
      return new Run(process.waitFor(), output);
    }

    void check() {
      assertThat(status).as(output).isZero();
    }
  }

  @Override
  public void beforeAll(ExtensionContext context) throws Exception {
    if (symbols != null) {
      return;
    }
    assumeTrue(
        OS.LINUX.isCurrentOs() && System.getProperty("os.arch").equals("amd64"),
        "JCuda and the simulated driver run together only on Linux x86-64");
    Run build = Run.of(ROOT.resolve("bin/with-simulated-cuda"), "true");
    if (build.output().contains("no C compiler")) {
      TestDrivers.missing(build.output().strip());
    }
    build.check();
    Path driver = ROOT.resolve("testkit/target/simulated-cuda/libcuda.so.1");
    Path source = ROOT.resolve("integrations/dlpack/src/test/c/library.c");
    Path library = ROOT.resolve("integrations/dlpack/target/library.so");
    String compile = "${CC:-cc} -Wall -Wextra -Werror -shared -fPIC -pthread -o \"$@\"";
    Run.of("sh", "-c", compile, "sh", library, source, driver).check();
    symbols =
        SymbolLookup.libraryLookup(driver, Arena.global())
            .or(SymbolLookup.libraryLookup(library, Arena.global()));
  }

  static MemorySegment find(String function) {
    return symbols.findOrThrow(function);
  }

  /** Calls a function of pointers and longs. If it is void, the result means nothing. */
  static long call(String function, Object... arguments) {
    MemoryLayout[] layouts =
        Arrays.stream(arguments)
            .map(argument -> argument instanceof MemorySegment ? ADDRESS : JAVA_LONG)
            .toArray(MemoryLayout[]::new);
    try {
      return (long)
          Linker.nativeLinker()
              .downcallHandle(find(function), FunctionDescriptor.of(JAVA_LONG, layouts))
              .invokeWithArguments(arguments);
    } catch (Throwable e) {
      throw new IllegalStateException(e);
    }
  }

  /** Returns one of the simulated driver's counts. */
  static long count(String name) {
    long count = call("sluiceSimCount", Arena.ofAuto().allocateFrom(name));
    assertThat(count).as(name).isNotNegative();
    return count;
  }
}
