package dev.sluice.core;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Holder;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Scope;
import dev.sluice.core.alloc.Allocators;
import dev.sluice.core.buffer.CoreNativeAllocator;
import dev.sluice.internal.NativeAllocator;
import dev.sluice.internal.NativeAllocator.Allocation;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class NativeAllocatorTest {
  private final Device device = new PaperDriver(true).open();
  private final NativeAllocator pool = new CoreNativeAllocator(Allocators.of(device));
  private final Scope model = Scope.open("model");
  private final Scope request = model.child("request");

  @AfterEach
  void nothingIsLive() {
    model.close();
    assertThat(device.stats().liveBytes()).isZero();
    assertThat(pool.liveBytes()).isZero();
  }

  @Test
  void anAllocationOutlivesItsScope() {
    Allocation allocation = pool.allocate(request, MIB, 64, "engine");
    assertThat(device.holders()).containsExactly(new Holder("model/request", "engine", MIB, 1));
    assertThat(model.liveBytes()).isEqualTo(MIB);
    request.close();
    assertThat(model.liveBytes()).isZero();
    assertThat(device.holders()).containsExactly(new Holder("", "engine", MIB, 1));
    assertThatIllegalStateException().isThrownBy(() -> pool.allocate(request, MIB, 64, ""));
    allocation.free();
  }

  @Test
  void aChargeCountsAgainstParentsUntilItsScopeCloses() {
    model.setLimit(1000);
    assertThat(pool.charge(request, 100, 600)).isEqualTo(600);
    assertThat(pool.charge(request, 100, 600)).isEqualTo(100);
    assertThatThrownBy(() -> pool.charge(request, 301, 600))
        .isInstanceOf(OutOfPoolMemoryException.class)
        .hasMessageContaining("scope 'model'");
    pool.refund(request, 200);
    assertThat(model.stats().liveBytesByDevice()).containsEntry(device.id(), 500L);
    request.close();
    pool.refund(request, 500);
    assertThat(model.liveBytes()).isZero();
    assertThat(model.stats().frees()).isEqualTo(model.stats().allocations());
  }

  @Test
  void holesAreGivenBackAndARefusalTriesOnlyWhatCanHelp() {
    device.setLimit(16 * MIB);
    List<Allocation> kept = new ArrayList<>();
    for (int i = 0; i < 16; i++) {
      kept.add(pool.allocate(request, MIB, 64, ""));
    }
    for (int i = 0; i < 8; i++) {
      kept.remove(i).free();
    }
    kept.add(pool.allocate(request, 8 * MIB, 64, ""));
    assertThatThrownBy(() -> pool.allocate(request, MIB, 64, ""))
        .hasMessageContaining("Tried: pending blocks and idle memory.");
    kept.forEach(Allocation::free);
  }

  @Test
  void buffersAreSpilledToMakeRoom() {
    Device real = new LateDriver().open();
    real.setLimit(4 * MIB);
    try (Buffer cold = real.allocate(3 * MIB).allowSpilling()) {
      new CoreNativeAllocator(Allocators.of(real)).allocate(request, 3 * MIB, 64, "").free();
      assertThat(cold.isSpilled()).isTrue();
    }
  }
}
