package dev.sluice.cuda;

import static dev.sluice.cuda.Framework.ok;
import static dev.sluice.cuda.Simulator.count;
import static dev.sluice.cuda.Simulator.growth;
import static dev.sluice.internal.Sizes.MIB;
import static jcuda.driver.JCudaDriver.cuMemAlloc;
import static jcuda.driver.JCudaDriver.cuMemFree;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.MemoryKind;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Staging;
import java.util.Arrays;
import java.util.Random;
import jcuda.driver.CUdeviceptr;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The limits of a real card: its memory, and what the host will pin. */
@ExtendWith({Simulator.class, Discipline.class})
class RealCardTest {
  private final byte[] bytes = new byte[16 << 20];

  RealCardTest() {
    new Random(1).nextBytes(bytes);
  }

  @Test
  void aCardWithNoRoomForAStreamStillSpills() {
    Pool.HOST.device(0).trim();
    try (Framework framework = new Framework(0, "range");
        Buffer first = framework.device.allocate(bytes.length).allowSpilling()) {
      framework.device.trim();
      CUdeviceptr rest = new CUdeviceptr();
      long free = framework.device.freeBytes();
      framework.run(() -> ok(cuMemAlloc(rest, free)));
      long streams = count("streams");
      first.writeArray(0, bytes);
      assertThat(count("streams")).isEqualTo(streams);
      framework.device.allocate(bytes.length).close();
      assertThat(framework.device.stats().spilledBytes()).isEqualTo(bytes.length);
      assertHolds(first);
      framework.run(() -> ok(cuMemFree(rest)));
    }
  }

  @Test
  void copiesGoOnWhenNothingMoreCanBePinned() {
    Pool.HOST.device(0).trim();
    try (Framework framework = new Framework(0, "range");
        Buffer host = Pool.HOST.allocate(bytes.length);
        Buffer gpu = framework.device.allocate(bytes.length)) {
      host.writeArray(0, bytes);
      long pageable = count("pageableCopies");
      Simulator.withPinningLeft(
          1,
          () -> {
            for (Staging staging : Staging.values()) {
              gpu.fill((byte) 0);
              host.copyTo(gpu, staging);
              assertHolds(gpu);
            }
            return gpu;
          });
      assertThat(count("pageableCopies")).isGreaterThan(pageable);
    }
  }

  @Test
  void idleRegistrationsGiveWayToPinnedBuffers() {
    Pool.HOST.device(0).trim();
    try (Framework framework = new Framework(0, "range");
        Buffer host = Pool.HOST.allocate(bytes.length);
        Buffer gpu = framework.device.allocate(bytes.length)) {
      host.writeArray(0, bytes);
      host.copyTo(gpu, Staging.FORBID);
      assertThat(count("registeredBytes")).isGreaterThanOrEqualTo(bytes.length);
      Device pinned = framework.device.memory(MemoryKind.PINNED);
      Simulator.withPinningLeft(1, () -> pinned.allocate(12 * MIB)).close();
      assertThat(count("registeredBytes")).isZero();
      gpu.fill((byte) 0);
      host.copyTo(gpu);
      assertHolds(gpu);
    }
  }

  @Test
  void managedMemoryCountsAgainstTheCardsLimit() {
    try (Framework framework = new Framework(0, "range")) {
      Device card = framework.device;
      Device shared = card.memory(MemoryKind.SHARED);
      card.setLimit(64 * MIB);
      for (Device holder : new Device[] {card, shared, card}) {
        Device other = holder == card ? shared : card;
        // The idle memory of the other kind, from the round before, has to go first.
        try (Buffer _ = holder.allocate(48 * MIB)) {
          assertThatThrownBy(() -> other.allocate(32 * MIB))
              .isInstanceOf(OutOfPoolMemoryException.class)
              .hasMessageContainingAll("covers its shared memory too", holder.id() + " holds");
          other.allocate(8 * MIB).close();
          assertThat(card.stats().reservedBytes() + shared.stats().reservedBytes())
              .isLessThanOrEqualTo(64 * MIB);
        }
      }
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"DEVICE", "SHARED"})
  void eitherKindMakesRoomUnderThatLimitForTheOther(MemoryKind kind) {
    try (Framework framework = new Framework(0, "range")) {
      Device card = framework.device;
      Device holder = card.memory(kind);
      Device other = holder == card ? card.memory(MemoryKind.SHARED) : card;
      card.setLimit(64 * MIB);
      holder.allocate(48 * MIB).close();
      other.tryAllocate(48 * MIB).orElseThrow().close();

      try (Buffer spillable = holder.allocate(bytes.length).allowSpilling()) {
        spillable.writeArray(0, bytes);
        other.allocate(56 * MIB).close();
        assertThat(holder.stats().spilledBytes()).isEqualTo(bytes.length);
        assertHolds(spillable);
      }

      holder.allocate(48 * MIB).close();
      card.setLimit(MIB);
      assertThat(holder.stats().reservedBytes() + other.stats().reservedBytes()).isZero();
    }
  }

  @Test
  void aRefusalByManagedMemorysOwnLimitLeavesTheCardAlone() {
    try (Framework framework = new Framework(0, "range")) {
      Device card = framework.device;
      Device shared = card.memory(MemoryKind.SHARED);
      shared.setLimit(16 * MIB);
      try (Buffer _ = card.allocate(4 * MIB).allowSpilling();
          Buffer _ = shared.allocate(12 * MIB)) {
        card.allocate(48 * MIB).close();
        long reserved = card.stats().reservedBytes();
        assertThatThrownBy(() -> shared.allocate(12 * MIB))
            .isInstanceOf(OutOfPoolMemoryException.class);
        assertThat(card.stats().reservedBytes()).isEqualTo(reserved);
        assertThat(card.stats().spilledBytes()).isZero();
      }
    }
  }

  @Test
  void memoryIsMarkedForRdmaWhereTheDeviceAllowsItButNotUnderWsl2() {
    assertThat(rdmaBytes()).isPositive();
    assertThat(Simulator.without(110, RealCardTest::rdmaBytes)).isZero();
    String kernel = System.setProperty("os.version", "5.15.167.4-microsoft-standard-WSL2");
    try {
      assertThat(rdmaBytes()).isZero();
    } finally {
      System.setProperty("os.version", kernel);
    }
  }

  private static long rdmaBytes() {
    try (Framework framework = new Framework(0, "range")) {
      return growth("rdmaBytes", () -> framework.device.allocate(MIB).close());
    }
  }

  private void assertHolds(Buffer buffer) {
    byte[] seen = new byte[bytes.length];
    buffer.readArray(0, seen);
    assertThat(Arrays.mismatch(seen, bytes)).isEqualTo(-1);
  }
}
