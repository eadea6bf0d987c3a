package dev.sluice.tests;

import static com.tngtech.archunit.core.domain.JavaCall.Predicates.target;
import static com.tngtech.archunit.core.domain.JavaClass.Predicates.assignableTo;
import static com.tngtech.archunit.core.domain.properties.HasOwner.Predicates.With.owner;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.domain.JavaModifier;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.library.GeneralCodingRules;
import dev.sluice.Buffer;
import dev.sluice.PoolStats;
import dev.sluice.Route;
import dev.sluice.Scope;
import dev.sluice.internal.Engine;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Holds the library's modules to the rules of docs/architecture.md. */
class ArchitectureTest {
  private static final Path ROOT = Path.of(System.getProperty("project.root"));
  private static final List<String> MODULES =
      List.of(
          "memory-api",
          "memory-core",
          "backend-host",
          "backend-disk",
          "backend-cuda",
          "backend-opencl",
          "backend-vulkan",
          "weights",
          "integrations/djl",
          "integrations/dlpack",
          "integrations/micrometer",
          "integrations/onnxruntime");
  private static final JavaClasses LIBRARY =
      new ClassFileImporter()
          .importPaths(
              MODULES.stream()
                  .map(module -> ROOT.resolve(module).resolve("target/classes"))
                  .toList());

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      dev.sluice             | dev.sluice.spi dev.sluice.internal
      dev.sluice.spi         | dev.sluice.internal
      dev.sluice.internal    | dev.sluice.spi
      dev.sluice.core        | dev.sluice.spi dev.sluice.internal jdk.jfr javax.management
      dev.sluice.host        | dev.sluice.spi dev.sluice.internal com.sun.management
      dev.sluice.disk        | dev.sluice.spi dev.sluice.internal
      dev.sluice.cuda        | dev.sluice.spi dev.sluice.internal jcuda..
      dev.sluice.opencl      | dev.sluice.spi dev.sluice.internal org.jocl..
      dev.sluice.vulkan      | dev.sluice.spi dev.sluice.internal org.lwjgl..
      dev.sluice.weights     | dev.sluice.internal com.fasterxml.jackson.core..
      dev.sluice.djl         | dev.sluice.weights dev.sluice.dlpack ai.djl..
      dev.sluice.dlpack      | jcuda..
      dev.sluice.micrometer  | io.micrometer..
      dev.sluice.onnxruntime | ai.onnxruntime..
      """)
  void eachPackageUsesOnlyTheApiAndWhatIsListed(String own, String others) {
    String allowed =
        own + " dev.sluice java.. org.jspecify.. " + Objects.requireNonNullElse(others, "");
    classes()
        .that()
        .resideInAPackage(own)
        .should()
        .onlyDependOnClassesThat()
        .resideInAnyPackage(allowed.strip().split(" ", -1))
        .check(LIBRARY);
  }

  @Test
  void backendsHoldNoPolicy() {
    noClasses()
        .that()
        .resideInAnyPackage("..host", "..disk", "..cuda", "..opencl", "..vulkan")
        .should()
        .dependOnClassesThat()
        .belongToAnyOf(Buffer.class, Route.class, Scope.class, PoolStats.class, Engine.class)
        .check(LIBRARY);
  }

  @Test
  void coreAndTheBackendsShowOnlyTheirServices() {
    assertThat(
            LIBRARY.stream()
                .filter(
                    type ->
                        type.getPackageName().matches(".*\\.(core|host|disk|cuda|opencl|vulkan)"))
                .filter(
                    type ->
                        type.isTopLevelClass() && type.getModifiers().contains(JavaModifier.PUBLIC))
                .map(JavaClass::getSimpleName))
        .containsExactlyInAnyOrder(
            "CoreEngine",
            "HostBackend",
            "DiskBackend",
            "CudaBackend",
            "OpenClBackend",
            "VulkanBackend",
            "ComputeQueue",
            "BufferAddresses");
  }

  @Test
  void theLibraryPrintsNothingAndOpensNoConnection() {
    GeneralCodingRules.NO_CLASSES_SHOULD_ACCESS_STANDARD_STREAMS.check(LIBRARY);
    GeneralCodingRules.NO_CLASSES_SHOULD_USE_JAVA_UTIL_LOGGING.check(LIBRARY);
    noClasses()
        .should()
        .dependOnClassesThat()
        .haveNameMatching(
            "java\\.(net\\..*(Socket|Address|URL|Http).*|nio\\.channels\\..*(Socket|Datagram).*)")
        .check(LIBRARY);
  }

  @Test
  void onlyWorkersMakesCoresThreads() {
    noClasses()
        .that()
        .resideInAPackage("..core")
        .and()
        .haveNameNotMatching(".*\\.(Workers.*|CpuCopy)")
        .should()
        .callConstructorWhere(target(owner(assignableTo(Thread.class))))
        .orShould()
        .dependOnClassesThat()
        .belongToAnyOf(Executors.class, ForkJoinPool.class)
        .check(LIBRARY);
  }
}
