package dev.sluice.stress;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.testsupport.TestDrivers;
import org.junit.jupiter.api.Test;

/** The loads check their own bytes and books, and throw. */
class ScaleTest {
  private final Costs costs = new Costs();

  @Test
  void aLiveBufferTakesAtMost128BytesOfHeap() {
    LiveBuffers.ofOneSize(300_000, costs);

    assertThat(costs.of(LiveBuffers.HEAP_BYTES)).isBetween(32.0, 128.0);
  }

  @Test
  void soDoesOneInAScope() {
    LiveBuffers.inAScope(300_000, costs);

    assertThat(costs.of(LiveBuffers.HEAP_BYTES)).isBetween(32.0, 128.0);
  }

  @Test
  void mapsASparseFileOf100GiB() throws Exception {
    SparseFile.run(100 << 10, costs);

    assertThat(Pool.DISK.device(0).stats().mappedBytes()).isZero();
  }

  @Test
  void servesManyVirtualThreads() {
    long before = Pool.HOST.device(0).stats().frees();
    VirtualThreads.run(5000, costs);

    assertThat(Pool.HOST.device(0).stats().frees() - before).isEqualTo(10_000);
  }

  @Test
  void finishesTenThousandTransfersOfEachShape() {
    TestDrivers.require(Pool.OPENCL);
    Device host = Pool.HOST.device(0);
    new TransfersInFlight(host).run(10_000, costs);

    assertThat(costs.measures()).hasSize(5);
  }
}
