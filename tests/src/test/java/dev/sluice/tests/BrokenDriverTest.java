package dev.sluice.tests;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.spi.Driver;
import dev.sluice.testkit.Conformance;
import dev.sluice.testkit.ConformanceTests;
import dev.sluice.testkit.QueueConformance;
import dev.sluice.tests.FlawedDriver.Flaw;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The conformance suite can fail: it passes a sound driver, and not the same one with a flaw. */
class BrokenDriverTest {
  @TestFactory
  Stream<DynamicTest> theSoundDriverConforms() {
    return ConformanceTests.of(List.of(deviceWith(Flaw.NONE)));
  }

  @ParameterizedTest
  @CsvSource({
    "COPY_DROPS_A_RAGGED_END,     buffers of odd sizes,      byte ",
    "COPY_ROUNDS_THE_TARGET_DOWN, copies unaligned slices,   byte ",
    "COPY_STOPS_AT_TWO_MEBIBYTES, copies more than fits,     byte 2097",
    "REGIONS_SWAP_STRIDES,        strided and many regions,  after shape 3",
    "FILL_OVERRUNS,               fills ragged ranges,       after a fill",
    "FILL_SKIPS_ZERO,             zeroed memory is zero,     a zeroed buffer",
    "HANDLE_IGNORES_THE_OFFSET,   the handle and offset,     offset",
    "HANDLE_IS_MISALIGNED,        has its default alignment, aligned to 256"
  })
  void aFlawFailsItsCase(Flaw flaw, String claim, String message) {
    assertThatThrownBy(caseOf(deviceWith(flaw), claim)::run)
        .isInstanceOf(AssertionError.class)
        .hasMessageContaining(message);
  }

  @TestFactory
  Stream<DynamicTest> theSoundDriversQueuesConform() {
    return ConformanceTests.ofQueues(deviceWith(Flaw.NONE), FlawedDriver::copy);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "upload, kernel and download",
        "under leases held throughout",
        "random work on one thread",
        "random work on several threads"
      })
  void aMissingWaitFailsItsCase(String claim) {
    List<Conformance.Case> cases =
        QueueConformance.cases(deviceWith(Flaw.WAIT_DOES_NOTHING), FlawedDriver::copy);
    assertThatThrownBy(find(cases, claim)::run)
        .isInstanceOf(AssertionError.class)
        .hasMessageMatching(".*: byte \\d+ of \\d+ is .*");
  }

  @Test
  void aLeakFailsACaseWhoseBytesAreRight() {
    Device sound = deviceWith(Flaw.NONE);
    Device leaky =
        (Device)
            Proxy.newProxyInstance(
                Device.class.getClassLoader(),
                new Class<?>[] {Device.class},
                (_, method, arguments) -> {
                  Object result = method.invoke(sound, arguments);
                  return result instanceof Buffer buffer ? buffer.retain() : result;
                });

    assertThatThrownBy(caseOf(leaky, "zeroed memory is zero")::run)
        .isInstanceOf(AssertionError.class)
        .hasMessageContaining("liveBytes of flawed:0 after the case");
  }

  private static Device deviceWith(Flaw flaw) {
    return Driver.open(Pool.OPENCL, "flawed:0", new FlawedDriver(flaw));
  }

  private static Conformance.Case caseOf(Device device, String claim) {
    return find(Conformance.cases(List.of(device)), claim);
  }

  private static Conformance.Case find(List<Conformance.Case> cases, String claim) {
    return cases.stream().filter(each -> each.name().contains(claim)).findFirst().orElseThrow();
  }
}
