package dev.sluice.tests;

import static com.tngtech.archunit.core.domain.JavaCall.Predicates.target;
import static com.tngtech.archunit.core.domain.JavaClass.Predicates.assignableTo;
import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideInAPackage;
import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideOutsideOfPackages;
import static com.tngtech.archunit.core.domain.properties.HasOwner.Predicates.With.owner;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.domain.JavaModifier;
import com.tngtech.archunit.core.domain.JavaPackage;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.library.GeneralCodingRules;
import com.tngtech.archunit.library.cycle_detection.CycleDetector;
import com.tngtech.archunit.library.cycle_detection.Edge;
import dev.sluice.Buffer;
import dev.sluice.PoolStats;
import dev.sluice.Route;
import dev.sluice.Scope;
import dev.sluice.internal.Engine;
import java.io.IOException;
import java.nio.file.FileVisitResult;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.PathMatcher;
import java.nio.file.SimpleFileVisitor;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.regex.Pattern;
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
          "integrations/engines",
          "integrations/micrometer",
          "integrations/onnxruntime");

  /** Core's packages, lowest first. */
  private static final List<String> LAYERS =
      List.of(
          "util",
          "device",
          "heap",
          "event",
          "sync",
          "transfer",
          "alloc",
          "leak",
          "sleep",
          "reclaim",
          "scope",
          "buffer",
          "queue");

  /** A source's own package, and then those that it imports from. */
  private static final Pattern PACKAGE =
      Pattern.compile("(?m)^(?:package|import)(?: static)? (dev\\.sluice(?:\\.[a-z]+)*)");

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
      dev.sluice.core..      | dev.sluice.spi dev.sluice.internal jdk.jfr javax.management org.eclipse.collections..
      dev.sluice.host        | dev.sluice.spi dev.sluice.internal com.sun.management
      dev.sluice.disk        | dev.sluice.spi dev.sluice.internal
      dev.sluice.cuda        | dev.sluice.spi dev.sluice.internal jcuda..
      dev.sluice.opencl      | dev.sluice.spi dev.sluice.internal org.jocl..
      dev.sluice.vulkan      | dev.sluice.spi dev.sluice.internal org.lwjgl..
      dev.sluice.weights     | dev.sluice.internal com.fasterxml.jackson.core..
      dev.sluice.djl         | dev.sluice.weights dev.sluice.dlpack dev.sluice.engines ai.djl..
      dev.sluice.dlpack      | dev.sluice.weights jcuda..
      dev.sluice.engines     | dev.sluice.internal jdk.management
      dev.sluice.micrometer  | io.micrometer..
      dev.sluice.onnxruntime | dev.sluice.engines ai.onnxruntime..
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
  void eachLayerOfCoreUsesOnlyThoseBelowIt() {
    assertThat(LIBRARY.getPackage("dev.sluice.core").getSubpackagesInTree())
        .extracting(JavaPackage::getRelativeName)
        .containsExactlyInAnyOrderElementsOf(LAYERS);
    List<String> allowed = new ArrayList<>();
    for (String layer : LAYERS) {
      allowed.add("dev.sluice.core." + layer);
      noClasses()
          .that()
          .resideInAPackage(allowed.getLast())
          .should()
          .dependOnClassesThat(
              resideInAPackage("dev.sluice.core..")
                  .and(resideOutsideOfPackages(allowed.toArray(String[]::new))))
          .check(LIBRARY);
    }
  }

  /** From the sources, since some modules are built after this one. */
  @Test
  void onlyTheApiHasACycleOfPackages() throws IOException {
    Set<String> packages = new HashSet<>();
    Set<Edge<String>> uses = new HashSet<>();
    for (Path source : mainSources()) {
      List<String> named =
          PACKAGE.matcher(Files.readString(source)).results().map(it -> it.group(1)).toList();
      packages.addAll(named);
      named.stream()
          .filter(used -> !used.equals(named.getFirst()))
          .forEach(used -> uses.add(Edge.create(named.getFirst(), used)));
    }

    assertThat(packages).contains("dev.sluice.core.heap", "dev.sluice.stress.races");
    assertThat(
            CycleDetector.detectCycles(packages, uses).stream()
                .flatMap(it -> it.getEdges().stream()))
        .isNotEmpty() // The API's static factories reach core through its internal package.
        .extracting(Edge::getOrigin)
        .isSubsetOf("dev.sluice", "dev.sluice.spi", "dev.sluice.internal");
  }

  private static List<Path> mainSources() throws IOException {
    PathMatcher isSource = ROOT.getFileSystem().getPathMatcher("glob:**/src/main/java/**.java");
    List<Path> sources = new ArrayList<>();
    Files.walkFileTree(
        ROOT,
        new SimpleFileVisitor<>() {
          @Override
          public FileVisitResult preVisitDirectory(Path folder, BasicFileAttributes attributes) {
            // Other modules are writing to these.
            return !folder.equals(ROOT) && folder.getFileName().toString().matches("target|\\..*")
                ? FileVisitResult.SKIP_SUBTREE
                : FileVisitResult.CONTINUE;
          }

          @Override
          public FileVisitResult visitFile(Path file, BasicFileAttributes attributes) {
            if (isSource.matches(ROOT.relativize(file))) {
              sources.add(file);
            }
            return FileVisitResult.CONTINUE;
          }
        });
    return sources;
  }

  @Test
  void theHotStructuresUseNoCollectionsLibrary() {
    noClasses()
        .that()
        .resideInAPackage("dev.sluice.core.heap")
        .should()
        .dependOnClassesThat()
        .resideInAPackage("org.eclipse.collections..")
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
            "SemaphorePoint",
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
        .resideInAPackage("..core..")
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
