package dev.sluice.weights;

import static dev.sluice.MapOption.PRIVATE;
import static dev.sluice.MapOption.STABLE;
import static dev.sluice.MapOption.WRITABLE;
import static dev.sluice.weights.SafetensorsFile.random;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import dev.sluice.Buffer;
import dev.sluice.Lease;
import dev.sluice.MapOption;
import dev.sluice.Scope;
import dev.sluice.Staging;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class MappingTest extends ModelTestBase {
  private static final int SIZE = 100_000;

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void everyAccessSeesPrivateWritesAndTheFileSeesNone(boolean isStable) throws IOException {
    Path file = uniform(2, SIZE);
    byte[] before = Files.readAllBytes(file);
    MapOption[] options = isStable ? new MapOption[] {PRIVATE, STABLE} : new MapOption[] {PRIVATE};
    try (Model model = Model.open(file);
        Weights mine = model.load(LoadOptions.mapped(options));
        Weights theirs = model.load(LoadOptions.mapped(options));
        Buffer host = HOST.allocate(SIZE)) {
      Buffer buffer = mine.get("t1").buffer();
      byte[] expected = random(SIZE, 7);
      host.writeArray(0, expected);
      host.copyToAsync(buffer);
      try (Lease lease = buffer.lease()) {
        assertThat(lease.segment().toArray(JAVA_BYTE)).isEqualTo(expected);
        lease.segment().set(JAVA_BYTE, 5, ++expected[5]);
      }
      try (Buffer tail = buffer.slice(SIZE - 9, 9)) {
        tail.fill((byte) 3);
        Arrays.fill(expected, SIZE - 9, SIZE, (byte) 3);
      }
      buffer.force();
      buffer.dropPages();
      assertThat(bytesOf(mine.get("t1"))).isEqualTo(expected);
      for (Staging staging : Staging.values()) {
        mine.get("t0").buffer().fill((byte) 0);
        buffer.copyTo(mine.get("t0").buffer(), staging);
        assertThat(bytesOf(mine.get("t0"))).isEqualTo(expected);
      }
      assertThat(bytesOf(theirs.get("t1"))).isEqualTo(random(SIZE, 1));
    }
    assertThat(file).hasBinaryContent(before);
  }

  @Test
  void aSpilledCopyOfAPrivateMappingIsNotReadFromItAgain() throws IOException {
    try (Weights weights = Weights.load(uniform(1, SIZE), LoadOptions.mapped(PRIVATE));
        Scope scope = Scope.open("copy")) {
      Buffer source = weights.get("t0").buffer();
      Buffer copy = scope.allocate(HOST, SIZE).allowSpilling();
      source.writeArray(0, random(SIZE, 7));
      source.copyTo(copy);
      source.fill((byte) 0);
      assertThat(scope.evict()).isEqualTo(SIZE);
      assertThat(bytesOf(Tensor.of("copy", DType.U8, copy, SIZE))).isEqualTo(random(SIZE, 7));
    }
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void aShrunkenFileUnderPrivateWeightsIsAnException() throws IOException {
    Path file = uniform(2, SIZE);
    try (Weights weights = Weights.load(file, LoadOptions.mapped(PRIVATE));
        Buffer host = HOST.allocate(SIZE);
        RandomAccessFile open = new RandomAccessFile(file.toFile(), "rw")) {
      Buffer gone = weights.get("t1").buffer();
      gone.fill((byte) 1);
      open.setLength(SIZE + SIZE / 2);
      List<Runnable> accesses =
          List.of(
              () -> gone.copyTo(host),
              () -> gone.copyTo(host, Staging.FORCE),
              () -> host.copyTo(gone),
              () -> weights.get("t0").buffer().copyTo(gone),
              () -> gone.fill((byte) 2),
              gone::preloadPages,
              () -> gone.copyToAsync(host).await());
      for (Runnable access : accesses) {
        assertThatExceptionOfType(UncheckedIOException.class)
            .isThrownBy(access::run)
            .withMessageContaining(file.toString());
      }
    }
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void aFileThatLosesItsNameBeforeItIsMappedStillLoads() throws IOException {
    Path file = uniform(1, 100);
    try (Model replaced = Model.open(file);
        Model deleted = Model.open(file)) {
      assertThat(DISK.stats().mappedBytes()).isZero();
      Path other = new SafetensorsFile().add("t0", random(100, 5)).write(folder.resolve("other"));
      Files.move(other, file, StandardCopyOption.REPLACE_EXISTING);
      try (Weights weights = replaced.load(LoadOptions.to(HOST))) {
        assertThat(bytesOf(weights.get("t0"))).isEqualTo(random(100, 0));
      }
      Files.delete(file);
      try (Weights weights = deleted.load(LoadOptions.mapped())) {
        assertThat(bytesOf(weights.get("t0"))).isEqualTo(random(100, 0));
      }
    }
  }

  @Test
  @EnabledOnOs({OS.LINUX, OS.MAC})
  void aReplacedFileIsNotMappedUnderTheOldHeader() throws IOException {
    Path file = uniform(1, 100);
    try (Model model = Model.open(file)) {
      Path other = new SafetensorsFile().add("t0", random(100, 5)).write(folder.resolve("other"));
      Files.move(other, file, StandardCopyOption.REPLACE_EXISTING);
      assertThatExceptionOfType(ModelFileException.class)
          .isThrownBy(() -> model.load(LoadOptions.mapped(PRIVATE)))
          .withMessageContainingAll(file.toString(), "replaced");
    }
  }

  @Test
  void aClosedModelMapsNothing() throws IOException {
    Model model = Model.open(uniform(1, 100));
    model.close();
    assertThatIllegalStateException().isThrownBy(() -> model.load(LoadOptions.mapped(PRIVATE)));
  }

  @Test
  void anyRangeOfAFileMapsAndNoOther() throws IOException {
    Path file = Files.write(folder.resolve("plain"), random(SIZE, 1));
    try (Buffer range = Buffer.map(file, 4099, 50_001, PRIVATE)) {
      range.preloadPages();
      assertThat(DISK.stats().mappedBytes()).isEqualTo(50_001);
      assertThat(bytesOf(Tensor.of("range", DType.U8, range, 50_001)))
          .isEqualTo(Arrays.copyOfRange(random(SIZE, 1), 4099, 54_100));
    }
    for (long[] range : new long[][] {{-1, 1}, {0, -1}, {1, SIZE}, {Long.MAX_VALUE, 1}}) {
      assertThatExceptionOfType(IndexOutOfBoundsException.class)
          .isThrownBy(() -> Buffer.map(file, range[0], range[1]))
          .withMessageContaining(file.toString());
    }
    assertThatIllegalArgumentException().isThrownBy(() -> Buffer.map(file, PRIVATE, WRITABLE));
    assertThatIllegalArgumentException().isThrownBy(() -> LoadOptions.mapped(WRITABLE));
  }

  @Test
  void adviceLeavesOtherBuffersAlone() throws IOException {
    for (var device : devices()) {
      try (Weights weights = Weights.load(uniform(1, SIZE), device)) {
        weights.get("t0").buffer().dropPages();
        weights.get("t0").buffer().preloadPages();
        assertThat(bytesOf(weights.get("t0"))).isEqualTo(random(SIZE, 0));
      }
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 7})
  void aMisalignedTensorIsMappedWhereItLies(int misalignment) throws IOException {
    Path file =
        new SafetensorsFile()
            .add("t", "F64", random(800, 1), 100)
            .write(folder.resolve("m"), misalignment);
    for (LoadOptions options : List.of(LoadOptions.mapped(), LoadOptions.mapped(PRIVATE))) {
      try (Weights weights = Weights.load(file, options);
          LeasedWeights leased = weights.lease()) {
        assertThat(leased.segment("t").address() % 4096).isEqualTo(Files.size(file) - 800);
        assertThat(leased.segment("t").address() % 8).isEqualTo(misalignment);
        assertThat(leased.segment("t").toArray(JAVA_BYTE)).isEqualTo(random(800, 1));
        assertThat(HOST.stats().liveBytes() + DISK.stats().liveBytes()).isZero();
      }
    }
  }

  @Test
  void someTensorsArePlacedAndTheRestMappedUnderOneLease() throws IOException {
    LoadOptions options = LoadOptions.to(HOST).mapping(t -> t.name().matches("t[13]"));
    LeasedWeights leased;
    try (Weights weights = Weights.load(uniform(5, 100), options)) {
      assertThat(weights.tensors())
          .map(t -> t.buffer().device())
          .containsExactly(HOST, DISK, HOST, DISK, HOST);
      assertThat(HOST.stats().liveBytes() + DISK.stats().liveBytes()).isEqualTo(300);
      leased = weights.lease();
    }
    MemorySegment first = leased.segment("t0");
    for (int i = 0; i < 5; i++) {
      MemorySegment segment = leased.segment("t" + i);
      assertThat(CompletableFuture.supplyAsync(() -> segment.toArray(JAVA_BYTE)).join())
          .isEqualTo(random(100, i));
    }
    assertThatExceptionOfType(NoSuchElementException.class).isThrownBy(() -> leased.segment("t5"));
    leased.close();
    assertThatIllegalStateException().isThrownBy(() -> first.get(JAVA_BYTE, 0));
    assertThatIllegalStateException().isThrownBy(() -> leased.segment("t1"));
  }

  /** A kernel that sees one class of segment and one of scope is compiled with no type tests. */
  @Test
  void mappedAndPlacedTensorsLookAlikeToTheCompiler() throws IOException {
    LoadOptions options = LoadOptions.to(HOST).mapping(t -> t.name().equals("t1"));
    try (Weights weights = Weights.load(uniform(2, 100), options);
        LeasedWeights leased = weights.lease();
        Arena arena = Arena.ofShared()) {
      for (String name : List.of("t0", "t1")) {
        assertThat(leased.segment(name)).hasSameClassAs(arena.allocate(1));
        assertThat(leased.segment(name).scope()).hasSameClassAs(arena.scope());
      }
    }
  }

  @Test
  void aLeaseThatFailsHoldsNothing() throws IOException {
    try (Weights weights = Weights.load(uniform(3, 100), HOST)) {
      weights.get("t1").buffer().close();
      assertThatIllegalStateException().isThrownBy(weights::lease);
    }
  }
}
