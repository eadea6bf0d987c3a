package dev.sluice.opencl;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.opencl.Interposer.Call;
import dev.sluice.opencl.Interposer.Seen;
import java.util.List;
import org.junit.jupiter.api.Test;

class FillProbeTest {
  private static final int BYTES = 1_000_000;
  private static final int SIZE_PARAMETER = 5;

  private final Device device = Pocl.olderDevice(false);

  @Test
  void aDriverThatFillsWronglyGetsUploads() {
    try (Buffer buffer = Contents.on(device, Contents.random(BYTES));
        Interposer driver = Pocl.interpose()) {
      driver.replace(
          Call.FILL_BUFFER,
          (arguments, real) -> {
            arguments[SIZE_PARAMETER] = Math.min(arguments[SIZE_PARAMETER], 4096);
            return real.applyAsLong(arguments);
          });
      buffer.fill((byte) 7);
      assertThat(Contents.of(buffer)).containsOnly(7);
    }
  }

  @Test
  void aGoodDriverIsTriedOnceAndThenFills() {
    try (Buffer buffer = device.allocateZeroed(BYTES);
        Interposer driver = Pocl.interpose()) {
      List<Seen> fills = driver.record(Call.FILL_BUFFER);
      buffer.fill((byte) 7);
      assertThat(fills)
          .map(fill -> fill.arguments().get(SIZE_PARAMETER))
          .containsExactly((long) BYTES);
    }
  }
}
