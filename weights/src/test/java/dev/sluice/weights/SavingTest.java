package dev.sluice.weights;

import static dev.sluice.weights.SafetensorsFile.random;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import dev.sluice.Buffer;
import dev.sluice.testsupport.ChildJvm;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.DisabledOnOs;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class SavingTest extends ModelTestBase {
  private static final String INDEX = "model.safetensors.index.json";

  /** Saves a model whose bytes all hold its version. In a process of its own, one after another. */
  static final class Saver {
    private Saver() {}

    public static void main(String[] arguments) throws IOException {
      for (int version = 2; version < 10_000; version++) {
        save(Path.of(arguments[0]), Boolean.parseBoolean(arguments[1]), version);
        System.out.println("saved");
      }
    }

    static void save(Path folder, boolean isSharded, int version) throws IOException {
      try (Buffer small = HOST.allocate(100);
          Buffer large = HOST.allocate(1 << 20)) {
        small.fill((byte) version);
        large.fill((byte) version);
        List<Tensor> tensors =
            List.of(
                Tensor.of("a", DType.U8, small, 100),
                Tensor.of("b", DType.U8, small, 100),
                Tensor.of("c", DType.U8, large, 1 << 20));
        if (isSharded) {
          Safetensors.saveSharded(folder, tensors, Map.of(), 150);
        } else {
          Safetensors.save(folder.resolve("model.safetensors"), tensors, Map.of());
        }
      }
    }
  }

  /** Stops in the middle of a save, until it is killed or its input ends. */
  static final class StalledSaver {
    private StalledSaver() {}

    public static void main(String[] arguments) throws IOException {
      Path file = Path.of(arguments[0], "other.safetensors");
      try (var _ = PendingFile.write(file, file, _ -> {})) {
        PendingFile.sweep(Path.of(arguments[0])); // Which must not cost it its lock.
        System.out.println("writing");
        System.in.readAllBytes();
      }
    }
  }

  private Process start(Class<?> main, String shellPrefix, boolean isSharded) throws IOException {
    return new ChildJvm()
        .launchedBy("sh", "-c", shellPrefix + "exec \"$@\"", "sh")
        .option("-Dproject.root=" + ROOT)
        .mergingErrors()
        .start(main, folder.toString(), Boolean.toString(isSharded));
  }

  private int versionOfWholeModel() throws IOException {
    try (Weights weights = Weights.load(folder, HOST)) {
      byte version = bytesOf(weights.get("a"))[0];
      assertThat(weights.tensors()).hasSize(3);
      for (Tensor tensor : weights.tensors()) {
        byte[] expected = new byte[(int) tensor.bytes()];
        Arrays.fill(expected, version);
        assertThat(Arrays.mismatch(bytesOf(tensor), expected)).isEqualTo(-1);
      }
      return version;
    }
  }

  private List<String> files() throws IOException {
    try (Stream<Path> files = Files.list(folder)) {
      return files.map(file -> file.getFileName().toString()).sorted().toList();
    }
  }

  /** The reference implementation, safetensors for Python, reads these very bytes. */
  @Test
  void theBytesArePinned() throws IOException {
    Path file = ROOT.resolve("weights/target/pinned.safetensors");
    try (Buffer text = HOST.allocate(3);
        Buffer floats = DISK.allocate(8);
        Buffer none = HOST.allocate(0)) {
      text.writeArray(0, "abc".getBytes(UTF_8));
      floats.writeArray(0, new float[] {2, 8});
      Safetensors.save(
          file,
          List.of(
              Tensor.of("a\"", DType.U8, text, 3),
              Tensor.of("w", DType.F32, floats, 1, 2),
              Tensor.of("e", DType.F16, none, 0)),
          Map.of("format", "pt", "by", "me"));
    }
    String header =
        """
        {"__metadata__":{"by":"me","format":"pt"},\
        "w":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]},\
        "e":{"dtype":"F16","shape":[0],"data_offsets":[8,8]},\
        "a\\"":{"dtype":"U8","shape":[3],"data_offsets":[8,11]}}\
        """;
    assertThat(Files.readString(file, ISO_8859_1))
        .isEqualTo((char) 208 + "\0".repeat(7) + "%-208s".formatted(header) + "\0\0\0@\0\0\0Aabc");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "safetensors/sub-byte.safetensors",
        "safetensors/odd-names.safetensors",
        "npy/v3.npy"
      })
  @DisabledOnOs(value = OS.WINDOWS, disabledReason = "a mapped file cannot be replaced")
  void aModelSavedOverItsOwnMappingReadsTheSame(String name) throws IOException {
    Path file = Files.copy(MODELS.resolve(name), folder.resolve("m"));
    Map<String, String> metadata = Map.of("long", "é".repeat(10_000));
    try (Weights before = Weights.load(file, LoadOptions.mapped())) {
      Safetensors.save(file, before.tensors(), metadata);
      try (Model model = Model.open(file);
          Weights after = model.load(LoadOptions.to(HOST))) {
        assertThat(model.metadata()).isEqualTo(metadata);
        for (Tensor tensor : before.tensors()) {
          assertThat(after.get(tensor.name()).dtype()).isEqualTo(tensor.dtype().standard());
          assertThat(bytesOf(after.get(tensor.name()))).isEqualTo(bytesOf(tensor));
        }
      }
    }
  }

  @Test
  @EnabledOnOs(OS.WINDOWS)
  void aSaveOverAMappedFileSaysWhyItFailsAndLeavesNothing() throws IOException {
    Saver.save(folder, false, 1);
    try (var _ = Weights.load(folder, LoadOptions.mapped())) {
      assertThatExceptionOfType(ModelFileException.class)
          .isThrownBy(() -> Saver.save(folder, false, 2))
          .withMessageContainingAll("model.safetensors", "mapped", "close");
    }
    assertThat(files()).containsExactly("model.safetensors");
    assertThat(versionOfWholeModel()).isOne();
    Saver.save(folder, false, 3);
    assertThat(versionOfWholeModel()).isEqualTo(3);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void shardsReplaceAMappedModel(boolean wasSharded) throws IOException {
    Saver.save(folder, wasSharded, 1);
    try (Weights old = Weights.load(folder, LoadOptions.mapped())) {
      Saver.save(folder, true, 2);
      assertThat(versionOfWholeModel()).isEqualTo(2);
      assertThat(bytesOf(old.get("a"))).containsOnly(1);
    }
    Saver.save(folder, true, 3);
    assertThat(files()).hasSize(4);
  }

  @Test
  void aFailedRenameNamesTheFileAndLeavesNothing() throws IOException {
    Path target = folder.resolve("m");
    try (PendingFile file = PendingFile.write(target, target, _ -> {})) {
      Files.createDirectories(target.resolve("in the way"));
      assertThatExceptionOfType(ModelFileException.class)
          .isThrownBy(file::publish)
          .withMessageContaining(target + ": cannot be replaced");
    }
    assertThat(files()).containsExactly("m");
  }

  @Test
  void tensorsCrossThePiecesThatTheyAreStreamedIn() throws IOException {
    int bytes = (6 << 20) + 1;
    try (Weights before = Weights.load(uniform(3, bytes), LoadOptions.mapped())) {
      Safetensors.save(folder.resolve("copy"), before.tensors(), Map.of());
    }
    assertThat(Files.mismatch(folder.resolve("copy"), uniform(3, bytes))).isEqualTo(-1);
    try (Weights after = Weights.load(folder.resolve("copy"), HOST)) {
      assertThat(Arrays.mismatch(bytesOf(after.get("t2")), random(bytes, 2))).isEqualTo(-1);
    }
  }

  @ParameterizedTest
  @CsvSource({
    "npy/big-endian.npy,big-endian",
    "npy/fortran.npy,Fortran",
    "gguf/quants.gguf,has the type"
  })
  void refusesWhatTheFormatCannotSay(String name, String cause) throws IOException {
    try (Weights weights = Weights.load(MODELS.resolve(name), HOST)) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> Safetensors.saveSharded(folder, weights.tensors(), Map.of(), 1))
          .withMessageContaining(cause);
    }
    assertThat(files()).isEmpty();
  }

  @Test
  void shardsReplaceOnlyTheModel() throws IOException {
    Saver.save(folder, false, 1);
    new SafetensorsFile().add("x", new byte[1]).write(folder.resolve("adapter.safetensors"));
    for (String stem : List.of("model-", "model-2-", "model-")) {
      Saver.save(folder, true, stem.length());
      assertThat(versionOfWholeModel()).isEqualTo(stem.length());
      List<String> expected = new ArrayList<>(List.of("adapter.safetensors", INDEX));
      Stream.of(1, 2, 3).forEach(i -> expected.add(stem + "0000" + i + "-of-00003.safetensors"));
      assertThat(files()).containsExactlyInAnyOrderElementsOf(expected);
    }
  }

  @Test
  void aClosedBufferFailsTheSaveAndChangesNothing() throws IOException {
    Saver.save(folder, true, 1);
    List<String> before = files();
    try (Weights weights = Weights.load(folder, HOST)) {
      weights.get("c").buffer().close();
      assertThatIllegalStateException()
          .isThrownBy(() -> Safetensors.saveSharded(folder, weights.tensors(), Map.of(), 1));
    }
    assertThat(files()).isEqualTo(before);
  }

  @ParameterizedTest
  @CsvSource({"false,false", "false,true", "true,true"})
  @EnabledOnOs({OS.LINUX, OS.MAC})
  void aPrivateModelStaysPrivate(boolean wasSharded, boolean isSharded) throws IOException {
    Saver.save(folder, wasSharded, 1);
    for (String name : files()) {
      Files.setPosixFilePermissions(
          folder.resolve(name), PosixFilePermissions.fromString("rw-------"));
    }
    Saver.save(folder, isSharded, 2);
    assertThat(files())
        .map(name -> Files.getPosixFilePermissions(folder.resolve(name)))
        .map(PosixFilePermissions::toString)
        .containsOnly("rw-------");
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void anInterruptCancelsAndChangesNothing(boolean isSharded) throws IOException {
    Saver.save(folder, isSharded, 1);
    List<String> before = files();
    Thread.currentThread().interrupt();
    try {
      assertThatExceptionOfType(InterruptedIOException.class)
          .isThrownBy(() -> Saver.save(folder, isSharded, 2));
    } finally {
      assertThat(Thread.interrupted()).isTrue();
    }
    assertThat(versionOfWholeModel()).isOne();
    assertThat(files()).isEqualTo(before);
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void aSaveInAnotherContainerKeepsItsFile() throws Exception {
    Process process = start(StalledSaver.class, "", false);
    try (BufferedReader output = process.inputReader(UTF_8)) {
      assertThat(output.readLine()).isEqualTo("writing");
      Path unseen = Files.move(folder.resolve(files().getFirst()), hiddenFileOf(Integer.MAX_VALUE));
      Saver.save(folder, false, 1);
      assertThat(unseen).exists();
    } finally {
      process.destroyForcibly().waitFor();
    }
    Saver.save(folder, false, 2);
    assertThat(files()).containsExactly("model.safetensors");
  }

  @Test
  void aRestartedContainerRemovesWhatItLeftUnderTheSameProcessId() throws IOException {
    Files.createFile(hiddenFileOf(ProcessHandle.current().pid()));
    Saver.save(folder, false, 1);
    assertThat(files()).containsExactly("model.safetensors");
  }

  private Path hiddenFileOf(long process) {
    return folder.resolve(".sluice-" + process + "-" + UUID.randomUUID() + ".tmp");
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  @EnabledOnOs(OS.LINUX)
  void runningOutOfRoomLeavesTheOldModel(boolean isSharded) throws Exception {
    Saver.save(folder, isSharded, 1);
    List<String> before = files();
    Process process = start(Saver.class, "ulimit -f 512; ", isSharded);
    String output = new String(process.getInputStream().readAllBytes(), UTF_8);
    assertThat(process.waitFor()).isOne();
    assertThat(output).contains(".safetensors: cannot be written");
    assertThat(versionOfWholeModel()).isOne();
    assertThat(files()).isEqualTo(before);
  }

  @ParameterizedTest
  @CsvSource({"false,2", "true,1", "true,4", "true,9"})
  @EnabledOnOs(OS.LINUX)
  void aKillLeavesAWholeModel(boolean isSharded, int millis) throws Exception {
    Saver.save(folder, false, 1);
    Process process = start(Saver.class, "", isSharded);
    try (BufferedReader output = process.inputReader(UTF_8)) {
      assertThat(output.readLine()).isEqualTo("saved");
      Thread.sleep(millis);
    } finally {
      process.destroyForcibly().waitFor();
    }
    assertThat(versionOfWholeModel()).isNotEqualTo(1);
    Saver.save(folder, isSharded, 1);
    assertThat(files()).hasSize(isSharded ? 4 : 1);
  }
}
