package dev.sluice.compatibility;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Device;
import dev.sluice.Scope;
import dev.sluice.weights.LoadOptions;
import dev.sluice.weights.Model;
import dev.sluice.weights.Tensor;
import dev.sluice.weights.Weights;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** What each release wrote, when it ran {@link StoredFiles}, still opens whole. */
class StoredFilesTest {
  private static final Path FILES =
      Path.of(System.getProperty("project.root"), "compatibility/release/files");

  static Stream<Path> releases() throws IOException {
    try (Stream<Path> folders = Files.list(FILES)) {
      return folders.toList().stream();
    }
  }

  static Stream<Path> models() throws IOException {
    return releases()
        .flatMap(
            release ->
                Stream.of("model.safetensors", "sharded", "sharded/model.safetensors.index.json")
                    .map(release::resolve));
  }

  @ParameterizedTest
  @MethodSource("models")
  void aSavedModelHasItsMetadataAndEveryByte(Path path) throws IOException {
    try (Scope scope = Scope.open("expected");
        Model model = Model.open(path);
        Weights weights = model.load(LoadOptions.to(Device.of("host")))) {
      assertThat(model.metadata()).isEqualTo(StoredFiles.METADATA);
      assertThat(describe(weights.tensors())).isEqualTo(describe(StoredFiles.tensors(scope)));
    }
  }

  @ParameterizedTest
  @MethodSource("releases")
  void aRecordingReadsAsTheReleaseReadIt(Path release) throws IOException {
    List<String> transcript = Transcript.of(release.resolve("run.rec"));
    assertThat(transcript).isEqualTo(Files.readAllLines(release.resolve("run.txt")));
    assertThat(transcript.stream().map(line -> line.replaceFirst("\\[.*", "")))
        .contains("device", "allocated", "freed", "moved", "spilled")
        .contains("labelled", "reserved", "copied", "refused");
  }

  private static List<String> describe(List<Tensor> tensors) {
    return tensors.stream()
        .map(
            tensor -> {
              byte[] content = new byte[Math.toIntExact(tensor.bytes())];
              tensor.buffer().readArray(0, content);
              return tensor + " " + HexFormat.of().formatHex(content);
            })
        .toList();
  }
}
