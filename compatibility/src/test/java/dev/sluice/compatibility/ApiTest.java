package dev.sluice.compatibility;

import static java.lang.classfile.ClassFile.ACC_ABSTRACT;
import static java.lang.classfile.ClassFile.ACC_PUBLIC;
import static java.lang.constant.ConstantDescs.MTD_void;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Pool;
import java.io.IOException;
import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassTransform;
import java.lang.classfile.MethodModel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A program that was written against the release still compiles and links. */
class ApiTest {
  private static final Path ROOT = Path.of(System.getProperty("project.root"));
  private static final Path RELEASED = ROOT.resolve("compatibility/release/api");
  private static final Path MEMORY_API = RELEASED.resolve("dev.sluice.jar");

  @TempDir Path folder;

  @Test
  void everyReleasedModuleKeepsItsNameAndItsApi() throws IOException {
    Map<String, ExportedApi> today = ExportedApi.ofCheckout(ROOT);
    List<String> broken = new ArrayList<>();
    int classes = 0;
    try (Stream<Path> jars = Files.list(RELEASED)) {
      for (Path jar : jars.sorted().toList()) {
        ExportedApi released = ExportedApi.read(jar);
        assertThat(today).containsKey(released.module());
        broken.addAll(BreakingChanges.between(jar, today.get(released.module()).writeTo(folder)));
        classes += released.classes().size();
      }
    }
    assertThat(broken).isEmpty();
    assertThat(classes).as("the released classes that were compared").isEqualTo(88);
  }

  /** A new constant links, but breaks a switch that lists them all. */
  @Test
  void poolKeepsItsConstants() {
    assertThat(Stream.of(Pool.values()).map(Pool::name))
        .containsExactly("HOST", "DISK", "CUDA", "OPENCL", "VULKAN");
  }

  @Test
  void aRemovedMethodIsFound() throws IOException {
    ClassTransform removal =
        ClassTransform.dropping(
            part -> part instanceof MethodModel method && method.methodName().equalsString("fill"));
    assertThat(brokenBy("Buffer", removal))
        .containsExactly("dev.sluice.Buffer.fill: METHOD_REMOVED");
  }

  @Test
  void aClassThatIsNoLongerExportedIsFound() throws IOException {
    ExportedApi api = ExportedApi.read(MEMORY_API);
    api.classes().remove("dev/sluice/Region.class");
    assertThat(BreakingChanges.between(MEMORY_API, api.writeTo(folder)))
        .contains("dev.sluice.Region: CLASS_REMOVED");
  }

  @ParameterizedTest
  @ValueSource(strings = {"Fence", "Reclaimer", "spi.Driver"})
  void anInterfaceThatUsersImplementMayGainOnlyDefaults(String type) throws IOException {
    assertThat(brokenBy(type, newMethod(ACC_PUBLIC | ACC_ABSTRACT)))
        .contains("dev.sluice." + type + ".added: METHOD_ADDED_TO_INTERFACE");
    assertThat(brokenBy(type, newMethod(ACC_PUBLIC))).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(strings = {"Lease", "Scope", "Device"})
  void anInterfaceThatOnlySluiceImplementsMayGainMethods(String type) throws IOException {
    assertThat(brokenBy(type, newMethod(ACC_PUBLIC | ACC_ABSTRACT))).isEmpty();
  }

  private static ClassTransform newMethod(int flags) {
    return ClassTransform.endHandler(type -> type.withMethod("added", MTD_void, flags, _ -> {}));
  }

  private List<String> brokenBy(String type, ClassTransform change) throws IOException {
    ExportedApi api = ExportedApi.read(MEMORY_API);
    ClassFile files = ClassFile.of();
    api.classes()
        .compute(
            "dev/sluice/" + type.replace('.', '/') + ".class",
            (_, bytes) -> files.transformClass(files.parse(bytes), change));
    return BreakingChanges.between(MEMORY_API, api.writeTo(folder));
  }
}
