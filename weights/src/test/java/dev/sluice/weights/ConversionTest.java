package dev.sluice.weights;

import static dev.sluice.weights.SafetensorsFile.random;
import static java.nio.ByteOrder.BIG_ENDIAN;
import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Scope;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/** The command's tests hold every pattern against PyTorch's results. */
class ConversionTest extends ModelTestBase {
  private static final LoadOptions WIDENING = LoadOptions.to(HOST).as(DType.F32);
  private static final int MIB = 1 << 20;

  /** A BF16 is the upper half of its F32. */
  private static byte[] widened(byte[] bf16) {
    byte[] f32 = new byte[2 * bf16.length];
    for (int i = 0; i < bf16.length; i += 2) {
      System.arraycopy(bf16, i, f32, 2 * i + 2, 2);
    }
    return f32;
  }

  private static void assertBytes(Tensor tensor, byte[] expected) {
    assertThat(ByteBuffer.wrap(bytesOf(tensor)).mismatch(ByteBuffer.wrap(expected)))
        .as("the first wrong byte of %s", tensor)
        .isEqualTo(-1);
  }

  private Path bf16(int tensors, int bytes) throws IOException {
    SafetensorsFile file = new SafetensorsFile();
    for (int i = 0; i < tensors; i++) {
      file.add("t" + i, "BF16", random(bytes, i), bytes / 2);
    }
    return file.write(folder.resolve("m.safetensors"), 1);
  }

  @ParameterizedTest
  @CsvSource({
    "F64,8,7ff0000000000001",
    "F32,4,7f800001",
    "F32,4,ffffffff",
    "F32,4,7fffffff",
    "F16,2,7c01",
    "BF16,2,ff81",
    "F8_E4M3,1,7f",
    "F8_E4M3,1,ff",
    "F8_E5M2,1,7d"
  })
  void aNanStaysANan(String type, int bytes, String bits) {
    try (Buffer buffer = HOST.allocate(8);
        Buffer element = buffer.slice(0, bytes)) {
      buffer.writeArray(0, new long[] {Long.parseUnsignedLong(bits, 16)});
      Tensor source = Tensor.of("x", new DType(type, 1, bytes), element);
      for (DType target : List.of(DType.F32, DType.F16, DType.BF16)) {
        assertThat(asFloats(source, target)[0]).as("as %s", target).isNaN();
      }
    }
  }

  @Test
  void aDoubleIsRoundedOnce() {
    double hair = 0x1p-40;
    try (Buffer buffer = HOST.allocate(5 * Double.BYTES)) {
      Tensor source = Tensor.of("x", DType.F64, buffer, 5);
      for (DType type : List.of(DType.F32, DType.F16, DType.BF16)) {
        float step =
            type.equals(DType.F32) ? 0x1p-23f : type.equals(DType.F16) ? 0x1p-10f : 0x1p-7f;
        double tie = 1 + step / 2.0;
        buffer.writeArray(0, new double[] {tie, tie + hair, tie + step - hair, -1e300, -1e-300});
        assertThat(asFloats(source, type))
            .containsExactly(1, 1 + step, 1 + step, Float.NEGATIVE_INFINITY, -0f);
      }
    }
  }

  private static float[] asFloats(Tensor source, DType through) {
    try (Weights narrow = Weights.of(List.of(source.copyAs(through, HOST)));
        Buffer wide = narrow.get("x").copyAs(DType.F32, HOST).buffer()) {
      float[] values = new float[(int) wide.size() / Float.BYTES];
      wide.readArray(0, values);
      return values;
    }
  }

  @ParameterizedTest
  @MethodSource("devices")
  void aLargeTensorArrivesWithNoSecondCopy(Device device) throws IOException {
    int bytes = 9 * MIB + 2;
    long[] done = {0};
    Progress bounded =
        (loaded, total) -> {
          assertThat(HOST.stats().liveBytes() + DISK.stats().liveBytes())
              .isLessThanOrEqualTo(total);
          done[0] = loaded;
        };
    LoadOptions options = LoadOptions.to(device).as(DType.F32).progress(bounded);
    try (Weights weights = Weights.load(bf16(1, bytes), options)) {
      assertBytes(weights.get("t0"), widened(random(bytes, 0)));
      assertThat(done[0]).isEqualTo(2L * bytes);
    }
  }

  @Test
  void slicesOfEveryLayoutAreConverted() throws IOException {
    Random random = new Random(18);
    for (int round = 0; round < 24; round++) {
      int rows = 2 * random.nextInt(1, 40);
      int columns = 2 * random.nextInt(1, round % 2 == 0 ? 9 : 4000);
      int along = random.nextInt(2);
      int rank = random.nextInt(2);
      ByteOrder order = random.nextBoolean() ? BIG_ENDIAN : LITTLE_ENDIAN;
      ByteBuffer data = ByteBuffer.allocate(4 * rows * columns).order(order);
      ByteBuffer expected = ByteBuffer.allocate(rows * columns).order(LITTLE_ENDIAN);
      for (int i = 0; i < rows * columns; i++) {
        float value = random.nextFloat();
        data.putFloat(value);
        if ((along == 0 ? i / columns / (rows / 2) : i % columns / (columns / 2)) == rank) {
          expected.putShort(Float.floatToFloat16(value));
        }
      }
      String descr = order == BIG_ENDIAN ? "'>f4'" : "'<f4'";
      byte[] npy = NumpyTest.npy(descr, false, "(%s, %s)".formatted(rows, columns), data.array());
      Path file = NumpyTest.zip(folder.resolve("z"), "a.npy", npy, round % 3 > 0);
      LoadOptions options = LoadOptions.to(HOST).as(DType.F16).slice(rank, 2, _ -> along);
      try (Weights weights = Weights.load(file, options)) {
        assertThat(weights.get("a").byteOrder()).isEqualTo(LITTLE_ENDIAN);
        assertBytes(weights.get("a"), expected.array());
      }
    }
  }

  @Test
  void aSliceOfSeveralTasksResumesInTheMiddleOfARow() throws IOException {
    int rowBytes = 3 * MIB;
    byte[] data = random(3 * 2 * rowBytes, 1);
    Path file =
        new SafetensorsFile().add("t", "BF16", data, 3, rowBytes).write(folder.resolve("m"));
    ByteBuffer half = ByteBuffer.allocate(3 * rowBytes);
    for (int row = 0; row < 3; row++) {
      half.put(data, (2 * row + 1) * rowBytes, rowBytes);
    }
    try (Weights weights = Weights.load(file, WIDENING.slice(1, 2, _ -> 1))) {
      assertBytes(weights.get("t"), widened(half.array()));
    }
  }

  @Test
  void aBigEndianFortranArrayOfTheSameTypeIsSwapped() throws IOException {
    byte[] data = ByteBuffer.allocate(8).putFloat(1).putFloat(2).array();
    Path file = Files.write(folder.resolve("a.npy"), NumpyTest.npy("'>f4'", true, "(1, 2)", data));
    try (Weights weights = Weights.load(file, LoadOptions.mapped().as(DType.F32))) {
      assertThat(weights.get("a").isFortranOrder()).isTrue();
      assertBytes(
          weights.get("a"),
          ByteBuffer.allocate(8).order(LITTLE_ENDIAN).putFloat(1).putFloat(2).array());
    }
  }

  @Test
  void convertedTensorsTakeTurnsInTheRoomForOne() throws IOException {
    Path file = bf16(8, 2 * MIB);
    HOST.trim();
    HOST.setLimit(6 * MIB);
    try (Scope scope = Scope.open("model")) {
      Weights weights = Weights.load(file, WIDENING.spillable().in(scope));
      assertThat(weights.tensors()).anyMatch(tensor -> tensor.buffer().isSpilled());
      for (int i = 0; i < 8; i++) {
        assertBytes(weights.get("t" + i), widened(random(2 * MIB, i)));
      }
    }
  }

  @Test
  void quantisedTensorsStayWithAWarning() throws IOException {
    Path file = MODELS.resolve("gguf/every-type.gguf");
    try (Weights stored = Weights.load(file, HOST);
        Model model = Model.open(file);
        Weights converted = model.load(WIDENING)) {
      assertThat(converted.warnings()).singleElement().asString().contains("quantised", "Q4_0");
      for (Tensor tensor : stored.tensors()) {
        if (tensor.dtype().name().matches("B?F[0-9]+")) {
          assertThat(converted.get(tensor.name()).dtype()).isEqualTo(DType.F32);
        } else {
          assertThat(converted.get(tensor.name()).dtype()).isEqualTo(tensor.dtype());
          assertBytes(converted.get(tensor.name()), bytesOf(tensor));
        }
      }
    }
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void aLoadThatFailsOrIsInterruptedLeavesNothing() throws IOException {
    Path file = bf16(4, MIB);
    try (Model model = Model.open(file);
        RandomAccessFile open = new RandomAccessFile(file.toFile(), "rw")) {
      Progress interrupting =
          (loaded, _) -> {
            if (loaded > 0) {
              Thread.currentThread().interrupt();
            }
          };
      assertThatExceptionOfType(InterruptedIOException.class)
          .isThrownBy(() -> model.load(WIDENING.progress(interrupting)));
      assertThat(Thread.interrupted()).isTrue();
      open.setLength(open.length() - 3 * MIB / 2);
      assertThatExceptionOfType(ModelFileException.class)
          .isThrownBy(() -> model.load(WIDENING))
          .withMessageContainingAll("'t2'", "shrunk");
    }
  }

  @Test
  void onlyFloatsConvert() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> WIDENING.as(DType.I8))
        .withMessageContainingAll("I8", "F32, F16 or BF16");
    try (Buffer buffer = HOST.allocate(4)) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> Tensor.of("ids", DType.I32, buffer).copyAs(DType.F32, HOST))
          .withMessageContainingAll("'ids'", "I32");
    }
  }
}
