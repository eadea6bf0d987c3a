package dev.sluice.tests;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static dev.sluice.tests.DeviceProgram.runOnEachPool;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Scope;
import dev.sluice.Sluice;
import dev.sluice.testsupport.ChildJvm;
import java.nio.file.Path;
import java.util.logging.LogManager;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Programs that forget to close. Each has its own JVM, since a leak changes a pool's habits. */
class LeakTest {
  private static final int FORGOTTEN = 10_000;

  @TempDir Path folder;

  @Test
  @Tag("discrete")
  void tenThousandForgottenBuffersFitInASmallLimit() throws Exception {
    runOnEachPool(new ChildJvm(folder), ForgetAll.class);
  }

  @Test
  void withoutExplicitCollectionsTheRefusalNamesTheCause() throws Exception {
    // A young generation this large is not collected by chance.
    runOnEachPool(
        new ChildJvm(folder).option("-XX:+DisableExplicitGC").option("-Xmn256m"),
        ForgetAllInVain.class);
  }

  @Test
  void theReportGivesTheDeviceTheSizeAndTheSite() throws Exception {
    runOnEachPool(new ChildJvm(folder).option("-Dsluice.leaks.track=all"), ForgetOne.class);
  }

  private static void forgetAll(Device device) {
    LogManager.getLogManager().reset();
    device.setLimit(256 * MIB);
    for (int i = 0; i < FORGOTTEN; i++) {
      device.allocate(MIB);
    }
  }

  static final class ForgetAll implements DeviceProgram {
    @Override
    public void run(Device device) {
      try (Buffer kept = Stamps.write(device.allocate(MIB), 1)) {
        forgetAll(device);
        Sluice.findLeaks();
        assertThat(device.stats().leaks()).isEqualTo(FORGOTTEN);
        assertThat(device.stats().liveBytes()).isEqualTo(MIB);
        assertThat(device.stats().peakReservedBytes()).isLessThanOrEqualTo(256 * MIB);
        Stamps.assertHolds(kept, 1);
      }
    }
  }

  static final class ForgetAllInVain implements DeviceProgram {
    @Override
    public void run(Device device) {
      assertThatThrownBy(() -> forgetAll(device))
          .isInstanceOf(OutOfPoolMemoryException.class)
          .hasMessageContainingAll(device.id(), "without close", "-XX:+DisableExplicitGC");
    }
  }

  static final class ForgetOne implements DeviceProgram {
    @Override
    public void run(Device device) {
      LogManager.getLogManager().reset();
      try (Scope scope = Scope.open("tidy")) {
        for (int i = 0; i < 100; i++) {
          device.allocate(100 * KIB).close();
          scope.allocate(device, 100 * KIB);
        }
        forgetHere(device);
        assertThat(Sluice.findLeaks())
            .singleElement()
            .satisfies(
                leak -> {
                  assertThat(leak.device()).isEqualTo(device.id());
                  assertThat(leak.bytes()).isEqualTo(77_777);
                  assertThat(leak.site())
                      .map(StackTraceElement::getMethodName)
                      .contains("forgetHere");
                });
      }
      assertThat(device.stats().liveBytes()).isZero();
    }

    private static void forgetHere(Device device) {
      device.allocate(77_777);
    }
  }
}
