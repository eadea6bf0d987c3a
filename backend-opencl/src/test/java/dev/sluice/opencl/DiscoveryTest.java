package dev.sluice.opencl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.InstanceOfAssertFactories.STRING;

import dev.sluice.PoolUnavailableException;
import dev.sluice.spi.Backend;
import dev.sluice.testsupport.ChildJvm;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.jocl.CL;
import org.jocl.LibUtils;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Machines that lack something. The one line that the program prints must be all the output. */
@Tag("own-jvm")
@EnabledOnOs(value = OS.LINUX, disabledReason = "chooses drivers through the loader of Linux")
class DiscoveryTest {
  @Test
  void knowsTheNameOfJoclsLibrary() {
    String name = LibUtils.createPlatformLibraryName(OpenClBackend.JOCL_LIBRARY);
    assertThat(LibUtils.class.getResource("/lib/" + LibUtils.createLibraryFileName(name)))
        .isNotNull();
  }

  @TempDir Path folder;
  private Vendors vendors;
  private ChildJvm jvm;

  static final class Open {
    static void main() {
      // Set late, since the JVM warns of a bad one on its command line.
      System.setProperty(
          "java.io.tmpdir", System.getProperty("unpackTo", System.getProperty("java.io.tmpdir")));
      if (Boolean.getBoolean("joclThrows")) {
        CL.setExceptionsEnabled(true);
      }
      Backend backend = new OpenClBackend();
      try {
        backend.open().forEach(d -> IO.println(d.info().type() + " " + d.info().name()));
      } catch (PoolUnavailableException e) {
        IO.println(e.getMessage());
      }
    }
  }

  static final class DivideByZero {
    static void main(String[] none) {
      new OpenClBackend().open();
      try {
        IO.println(7 / none.length);
      } catch (ArithmeticException e) {
        IO.println("thrown");
      }
    }
  }

  @BeforeEach
  void prepare() throws IOException {
    vendors = new Vendors(folder);
    jvm = vendors.jvm();
  }

  @Test
  void noLoaderIsFoundOutWithoutJocl() throws Exception {
    Files.createFile(folder.resolve("libOpenCL.so.1"));
    Files.createFile(folder.resolve("libOpenCL.so"));
    Path loaded = folder.resolve("classes");
    jvm.variable("LD_LIBRARY_PATH", folder.toString()).option("-Xlog:class+load:file=" + loaded);

    assertUnavailable("libOpenCL.so.1", "ocl-icd-libopencl1");
    assertThat(Files.readString(loaded)).contains("IcdLoader").doesNotContain("org.jocl");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void noPlatform(boolean joclThrows) throws Exception {
    Pocl.drivers();
    jvm.option("-DjoclThrows=" + joclThrows);
    assertUnavailable("found no platform", "pocl-opencl-icd");
  }

  @Test
  void noDevice() throws Exception {
    vendors.withPocl();
    jvm.variable("POCL_DEVICES", "none");
    assertUnavailable("Portable Computing Language", "CL_DEVICE_NOT_FOUND", "install");
  }

  @Test
  void noNativeLibrary() throws Exception {
    vendors.withPocl();
    jvm.option("-DunpackTo=" + Files.createFile(folder.resolve("not-a-folder")));
    assertUnavailable("UnsatisfiedLinkError", "native library", "java.io.tmpdir");
  }

  @Test
  void noJocl() throws Exception {
    vendors.withPocl();
    jvm.withoutJars("jocl-.*");
    assertUnavailable("NoClassDefFoundError", "org.jocl:jocl");
  }

  @Test
  void aSettingThatIsNoSwitch() throws Exception {
    vendors.withPocl();
    jvm.option("-Dsluice.opencl.discrete=maybe")
        .option("-Djava.util.logging.config.file=/dev/null");
    assertUnavailable("sluice.opencl.discrete", "true or false");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aPlatformThatFailsHidesNoOther(boolean joclThrows) throws Exception {
    vendors.withPocl().withOclgrind();
    jvm.variable("POCL_DEVICES", "none");
    jvm.option("-DjoclThrows=" + joclThrows);
    assertThat(jvm.run(Open.class)).containsExactly("CPU Oclgrind Simulator");
  }

  @Test
  void listsTheDevicesOfAllPlatforms() throws Exception {
    vendors.withPocl().withOclgrind();
    jvm.variable("POCL_DEVICES", "pthread pthread");
    assertThat(jvm.run(Open.class)).hasSize(3).containsOnlyOnce("CPU Oclgrind Simulator");
  }

  @Test
  void theJvmKeepsItsSignalHandlers() throws Exception {
    vendors.withPocl();
    assertThat(jvm.run(DivideByZero.class)).containsExactly("thrown");
  }

  @Test
  void readsTheDriversAnswersUnderJniChecks() throws Exception {
    vendors.withOclgrind();
    jvm.option("-Xcheck:jni");
    assertThat(jvm.run(Open.class)).contains("CPU Oclgrind Simulator");
  }

  private void assertUnavailable(String... causeAndCure) throws Exception {
    assertThat(jvm.run(Open.class))
        .singleElement(STRING)
        .startsWith("opencl is unavailable: ")
        .contains(causeAndCure);
  }
}
