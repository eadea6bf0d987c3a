package dev.sluice.weights;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Pool;
import dev.sluice.testsupport.ChildJvm;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/** Folders in a process that has few descriptors, and only ASCII for names. */
@EnabledOnOs(OS.LINUX)
class ProcessLimitsTest extends ModelTestBase {
  private static final int FILES = 300;

  @Test
  void manyFilesAndAnyNamesLoad() throws Exception {
    Path arrays = Files.createDirectory(folder.resolve("arrays"));
    for (int i = 1; i <= FILES; i++) {
      byte[] npy = NumpyTest.npy("'>f4'", false, "()", ByteBuffer.allocate(4).putFloat(i).array());
      Files.write(
          arrays.resolve(FileNames.parse(arrays, (i % 50 == 0 ? "é" : "a") + i + ".npy")), npy);
    }
    Path indexed = Files.createDirectory(folder.resolve("indexed"));
    new SafetensorsFile()
        .add("w", new byte[7])
        .write(indexed.resolve(FileNames.parse(indexed, "重み.safetensors")));
    Files.writeString(
        indexed.resolve("model.safetensors.index.json"),
        "{\"weight_map\":{\"w\":\"重み.safetensors\"}}");
    List<String> lines =
        new ChildJvm(folder)
            .launchedBy("sh", "-c", "ulimit -n 128 && exec \"$@\"", "sh")
            .variable("LC_ALL", "C")
            .run(Program.class);
    long sum = FILES * (FILES + 1) / 2;
    assertThat(lines)
        .containsExactly(sum + " false", sum + " false", sum + " true", sum + " false", "7");
  }

  static final class Program {
    private Program() {}

    public static void main(String[] args) throws IOException {
      LoadOptions host = LoadOptions.to(Pool.HOST.device(0));
      try (Model model = Model.open(Path.of("arrays"))) {
        for (LoadOptions options :
            List.of(host, host.spillable(), LoadOptions.mapped(), host.as(DType.F32))) {
          try (Weights weights = model.load(options)) {
            weights.get("é50");
            double sum = weights.tensors().stream().mapToDouble(Program::valueOf).sum();
            boolean warns = weights.warnings().stream().anyMatch(text -> text.contains("ulimit"));
            System.out.println((long) sum + " " + warns);
          }
        }
      }
      try (Weights weights = Weights.load(Path.of("indexed"), host)) {
        System.out.println(weights.bytes());
      }
    }

    private static float valueOf(Tensor tensor) {
      byte[] bytes = new byte[Float.BYTES];
      tensor.buffer().readArray(0, bytes);
      return ByteBuffer.wrap(bytes).order(tensor.byteOrder()).getFloat();
    }
  }
}
