package dev.sluice.vulkan;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;
import static org.lwjgl.system.MemoryUtil.NULL;
import static org.lwjgl.system.MemoryUtil.memASCII;
import static org.lwjgl.system.MemoryUtil.memByteBuffer;
import static org.lwjgl.system.MemoryUtil.memGetInt;
import static org.lwjgl.system.MemoryUtil.memPutInt;
import static org.lwjgl.vulkan.VK10.VK_MAX_EXTENSION_NAME_SIZE;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.PoolUnavailableException;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.QueueDriver;
import dev.sluice.testsupport.ChildJvm;
import java.io.File;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongSupplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.lwjgl.system.MemoryStack;
import org.lwjgl.system.MemoryUtil;
import org.lwjgl.vulkan.VkDevice;
import org.lwjgl.vulkan.VkExtensionProperties;

/** Each test starts a JVM, which must print one line and nothing else. */
@Tag("any-mode")
@ExtendWith(Lavapipe.class)
class StartupTest {
  @TempDir Path folder;

  private final ChildJvm jvm = new ChildJvm().mergingErrors();
  private Class<?> program = Program.class;

  static final class Program {
    public static void main(String[] args) {
      try {
        QueueDriver driver = (QueueDriver) new VulkanBackend().open().getFirst();
        System.out.println(Work.run(driver));
      } catch (PoolUnavailableException e) {
        System.out.println(e.getMessage());
      }
    }
  }

  static final class Work {
    static String run(QueueDriver driver) {
      driver.handles();
      try (MemoryStack applications = MemoryStack.stackPush()) {
        applications.nmalloc(1, applications.getSize());
        CommandQueue queue = driver.createQueue();
        queue.fill(driver.allocate(1024), 0, 1024, (byte) 1);
        queue.fence().await();
      }
      return "works on " + MemoryUtil.memBackend().getClass().getSimpleName();
    }
  }

  /** Each device's list of extensions is larger than LWJGL's stack, and ends with the real ones. */
  static final class ManyExtensions {
    private static final int MADE_UP = 500;

    public static void main(String[] args) {
      Loader.probe();
      Lwjgl.prepare();
      Spy.install();
      Set<Long> listed = ConcurrentHashMap.newKeySet();
      Spy.on(
          "vkEnumerateDeviceExtensionProperties",
          (call, real) -> {
            listed.add(call[0]);
            return listMore(call, real);
          });
      int importing = 0;
      for (Device device : Pool.VULKAN.devices()) {
        try (Buffer buffer = device.allocate(256)) {
          buffer.fill((byte) 7);
          byte[] found = new byte[256];
          buffer.readArray(0, found);
          assertThat(found).containsOnly(7);
        }
        if (device.handle(VkDevice.class).getCapabilities().VK_EXT_external_memory_host) {
          importing++;
        }
      }
      System.out.printf("%d long lists, %d devices found host import%n", listed.size(), importing);
    }

    private static long listMore(long[] call, LongSupplier real) {
      long count = call[2];
      if (call[3] != NULL) {
        memPutInt(count, memGetInt(count) - MADE_UP);
        for (int i = 0; i < MADE_UP; i++, call[3] += VkExtensionProperties.SIZEOF) {
          memASCII("VK_TEST_" + i, true, memByteBuffer(call[3], VK_MAX_EXTENSION_NAME_SIZE));
        }
      }
      long result = real.getAsLong();
      memPutInt(count, memGetInt(count) + MADE_UP);
      return result;
    }
  }

  @Test
  void severalDevicesWithHundredsOfExtensionsEachNeedNoSetting() throws Exception {
    String manifests =
        IntStream.range(0, 4)
            .mapToObj(i -> folder.resolve(i + ".json").toString())
            .collect(joining(File.pathSeparator));
    Lavapipe.writeManifests(manifests);
    jvm.variable("VK_DRIVER_FILES", manifests);
    jvm.variable("VK_ICD_FILENAMES", manifests);
    program = ManyExtensions.class;
    assertThat(run()).isEqualTo("4 long lists, 4 devices found host import");
  }

  @Test
  void startsSilentlyAndNeedsNoRoomOnTheApplicationsStack() throws Exception {
    assertThat(run("-Dorg.lwjgl.system.stackSize=4")).startsWith("works on MemoryBackendFFM");
  }

  @Test
  void keepsTheMemoryBackendThatTheApplicationChose() throws Exception {
    assertThat(run("--add-exports=java.base/jdk.internal.misc=ALL-UNNAMED"))
        .startsWith("works on MemoryBackendUnsafe");
    assertThat(
            run("-Dorg.lwjgl.system.memoryBackend=legacy", "--sun-misc-unsafe-memory-access=allow"))
        .startsWith("works on MemoryBackendUnsafeLegacy");
  }

  @Test
  void withoutALoaderNoClassOfLwjglLoads() throws Exception {
    Path log = folder.resolve("classes.log");
    assertThat(run("-Dorg.lwjgl.vulkan.libname=libabsent.so.1", "-Xlog:class+load:file=" + log))
        .contains("vulkan is unavailable", "loader libabsent.so.1", "org.lwjgl.vulkan.libname");
    assertThat(log).content().contains("dev.sluice.vulkan.Loader").doesNotContain(" org.lwjgl.");
  }

  @Test
  void withoutADriver() throws Exception {
    jvm.variable("VK_DRIVER_FILES", folder.toString());
    jvm.variable("VK_ICD_FILENAMES", folder.toString());
    assertThat(run()).contains("no working driver", "mesa-vulkan-drivers");
  }

  @Test
  void withoutNatives() throws Exception {
    jvm.withoutJars(".*-natives-.*");
    assertThat(run()).contains("liblwjgl.so is missing", "natives-linux");
  }

  @Test
  void withoutLwjgl() throws Exception {
    jvm.withoutJars(".*lwjgl-vulkan.*");
    assertThat(run()).contains("LWJGL failed to load", "org.lwjgl:lwjgl-vulkan");
  }

  @Test
  void withoutTheValidationLayer() throws Exception {
    jvm.variable("VK_LAYER_PATH", folder.toString());
    assertThat(run("-Dsluice.vulkan.validate=true"))
        .contains("VK_LAYER_KHRONOS_validation is missing", "vulkan-validationlayers");
  }

  @Test
  void beforeTheApplicationHasLoadedVulkanItself() throws Exception {
    assertThat(run("-Dorg.lwjgl.vulkan.explicitInit=true")).contains("call VK.create()");
  }

  @Test
  void withABadSetting() throws Exception {
    jvm.variable("SLUICE_VULKAN_DISCRETE", "maybe");
    assertThat(run("-Djava.util.logging.config.file=/dev/null"))
        .contains("vulkan is unavailable", "sluice.vulkan.discrete is 'maybe'");
  }

  private String run(String... flags) throws Exception {
    List<String> output = jvm.option(flags).run(program);
    // Some builds of lavapipe announce themselves.
    List<String> lines =
        output.stream().filter(line -> !line.contains("not a conformant")).toList();
    assertThat(lines).hasSize(1);
    return lines.getFirst();
  }
}
