package dev.sluice.cli;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.cli.command.CheckCommand;
import dev.sluice.cli.command.Devices;
import dev.sluice.cli.command.Measurement;
import dev.sluice.cli.terminal.Terminal;
import dev.sluice.testkit.Conformance;
import java.io.File;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.reflect.Proxy;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class CommandsTest {
  private static final String SHA256_OF_ABC =
      "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
  private static final Device HOST = Pool.HOST.device(0);

  @TempDir Path folder;

  @Test
  void aBadSettingStopsWhatWouldChooseOtherDevices() throws IOException {
    System.setProperty("sluice.cuda.limit", "lots");
    try {
      for (Run run :
          List.of(
              Run.of("load", Run.SAMPLE),
              Run.of("inspect", Run.SAMPLE),
              Run.of("routes"),
              Run.of("check"))) {
        assertThat(run.status()).isOne();
        assertThat(run.out()).isEmpty();
        assertThat(run.err()).startsWith("sluice: the setting sluice.cuda.limit is 'lots'");
      }
      assertThat(Run.of("load", Run.SAMPLE, "--to", "host").status()).isZero();
      assertThat(Run.of("devices").status()).isZero();
    } finally {
      System.clearProperty("sluice.cuda.limit");
    }
  }

  @Test
  void loadsIntoEveryDevice() throws IOException {
    String model = Run.model(folder.resolve("m"), "重み", "U8");
    for (Device device : Devices.all()) {
      Run run = Run.of("load", model, "--to", device.id(), "--sha256", "--json");
      assertThat(run.err()).isEmpty();
      assertThat(run.status()).isZero();
      assertThat(run.out().strip())
          .startsWith("{\"device\":\"" + device.id() + "\"")
          .contains("\"bytes\":3,\"seconds\":")
          .endsWith(
              "\"tensors\":[{\"name\":\"重み\",\"dtype\":\"U8\",\"shape\":[1,3],\"bytes\":3,\"sha256\":\"%s\"}]}"
                  .formatted(SHA256_OF_ABC));
    }
  }

  @Test
  void tablesAlignWideCharacters() throws IOException {
    Run run = Run.of("load", Run.model(folder.resolve("m"), "重み.bias", "U8"), "--to", "host");
    assertThat(run.out().lines())
        .startsWith("TENSOR     DTYPE  SHAPE   SIZE", "重み.bias  U8     [1, 3]   3 B");
  }

  @Test
  void controlCharactersStayText() throws IOException {
    String name = "a\\u001b[2J\\n\\u009b\\u202e";
    String good = Run.model(folder.resolve("good"), name, "U8");
    String bad = Run.model(folder.resolve("bad"), name, "U9");
    assertThat(Run.of("load", good, "--to", "host").out()).contains(name);
    assertThat(Run.of("load", good, "--to", "host", "--json").out()).containsIgnoringCase(name);
    assertThat(Run.of("load", bad, "--to", "host").err()).contains(name).hasLineCount(1);
    assertThat(Run.of("\033[2J").err()).contains("\\u001b[2J").doesNotContain("\033");
  }

  @Test
  void theProgressBarShowsOnlyOnATerminalAndFitsIt() throws IOException {
    String[] args = {"load", Run.SAMPLE, "--to", "host"};
    assertThat(Run.of(args).err()).isEmpty();
    String drawn = Run.on(40, terminal -> Main.run(terminal, args)).err();
    assertThat(drawn).contains("0% loading").endsWith("\r\033[K");
    assertThat(drawn.replace("\033[K", "").lines()).allMatch(line -> line.length() < 40);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "1|load absent --to host|absent: no such file",
        "1|load absent --to host:9|host:9 is unavailable",
        "2|load absent --to gpu|'gpu' is not a device",
        "2|load|PATH",
        "2|load m --map --to host|do not apply",
        "2|load m --only (|not a regular expression",
        "2|load m --place cuda|is not REGEX=DEVICE",
        "2|load m --slice 0/2|go together",
        "2|load m --slice 2/2 --along .=0|rank from 0",
        "2|load m --slice 0/2 --along .=x|not a dimension",
        "2|load m --shard-size 1G|needs --save",
        "1|inspect absent|absent: no such file",
        "2|lod|Did you mean",
        "2|--|Missing required subcommand",
        "2|routes --measure lots|'lots' is not a size",
        "2|routes --measure 0|at least one byte"
      })
  void failuresAreMessagesWithAStatus(int status, String line, String message) throws IOException {
    Run run = Run.of(line.split(" ", -1));
    assertThat(run.status()).isEqualTo(status);
    assertThat(run.out()).isEmpty();
    assertThat(run.err()).startsWith("sluice: ").contains(message).doesNotContain("Exception");
  }

  @ParameterizedTest
  @ValueSource(strings = {"devices", "routes", "inspect", "load", "check", "classpath"})
  void everyCommandHasHelp(String command) throws IOException {
    assertThat(Run.of("--help").out()).contains("  " + command + " ");
    Run run = Run.of(command, "--help");
    assertThat(run.status()).isZero();
    assertThat(run.out()).startsWith("Usage: sluice " + command);
  }

  @Test
  void theVersionIsOneLine() throws IOException {
    Run run = Run.of("--version");
    assertThat(run.status()).isZero();
    assertThat(run.out()).startsWith("sluice ").hasLineCount(1);
  }

  @Test
  void lostOutputIsAFailure() throws IOException {
    OutputStream closed = OutputStream.nullOutputStream();
    closed.close();
    assertThat(Main.run(new Terminal(closed, OutputStream.nullOutputStream(), 0), "--help"))
        .isOne();
  }

  @Test
  void everyPoolHasDevicesOrAReason() throws IOException {
    String json = Run.of("devices", "--json").out();
    String table = Run.of("devices").out();
    for (Pool pool : Pool.values()) {
      assertThat(json)
          .contains(
              (pool.isAvailable() ? "{\"id\":\"%s:0\",\"name\":" : "{\"pool\":\"%s\",\"reason\":")
                  .formatted(pool.id()));
      assertThat(table).contains(pool.id() + (pool.isAvailable() ? ":0" : " is unavailable: "));
    }
  }

  @Test
  void routesCoverEveryOrderedPair() throws IOException {
    Run listed = Run.of("routes", "--json");
    Run measured = Run.of("routes", "--measure", "1025K", "--json");
    assertThat(measured.status()).as(measured.err()).isZero();
    assertThat(listed.out()).doesNotContain("gbps");
    for (Device from : Devices.all()) {
      for (Device to : Devices.all()) {
        String row =
            Pattern.quote("{\"from\":\"%s\",\"to\":\"%s\",".formatted(from.id(), to.id()))
                + "\"kind\":\"(direct|staged)\",\"via\":\"[^\"]+\"";
        assertThat(listed.out()).containsPattern(row);
        assertThat(measured.out()).containsPattern(row + ",\"gbps\":[0-9.E+-]+,\"verified\":true");
      }
    }
  }

  @Test
  void aRouteThatCannotBeMeasuredFailsTheCommand() throws IOException {
    Run run = Run.of("routes", "--measure", "100000T", "--json");
    assertThat(run.status()).isOne();
    assertThat(run.out()).contains("\"gbps\":null,\"verified\":false,\"error\":");
    assertThat(run.err()).contains("host:0 to disk:0: ");
  }

  @Test
  void aCopyThatWorksOnlyOnceIsNotVerified() {
    try (Buffer source = HOST.allocate(100);
        Buffer target = HOST.allocate(100);
        Buffer elsewhere = HOST.allocate(100)) {
      Buffer faulty =
          (Buffer)
              Proxy.newProxyInstance(
                  Buffer.class.getClassLoader(),
                  new Class<?>[] {Buffer.class},
                  (_, method, args) ->
                      method.getName().equals("copyToAsync")
                          ? source.copyToAsync(elsewhere)
                          : method.invoke(source, args));
      assertThat(Measurement.of(source, target).verified()).isTrue();
      assertThat(Measurement.of(faulty, target).verified()).isFalse();
    }
  }

  @Test
  void checkCountsPassesAndListsFailures() throws IOException {
    List<Conformance.Case> cases = Conformance.cases(List.of(HOST)).subList(0, 3);
    Run.Body check =
        terminal -> {
          CheckCommand command = new CheckCommand(terminal);
          command.json.requested = true;
          return command.check(List.of(HOST), cases);
        };
    Run good = Run.on(0, check);
    assertThat(good.status()).isZero();
    assertThat(good.out()).startsWith("{\"passed\":3,\"failed\":0,\"failures\":[]");
    HOST.setLimit(0);
    try {
      Run bad = Run.on(0, check);
      assertThat(bad.status()).isOne();
      assertThat(bad.out())
          .containsPattern("\"failed\":[123],\"failures\":\\[\\{\"name\":\"host:0");
    } finally {
      HOST.setLimit(Long.MAX_VALUE);
    }
  }

  @Test
  void theClasspathIsTheLibraryWithoutTheCommand() throws IOException {
    String classpath = Run.of("classpath").out().strip();
    assertThat(classpath.split(File.pathSeparator)).allMatch(entry -> Path.of(entry).isAbsolute());
    assertThat(classpath)
        .contains("memory-api", "memory-core", "backend-host", "backend-vulkan", "jackson-core")
        .doesNotContain("picocli", "testkit")
        .doesNotContain("traces", "commons-csv", "commons-io", "commons-codec");
  }
}
