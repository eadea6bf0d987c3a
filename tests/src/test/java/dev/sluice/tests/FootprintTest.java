package dev.sluice.tests;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.Staging;
import dev.sluice.Transfer;
import dev.sluice.testsupport.ChildJvm;
import dev.sluice.testsupport.TestDrivers;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** What the library does to the process that it is in: what it loads, prints and keeps running. */
class FootprintTest {
  @TempDir Path folder;

  @ParameterizedTest
  @EnumSource
  @EnabledOnOs(value = OS.LINUX, disabledReason = "reads /proc/self/maps")
  void aPoolLoadsNoOtherPoolsLibraryOrBinding(Pool used) throws Exception {
    TestDrivers.require(used);

    List<String> mappings =
        new ChildJvm(folder)
            .option("-Dpool=" + used)
            .option("-Xlog:class+load:file=classes:none")
            .run(UseOnePool.class);

    List<String> classes = Files.readAllLines(folder.resolve("classes"));
    assertLoaded(used == Pool.CUDA, mappings, "libcuda.so", classes, "jcuda.");
    assertLoaded(used == Pool.OPENCL, mappings, "libOpenCL.so", classes, "org.jocl.");
    assertLoaded(used == Pool.VULKAN, mappings, "libvulkan.so", classes, "org.lwjgl.");
  }

  @Test
  void theLibraryPrintsNothingAndLetsTheJvmExitWithTransfersInFlight() throws Exception {
    assertThat(new ChildJvm(folder).run(LeaveMidCopy.class)).isEmpty();
  }

  private static void assertLoaded(
      boolean expected,
      List<String> mappings,
      String library,
      List<String> classes,
      String binding) {
    assertThat(mappings.stream().anyMatch(line -> line.contains("/" + library)))
        .as("%s is mapped", library)
        .isEqualTo(expected);
    List<String> loaded = classes.stream().filter(line -> line.startsWith(binding)).toList();
    assertThat(!loaded.isEmpty()).as("%s* is loaded: %s", binding, loaded).isEqualTo(expected);
  }

  /** Copies within one pool, and prints what the process has mapped. */
  static final class UseOnePool {
    private UseOnePool() {}

    static void main() throws IOException {
      Device device = Pool.valueOf(System.getProperty("pool")).device(0);
      try (Buffer source = device.allocateZeroed(1 << 20);
          Buffer target = source.copyToNew(device)) {
        target.copyToAsync(source, Staging.FORCE).await();
      }
      device.trim();
      System.out.print(Files.readString(Path.of("/proc/self/maps")));
    }
  }

  /** Sends a buffer round all devices, and returns with every buffer open and copies unfinished. */
  static final class LeaveMidCopy {
    private LeaveMidCopy() {}

    static void main() {
      List<Buffer> ring =
          Mode.PLAIN.devices().stream().map(device -> device.allocate(32 << 20)).toList();
      lap(ring, Staging.AUTO).await();
      Transfer last;
      do {
        for (int i = 0; i < 20; i++) {
          lap(ring, Staging.AUTO);
        }
        last = lap(ring, Staging.FORCE);
      } while (last.isDone());
    }

    private static Transfer lap(List<Buffer> ring, Staging staging) {
      for (int i = 1; i < ring.size(); i++) {
        ring.get(i - 1).copyToAsync(ring.get(i), staging);
      }
      return ring.getLast().copyToAsync(ring.getFirst(), staging);
    }
  }
}
