package dev.sluice.cuda;

import static dev.sluice.cuda.Simulator.count;
import static dev.sluice.internal.Sizes.MIB;
import static dev.sluice.internal.Sizes.alignDown;
import static dev.sluice.internal.Sizes.alignUp;
import static jcuda.driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.Scope;
import dev.sluice.WorkQueue;
import dev.sluice.spi.SparseChunk;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.LongStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Mappings of 20 MiB keep no memory that those of 2 MiB would give back. */
@ExtendWith({Simulator.class, Discipline.class})
class LargeGranuleTest {
  private static final long GRANULE = 2 * MIB;

  @AutoClose private final Framework framework = new Framework(0, "range");
  private final Device gpu = framework.device;
  private final long heldBefore = count("deviceBytes");

  @ParameterizedTest
  @ValueSource(longs = {1, 2, 3})
  void aTrimLeavesOnlyTheGranulesThatLeasedBlocksTouch(long seed) {
    SplittableRandom random = new SplittableRandom(seed);
    List<Lease> leases = new ArrayList<>();
    for (int step = 1; step <= 400; step++) {
      if (leases.size() > 8) {
        leases.remove(random.nextInt(leases.size())).close();
      }
      try (Buffer buffer = gpu.allocate(MIB * random.nextLong(2, 4L << random.nextInt(7)))) {
        buffer.writeArray(buffer.size() - 1, new byte[] {1});
        leases.add(buffer.lease());
      }
      if (step % 25 == 0) {
        gpu.trim();
        assertThat(count("deviceBytes") - heldBefore)
            .isEqualTo(gpu.stats().reservedBytes())
            .isEqualTo(GRANULE * leases.stream().flatMapToLong(this::granules).distinct().count());
      }
    }
    leases.forEach(Lease::close);
  }

  private LongStream granules(Lease lease) {
    return LongStream.range(
        alignDown(lease.address(), GRANULE) / GRANULE,
        alignUp(lease.address() + lease.size(), GRANULE) / GRANULE);
  }

  @Test
  void aPartialTrimGivesBackWholeOnes() {
    gpu.allocate(200 * MIB).close();
    gpu.trim(110 * MIB);
    assertThat(count("deviceBytes") - heldBefore)
        .isEqualTo(gpu.stats().reservedBytes())
        .isBetween(90 * MIB, 110 * MIB);
  }

  @Test
  void aBlockOfSeveralHoldersSleepsWhole() {
    try (Scope model = Scope.open("model")) {
      Buffer weights = model.allocate(gpu, 300 * MIB);
      weights.writeArray(256 * MIB, new byte[] {7});
      assertThat(model.sleep().sleptBytes()).isEqualTo(weights.size());
      byte[] seen = {0};
      weights.readArray(256 * MIB, seen);
      assertThat(seen).containsExactly(7);
    }
  }

  /** Work may be running on the granule, so it cannot be replaced. */
  @Test
  void oneThatIsSplitInQueueOrderStaysUntilAllOfItIsFree() {
    try (WorkQueue queue = gpu.createQueue();
        Buffer input = gpu.allocate(256);
        Buffer small =
            Simulator.stalled(
                Simulator.Engine.ON_DEVICE,
                () -> {
                  try (Buffer large = queue.allocate(60 * MIB)) {
                    framework.launchCopy(queue, input, large);
                  }
                  return queue.allocate(4 * MIB);
                })) {
      queue.fence().await();
      small.fill((byte) 7);
      gpu.trim();
      assertThat(count("deviceBytes") - heldBefore)
          .isEqualTo(gpu.stats().reservedBytes())
          .isEqualTo(22 * MIB);
      gpu.allocateZeroed(4 * MIB).close();
      byte[] seen = {0};
      small.readArray(small.size() - 1, seen);
      assertThat(seen).containsExactly(7);
    }
    gpu.trim();
    assertThat(count("deviceBytes")).isEqualTo(heldBefore);
  }

  @Test
  void oneThatAFailedUndoHasLeftIsNotSplitByTheNextCommit() {
    SparseChunk range =
        new Ranges(new Gpu(DriverLibrary.load(), 0))
            .reserve(Context.adopt(DriverLibrary.load(), framework.context), 64 * MIB);
    Simulator.fail("cuMemSetAccess", 1, CUDA_ERROR_OUT_OF_MEMORY);
    assertThatThrownBy(() -> range.commit(0, 40 * MIB, 0, 40 * MIB))
        .hasMessageStartingWith("cuMemSetAccess");
    Simulator.fail("cuMemUnmap", 1, CUDA_ERROR_OUT_OF_MEMORY);
    range.undoFailedCommits();
    range.commit(0, GRANULE);
    assertThat(count("deviceBytes") - heldBefore).isEqualTo(GRANULE);
    range.release();
  }
}
