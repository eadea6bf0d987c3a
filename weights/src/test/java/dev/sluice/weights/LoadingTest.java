package dev.sluice.weights;

import static dev.sluice.weights.SafetensorsFile.random;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

class LoadingTest extends ModelTestBase {
  private static final int MIB = 1 << 20;

  @ParameterizedTest
  @MethodSource("devices")
  void floatsAtAnOddOffsetArriveAlignedAndCounted(Device device) throws IOException {
    ByteBuffer floats =
        ByteBuffer.allocate(8).order(ByteOrder.LITTLE_ENDIAN).putFloat(1.5f).putFloat(-2);
    Path file =
        new SafetensorsFile()
            .add("pad", new byte[2])
            .add("x", "F32", floats.array(), 2)
            .write(folder.resolve("m"), 1);
    try (Weights weights = Weights.load(file, device);
        Lease lease = weights.get("x").buffer().lease()) {
      float[] values = new float[2];
      weights.get("x").buffer().readArray(0, values);
      assertThat(values).containsExactly(1.5f, -2);
      assertThat(weights.get("x").dtype()).isEqualTo(DType.F32);
      assertThat(lease.segment().address() % 64).isZero();
      assertThat(device.stats().liveBytes()).isEqualTo(10);
      assertThat(DISK.stats().mappedBytes()).isZero();
    }
  }

  @Test
  void anEmptyTensorKeepsItsShapeAndItsNeighbours() throws IOException {
    Path file =
        new SafetensorsFile()
            .add("before", random(5, 1))
            .add("empty", "F32", new byte[0], 3, 0, 2)
            .add("after", random(7, 2))
            .write(folder.resolve("m"));
    try (Weights weights = Weights.load(file, HOST)) {
      assertThat(weights.get("empty").shape()).containsExactly(3, 0, 2);
      assertThat(weights.get("empty").buffer().size()).isZero();
      assertThat(bytesOf(weights.get("before"))).isEqualTo(random(5, 1));
      assertThat(bytesOf(weights.get("after"))).isEqualTo(random(7, 2));
    }
  }

  @ParameterizedTest
  @MethodSource("devices")
  void mixedSizesArriveWithProgress(Device device) throws IOException {
    Random sizes = new Random(7);
    List<byte[]> contents = new ArrayList<>();
    SafetensorsFile file = new SafetensorsFile();
    for (int i = 0; i < 400; i++) {
      // First enough small ones for several runs, then a mix, then more large ones than the window.
      int size =
          i < 150
              ? sizes.nextInt(100_000)
              : i < 300 ? sizes.nextInt(1 << sizes.nextInt(20)) : 140_000;
      contents.add(random(size, i));
      file.add("t" + i, contents.get(i));
    }
    long total = contents.stream().mapToLong(bytes -> bytes.length).sum();
    List<Long> updates = new ArrayList<>();
    Progress progress =
        (loaded, of) -> {
          assertThat(of).isEqualTo(total);
          updates.add(loaded);
        };
    LoadOptions options = LoadOptions.to(device).progress(progress);
    try (Weights weights = Weights.load(file.write(folder.resolve("m")), options)) {
      for (int i = 0; i < contents.size(); i++) {
        assertThat(ByteBuffer.wrap(bytesOf(weights.get("t" + i))))
            .isEqualTo(ByteBuffer.wrap(contents.get(i)));
      }
      assertThat(weights.bytes()).isEqualTo(total);
    }
    assertThat(updates).isSorted().startsWith(0L).endsWith(total).hasSizeGreaterThan(2);
  }

  @Test
  void aHugeTensorArrivesInSteps() throws IOException {
    long size = 321L * MIB + 3;
    String header = "{" + SafetensorsFile.entry("t", "U8", "[" + size + "]", 0, size) + "}";
    Path file = SafetensorsFile.raw(folder.resolve("m"), header.getBytes(UTF_8), new byte[0]);
    long start = Files.size(file);
    try (RandomAccessFile sparse = new RandomAccessFile(file.toFile(), "rw")) {
      for (long mark = MIB - 5; mark < size; mark += MIB) {
        sparse.seek(start + mark);
        sparse.write(random(8, mark));
      }
    }
    try (Weights weights = Weights.load(file, HOST)) {
      byte[] found = new byte[8];
      for (long mark = MIB - 5; mark < size; mark += MIB) {
        weights.get("t").buffer().readArray(mark, found);
        assertThat(found).isEqualTo(random(8, mark));
      }
    }
    HOST.trim();
  }

  @Test
  void namesAreSortedAndFoundByCodePoint() throws IOException {
    List<String> names = List.of("", "B", "a", "a.b", "ﬁ", "😀", "😁");
    SafetensorsFile file = new SafetensorsFile();
    names.reversed().forEach(name -> file.add(name, new byte[1]));
    try (Weights weights = Weights.load(file.write(folder.resolve("m")), HOST)) {
      assertThat(weights.tensors()).map(Tensor::name).isEqualTo(names);
      assertThat(names).map(name -> weights.get(name).name()).isEqualTo(names);
      assertThat(weights.find("b")).isEmpty();
      assertThatExceptionOfType(NoSuchElementException.class)
          .isThrownBy(() -> weights.get("b"))
          .withMessageContaining("'b'");
    }
  }

  @Test
  void aRetainedTensorOutlivesItsModel() throws IOException {
    Weights weights = Weights.load(uniform(3, 100), HOST);
    try (Buffer kept = weights.get("t1").buffer().retain()) {
      weights.close();
      byte[] bytes = new byte[100];
      kept.readArray(0, bytes);
      assertThat(bytes).isEqualTo(random(100, 1));
      assertThat(HOST.stats().liveBytes()).isEqualTo(100);
      assertThatIllegalStateException().isThrownBy(() -> bytesOf(weights.get("t0")));
    }
  }

  @ParameterizedTest
  @MethodSource("devices")
  void runningOutOfMemoryReleasesEverything(Device device) throws IOException {
    Path file = uniform(12, MIB);
    device.setLimit(8 * MIB);
    assertThatExceptionOfType(OutOfPoolMemoryException.class)
        .isThrownBy(() -> Weights.load(file, device))
        .withMessageContainingAll(file.toString(), "tensor 't", "12 MiB");
  }

  @Test
  void smallTensorsLoadWithNoRoomOnTheHost() throws IOException {
    Path file = uniform(3, 100);
    HOST.setLimit(0);
    try (Weights weights = Weights.load(file, DISK)) {
      assertThat(bytesOf(weights.get("t2"))).isEqualTo(random(100, 2));
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {100, 200_000})
  void aThrowingCallbackReleasesEverything(int tensorBytes) throws IOException {
    Path file = uniform(80, tensorBytes);
    RuntimeException stop = new IllegalStateException("enough");
    Progress progress =
        (loaded, _) -> {
          if (loaded > 0) {
            throw stop;
          }
        };
    assertThatThrownBy(() -> Weights.load(file, LoadOptions.to(HOST).progress(progress)))
        .isSameAs(stop);
  }
}
