package dev.sluice.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import dev.sluice.PoolUnavailableException;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import dev.sluice.testsupport.ChildJvm;
import dev.sluice.testsupport.Outcome;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import jcuda.JCudaVersion;
import jcuda.LibUtils;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;

/** What a fresh JVM finds, on machines that lack one thing or another. */
@ExtendWith(Simulator.class)
class StartUpTest {
  private static final Map<String, String> SIMULATED =
      Map.of("LD_LIBRARY_PATH", Simulator.LIBRARY.getParent().toString());

  /** Also the child's {@code java.io.tmpdir}, so that no natives unpacked earlier are found. */
  @TempDir Path folder;

  /** Prints the devices, or why there are none. */
  static final class Probe {
    private Probe() {}

    public static void main(String[] arguments) {
      try {
        List<Driver> drivers = new CudaBackend().open();
        System.out.printf(
            "%d devices of %d bytes, peers: %b, first: %s",
            drivers.size(),
            drivers.getFirst().info().totalBytes(),
            ((QueueDriver) drivers.getFirst()).reaches(drivers.getLast()),
            ((QueueDriver) drivers.getFirst()).exchange().gpu());
      } catch (PoolUnavailableException e) {
        System.out.print(e.getMessage());
      }
    }
  }

  @Test
  void noDriver() throws Exception {
    String said = probe(jvm(Map.of("LD_LIBRARY_PATH", "")).option(classLog()));
    assumeFalse(said.contains("devices of") || said.contains("cuInit"), "a driver is installed");
    assertThat(said).startsWith("cuda is unavailable: no NVIDIA driver").contains("install it");
    assertThat(Files.readString(folder.resolve("classes")))
        .contains("dev.sluice.cuda.CudaBackend")
        .doesNotContain(" jcuda.");
  }

  @Test
  void tooOldADriver() throws Exception {
    Path source = Files.writeString(folder.resolve("old.c"), "int cuInit() { return 0; }");
    String library = folder.resolve("libcuda.so.1").toString();
    Outcome build =
        Outcome.of(Map.of(), List.of("cc", "-shared", "-o", library, source.toString()));
    assertThat(build.status()).as(build.errors()).isZero();
    assertThat(probe(jvm(Map.of("LD_LIBRARY_PATH", folder.toString()))))
        .contains("too old", "lacks cuCtxEnablePeerAccess", "update it");
  }

  @Test
  void noJcuda() throws Exception {
    assertThat(probe(jvm(SIMULATED).withoutJars("jcuda.*")))
        .endsWith("JCuda is missing; add the dependency org.jcuda:jcuda");
  }

  @Test
  void noNatives() throws Exception {
    assertThat(probe(jvm(SIMULATED).withoutJars("jcuda-natives.*")))
        .contains("native library did not load", "org.jcuda:jcuda-natives")
        .hasLineCount(1);
  }

  /** As a JVM finds it that starts beside another, or after one that was killed. */
  @Test
  void aLibraryThatIsHalfUnpacked() throws Exception {
    String name = LibUtils.createPlatformLibraryName("JCudaDriver-" + JCudaVersion.get());
    String file = LibUtils.createLibraryFileName(name);
    try (InputStream whole = LibUtils.class.getResourceAsStream("/lib/" + file)) {
      Files.write(folder.resolve(file), whole.readNBytes(100_000));
    }
    assertThat(probe(jvm(SIMULATED))).startsWith("2 devices");
  }

  @Test
  void noDevice() throws Exception {
    assertThat(simulate(Map.of("SLUICE_SIM_CUDA_DEVICES", "0")).output())
        .contains("CUDA_ERROR_NO_DEVICE", "CUDA_VISIBLE_DEVICES");
  }

  @Test
  void theEnvironmentShapesTheSimulatedMachine() throws Exception {
    Map<String, String> settings =
        Map.of(
            "SLUICE_SIM_CUDA_DEVICES",
            "3",
            "SLUICE_SIM_CUDA_MEMORY",
            "64m",
            "SLUICE_SIM_CUDA_PEER_ACCESS",
            "0",
            "SLUICE_SIM_CUDA_UUID",
            "00112233445566778899aabbccddeeFF");
    assertThat(simulate(settings).output())
        .isEqualTo(
            "3 devices of 67108864 bytes, peers: false, first: 00112233-4455-6677-8899-aabbccddeeff");
  }

  @Test
  void aBadSettingIsNamed() throws Exception {
    Outcome run = simulate(Map.of("SLUICE_SIM_CUDA_MEMORY", "lots"));
    assertThat(run.errors()).contains("set SLUICE_SIM_CUDA_MEMORY to a whole number");
    assertThat(run.output()).contains("cuInit failed with CUDA_ERROR_INVALID_VALUE");
  }

  @Test
  void theLauncherPassesOnArgumentsAndStatus() throws Exception {
    assertThat(
            Outcome.of(
                Map.of(), List.of(Simulator.LAUNCHER, "sh", "-c", "echo \"$0\"; exit 7", "a  b")))
        .isEqualTo(new Outcome(7, "a  b\n", ""));
    assertThat(Outcome.of(Map.of(), List.of(Simulator.LAUNCHER)).status()).isEqualTo(2);
  }

  private String classLog() {
    return "-Xlog:class+load:file=" + folder.resolve("classes");
  }

  private ChildJvm jvm(Map<String, String> environment) {
    ChildJvm jvm = new ChildJvm(folder);
    environment.forEach(jvm::variable);
    return jvm;
  }

  private static String probe(ChildJvm jvm) throws Exception {
    Outcome run = jvm.outcomeOf(Probe.class.getName());
    assertThat(run.status()).as(run.errors()).isZero();
    return run.output();
  }

  private Outcome simulate(Map<String, String> settings) throws Exception {
    return jvm(settings).launchedBy(Simulator.LAUNCHER).outcomeOf(Probe.class.getName());
  }
}
