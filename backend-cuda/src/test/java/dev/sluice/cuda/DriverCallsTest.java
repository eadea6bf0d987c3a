package dev.sluice.cuda;

import static dev.sluice.cuda.Simulator.count;
import static dev.sluice.cuda.Simulator.growth;
import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static jcuda.driver.CUresult.CUDA_ERROR_NOT_SUPPORTED;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.Region;
import dev.sluice.WorkQueue;
import java.util.List;
import java.util.Random;
import java.util.stream.LongStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** How much is asked of the driver, where each call costs microseconds on a real one. */
@ExtendWith({Simulator.class, Discipline.class})
class DriverCallsTest {
  @AutoClose private final Framework framework = new Framework(0, "range");
  private final Device gpu = framework.device;

  @Test
  void aSmallBlockingCopyEntersTheContextOnce() {
    byte[] bytes = new byte[4096];
    try (Buffer here = gpu.allocate(bytes.length);
        Buffer there = gpu.allocate(bytes.length);
        Buffer host = Pool.HOST.allocate(bytes.length)) {
      for (Runnable copy :
          List.<Runnable>of(
              () -> here.copyTo(there),
              () -> host.copyTo(here),
              () -> here.copyTo(host),
              () -> here.readArray(0, bytes),
              () -> here.writeArray(0, bytes),
              () -> here.fill((byte) 1))) {
        copy.run();
        assertThat(growth("ownCalls", copy)).isEqualTo(7);
      }
    }
  }

  @Test
  void aLaunchReusesAnEventAndNobodySleepsForAShortOne() {
    try (WorkQueue queue = gpu.createQueue();
        Buffer input = gpu.allocate(KIB);
        Buffer output = gpu.allocate(KIB)) {
      Runnable launches =
          () -> {
            for (int i = 0; i < 100; i++) {
              queue.launch(List.of(input), List.of(output)).close();
              output.lease().close();
            }
          };
      launches.run();
      long sleeps = count("sleepingWaits");
      assertThat(growth("calls", launches)).isLessThanOrEqualTo(8 * 100);
      assertThat(count("sleepingWaits")).isEqualTo(sleeps);
      assertThat(growth("cuEventCreate", launches)).isZero();
    }
  }

  @Test
  void aLargeBlockTakesLargeGranules() {
    gpu.allocate(GIB).close();
    Runnable anew =
        () -> {
          gpu.trim();
          gpu.allocate(GIB).close();
        };
    assertThat(growth("ownCalls", anew)).isLessThanOrEqualTo(300);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2})
  void anUploadIsNotCutWhereItsSlicesWere(int uploadsOfEachSlice) {
    Pool.HOST.device(0).trim();
    try (Buffer host = Pool.HOST.allocate(64 * MIB);
        Buffer whole = gpu.allocate(host.size());
        Buffer part = whole.slice(0, 64 * KIB)) {
      for (long at = 0; at < uploadsOfEachSlice * host.size(); at += part.size()) {
        try (Buffer slice = host.slice(at % host.size(), part.size())) {
          slice.copyTo(part);
        }
      }
      assertThat(growth("cuMemcpyAsync", () -> host.copyTo(whole))).isBetween(1L, 3L);
      assertThat(growth("cuMemHostRegister", () -> host.copyTo(whole))).isZero();
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void regionsGoInOneBatchWhereTheDriverHasThem(boolean hasBatches) {
    byte[] bytes = new byte[4000];
    new Random(1).nextBytes(bytes);
    List<Region> reversal =
        LongStream.range(0, 1000).mapToObj(i -> Region.of(4 * i, 999 - i, 1)).toList();
    try (Buffer from = gpu.allocate(bytes.length);
        Buffer to = gpu.allocate(1000)) {
      from.writeArray(0, bytes);
      Simulator.fail("cuMemcpyBatchAsync", hasBatches ? 0 : 1, CUDA_ERROR_NOT_SUPPORTED);
      assertThat(growth("ownCalls", () -> from.copyRegionsTo(to, reversal)))
          .isEqualTo(hasBatches ? 7 : 1007);
      byte[] seen = new byte[1000];
      to.readArray(0, seen);
      for (int i = 0; i < seen.length; i++) {
        assertThat(seen[999 - i]).isEqualTo(bytes[4 * i]);
      }
    }
  }
}
