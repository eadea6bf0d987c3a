package dev.sluice.benchmarks.driver;

import static dev.sluice.benchmarks.allocators.BareCuda.check;
import static dev.sluice.benchmarks.driver.DriverSuite.key;
import static dev.sluice.benchmarks.driver.DriverSuite.nanos;
import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;
import static jcuda.driver.JCudaDriver.cuStreamQuery;
import static jcuda.driver.JCudaDriver.cuStreamSynchronize;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.kernels.CudaKernels;
import dev.sluice.internal.Sizes;
import java.time.Duration;
import java.util.List;
import jcuda.driver.CUcontext;
import jcuda.driver.CUstream;

/** What one of Sluice's CUDA allocators costs, taking turns with {@code cuMemAllocAsync}. */
final class Allocations implements Probe {
  private static final long GROWTH_BYTES = 256 * MIB;

  private static final int WARM_PAIRS = 16;

  /** No round of one size starts after this, so that a slow driver still gets its figures. */
  private static final Duration ENOUGH = Duration.ofSeconds(5);

  /** Takes the allocator, the rounds, the warm-up's length, and the kernel's milliseconds. */
  @Override
  public void measure(List<String> arguments, Figures results) {
    System.setProperty("sluice.cuda.allocator", arguments.get(0));
    int rounds = Integer.parseInt(arguments.get(1));
    Duration kernelTime = Duration.ofMillis(Long.parseLong(arguments.get(3)));
    Device device = Pool.CUDA.device(0);
    List<Memory> sides = Memory.on(device);
    sides.forEach(side -> warmUp(side, Integer.parseInt(arguments.get(2))));
    long most = Sizes.alignDown(device.freeBytes() / 8 * 7, 64 * MIB);
    for (long bytes : most > GIB ? List.of(GIB, most) : List.of(most)) {
      long end = System.nanoTime() + ENOUGH.toNanos();
      for (int round = 0; round < rounds && System.nanoTime() - end < 0; round++) {
        (round % 2 == 0 ? sides : sides.reversed()).forEach(side -> idle(side, bytes, results));
      }
    }
    CudaKernels kernels = new CudaKernels(device.handle(CUcontext.class));
    CUstream busy = Memory.newStream();
    for (int round = 0; round < rounds; round++) {
      for (Memory side : sides) {
        for (boolean grows : new boolean[] {true, false}) {
          kernels.spin(busy, kernelTime);
          cuStreamQuery(busy); // Some drivers hold a launch back until they are asked about it.
          results.add(
              key(
                  side.side(),
                  Sizes.format(GROWTH_BYTES),
                  (grows ? "growth" : "trim") + " beside a kernel"),
              nanos(grows ? () -> side.take(GROWTH_BYTES) : side::giveBack));
          check(cuStreamSynchronize(busy));
        }
      }
    }
  }

  /** In batches, since the frees of a pool may pile up until a synchronisation. */
  private static void warmUp(Memory side, int pairs) {
    side.take(GROWTH_BYTES);
    for (int done = 0; done < pairs; done += WARM_PAIRS) {
      retake(side, GROWTH_BYTES);
      side.touch(GROWTH_BYTES);
    }
    side.giveBack();
  }

  private static void idle(Memory side, long bytes, Figures results) {
    String size = Sizes.format(bytes);
    results.add(key(side.side(), size, "cold"), nanos(() -> side.take(bytes)));
    side.touch(bytes);
    retake(side, bytes);
    results.add(key(side.side(), size, "warm"), nanos(() -> retake(side, bytes)) / WARM_PAIRS);
    side.touch(bytes);
    results.add(key(side.side(), size, "trim"), nanos(side::giveBack));
  }

  private static void retake(Memory side, long bytes) {
    for (int i = 0; i < WARM_PAIRS; i++) {
      side.retake(bytes);
    }
  }
}
