package dev.sluice.engines;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.testsupport.TestDrivers;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What needs no engine. The allocators themselves are tested beside their engines. */
class RefusedInstallTest {
  @ParameterizedTest
  @CsvSource({"Mac OS X, aarch64", "Windows 11, amd64", "Linux, riscv64"})
  void anotherPlatformIsRefused(String system, String processor) {
    assertThatThrownBy(() -> Shim.resourceFor("PyTorch", system, processor))
        .isInstanceOf(UnsupportedOperationException.class)
        .hasMessageContainingAll("PyTorch", "Linux on x86-64 or AArch64", system, processor);
  }

  @ParameterizedTest
  @ValueSource(strings = {"1.13.1", "2.1.2", "2.8.0", "2.70", "3.7.0", "2", ""})
  void anUnknownVersionIsRefused(String version) {
    assertThatThrownBy(() -> TorchHook.install(version))
        .isInstanceOf(UnsupportedOperationException.class)
        .hasMessageContainingAll("2.5 to 2.7", "'" + version + "'");
  }

  @Test
  @EnabledOnOs(
      value = OS.LINUX,
      architectures = {"amd64", "aarch64"})
  void anEngineThatIsNotLoadedIsRefused() throws IOException {
    shimFor(System.getProperty("os.arch"));
    assertThatThrownBy(OrtHook::install).hasMessageEndingWith("libonnxruntime.so is not loaded");
    assertThatThrownBy(() -> TorchHook.install("2.7.1-SNAPSHOT"))
        .hasMessageEndingWith("libc10.so is not loaded");
  }

  @ParameterizedTest
  @ValueSource(strings = {"amd64", "aarch64"})
  @EnabledOnOs(value = OS.LINUX, architectures = "amd64")
  void theShimNeedsNoEngineAndNoRecentLibrary(String processor) throws IOException {
    assertThat(shimFor(processor).split("\0"))
        .filteredOn(name -> name.matches("lib.*\\.so\\.\\d+|(GLIBC|GLIBCXX|CXXABI)_[0-9.]+"))
        .containsOnly("libstdc++.so.6", "libgcc_s.so.1", "GLIBCXX_3.4", "CXXABI_1.3");
  }

  private static String shimFor(String processor) throws IOException {
    try (InputStream shim =
        Shim.class.getResourceAsStream(Shim.resourceFor("", "Linux", processor))) {
      if (shim == null) {
        TestDrivers.missing("there is no C++ compiler for " + processor);
      }
      return new String(shim.readAllBytes(), StandardCharsets.ISO_8859_1);
    }
  }
}
