package dev.sluice.tests;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Pool;
import dev.sluice.PoolUnavailableException;
import dev.sluice.testsupport.ChildJvm;
import dev.sluice.testsupport.TestDrivers;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** Whatever a pool lacks, only that pool is unavailable, and it says why and what to do. */
class MissingPartsTest {
  private static final String WORKS = " works";

  @TempDir Path folder;
  private ChildJvm jvm;

  @BeforeEach
  void setUp() {
    jvm = new ChildJvm(folder);
  }

  @ParameterizedTest
  @EnumSource(names = {"DISK", "CUDA", "OPENCL", "VULKAN"})
  void noBackend(Pool pool) throws Exception {
    jvm.withoutModule("backend-" + pool.id());

    assertThat(reasonOfOnly(pool)).contains("dev.sluice:sluice-backend-" + pool.id());
  }

  @ParameterizedTest
  @CsvSource({
    "CUDA,   jcuda-[0-9].*,        org.jcuda:jcuda",
    "CUDA,   jcuda-natives-.*,     jcuda-natives",
    "OPENCL, jocl-.*,              org.jocl:jocl",
    "VULKAN, lwjgl-[0-9.]+jar,     org.lwjgl:lwjgl",
    "VULKAN, lwjgl-vulkan-.*,      org.lwjgl:lwjgl-vulkan",
    "VULKAN, lwjgl-.*-natives-.*,  natives-"
  })
  void noBindingOrNatives(Pool pool, String jars, String cure) throws Exception {
    TestDrivers.require(pool);
    jvm.withoutJars(jars);

    assertThat(reasonOfOnly(pool)).contains(cure);
  }

  @ParameterizedTest
  @EnabledOnOs(value = OS.LINUX, disabledReason = "hides libraries through LD_LIBRARY_PATH")
  @CsvSource({"CUDA, libcuda.so", "OPENCL, libOpenCL.so", "VULKAN, libvulkan.so"})
  void noSystemLibrary(Pool pool, String library) throws Exception {
    jvm.withoutLibraries(folder.resolve("lib"), library, library + ".1");

    assertThat(reasonOfOnly(pool)).contains(library + ".1").containsIgnoringCase("install");
  }

  @Test
  void noCudaDevice() throws Exception {
    TestDrivers.require(Pool.CUDA);
    jvm.variable("SLUICE_SIM_CUDA_DEVICES", "0").variable("CUDA_VISIBLE_DEVICES", "");

    assertThat(reasonOfOnly(Pool.CUDA)).contains("CUDA_VISIBLE_DEVICES");
  }

  @Test
  void noOpenClDriver() throws Exception {
    TestDrivers.require(Pool.OPENCL);
    jvm.variable("OCL_ICD_VENDORS", folder.toString());

    assertThat(reasonOfOnly(Pool.OPENCL)).contains("no platform", "install");
  }

  @Test
  void noVulkanDriver() throws Exception {
    TestDrivers.require(Pool.VULKAN);
    String absent = folder.resolve("absent.json").toString();
    jvm.variable("VK_DRIVER_FILES", absent).variable("VK_ICD_FILENAMES", absent);

    assertThat(reasonOfOnly(Pool.VULKAN)).contains("driver", "install");
  }

  private String reasonOfOnly(Pool missing) throws Exception {
    List<String> lines = jvm.run(Survey.class);
    assertThat(lines).as("a line for each pool and no other").hasSameSizeAs(Pool.values());
    for (Pool pool : Pool.values()) {
      if (pool != missing && pool.isAvailable()) {
        assertThat(lines).contains(pool.id() + WORKS);
      }
    }
    return lines.stream()
        .filter(line -> line.startsWith(missing.id() + " is unavailable: "))
        .findFirst()
        .orElseThrow(() -> new AssertionError(missing.id() + " gave no reason: " + lines));
  }

  /** Prints for each pool that it works, or why not. */
  static final class Survey {
    private Survey() {}

    static void main() {
      for (Pool pool : Pool.values()) {
        System.out.println(pool.isAvailable() ? use(pool) : refusal(pool));
      }
    }

    private static String use(Pool pool) {
      int[] sent = {1, 2, 3};
      int[] received = new int[sent.length];
      try (Buffer source = Pool.HOST.allocate(12);
          Buffer target = pool.allocate(12)) {
        source.writeArray(0, sent);
        source.copyTo(target);
        target.readArray(0, received);
      }
      return Arrays.equals(sent, received)
          ? pool.id() + WORKS
          : "gave " + Arrays.toString(received);
    }

    private static String refusal(Pool pool) {
      try (Buffer _ = pool.allocate(1)) {
        return "allocates although it is not available";
      } catch (PoolUnavailableException e) {
        return e.reason().equals(pool.unavailableReason().orElseThrow())
            ? e.getMessage()
            : "gives two reasons";
      }
    }
  }
}
