package dev.sluice.weights;

import static dev.sluice.weights.SafetensorsFile.random;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class LoadOptionsTest extends ModelTestBase {
  private static final int MIB = 1 << 20;

  @Test
  void listingAndMappingAllocateNothing() throws IOException {
    Weights weights;
    try (Model model = Model.open(uniform(3, 100))) {
      assertThat(model.tensors()).map(TensorInfo::name).containsExactly("t0", "t1", "t2");
      assertThat(model.bytes()).isEqualTo(300);
      weights = model.load(LoadOptions.mapped());
    }
    try (weights) {
      assertThat(HOST.stats().liveBytes() + DISK.stats().liveBytes()).isZero();
      assertThat(weights.get("t1").buffer().isReadOnly()).isTrue();
      assertThat(bytesOf(weights.get("t1"))).isEqualTo(random(100, 1));
    }
  }

  @Test
  void rulesPickAndPlace() throws IOException {
    LoadOptions options =
        LoadOptions.placing(t -> t.name().equals("t2") ? DISK : HOST)
            .only(t -> !t.name().equals("t1"))
            .only(t -> !t.name().equals("t3"));
    try (Weights weights = Weights.load(uniform(4, 100), options)) {
      assertThat(weights.tensors()).map(t -> t.buffer().device()).containsExactly(HOST, DISK);
      assertThat(bytesOf(weights.get("t2"))).isEqualTo(random(100, 2));
    }
  }

  @ParameterizedTest
  @CsvSource({"4,6,10", "2,6,4100", "1100,2,1000"})
  void slicesHoldTheirRanksElements(int outer, int middle, int inner) throws IOException {
    int[] shape = {outer, middle, inner};
    byte[] data = random(outer * middle * inner * 2, 3);
    String plain = "(%s, %s, %s)".formatted(outer, middle, inner);
    String reversed = "(%s, %s, %s)".formatted(inner, middle, outer);
    Path file =
        new SafetensorsFile()
            .add("a", "F16", data, outer, middle, inner)
            .write(folder.resolve("m"));
    Path fortran =
        Files.write(folder.resolve("a.npy"), NumpyTest.npy("'<f2'", true, reversed, data));
    Path deflated =
        NumpyTest.zip(
            folder.resolve("z"), "a.npy", NumpyTest.npy("'<f2'", false, plain, data), false);
    for (int dimension = 0; dimension < 3; dimension++) {
      for (int rank = 0; rank < 2; rank++) {
        ByteArrayOutputStream expected = new ByteArrayOutputStream();
        for (int i = 0; i < data.length / 2; i++) {
          int[] index = {i / inner / middle, i / inner % middle, i % inner};
          if (index[dimension] / (shape[dimension] / 2) == rank) {
            expected.write(data, 2 * i, 2);
          }
        }
        for (Path path : List.of(file, fortran, deflated)) {
          int along = path.equals(fortran) ? 2 - dimension : dimension;
          LoadOptions options = rank == 0 ? LoadOptions.mapped() : LoadOptions.to(HOST);
          try (Weights weights = Weights.load(path, options.slice(rank, 2, _ -> along))) {
            assertThat(weights.get("a").shape()[along]).isEqualTo(shape[dimension] / 2);
            assertThat(Arrays.mismatch(bytesOf(weights.get("a")), expected.toByteArray()))
                .as("%s, rank %s along %s", path, rank, along)
                .isEqualTo(-1);
          }
        }
      }
    }
  }

  @Test
  void aSliceReadsLittleMoreThanItself() throws IOException {
    Path counts = Path.of("/proc/self/io");
    assumeTrue(Files.isReadable(counts), "this system does not count a process's reads");
    Path file =
        new SafetensorsFile()
            .add("a", "U8", new byte[32 * MIB], 1024, 32 << 10)
            .write(folder.resolve("m"));
    LoadOptions options = LoadOptions.to(HOST).slice(3, 8, _ -> 1);
    Weights.load(file, options).close(); // Loading classes is reading too.
    long before = Long.parseLong(Files.readAllLines(counts).getFirst().replaceAll("\\D", ""));
    Weights.load(file, options).close();
    long after = Long.parseLong(Files.readAllLines(counts).getFirst().replaceAll("\\D", ""));
    assertThat(after - before).isLessThan(5L * MIB);
  }

  @ParameterizedTest
  @CsvSource({"2,2,no such dimension", "3,0,does not divide", "2,1,cut a block"})
  void refusesSlicesThatDoNotExist(int ranks, int dimension, String cause) throws IOException {
    Path file = new SafetensorsFile().add("a", "F4", new byte[12], 4, 6).write(folder.resolve("m"));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Weights.load(file, LoadOptions.to(HOST).slice(0, ranks, _ -> dimension)))
        .withMessageContainingAll("tensor 'a'", cause);
  }

  @ParameterizedTest
  @ValueSource(ints = {100, 200_000})
  void anInterruptCancels(int tensorBytes) throws IOException {
    Path file = uniform(80, tensorBytes);
    Progress cancel =
        (loaded, _) -> {
          if (loaded > 0) {
            Thread.currentThread().interrupt();
          }
        };
    try {
      assertThatExceptionOfType(InterruptedIOException.class)
          .isThrownBy(() -> Weights.load(file, LoadOptions.to(HOST).progress(cancel)));
    } finally {
      assertThat(Thread.interrupted()).isTrue();
    }
  }

  @Test
  void aSpillableModelOutgrowsItsDeviceAndWritesNothing() throws IOException {
    Path file = uniform(24, MIB);
    HOST.trim();
    DISK.trim();
    HOST.setLimit(8 * MIB);
    DISK.setLimit(0);
    try (Weights weights = Weights.load(file, LoadOptions.to(HOST).spillable())) {
      assertThat(HOST.stats().spilledBytes()).isGreaterThanOrEqualTo(16L * MIB);
      for (int i = 0; i < 24; i++) {
        assertThat(Arrays.mismatch(bytesOf(weights.get("t" + i)), random(MIB, i))).isEqualTo(-1);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {10_000, 200_000})
  void aFileThatShrinksNamesTheTensorThatWasCut(int tensorBytes) throws IOException {
    Path file = uniform(10, tensorBytes);
    try (Model model = Model.open(file);
        RandomAccessFile open = new RandomAccessFile(file.toFile(), "rw")) {
      open.setLength(open.length() - tensorBytes * 5L / 2);
      for (LoadOptions options : List.of(LoadOptions.to(HOST), LoadOptions.to(DISK).spillable())) {
        assertThatExceptionOfType(ModelFileException.class)
            .isThrownBy(() -> model.load(options))
            .withMessageContainingAll(file.toString(), "tensor 't7'");
      }
    }
  }
}
