package dev.sluice.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.tests.FakeRig.Fault;
import dev.sluice.testsupport.ChildJvm;
import dev.sluice.testsupport.TestDrivers;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.EnumSet;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import jcuda.driver.CUresult;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.lwjgl.system.MemoryStack;
import org.lwjgl.vulkan.VK11;
import org.lwjgl.vulkan.VkDevice;
import org.lwjgl.vulkan.VkPhysicalDeviceIDProperties;
import org.lwjgl.vulkan.VkPhysicalDeviceProperties2;

/**
 * Every driver call of every {@link Workload} fails in turn. After each: a clear exception or
 * success, the same bytes, balanced books, devices that work on, and nothing left in the driver.
 */
class FaultsTest {
  private static final EnumSet<Workload> COPYING =
      EnumSet.range(Workload.HOST_ROUTES, Workload.THERE_AND_BACK);

  private final MutedLog log = new MutedLog();

  @TempDir Path folder;

  @AfterEach
  void restoreTheLog() {
    log.close();
  }

  @ParameterizedTest
  @EnumSource
  void onTheFakeGpu(Workload workload) {
    int failed = 0;
    for (Fault fault : Fault.values()) {
      for (boolean inChunks : new boolean[] {false, true}) {
        if (!inChunks || workload.dependsOnChunks()) {
          failed += Sweep.run(workload, () -> new FakeRig(fault, inChunks));
        }
      }
    }
    assertThat(failed).isGreaterThan(10);
  }

  @ParameterizedTest
  @EnumSource
  void aLostDeviceStillGivesEverythingBack(Workload workload) throws Exception {
    try (FakeRig rig = new FakeRig(Fault.CALL, false)) {
      try (Bench bench = rig.newBench()) {
        workload.run(bench);
        rig.gpu.lose();
        assertThatThrownBy(() -> workload.run(bench)).hasMessageContaining("the device is lost");
      }
    }
  }

  @Test
  void onSimulatedCudaAlongEveryRoute() throws Exception {
    assertThat(onCuda(new ChildJvm(folder), COPYING.stream()))
        .contains("cuMemcpyPeerAsync=", "cuMemcpy2DAsync=", "cuMemHostRegister=");
  }

  @Test
  void onSimulatedCudaInARange() throws Exception {
    assertThat(onCuda(new ChildJvm(folder), EnumSet.complementOf(COPYING).stream()))
        .contains("cuMemCreate=", "cuMemUnmap=", "cuMemHostUnregister=");
  }

  @Test
  void onSimulatedCudaInChunks() throws Exception {
    ChildJvm jvm = new ChildJvm(folder).option("-Dsluice.cuda.allocator=chunks");
    assertThat(onCuda(jvm, Stream.of(Workload.values()).filter(Workload::dependsOnChunks)))
        .contains("cuMemAlloc=", "cuMemFree=");
  }

  @Test
  void onSimulatedCudaThatImportsVulkanMemory() throws Exception {
    TestDrivers.require(Pool.VULKAN);
    Device vulkan = Pool.VULKAN.device(0);
    assumeTrue(vulkan.name().contains("llvmpipe"), "the simulator imports only lavapipe's memory");
    ChildJvm jvm = new ChildJvm(folder).discrete();
    try (MemoryStack stack = MemoryStack.stackPush()) {
      var ids = VkPhysicalDeviceIDProperties.calloc(stack).sType$Default();
      VK11.vkGetPhysicalDeviceProperties2(
          vulkan.handle(VkDevice.class).getPhysicalDevice(),
          VkPhysicalDeviceProperties2.calloc(stack).sType$Default().pNext(ids));
      byte[] uuid = new byte[16];
      ids.deviceUUID().get(uuid);
      jvm.variable("SLUICE_SIM_CUDA_UUID", HexFormat.of().formatHex(uuid));
    }
    assertThat(onCuda(jvm, Stream.of(Workload.THERE_AND_BACK))).contains("cuImportExternalMemory=");
  }

  /** The simulator counts and fails calls for a whole process, so a sweep takes one of its own. */
  private static String onCuda(ChildJvm jvm, Stream<Workload> workloads) throws Exception {
    TestDrivers.require(Pool.CUDA, 2);
    assumeTrue(SimulatedCuda.isLoaded(), "only the simulated driver takes orders");
    List<String> lines =
        jvm.option("-Dproject.root=" + System.getProperty("project.root"))
            .run(OnCuda.class, workloads.map(Workload::name).toArray(String[]::new));
    assertThat(lines).hasSize(1);

    return lines.getFirst();
  }

  /** Prints each thing that went wrong, and then how often it has failed each function. */
  static final class OnCuda {
    private static final Set<String> ALLOCATIONS =
        Set.of(
            "cuMemAlloc",
            "cuMemCreate",
            "cuMemHostAlloc",
            "cuMemHostRegister",
            "cuMemAddressReserve");

    /** Made round every other call, by the same few lines, so one workload stands for all. */
    private static final Set<String> BRACKETS =
        Set.of("cuCtxPopCurrent", "cuThreadExchangeStreamCaptureMode");

    public static void main(String[] arguments) throws Exception {
      Pool.CUDA.device(0);
      List<String> functions = functions();
      Map<String, Integer> failed = new TreeMap<>();
      for (Workload workload : Stream.of(arguments).map(Workload::valueOf).toList()) {
        for (String function : calledBy(workload, functions)) {
          if (BRACKETS.contains(function) && workload != Workload.ALLOCATION) {
            continue;
          }
          failed.merge(
              function, sweep(workload, function, CUresult.CUDA_ERROR_UNKNOWN), Integer::sum);
          if (ALLOCATIONS.contains(function)) {
            failed.merge(
                function,
                sweep(workload, function, CUresult.CUDA_ERROR_OUT_OF_MEMORY),
                Integer::sum);
          }
        }
      }
      failed.values().removeIf(count -> count == 0);
      System.out.println(failed);
    }

    /** Returns the simulator's entry points, as its sources name them. */
    private static List<String> functions() throws Exception {
      Pattern entryPoint = Pattern.compile("EXPORT CUresult (cu[A-Za-z0-9]+)");
      Set<String> names = new TreeSet<>();
      try (Stream<Path> sources =
          Files.list(Path.of(System.getProperty("project.root"), "testkit/src/main/c"))) {
        for (Path source : sources.toList()) {
          entryPoint
              .matcher(Files.readString(source))
              .results()
              .forEach(it -> names.add(it.group(1)));
        }
      }
      return List.copyOf(names);
    }

    private static List<String> calledBy(Workload workload, List<String> functions)
        throws Exception {
      try (CudaRig rig = new CudaRig("", 0);
          Bench bench = rig.newBench()) {
        Map<String, Long> before = new TreeMap<>();
        functions.forEach(name -> before.put(name, SimulatedCuda.count(name)));
        workload.run(bench);
        return functions.stream()
            .filter(name -> SimulatedCuda.count(name) > before.get(name))
            .filter(name -> !name.equals("cuMemcpyDtoDAsync")) // The test's own kernel.
            .toList();
      }
    }

    private static int sweep(Workload workload, String function, int error) {
      try {
        return Sweep.run(workload, () -> new CudaRig(function, error));
      } catch (AssertionError e) {
        System.out.println(function + " in " + e.getMessage());
        return 0;
      }
    }
  }
}
