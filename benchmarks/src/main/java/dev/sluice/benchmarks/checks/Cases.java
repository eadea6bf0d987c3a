package dev.sluice.benchmarks.checks;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.benchmarks.kernels.CudaKernels;
import dev.sluice.benchmarks.kernels.OpenClKernel;
import dev.sluice.benchmarks.kernels.VulkanCopy;
import dev.sluice.testkit.QueueConformance;
import dev.sluice.testkit.cases.DeviceCases;
import dev.sluice.testkit.cases.QueueCases;
import dev.sluice.testkit.fixture.Claim;
import dev.sluice.testkit.fixture.Suite;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import jcuda.driver.CUcontext;

/** Says which cases one JVM runs. It asks about no GPU pool but those that it is given. */
final class Cases {
  /** Enough for copies between peers. The pairs of eight cards would take all of the time. */
  private static final int MOST_DEVICES = 2;

  /** The queue suite is short and needs a kernel, so a sample leaves out less of it. */
  private static final int QUEUE_STRIDE = 5;

  private Cases() {}

  /** Returns a pool's first GPUs, or its first devices if none is a GPU. */
  static List<Device> chosen(Pool pool) {
    List<Device> gpus = pool.devices().stream().filter(it -> it.type() != Device.Type.CPU).toList();
    return (gpus.isEmpty() ? pool.devices() : gpus).stream().limit(MOST_DEVICES).toList();
  }

  /** Returns one in so many of the cases of a pool, or of those between two pools. */
  static List<Claim> of(List<Pool> pools, int stride) {
    pools.forEach(pool -> pool.device(0)); // Throws the reason, if the pool has gone.
    if (pools.size() > 1) {
      List<Device> firsts = pools.stream().map(pool -> chosen(pool).getFirst()).toList();
      return sample(involving(pools, firsts), stride);
    }
    Pool pool = pools.getFirst();
    List<Device> devices =
        Stream.of(Pool.HOST, Pool.DISK, pool)
            .distinct()
            .flatMap(it -> chosen(it).stream())
            .toList();
    if (pool == Pool.HOST) {
      return sample(DeviceCases.of(devices), stride);
    }
    List<Claim> claims = new ArrayList<>(withKernels(chosen(pool).getFirst(), stride));
    claims.addAll(sample(involving(pools, devices), stride));
    return claims;
  }

  private static List<Claim> involving(List<Pool> pools, List<Device> devices) {
    return DeviceCases.of(devices).stream()
        .filter(claim -> claim.devices().stream().map(Device::pool).toList().containsAll(pools))
        .toList();
  }

  private static List<Claim> withKernels(Device device, int stride) {
    // Built within the first case that needs it, so that a compiler's failure spares the others.
    Supplier<QueueConformance.Kernel> kernel = new Once<>(() -> kernelFor(device));
    List<Claim> claims =
        new ArrayList<>(
            sample(
                QueueCases.of(device, (queue, from, to) -> kernel.get().copy(queue, from, to)),
                Math.min(stride, QUEUE_STRIDE)));
    if (device.pool() == Pool.CUDA) {
      Suite suite = new Suite(List.of(device), claims);
      Supplier<CudaKernels> kernels = () -> (CudaKernels) kernel.get();
      new GraphCases(device, kernels).addTo(suite);
      new AdoptionCases(device, kernels).addTo(suite);
    }
    return claims;
  }

  private static QueueConformance.Kernel kernelFor(Device device) {
    return switch (device.pool()) {
      case CUDA -> new CudaKernels(device.handle(CUcontext.class));
      case OPENCL -> new OpenClKernel(device);
      case VULKAN -> new VulkanCopy(device);
      case HOST, DISK -> throw new IllegalArgumentException(device.id() + " has no queues");
    };
  }

  private static List<Claim> sample(List<Claim> claims, int stride) {
    return IntStream.iterate(0, i -> i < claims.size(), i -> i + stride)
        .mapToObj(claims::get)
        .toList();
  }
}
