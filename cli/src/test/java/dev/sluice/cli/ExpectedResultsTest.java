package dev.sluice.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import dev.sluice.Pool;
import dev.sluice.cli.command.Devices;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

/** Holds the command to lists of files, each with its tensors and hashes or a cause of refusal. */
class ExpectedResultsTest {
  private static final List<String> WAYS =
      Stream.concat(Stream.of("--map"), Devices.all().stream().map(device -> "--to=" + device.id()))
          .toList();

  @TestFactory
  List<DynamicTest> ownFiles() throws IOException {
    return testsOf(Run.ROOT.resolve("weights/src/test/resources/models"));
  }

  @TestFactory
  List<DynamicTest> outsideFiles() throws IOException {
    Path data = Run.ROOT.resolve("../shared/data/weights");
    assumeTrue(Files.isDirectory(data), "the outside model files are not at " + data);
    List<DynamicTest> tests = testsOf(data.resolve("made"));
    tests.addAll(testsOf(data.resolve("public")));
    return tests;
  }

  private static List<DynamicTest> testsOf(Path data) throws IOException {
    List<DynamicTest> tests = new ArrayList<>();
    try (JsonParser json =
        new JsonFactory().createParser(data.resolve("expected.jsonl").toFile())) {
      while (json.nextToken() != null) {
        Map<?, ?> line = (Map<?, ?>) valueOf(json);
        String path = (String) line.get("path");
        tests.add(dynamicTest(path, () -> check(data, path, line)));
      }
    }
    assertThat(tests).isNotEmpty();
    return tests;
  }

  private static void check(Path data, String path, Map<?, ?> line) throws IOException {
    String model = data.resolve(path).toString();
    for (String way : WAYS) {
      Run run = Run.of("load", model, way, "--sha256", "--json");
      if (line.get("refused") instanceof String cause) {
        assertThat(run.status()).isOne();
        assertThat(run.out()).isEmpty();
        assertThat(run.err()).contains(model, cause).hasLineCount(1);
        continue;
      }
      assertThat(run.status()).as(run.err()).isZero();
      try (JsonParser json = new JsonFactory().createParser(run.out())) {
        json.nextToken();
        List<?> tensors = (List<?>) ((Map<?, ?>) valueOf(json)).get("tensors");
        for (Object item : tensors) {
          Map<?, ?> tensor = (Map<?, ?>) item;
          boolean isBig =
              path.endsWith("big-endian.gguf") || ((String) tensor.get("dtype")).startsWith(">");
          assertThat((Object) tensor.remove("byte_order")).isEqualTo(isBig ? "big" : null);
        }
        assertThat((Object) tensors).as(way).isEqualTo(line.get("tensors"));
      }
    }
    Run inspected = Run.of("inspect", model, "--json");
    assertThat(inspected.status())
        .as(inspected.err())
        .isEqualTo(line.containsKey("refused") ? 1 : 0);
    assertThat(Pool.DISK.device(0).stats().mappedBytes()).isZero();
  }

  static Object valueOf(JsonParser json) throws IOException {
    if (json.hasToken(JsonToken.START_OBJECT)) {
      Map<String, Object> fields = new HashMap<>();
      for (String name = json.nextFieldName(); name != null; name = json.nextFieldName()) {
        json.nextToken();
        fields.put(name, valueOf(json));
      }
      return fields;
    }
    if (json.hasToken(JsonToken.START_ARRAY)) {
      List<Object> items = new ArrayList<>();
      while (json.nextToken() != JsonToken.END_ARRAY) {
        items.add(valueOf(json));
      }
      return items;
    }
    return json.hasToken(JsonToken.VALUE_NUMBER_INT) ? json.getLongValue() : json.getText();
  }
}
