package dev.sluice.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.PoolUnavailableException;
import dev.sluice.Scope;
import dev.sluice.Sluice;
import dev.sluice.testkit.FakeGpu;
import dev.sluice.testsupport.ChildJvm;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.logging.Logger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Mistaken settings, in a JVM where nothing has been read yet. */
class SettingsTest {
  @Test
  void mistakesAreToldAndCanBeCorrected(@TempDir Path folder) throws Exception {
    List<String> warnings =
        new ChildJvm(folder)
            .option("-Dsluice.leaks.watch=big")
            .option("-Dsluice.leaks.track=some")
            .option("-Dsluice.debug=enabled")
            .option("-Dsluice.jmx=2")
            .option("-Dsluice.host.limit=")
            .variable("SLUICE_HOST_LIMIT", "0.5")
            .variable("SLUICE_DISK_LIMIT", "lots")
            .variable("sluice_idle_time", "1s")
            .run(Corrections.class);

    assertThat(warnings)
        .satisfiesExactlyInAnyOrder(
            line -> assertThat(line).contains("sluice.leaks.watch is 'big'"),
            line -> assertThat(line).contains("sluice.leaks.track is 'some'"),
            line -> assertThat(line).contains("sluice.debug is 'enabled'"),
            line -> assertThat(line).contains("sluice.jmx is '2'"),
            line -> assertThat(line).contains("sluice.disk.limit is 'lots'", "SLUICE_DISK_LIMIT"),
            line -> assertThat(line).contains("'sluice_idle_time'", "mean SLUICE_IDLE_TIME?"),
            line -> assertThat(line).contains("sluice.host.limit", "too late"));
  }

  /** Corrects one setting after another, and prints what was logged. */
  static final class Corrections {
    private static final Logger LOGGER = Logger.getLogger("dev.sluice");
    private static final List<Runnable> ENTRY_POINTS =
        List.of(
            () -> Scope.open("step").close(),
            () -> Sluice.trackLeaks().close(),
            Sluice::findLeaks,
            Sluice::findOverruns,
            Sluice::summary,
            Sluice::shutdown,
            () -> FakeGpu.open(1 << 20).close(),
            () -> Pool.HOST.allocate(1).close());

    private Corrections() {}

    static void main() {
      List<String> warnings = new ArrayList<>();
      LOGGER.setFilter(entry -> !warnings.add(entry.getMessage()));
      correct("sluice.leaks.watch", "all");
      correct("sluice.leaks.track", "none");
      correct("sluice.debug", "on");
      correct("sluice.jmx", "off");
      ENTRY_POINTS.forEach(Runnable::run);

      assertThat(Pool.DISK.unavailableReason()).get().asString().contains("sluice.disk.limit");
      Sluice.configure("sluice.disk.limit", "1,5G");
      try (Buffer buffer = Pool.DISK.allocate(1)) {
        assertThat(buffer.device().stats().limitBytes()).isEqualTo(3L << 29);
      }

      Device host = Pool.HOST.device(0);
      Sluice.configure("sluice.host.limit", "1M");
      assertThat(host.stats().limitBytes()).isEqualTo(host.totalBytes() / 2);
      warnings.forEach(System.out::println);
    }

    private static void correct(String key, String value) {
      for (Runnable entryPoint : ENTRY_POINTS) {
        assertThatThrownBy(entryPoint::run)
            .isInstanceOf(PoolUnavailableException.class)
            .hasMessageContaining(key);
      }
      assertThat(Pool.HOST.isAvailable()).isFalse();
      Sluice.configure(key, value);
    }
  }
}
