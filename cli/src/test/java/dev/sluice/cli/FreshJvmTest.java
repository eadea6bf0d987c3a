package dev.sluice.cli;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.testsupport.ChildJvm;
import dev.sluice.testsupport.Outcome;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Path;
import java.util.StringJoiner;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What only a process of its own can show. */
class FreshJvmTest {
  @TempDir Path folder;

  private Run run(String jvmOption, String... args) throws IOException, InterruptedException {
    Outcome outcome =
        new ChildJvm()
            .option(jvmOption)
            .variable("LC_ALL", "C")
            .outcomeOf(Main.class.getName(), args);
    return new Run(outcome.status(), outcome.output(), outcome.errors());
  }

  @Test
  void loadingToTheHostLoadsNoBindingAndPrintsUtf8() throws Exception {
    String model = Run.model(folder.resolve("m"), "été", "U8");
    Run run = run("-verbose:class", "load", model, "--to", "host:0", "--json");
    assertThat(run.status()).as(run.err()).isZero();
    assertThat(run.out()).contains("\"name\":\"été\"", " dev.sluice.Pool ");
    assertThat(run.out().lines())
        .noneMatch(line -> line.matches(".*] (jcuda|org.jocl|org.lwjgl)\\..*"));
  }

  @Test
  void aRequiredPoolThatIsMissingFailsTheCheckWithItsReason() throws Exception {
    Outcome outcome =
        new ChildJvm()
            .withoutModule("backend-cuda")
            .withoutModule("backend-opencl")
            .withoutModule("backend-vulkan")
            .outcomeOf(
                Main.class.getName(),
                "check --require cuda --require host --require vulkan".split(" ", -1));
    assertThat(outcome.status()).isOne();
    assertThat(outcome.output()).isEmpty();
    assertThat(outcome.errors().lines())
        .satisfiesExactly(
            line -> assertThat(line).contains("cuda is required", "sluice-backend-cuda"),
            line -> assertThat(line).contains("vulkan is required", "sluice-backend-vulkan"));
    assertThat(Run.of("check", "--require", "metal").status()).isEqualTo(2);
  }

  @Test
  void aModelLargerThanTheHeapLoadsAndHashes() throws Exception {
    long large = 128L << 20;
    int small = 200_000;
    StringJoiner header = new StringJoiner(",", "{", "}");
    for (int i = 0; i <= small; i++) {
      long bytes = i < small ? 1 : large;
      header.add(
          "\"model.layers.%s.weight\":{\"dtype\":\"U8\",\"shape\":[%s],\"data_offsets\":[%s,%s]}"
              .formatted(i, bytes, i, i + bytes));
    }
    Path model = folder.resolve("m");
    try (RandomAccessFile file = new RandomAccessFile(model.toFile(), "rw")) {
      file.writeLong(Long.reverseBytes(header.length()));
      file.write(header.toString().getBytes(UTF_8));
      file.setLength(file.length() + small + large);
    }
    Run run = run("-Xmx96m", "load", model.toString(), "--to", "host:0", "--sha256", "--json");
    assertThat(run.status()).as(run.err()).isZero();
    String hashOf128MibOfZeros = "254bcc3fc4f27172636df4bf32de9f107f620d559b20d760197e452b97453917";
    assertThat(run.out()).contains("\"bytes\":" + (large + small), hashOf128MibOfZeros);
  }
}
