package dev.sluice.benchmarks.loading;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Pool;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

class ModelTest {
  @TempDir Path folder;

  @Test
  void aLoadWithAWrongByteGetsNoFigure() throws IOException {
    try (Model model = Model.generate(folder, 3 * MIB);
        var file = new RandomAccessFile(model.file().toFile(), "rw")) {
      assertThat(model.bytes()).isBetween(3 * MIB - 8192, 3 * MIB + 8192);
      assertThat(Model.timeLoad(model.file(), Pool.HOST.device(0))).isPositive();
      file.seek(file.length() - 1);
      int last = file.read();
      file.seek(file.length() - 1);
      file.write(~last);
      assertThatThrownBy(() -> Model.timeLoad(model.file(), Pool.HOST.device(0)))
          .hasMessage("the end of model.norm.weight did not arrive");
    }
    assertThat(folder).isEmptyDirectory();
  }

  @Test
  @EnabledOnOs(value = OS.LINUX, disabledReason = "it calls Linux's C library")
  void aPlainReadThatFallsShortGetsNoFigure() throws IOException {
    try (Model model = Model.generate(folder, 5 * MIB)) {
      long bytes = Files.size(model.file());
      PlainRead read = new PlainRead(2, false, false);
      assertThat(read.time(model.file(), bytes)).isPositive();
      assertThatThrownBy(() -> read.time(model.file(), bytes + 1))
          .hasRootCauseMessage("the file ends at byte " + bytes);
    }
  }
}
