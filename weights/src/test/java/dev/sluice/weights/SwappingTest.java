package dev.sluice.weights;

import static dev.sluice.weights.SafetensorsFile.random;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Holder;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Scope;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Path;
import java.util.List;
import java.util.NoSuchElementException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Adapters into slots, and models into scopes. */
class SwappingTest extends ModelTestBase {
  private static final int SIZE = 300_000;

  @ParameterizedTest
  @MethodSource("devices")
  void tensorsTakeTurnsInALeasedSlot(Device device) throws IOException {
    byte[] npy = NumpyTest.npy("'|u1'", false, "(" + SIZE + ",)", random(SIZE, 1));
    Path deflated = NumpyTest.zip(folder.resolve("z"), "t1.npy", npy, false);
    try (Buffer slot = device.allocate(SIZE);
        Lease lease = slot.lease()) {
      for (Path path : List.of(uniform(3, SIZE), deflated)) {
        slot.fill((byte) 0);
        try (Model model = Model.open(path)) {
          model.loadInto("t1", slot);
        }
        assertThat(lease.segment().toArray(JAVA_BYTE)).isEqualTo(random(SIZE, 1));
      }
    }
  }

  @Test
  void weightsTakeOverTensorsOfOnesOwn() {
    Tensor first = Tensor.of("a", DType.U8, HOST.allocate(3), 3);
    Tensor second = Tensor.of("b", DType.U8, DISK.allocate(4), 4);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Weights.of(List.of(first, second, first)))
        .withMessageContaining("'a' is there twice");
    try (Weights weights = Weights.of(List.of(second, first))) {
      assertThat(weights.tensors()).containsExactly(first, second);
      assertThat(weights.bytes()).isEqualTo(7);
    }
    assertThatIllegalStateException().isThrownBy(() -> bytesOf(first));
  }

  @Test
  void aWrongSlotIsRefusedUntouched() throws IOException {
    Path file = uniform(1, SIZE);
    try (Model model = Model.open(file);
        Buffer larger = HOST.allocateZeroed(SIZE + 1);
        Buffer readOnly = Buffer.map(file, 0, SIZE)) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> model.loadInto("t0", larger))
          .withMessageContainingAll("'t0'", "300000", "300001");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> model.loadInto("t0", readOnly))
          .withMessageContaining("read-only");
      assertThatExceptionOfType(NoSuchElementException.class)
          .isThrownBy(() -> model.loadInto("t1", larger));
      assertThat(bytesOf(Tensor.of("slot", DType.U8, larger, SIZE + 1))).containsOnly(0);
    }
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void aSlotSurvivesAFailedLoad() throws IOException {
    Path file = uniform(2, SIZE);
    try (Model model = Model.open(file);
        Buffer slot = HOST.allocate(SIZE);
        RandomAccessFile open = new RandomAccessFile(file.toFile(), "rw")) {
      open.setLength(open.length() - 1);
      assertThatExceptionOfType(ModelFileException.class)
          .isThrownBy(() -> model.loadInto("t1", slot))
          .withMessageContainingAll("'t1'", "shrunk");
      model.loadInto("t0", slot);
      assertThat(bytesOf(Tensor.of("slot", DType.U8, slot, SIZE))).isEqualTo(random(SIZE, 0));
    }
  }

  @Test
  void aScopeOwnsTheTensorsAndKnowsTheirNames() throws IOException {
    Weights weights;
    try (Scope scope = Scope.open("model")) {
      LoadOptions options = LoadOptions.to(HOST).mapping(t -> t.name().equals("t2")).in(scope);
      weights = Weights.load(uniform(3, SIZE), options);
      assertThat(scope.liveBytes()).isEqualTo(2 * SIZE);
      assertThat(HOST.holders())
          .containsExactlyInAnyOrder(
              new Holder("model", "t0", SIZE, 1), new Holder("model", "t1", SIZE, 1));
    }
    assertThatIllegalStateException().isThrownBy(() -> bytesOf(weights.get("t2")));
  }

  @Test
  void aModelPastItsScopesLimitLeavesNothing() throws IOException {
    Path file = uniform(3, SIZE);
    try (Scope scope = Scope.open("small")) {
      scope.setLimit(3 * SIZE - 1);
      assertThatExceptionOfType(OutOfPoolMemoryException.class)
          .isThrownBy(() -> Weights.load(file, LoadOptions.to(HOST).in(scope)))
          .withMessageContainingAll("'t2'", "small")
          .matches(refusal -> refusal.diagnosis().isPresent());
      assertThat(scope.liveBytes()).isZero();
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aModelLeavesAndReturnsWithItsScope(boolean isSpillable) throws IOException {
    try (Scope scope = Scope.open("model")) {
      LoadOptions options = LoadOptions.to(HOST).in(scope);
      Weights weights = Weights.load(uniform(4, SIZE), isSpillable ? options.spillable() : options);
      DISK.trim();
      assertThat(scope.evict()).isEqualTo(4 * SIZE);
      assertThat(HOST.stats().liveBytes()).isZero();
      assertThat(DISK.stats().reservedBytes() > 0).as("written out").isEqualTo(!isSpillable);
      scope.prefetch().await();
      assertThat(HOST.stats().liveBytes()).isEqualTo(4 * SIZE);
      assertThat(bytesOf(weights.get("t3"))).isEqualTo(random(SIZE, 3));
    }
  }
}
