package dev.sluice.stress;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Pool;
import dev.sluice.Sluice;
import dev.sluice.testsupport.TestDrivers;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import picocli.CommandLine;

class SoakTest {
  private static final Duration PATIENCE = Duration.ofMinutes(2);

  private final ByteArrayOutputStream report = new ByteArrayOutputStream();
  private final PrintStream out = new PrintStream(report, true, UTF_8);

  @AfterEach
  void liftLimits() {
    Sluice.findLeaks();
    Devices.all().forEach(device -> device.setLimit(Long.MAX_VALUE));
  }

  @Test
  void findsNoFaultOnAnyPool() throws Exception {
    List.of(Pool.values()).forEach(TestDrivers::require);
    Soak soak = new Soak(Duration.ofSeconds(4), 4, 1, PATIENCE, _ -> {});

    assertThat(soak.run(out)).isEmpty();
    assertThat(soak.tally.checkedBytes.sum()).isPositive();
    assertThat(report.toString(UTF_8))
        .contains("host:0", "disk:0", "cuda:0", "opencl:0", "vulkan:0", "PASSED");
  }

  @Test
  void noticesOneWrongByte() throws Exception {
    Soak soak =
        soakThatOnce(
            PATIENCE,
            buffer -> {
              byte[] last = {0};
              buffer.readArray(buffer.size() - 1, last);
              last[0] ^= 1;
              buffer.writeArray(buffer.size() - 1, last);
            });

    assertThat(soak.run(out)).singleElement().asString().contains("1 wrong bytes");
    assertThat(report.toString(UTF_8)).containsPattern("wrong bytes +1\\R").contains("FAILED");
  }

  @Test
  void noticesABlockThatIsNeverFreed() throws Exception {
    AtomicReference<Buffer> kept = new AtomicReference<>();
    List<String> faults = soakThatOnce(PATIENCE, _ -> kept.set(Pool.DISK.allocate(1))).run(out);
    kept.get().close();

    assertThat(faults).singleElement().asString().contains("disk:0 is not empty");
  }

  @Test
  void noticesARefusalWhereAllFits() throws Exception {
    Soak soak = soakThatOnce(PATIENCE, buffer -> buffer.device().allocate(Long.MAX_VALUE));
    assertThat(soak.run(out)).singleElement().asString().contains("cannot allocate");
  }

  @Test
  void reportsAHangWithTheThreads() throws Exception {
    Semaphore stall = new Semaphore(0);
    List<String> faults =
        soakThatOnce(Duration.ofMillis(500), _ -> stall.acquireUninterruptibly()).run(out);
    stall.release();
    for (Thread thread : Thread.getAllStackTraces().keySet()) {
      if (thread.getName().equals("soak-round")) {
        thread.join();
      }
    }

    assertThat(faults).singleElement().asString().contains("hung", "soak-round", "Soak.runRound");
  }

  @Test
  void driftIsTheRiseOfTheFloor() {
    assertThat(Vital.drift(List.of(5L, 9L, 5L, 5L, 90L, 5L))).hasValue(0);
    assertThat(Vital.drift(List.of(1L, 2L, 3L, 4L, 5L, 6L))).hasValue(4);
    assertThat(Vital.drift(List.of(1L, 2L))).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(strings = {"--discrete", "0", "NaN", "1e99", "soon", "1 --scale", "1 --threads 0"})
  void refusesBadArguments(String arguments) {
    StringWriter errors = new StringWriter();
    CommandLine command = new CommandLine(new SoakCommand()).setErr(new PrintWriter(errors));

    assertThat(command.execute(arguments.split(" ", -1))).isEqualTo(2);
    assertThat(errors.toString()).contains("Usage");
  }

  private static Soak soakThatOnce(Duration patience, Consumer<Buffer> mischief) {
    AtomicBoolean isDue = new AtomicBoolean(true);
    return new Soak(
        Duration.ofMillis(100),
        1,
        1,
        patience,
        buffer -> {
          if (buffer.size() > 0 && isDue.getAndSet(false)) {
            mischief.accept(buffer);
          }
        });
  }
}
