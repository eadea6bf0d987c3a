package dev.sluice.cli;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import dev.sluice.Device;
import dev.sluice.cli.command.Devices;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Conversions, warnings and unreadable members, through the command. */
class CheckpointsTest {
  private static final Path INPUTS = Run.ROOT.resolve("weights/src/test/resources");

  @TempDir Path folder;

  private static String input(String path) {
    return INPUTS.resolve(path).toString();
  }

  private static Map<?, ?> parse(String text) throws IOException {
    try (JsonParser json = new JsonFactory().createParser(text)) {
      json.nextToken();
      return (Map<?, ?>) ExpectedResultsTest.valueOf(json);
    }
  }

  /** Returns the type, shape and hash of each tensor, by its name. */
  private static Map<Object, Object> load(String... words) throws IOException {
    Run run =
        Run.of(
            Stream.concat(Stream.of("load", "--sha256", "--json"), Stream.of(words))
                .toArray(String[]::new));
    assertThat(run.status()).as(run.err()).isZero();
    Map<Object, Object> tensors = new HashMap<>();
    for (Object item : (List<?>) parse(run.out()).get("tensors")) {
      Map<?, ?> tensor = (Map<?, ?>) item;
      tensor.remove("bytes");
      tensors.put(tensor.remove("name"), tensor);
    }
    return tensors;
  }

  @ParameterizedTest
  @ValueSource(strings = {"F32", "F16", "BF16"})
  void everyPatternConvertsAsInPyTorch(String type) throws IOException {
    Object expected =
        parse(Files.readString(INPUTS.resolve("conversions/expected.json"))).get(type);
    String floats = input("conversions/floats.safetensors");
    String saved = folder.resolve("saved.safetensors").toString();
    assertThat(load(floats, "--as", type, "--map")).isEqualTo(expected);
    for (Device device : Devices.all()) {
      assertThat(load(floats, "--as", type, "--to", device.id(), "--spill", "--save", saved))
          .isEqualTo(expected);
      assertThat(load(saved, "--map")).isEqualTo(expected);
    }
  }

  @Test
  void threadsConvertALargeSliceIntoEveryDevice() throws IOException {
    Path file = folder.resolve("a.npy");
    byte[] npy = new byte[128 + 18_000_000];
    new Random(1).nextBytes(npy);
    String header =
        "\u0093NUMPY\1\0v\0{'descr': '>f2', 'fortran_order': False, 'shape': (300, 30000)}";
    byte[] padded = "%-127s\n".formatted(header).getBytes(ISO_8859_1);
    System.arraycopy(padded, 0, npy, 0, padded.length);
    String path = Files.write(file, npy).toString();
    Object expected = load(path, "--as=f32", "--slice=1/2", "--along=a=1", "--to=host");
    for (Device device : Devices.all()) {
      assertThat(load(path, "--as=f32", "--slice=1/2", "--along=a=1", "--to=" + device.id()))
          .isEqualTo(expected);
    }
  }

  @Test
  void aBigEndianGgufFileCanBeSavedOnceConverted() throws IOException {
    String saved = folder.resolve("saved").toString();
    String gguf = input("models/gguf/big-endian.gguf");
    List<String> floats =
        ((List<?>) parse(Run.of("inspect", gguf, "--json").out()).get("tensors"))
            .stream()
                .map(item -> (Map<?, ?>) item)
                .filter(tensor -> String.valueOf(tensor.get("dtype")).matches("B?F[0-9]+"))
                .map(tensor -> "^" + tensor.get("name") + "$")
                .toList();
    assertThat(load(gguf, "--as=F16", "--only", String.join("|", floats), "--save", saved))
        .isNotEmpty()
        .isEqualTo(load(saved));
  }

  @Test
  void anotherTypeIsWrongUsage() throws IOException {
    Run run = Run.of("load", Run.SAMPLE, "--as", "I8");
    assertThat(run.status()).isEqualTo(2);
    assertThat(run.err()).contains("'I8' is not F32, F16 or BF16");
  }

  @ParameterizedTest
  @ValueSource(strings = {"inspect", "load"})
  void warningsGoToStandardErrorAndIntoTheJson(String command) throws IOException {
    Run run = Run.of(command, input("folders/hole"), "--json");
    assertThat(run.status()).isZero();
    List<?> warnings = (List<?>) parse(run.out()).get("warnings");
    assertThat(warnings).singleElement().asString().contains("out-00002");
    assertThat(run.err().lines()).containsExactly("sluice: warning: " + warnings.getFirst());
    assertThat(Run.of(command, Run.SAMPLE, "--json").out()).contains("\"warnings\":[]");
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void aNameInAWarningStaysText() throws IOException {
    Run.model(folder.resolve("model.safetensors"), "t", "U8");
    Files.createFile(folder.resolve("a\33[2J\n  b.gguf"));
    assertThat(Run.of("load", folder.toString()).err())
        .contains("b.gguf")
        .doesNotContain("\33")
        .hasLineCount(1);
  }

  @Test
  void inspectListsAMemberThatCannotBeRead() throws IOException {
    String gguf = input("folders/bitnet-i2s.gguf");
    Run run = Run.of("inspect", gguf, "--json");
    assertThat(run.status()).isZero();
    assertThat(run.out()).containsPattern("\"GGML_TYPE_36\",\"shape\":[^]]*],\"bytes\":null");
    assertThat(run.err()).contains("--only");
    assertThat(Run.of("inspect", input("folders/npz-object.npz")).out())
        .containsPattern("config .* unreadable");
    assertThat(load(gguf, "--only=norm")).hasSize(1);
  }
}
